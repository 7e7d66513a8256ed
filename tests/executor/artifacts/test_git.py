import os
import subprocess

import pytest

from tests.executor.artifacts.secrets import reference, secrets
from tests.executor.artifacts.servers import certified, serving
from tiphys.controller.executor.artifacts import transfer
from tiphys.controller.executor.artifacts.git import _ssh


def git(folder, *arguments) -> str:
    command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def commit(folder, text: str) -> None:
    (folder / "file").write_text(text)
    git(folder, "add", "file")
    git(folder, "commit", "-m", text)


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    git(folder := tmp_path_factory.mktemp("origin"), "init", "--initial-branch=main")
    commit(folder, "first")
    git(folder, "tag", "v1")
    for name in ("review", "side"):
        git(folder, "checkout", "--detach", "main")
        commit(folder, name)
        git(folder, "update-ref", "refs/heads/side" if name == "side" else "refs/review/1", "HEAD")
    git(folder, "checkout", "main")
    commit(folder, "second")
    return folder


@pytest.fixture
def clone(tmp_path):
    def clone(repo, **fields):
        transfer.load({"git": {"repo": str(repo), **fields}}, tmp_path / "clone", secrets)
        return tmp_path / "clone"

    return clone


@pytest.mark.parametrize(
    ("fields", "text", "commits"),
    [
        ({}, "second", 3),
        ({"revision": "v1"}, "first", 3),
        ({"revision": "side", "depth": 1}, "side", 3),
        ({"revision": "main", "depth": 1, "singleBranch": True, "branch": "main"}, "second", 2),
        ({"revision": "v1", "depth": 1, "singleBranch": True, "branch": "main"}, "first", 2),
        ({"singleBranch": True, "branch": "side"}, "side", 2),
        ({"fetch": ["refs/review/*:refs/review/*"], "revision": "refs/review/1"}, "review", 4),
    ],
)
def test_what_is_checked_out(origin, clone, fields, text, commits):
    folder = clone(origin, **fields)
    assert ((folder / "file").read_text(), int(git(folder, "rev-list", "--all", "--count"))) == (text, commits)


def test_files_are_as_committed_and_a_stray_nested_clone_is_passed_over(tmp_path, clone):
    git(tmp_path, "init", "repo")
    (tmp_path / "repo/.gitattributes").write_text("* text eol=crlf ident\n")
    (tmp_path / "repo/.gitmodules").write_text('[submodule "gone"]\npath = gone\nurl = ../gone\n')
    git(tmp_path / "repo", "add", ".")
    git(tmp_path / "repo", "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor")
    commit(tmp_path / "repo", "$Id$\n")
    folder = clone(tmp_path / "repo")
    assert (folder / "file").read_bytes() == b"$Id$\n"
    assert git(folder, "check-attr", "text", "file") == "file: text: set"


def test_an_empty_repository_is_no_error(tmp_path, clone):
    git(tmp_path, "init", "empty")
    assert [path.name for path in clone(tmp_path / "empty", revision="main").iterdir()] == [".git"]


def test_the_authors_text_is_never_an_option_or_a_command(origin, clone, tmp_path):
    touch = f"touch {tmp_path}/ran"
    for repo, fields in [
        (f"--upload-pack={touch}", {}),
        (f"ext::{touch}", {}),
        (origin, {"fetch": [f"--upload-pack={touch}"]}),
        (origin, {"revision": "--all"}),
        (origin, {"singleBranch": True, "branch": f"--upload-pack={touch}"}),
    ]:
        with pytest.raises(transfer.TransferError, match=r"^git"):
            clone(repo, **fields)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("disabled", [False, True])
def test_a_password_serves_the_submodules_too_and_is_not_kept(origin, clone, tmp_path, disabled):
    def answer(request):
        if request.headers["Authorization"] != "Basic bWU6JChhKSAiYg==":
            return 401, {"WWW-Authenticate": "Basic"}, b""
        file = tmp_path / request.path[1:].partition("?")[0]
        return (200, {}, file.read_bytes()) if file.is_file() else (404, {}, b"")

    git(tmp_path, "clone", "--bare", origin, "inner")
    git(tmp_path, "init", "outer")
    git(tmp_path / "outer", "-c", "protocol.file.allow=always", "submodule", "add", "../inner")
    commit(tmp_path / "outer", "outer")
    git(tmp_path, "clone", "--bare", "outer", "served")
    for name in ("inner", "served"):
        git(tmp_path / name, "update-server-info")
    login = {"usernameSecret": reference("me"), "passwordSecret": reference('$(a) "b\n')}
    with serving(answer, certified(tmp_path)[0] if disabled else None) as server:
        folder = clone(f"{server.url}/served", insecureSkipTLS=disabled, disableSubmodules=disabled, **login)
    assert (folder / "inner/file").exists() != disabled
    assert "$(a)" not in (folder / ".git/config").read_text()


@pytest.mark.parametrize(("ignore", "checking"), [(False, "yes"), (True, "no")])
def test_ssh_gets_the_key_and_the_user(origin, clone, tmp_path, monkeypatch, ignore, checking):
    """This ssh connects to nothing: it notes what it was given, and runs the remote command here."""
    (tmp_path / "ssh").write_text(
        f'#!/bin/sh\n(echo "$@"; cat "$2") > {tmp_path}/seen\nfor last; do :; done\neval "$last"'
    )
    (tmp_path / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("SSH_KNOWN_HOSTS", "/hosts")
    folder = clone(f"ssh://127.0.0.1{origin}", sshPrivateKeySecret=reference("key"), insecureIgnoreHostKey=ignore)
    options, key = (tmp_path / "seen").read_text().split("\n", 1)
    assert ((folder / "file").read_text(), key) == ("second", "key\n")
    assert {"-oUser=git", f"-oStrictHostKeyChecking={checking}"} <= set(options.split())
    assert ('-oUserKnownHostsFile="/hosts"' in options) != ignore


@pytest.mark.parametrize(
    ("host", "fingerprint"),
    [
        ("github.com", "+DiY3wvvV6TuJJhbpZisF/zLDA0zPMSvHdkr4UvCOqU"),
        ("gitlab.com", "eUXGGm1YGsMAS7vkcx6JOJdOGHPem5gQp4taiCfCLB8"),
        ("bitbucket.org", "ybgmFkzwOSotHTHLJgHO0QN8L0xErw6vd0VhFA9m3SM"),
        ("ssh.dev.azure.com", "ohD8VZEXGWo6Ez8GSEJQ9WpafgLFsOfLOtGGQCQo6Og"),
    ],
)
def test_ssh_knows_the_key_that_a_public_host_publishes(tmp_path, host, fingerprint):
    """With -G, ssh only prints its settings."""
    settings = subprocess.check_output([*_ssh({}, secrets, tmp_path), "-G", host], text=True, stdin=subprocess.DEVNULL)
    (files,) = (line.split()[1:] for line in settings.splitlines() if line.startswith("globalknownhostsfile"))
    assert fingerprint in subprocess.check_output(["ssh-keygen", "-l", "-F", host, "-f", files[-1]], text=True)
