"""`tiphys migrate`: copy a SQLite log into PostgreSQL."""

import anyio
import click

from tiphys.controller.cli.errors import one_line_errors
from tiphys.controller.cli.params.common import log_option
from tiphys.controller.cli.params.source import refuse_server
from tiphys.controller.cli.render.style import counted
from tiphys.controller.cli.render.terminal import echo_stderr, printable
from tiphys.controller.model.names import CONTROLLER_ORIGIN, RECORDER_ORIGIN
from tiphys.store import open_log
from tiphys.store.address import parse_address
from tiphys.store.interface import Backend


@click.command("migrate")
@click.option(
    "--to",
    required=True,
    metavar="URL",
    envvar="TIPHYS_MIGRATE_TO",
    show_envvar=True,
    help="The postgresql:// URL of an empty database.",
)
@click.option("--allow-damage", is_flag=True, help="Copy a damaged log as it is.")
@log_option
@refuse_server
def command(to: str, allow_damage: bool, log: Backend) -> None:
    """Copy a SQLite log into PostgreSQL, with its hashes intact.

    Stop its controller first. The file is not changed.
    """
    if not log.file:
        raise click.UsageError("--log must be the SQLite file to copy from")
    with one_line_errors():
        target = open_log(parse_address(to))
        if not target.server:
            raise click.UsageError("--to must be a postgresql:// URL")
        result = anyio.run(target.server.migrate_from, log.file, (CONTROLLER_ORIGIN, RECORDER_ORIGIN), allow_damage)
    if result.damage:
        echo_stderr(f"warning: the copy is damaged as the original is: {result.damage}")
    copied = f"{counted(result.streams, 'workflow')}, {counted(result.events, 'event')}"
    click.echo(printable(f"Copied {copied} to {target}."))
    click.echo(f"Ledger head: {result.ledger_head}")
