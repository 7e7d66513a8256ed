"""The `tiphys` command: loads the subcommand that was asked for, and keeps passwords out of error messages."""

import contextlib
import importlib
import io
import itertools
import re
import sys
from collections.abc import Iterator

import click

from tiphys.controller.cli.render.passwords import is_url_with_password, without_passwords
from tiphys.store.address import PostgresUrl

# Each is imported only when it is run: the Kubernetes client alone takes longer to import than a replay takes.
COMMANDS = {
    "lint": "tiphys.controller.cli.commands.manifests.lint",
    "run": "tiphys.controller.cli.commands.manifests.run",
    "replay": "tiphys.controller.cli.commands.one_run.replay",
    "list": "tiphys.controller.cli.commands.many_runs.list",
    "stats": "tiphys.controller.cli.commands.many_runs.stats",
    "events": "tiphys.controller.cli.commands.many_runs.events",
    "explain": "tiphys.controller.cli.commands.one_run.explain",
    "diff": "tiphys.controller.cli.commands.many_runs.diff",
    "report": "tiphys.controller.cli.commands.one_run.report",
    "what-if": "tiphys.controller.cli.commands.one_run.what_if",
    "simulate": "tiphys.controller.cli.commands.manifests.simulate",
    "verify": "tiphys.controller.cli.commands.log.verify",
    "export": "tiphys.controller.cli.commands.one_run.export",
    "trace": "tiphys.controller.cli.commands.one_run.trace",
    "backup": "tiphys.controller.cli.commands.log.backup",
    "prune": "tiphys.controller.cli.commands.log.prune",
    "index": "tiphys.controller.cli.commands.log.index",
    "migrate": "tiphys.controller.cli.commands.log.migrate",
    "serve": "tiphys.controller.cli.commands.web.serve",
    "ui": "tiphys.controller.cli.commands.web.ui",
    "preflight": "tiphys.controller.cli.commands.cluster.preflight",
    "controller": "tiphys.controller.cli.commands.cluster.controller",
    "record": "tiphys.controller.cli.commands.cluster.record",
}
_OPTIONS_THAT_TAKE_URLS = ("--log", "--to", "-p", "--parameter")
_OPTION_WITH_VALUE = re.compile(r"(--[-\w]+(?==)|-\w)=?(.+)", re.DOTALL)


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(COMMANDS[cmd_name]).command
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Refuse a misplaced URL with a password. Taken for a name, it would be repeated in messages and paths."""
        for before, argument in itertools.pairwise(["", *args]):
            joined = _OPTION_WITH_VALUE.fullmatch(argument)
            option, value = joined.groups() if joined else (before, argument)
            if option not in _OPTIONS_THAT_TAKE_URLS and is_url_with_password(value):
                ctx.fail(f"{PostgresUrl(value)} is a URL, where none is expected.\nA log's URL goes after --log.")
        with _passwords_hidden():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        with _passwords_hidden():
            return super().invoke(ctx)


@contextlib.contextmanager
def _passwords_hidden() -> Iterator[None]:
    try:
        yield
    except click.ClickException as error:
        if (message := without_passwords(error.format_message())) == error.format_message():
            raise
        error_type = click.UsageError if isinstance(error, click.UsageError) else click.ClickException
        raise error_type(message) from None


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tiphys")
def main() -> None:
    """Run Argo Workflows through an append-only event log, and explain afterwards why everything happened."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every terminal can show every character.
