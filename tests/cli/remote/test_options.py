"""Choosing between a log and a server, and between tokens."""

import pytest

from tests.cli.remote.conftest import run
from tests.client.test_tokens import write_kubeconfig

UNUSED = "http://127.0.0.1:1"  # Each test with this ends before it would connect.


async def test_the_variable_and_the_kubeconfig_are_enough(tenants, tmp_path, monkeypatch):
    monkeypatch.setenv("TIPHYS_SERVER", tenants.served.url)
    monkeypatch.setenv("TIPHYS_LOG", str(tenants.served.log))
    monkeypatch.setenv("KUBECONFIG", write_kubeconfig(tmp_path / "mine", {"token": "token-of-apple"}))

    async def namespaces(*options):
        return {line.split()[0] for line in (await run("list", *options)).stdout.splitlines()[1:]}

    assert await namespaces() == {"apple"}
    assert await namespaces("--log", tenants.served.log) == {"apple", "quince"}
    monkeypatch.setenv("TIPHYS_TOKEN", "token-of-quince")
    assert await namespaces() == {"quince"}
    assert await namespaces("--context", "dev") == await namespaces("--token", "token-of-apple") == {"apple"}


async def test_a_false_token_is_not_repeated(tenants):
    result = await tenants.by("nobody", "list")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "does not accept the given token" in result.stderr and "nobody" not in result.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--server", UNUSED, "--log", "a.db"], "--log and --server cannot be combined"),
        (["--token", "hunter2", "--log", "a.db"], "--log and --token cannot be combined"),
        (["--token", "hunter2"], "--token needs --server or TIPHYS_SERVER"),
        (["--server", ""], "the server must be a URL"),
        (["--server", "hunter2@localhost:1"], "the server must be a URL"),
        (["--server", "http://tiphys.invalid", "--token", "hunter2"], "in plain text"),
        (["--server", "tiphys.invalid", "--insecure-skip-tls-verify"], "only for localhost"),
    ],
)
async def test_wrong_usage(options, message):
    result = await run("list", *options)
    assert (result.exit_code, message in result.stderr, "hunter2" in result.output) == (2, True, False)


async def test_help_shows_no_token(monkeypatch):
    monkeypatch.setenv("TIPHYS_TOKEN", "hunter2")
    shown = (await run("list", "--help")).stdout
    assert "TIPHYS_TOKEN" in shown and "hunter2" not in shown


@pytest.mark.parametrize("command", ["run", "prune", "index", "migrate", "backup", "record"])
async def test_a_command_that_needs_the_log_itself_refuses_a_server(command, tmp_path):
    result = await run(command, "--server", UNUSED)
    assert (result.exit_code, f"`{command}` needs the log itself" in result.stderr) == (2, True)
    assert list(tmp_path.iterdir()) == []


async def test_such_a_command_says_that_it_ignores_the_variable(log, monkeypatch):
    monkeypatch.setenv("TIPHYS_SERVER", UNUSED)
    monkeypatch.setenv("TIPHYS_LOG", str(log))
    by_variable, by_flag = await run("index"), await run("index", "--log", log)
    assert by_variable.stderr == f"This command does not use TIPHYS_SERVER. Its log is {log}.\n"
    assert (by_variable.exit_code, by_flag.exit_code, by_flag.stderr) == (0, 0, "")


@pytest.mark.parametrize("command", [["list"], ["stats"], ["diff", "job", "job"], ["--help"]])
def test_a_local_command_does_not_import_the_client(tiphys, log, command):
    tiphys.environment["PYTHONPROFILEIMPORTTIME"] = "1"
    result = tiphys(*command)
    assert (result.returncode, "tiphys.controller.model" in result.stderr) == (0, True)
    assert "aiohttp" not in result.stderr and "tiphys.controller.client.connection" not in result.stderr
