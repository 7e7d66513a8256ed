"""`tiphys prune`."""

import anyio
import click

from controller.cli.failures import in_one_line
from controller.cli.options import log_option
from controller.cli.retaining import retention_options
from controller.cli.terminal import note, printable
from controller.service.retention import shortfalls
from store.address import Log
from store.pruning import Policy, prune
from store.records import StreamInfo


@click.command("prune")
@retention_options
@click.option("--dry-run", is_flag=True, help="Only name the workflows that would go.")
@log_option
def command(retention: Policy, dry_run: bool, log: Log) -> None:
    """Remove finished workflows from the log, oldest first. A controller may be running."""
    if not retention.removes:
        raise click.UsageError("give --keep-for, --max-log-size or both")
    with in_one_line():
        outcome = anyio.run(prune, log, retention, dry_run, _name)
    did, uses = ("Would remove", "would use about") if dry_run else ("Removed", "uses")
    plural = "" if outcome.workflows == 1 else "s"
    note(f"{did} {outcome.workflows} workflow{plural}. The log {uses} {outcome.used / (1 << 20):.1f} MiB.")
    for warning in shortfalls(retention, outcome):
        note(f"warning: {warning}")
    if outcome.damaged:
        raise SystemExit(1)


def _name(info: StreamInfo) -> None:
    click.echo(printable(f"{info.stream.full_name} ({info.stream.key})"))
