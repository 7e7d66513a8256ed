"""`tiphys prune`: remove finished workflows from the log."""

import anyio
import click

from tiphys.controller.cli.errors import one_line_errors
from tiphys.controller.cli.params.common import log_option
from tiphys.controller.cli.params.retention import retention_options
from tiphys.controller.cli.params.source import refuse_server
from tiphys.controller.cli.render.style import counted
from tiphys.controller.cli.render.terminal import echo_stderr, printable
from tiphys.controller.service.log.retention import shortfalls
from tiphys.store.interface import Backend
from tiphys.store.records import StreamInfo
from tiphys.store.retention import RetentionPolicy, prune, remove_quarantined


@click.command("prune")
@retention_options
@click.option("--dry-run", is_flag=True, help="Only name the workflows that would be removed.")
@click.option("--damaged", is_flag=True, help="Delete quarantined streams and files.")
@log_option
@refuse_server
def command(retention: RetentionPolicy, dry_run: bool, damaged: bool, log: Backend) -> None:
    """Remove finished workflows from the log, oldest first. A controller may be running."""
    if not (retention.removes or damaged):
        raise click.UsageError("give --keep-for, --max-log-size or --damaged")
    if damaged:
        with one_line_errors():
            _delete_damaged(log, dry_run)
    if retention.removes:
        _prune(log, retention, dry_run)


def _delete_damaged(log: Backend, dry_run: bool) -> None:
    files = log.file.quarantined_files() if log.file else []
    for file in files:
        if log.file and not dry_run:
            log.file.delete_quarantined_file(file)
        click.echo(printable(str(file)))
    streams = anyio.run(remove_quarantined, log, dry_run, _echo_name)
    verb = "Would delete" if dry_run else "Deleted"
    echo_stderr(f"{verb} {counted(len(files), 'damaged file')} and {counted(streams, 'damaged stream')}.")


def _prune(log: Backend, retention: RetentionPolicy, dry_run: bool) -> None:
    with one_line_errors():
        outcome = anyio.run(prune, log, retention, dry_run, _echo_name)
    verb, uses = ("Would remove", "would use about") if dry_run else ("Removed", "uses")
    plural = "" if outcome.workflows == 1 else "s"
    echo_stderr(f"{verb} {outcome.workflows} workflow{plural}. The log {uses} {outcome.used / (1 << 20):.1f} MiB.")
    for warning in shortfalls(retention, outcome):
        echo_stderr(f"warning: {warning}")
    if outcome.damaged:
        raise SystemExit(1)


def _echo_name(info: StreamInfo) -> None:
    click.echo(printable(f"{info.stream.full_name} ({info.stream.key})"))
