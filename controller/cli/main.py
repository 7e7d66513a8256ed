"""The `tiphys` command."""

import importlib
import io
import sys

import click

from store.address import Database

# Each is imported only when it is run: the Kubernetes client alone takes longer to import than a replay takes.
COMMANDS = {
    "lint": "controller.cli.lint",
    "run": "controller.cli.run",
    "replay": "controller.cli.replay",
    "list": "controller.cli.listing",
    "events": "controller.cli.events",
    "explain": "controller.cli.explain",
    "report": "controller.cli.report",
    "what-if": "controller.cli.what_if",
    "simulate": "controller.cli.simulate",
    "verify": "controller.cli.verify",
    "export": "controller.cli.export",
    "backup": "controller.cli.backup",
    "prune": "controller.cli.prune",
    "migrate": "controller.cli.migrate",
    "controller": "controller.cli.control",
    "record": "controller.cli.record",
}
_URLS = "tiphys.urls"


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        command: click.Command | None = (
            importlib.import_module(COMMANDS[cmd_name]).command if cmd_name in COMMANDS else None
        )
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[_URLS] = [text for text in args if text.startswith(("postgres://", "postgresql://"))]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        """A log's URL that was given with no `--log` would be quoted, password and all, as a stray argument."""
        try:
            return super().invoke(ctx)
        except click.ClickException as error:
            message = error.format_message()
            for url in ctx.meta[_URLS]:
                message = message.replace(url, str(Database(url)))
            if message == error.format_message():
                raise
            failure = click.UsageError if isinstance(error, click.UsageError) else click.ClickException
            raise failure(f"{message}\nA log's URL goes after --log.") from None


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tiphys")
def main() -> None:
    """Run Argo Workflows through an append-only log, and say afterwards why everything happened."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every terminal can show every character.
