"""`tiphys prune`."""

import anyio
import click

from tiphys.controller.cli.errors import in_one_line
from tiphys.controller.cli.params.common import log_option
from tiphys.controller.cli.params.retention import retention_options
from tiphys.controller.cli.render.style import counted
from tiphys.controller.cli.render.terminal import note, printable
from tiphys.controller.service.log.retention import shortfalls
from tiphys.store.interface import Backend
from tiphys.store.records import StreamInfo
from tiphys.store.retention import RetentionPolicy, prune, remove_quarantined


@click.command("prune")
@retention_options
@click.option("--dry-run", is_flag=True, help="Only name the workflows that would go.")
@click.option("--damaged", is_flag=True, help="Delete the damaged streams and files that were kept aside.")
@log_option
def command(retention: RetentionPolicy, dry_run: bool, damaged: bool, log: Backend) -> None:
    """Remove finished workflows from the log, oldest first. A controller may be running."""
    if not (retention.removes or damaged):
        raise click.UsageError("give --keep-for, --max-log-size or --damaged")
    if damaged:
        with in_one_line():
            _delete_damaged(log, dry_run)
    if retention.removes:
        _prune(log, retention, dry_run)


def _delete_damaged(log: Backend, dry_run: bool) -> None:
    files = log.file.quarantined_files() if log.file else []
    for file in files:
        if log.file and not dry_run:
            log.file.delete_quarantined_file(file)
        click.echo(printable(str(file)))
    streams = anyio.run(remove_quarantined, log, dry_run, _name)
    did = "Would delete" if dry_run else "Deleted"
    note(f"{did} {counted(len(files), 'damaged file')} and {counted(streams, 'damaged stream')}.")


def _prune(log: Backend, retention: RetentionPolicy, dry_run: bool) -> None:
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
