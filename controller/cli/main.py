"""The `tiphys` command."""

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
    "lint": "tiphys.controller.cli.commands.lint",
    "run": "tiphys.controller.cli.commands.run",
    "replay": "tiphys.controller.cli.commands.replay",
    "list": "tiphys.controller.cli.commands.list",
    "events": "tiphys.controller.cli.commands.events",
    "explain": "tiphys.controller.cli.commands.explain",
    "report": "tiphys.controller.cli.commands.report",
    "what-if": "tiphys.controller.cli.commands.what_if",
    "simulate": "tiphys.controller.cli.commands.simulate",
    "verify": "tiphys.controller.cli.commands.verify",
    "export": "tiphys.controller.cli.commands.export",
    "backup": "tiphys.controller.cli.commands.backup",
    "prune": "tiphys.controller.cli.commands.prune",
    "migrate": "tiphys.controller.cli.commands.migrate",
    "controller": "tiphys.controller.cli.commands.controller",
    "record": "tiphys.controller.cli.commands.record",
}
_TAKE_URLS = ("--log", "--to", "-p", "--parameter")
_WITH_VALUE = re.compile(r"(--[-\w]+(?==)|-\w)=?(.+)", re.DOTALL)


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        command: click.Command | None = (
            importlib.import_module(COMMANDS[cmd_name]).command if cmd_name in COMMANDS else None
        )
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Taken for a file's or a workflow's name, such a URL would be repeated in messages, reports and paths."""
        for before, argument in itertools.pairwise(["", *args]):
            option, value = found.groups() if (found := _WITH_VALUE.fullmatch(argument)) else (before, argument)
            if option not in _TAKE_URLS and is_url_with_password(value):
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
        raise (click.UsageError if isinstance(error, click.UsageError) else click.ClickException)(message) from None


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tiphys")
def main() -> None:
    """Run Argo Workflows through an append-only log, and say afterwards why everything happened."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every terminal can show every character.
