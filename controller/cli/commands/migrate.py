"""`tiphys migrate`."""

import anyio
import click

from tiphys.controller.cli.errors import in_one_line
from tiphys.controller.cli.params.common import log_option
from tiphys.controller.cli.render.style import counted
from tiphys.controller.cli.render.terminal import note, printable
from tiphys.controller.model.names import CONTROLLER_ORIGIN, RECORDER_ORIGIN
from tiphys.store.address import Database, Log, log_at


@click.command("migrate")
@click.option(
    "--to",
    required=True,
    metavar="URL",
    envvar="TIPHYS_MIGRATE_TO",
    show_envvar=True,
    help="The postgresql:// URL of an empty database.",
)
@click.option("--allow-damage", is_flag=True, help="Copy a log whose chains are broken, as it is.")
@log_option
def command(to: str, allow_damage: bool, log: Log) -> None:
    """Copy a SQLite log into PostgreSQL, with its hashes intact. Stop its controller first. The file stays as it is."""
    if isinstance(log, Database):
        raise click.UsageError("--log must be the SQLite file to copy from")
    if not isinstance(target := log_at(to), Database):
        raise click.UsageError("--to must be a postgresql:// URL")
    with in_one_line():
        from tiphys.store.postgres.migrate import move

        moved = anyio.run(move, log, target, (CONTROLLER_ORIGIN, RECORDER_ORIGIN), allow_damage)
    if moved.damage:
        note(f"warning: the copy is damaged as the original is: {moved.damage}")
    click.echo(printable(f"Copied {counted(moved.streams, 'workflow')}, {counted(moved.events, 'event')} to {target}."))
    click.echo(f"Ledger head: {moved.ledger_head}")
