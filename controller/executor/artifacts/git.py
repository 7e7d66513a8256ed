"""Git artifacts, cloned with the git program. The author's text goes only after `--`, or as an option's value."""

import os
import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tiphys.controller.executor.artifacts.errors import TransferError
from tiphys.controller.executor.artifacts.secret_refs import Secrets, read_secret, secret_bytes

# Other transports, such as `ext::`, run commands. With `user`, a submodule cannot name a folder of this machine.
_PROTOCOLS = [
    ("protocol.allow", "never"),
    ("protocol.ext.allow", "never"),
    ("protocol.file.allow", "user"),
    *((f"protocol.{name}.allow", "always") for name in ("http", "https", "ssh", "git")),
]
_CREDENTIAL_HELPER = (
    """!f() { printf 'username=%s\\npassword=%s\\n' "$TIPHYS_GIT_USERNAME" "$TIPHYS_GIT_PASSWORD"; }; f"""
)
_INHERITED = ("GIT_SSL_", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH")
# Argo writes the bytes that were committed, whatever .gitattributes says.
_NO_CONVERSIONS = "* -text -ident -filter -working-tree-encoding\n"
_ATTRIBUTES = "info/attributes"
_SUBMODULE_DEPTH = 10
KNOWN_HOSTS = Path(__file__).with_name("ssh_known_hosts")


def clone(source: dict[str, Any], path: Path, secrets: Secrets) -> None:
    if source.get("singleBranch") and not source.get("branch"):
        raise TransferError("single branch mode without a branch specified")
    with tempfile.TemporaryDirectory(prefix="tiphys-") as private:
        path.mkdir(0o755)
        git = _Git(path, _environment(source, secrets, Path(private)))
        _check_out(source, git)
        _finish(git, 0 if source.get("disableSubmodules") else _SUBMODULE_DEPTH)


class _Git:
    def __init__(self, folder: Path, environment: dict[str, str]) -> None:
        self.folder = folder
        self._environment = environment

    def within(self, path: str) -> "_Git":
        return _Git(self.folder / path, self._environment)

    def __call__(self, verb: str, *arguments: str) -> str:
        done = subprocess.run(
            ["git", verb, *arguments],
            cwd=self.folder,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            umask=0o022,  # Argo checks out 0644 and 0755, whatever its own umask.
        )
        if done.returncode:
            raise TransferError(f"git {verb}: {' '.join(done.stderr.split())[-1000:]}")
        return done.stdout.strip()


def _check_out(source: dict[str, Any], git: _Git) -> None:
    branch = source["branch"] if source.get("singleBranch") else ""
    depth = [f"--depth={source['depth']}"] if source.get("depth") else []
    which = ["--single-branch", f"--branch={branch}"] if branch else ["--no-single-branch"]
    git("clone", "--quiet", "--no-local", *depth, *which, "--", source.get("repo", ""), ".")
    if not git("for-each-ref", "--count=1"):
        return
    if branch:  # As in Argo, also the tags that are not on it.
        git("fetch", "--quiet", *depth, "--", "origin", "+refs/tags/*:refs/tags/*")
    if refspecs := source.get("fetch"):
        git("fetch", "--quiet", "--update-head-ok", *depth, "--", "origin", *refspecs)
    if revision := source.get("revision"):
        heads = f"refs/heads/{branch or '*'}"  # So that a branch can be named without `origin/`.
        git("fetch", "--quiet", "--update-head-ok", *depth, "--", "origin", f"+{heads}:{heads}")
        try:
            commit = git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        except TransferError as error:
            raise TransferError(f"git: the revision {revision!r} is not among what was fetched") from error
        git("checkout", "--quiet", "--force", "--detach", commit)


def _finish(git: _Git, levels: int) -> None:
    """Check out the submodules, and leave the repository's own attributes in force for the step."""
    (git.folder / git("rev-parse", "--git-path", _ATTRIBUTES)).unlink(missing_ok=True)
    if levels and (paths := _submodules(git)):
        git("submodule", "--quiet", "update", "--init", "--checkout", "--", *paths)
        for path in paths:
            _finish(git.within(path), levels - 1)


def _submodules(git: _Git) -> list[str]:
    """Those that .gitmodules lists. Git would fail over a nested clone that was committed by accident."""
    if not (git.folder / ".gitmodules").is_file():
        return []
    settings = (each.partition("\n") for each in git("config", "--file", ".gitmodules", "--null", "--list").split("\0"))
    listed = {value.rstrip("/") for key, _, value in settings if key.endswith(".path")}
    entries = (each.partition("\t") for each in git("ls-files", "--stage", "-z").split("\0"))
    return [path for about, _, path in entries if about.startswith("160000") and path in listed]


def _environment(source: dict[str, Any], secrets: Secrets, private: Path) -> dict[str, str]:
    """Credentials go here, so that they are in neither the list of processes nor the clone."""
    variables = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k.startswith(_INHERITED)}
    variables |= {"GIT_TERMINAL_PROMPT": "0", "GIT_SSH_COMMAND": shlex.join(_ssh(source, secrets, private))}
    attributes = private / "template" / _ATTRIBUTES
    attributes.parent.mkdir(parents=True)
    attributes.write_text(_NO_CONVERSIONS)
    variables |= {"GIT_TEMPLATE_DIR": str(private / "template"), "GIT_LITERAL_PATHSPECS": "1"}
    settings = list(_PROTOCOLS)
    if source.get("insecureSkipTLS"):
        settings.append(("http.sslVerify", "false"))
    user = read_secret(source, "usernameSecret", secrets).rstrip("\r\n")
    password = read_secret(source, "passwordSecret", secrets).rstrip("\r\n")
    if "\n" in user + password:
        raise TransferError("git: the username or the password holds a line break")
    if (user or password) and (url := urlsplit(source.get("repo", ""))).scheme in ("http", "https"):
        variables |= {"TIPHYS_GIT_USERNAME": user, "TIPHYS_GIT_PASSWORD": password}
        # The empty value drops other helpers, which might store them. A submodule on another host gets nothing.
        host = url.netloc.rpartition("@")[2]
        settings += [("credential.helper", ""), (f"credential.{url.scheme}://{host}.helper", _CREDENTIAL_HELPER)]
    for index, (key, value) in enumerate(settings):
        variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return variables | {"GIT_CONFIG_COUNT": str(len(settings))}


def _ssh(source: dict[str, Any], secrets: Secrets, private: Path) -> list[str]:
    options = ["BatchMode=yes"]
    if source.get("insecureIgnoreHostKey"):
        options += ["StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null", "GlobalKnownHostsFile=/dev/null"]
    else:
        options += ["StrictHostKeyChecking=yes", f'GlobalKnownHostsFile=/etc/ssh/ssh_known_hosts "{KNOWN_HOSTS}"']
        if files := os.environ.get("SSH_KNOWN_HOSTS"):  # Argo's Git client reads it, and OpenSSH does not.
            options.append("UserKnownHostsFile=" + " ".join(f'"{each}"' for each in files.split(":") if each))
    identity = []
    if key := read_secret(source, "sshPrivateKeySecret", secrets):
        file = private / "key"
        file.touch(0o600)
        file.write_bytes(secret_bytes(key.strip() + "\n"))  # OpenSSH cannot read a key without its last newline.
        identity = ["-i", str(file)]
        options.append("IdentitiesOnly=yes")
        if "@" not in source.get("repo", ""):
            options.append("User=git")
    return ["ssh", *identity, *(f"-o{option}" for option in options)]
