"""The options that say where a command reads: `--log`, or `--server` with its credentials."""

import functools
import os
from collections.abc import Callable
from typing import Any

import click
from click.core import ParameterSource

from tiphys.controller.cli.params.common import opened_log, unopened_log_option
from tiphys.controller.cli.render.terminal import echo_stderr
from tiphys.controller.cli.sources.interface import Source

Command = Callable[..., None]

SERVER_VARIABLE = "TIPHYS_SERVER"

_SERVER_OPTIONS: dict[str, dict[str, Any]] = {
    "--server": {"metavar": "URL", "envvar": SERVER_VARIABLE, "help": "Ask this `tiphys serve`, in place of a log."},
    "--token": {
        "metavar": "TOKEN",
        "envvar": "TIPHYS_TOKEN",
        "help": "The bearer token for the server. The default is the kubeconfig's.",
    },
    "--certificate-authority": {
        "metavar": "FILE",
        "envvar": "TIPHYS_CERTIFICATE_AUTHORITY",
        "help": "Trust this authority for the server's certificate, in place of the system's.",
    },
    "--insecure-skip-tls-verify": {
        "is_flag": True,
        "envvar": "TIPHYS_INSECURE_SKIP_TLS_VERIFY",
        "help": "Accept any certificate from a server on localhost, as after `kubectl port-forward`.",
    },
    "--kubeconfig": {"metavar": "FILE", "help": "The kubeconfig to take the token from. Overrides KUBECONFIG."},
    "--context": {"metavar": "NAME", "help": "The kubeconfig's context."},
}
_NAMES = {flag: flag.removeprefix("--").replace("-", "_") for flag in _SERVER_OPTIONS}


def source_options(command: Command) -> Command:
    """Adds --log, --server and the options that go with that, and passes them on as one argument, `source`."""

    @functools.wraps(command)
    def with_source(*, log: str, **others: Any) -> None:
        of_server = {name: others.pop(name) for name in _NAMES.values()}
        command(source=_source(log, of_server), **others)

    decorated: Command = with_source
    for flag, settings in reversed(_SERVER_OPTIONS.items()):
        decorated = click.option(flag, show_envvar="envvar" in settings, **settings)(decorated)
    return unopened_log_option(decorated)


def _source(log: str, of_server: dict[str, Any]) -> Source:
    given = [flag for flag, name in _NAMES.items() if _is_on_command_line(name)]
    if of_server["server"] is not None and not _is_on_command_line("log"):
        return _remote_source(**of_server)
    if given and _is_on_command_line("log"):
        raise click.UsageError(f"--log and {given[0]} cannot be combined: a command reads either a log or a server")
    if given:
        raise click.UsageError(f"{given[0]} needs --server or {SERVER_VARIABLE}")
    from tiphys.controller.cli.sources.local import LocalSource

    return LocalSource(opened_log(log))


def _remote_source(
    server: str,
    token: str | None,
    certificate_authority: str | None,
    insecure_skip_tls_verify: bool,
    kubeconfig: str | None,
    context: str | None,
) -> Source:
    # aiohttp takes longer to import than most local commands take.
    from tiphys.controller.cli.sources.remote import RemoteSource
    from tiphys.controller.client.endpoint import BadEndpoint, Endpoint, server_url
    from tiphys.controller.client.tokens import TokenSource

    try:
        endpoint = Endpoint(server_url(server), certificate_authority or "", insecure_skip_tls_verify)
    except BadEndpoint as error:
        raise click.UsageError(str(error)) from None
    if (kubeconfig or context) and not _is_on_command_line("token"):
        token = None  # A flag outranks a variable.
    return RemoteSource(endpoint, TokenSource(token, kubeconfig or "", context or ""))


def _is_on_command_line(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE


def refuse_server(command: Command) -> Command:
    """For a command that writes or copies the log."""

    def refuse(context: click.Context, _option: click.Parameter, value: str | None) -> None:
        if value is not None:
            raise click.UsageError(
                f"`{context.command.name}` needs the log itself, and a server only answers questions about it. "
                "Run it where the log is, with --log."
            )

    @click.option("--server", hidden=True, expose_value=False, is_eager=True, callback=refuse)
    @click.option("--token", hidden=True, expose_value=False, is_eager=True, callback=refuse)
    @functools.wraps(command)
    def with_notice(*arguments: Any, **options: Any) -> None:
        if os.environ.get(SERVER_VARIABLE) and not _is_on_command_line("log"):
            echo_stderr(f"This command does not use {SERVER_VARIABLE}. Its log is {options['log']}.")
        command(*arguments, **options)

    return with_notice
