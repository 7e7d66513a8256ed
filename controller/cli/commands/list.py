"""`tiphys list`: list the workflows in the log."""

import asyncio
from collections.abc import AsyncIterator, Sequence

import click

from tiphys.controller.audit.list_runs import Run
from tiphys.controller.audit.runs.selection import (
    RunSelection,
    cron_streams,
    pages_of_runs,
    pages_of_summaries,
    select_runs,
)
from tiphys.controller.cli.errors import one_line_errors
from tiphys.controller.cli.params.common import log_option, output_option
from tiphys.controller.cli.params.run_selection import run_selection_options, warn_if_unindexed
from tiphys.controller.cli.render.run_table import JsonArray, RunTable
from tiphys.store.interface import Backend, Reader


@click.command("list")
@run_selection_options
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Only the newest N of the selected runs.")
@click.option("--show-labels", is_flag=True, help="Show each run's pipeline and labels in place of its message.")
@click.option("--cron", is_flag=True, help="List the streams of CronWorkflows instead.")
@output_option
@log_option
def command(
    selection: RunSelection, limit: int | None, show_labels: bool, cron: bool, output: str, log: Backend
) -> None:
    """List the workflows in the log, oldest first.

    With --since or --until, only those that were running at any moment in that period.
    """
    if cron and (selection.needs_entries or show_labels):
        raise click.UsageError("--cron cannot be combined with -l, --pipeline or --show-labels")
    printer = JsonArray() if output == "json" else RunTable(show_labels)

    async def show() -> None:
        async with log.open_reader() as reader:
            async for runs in _pages(reader, selection, limit, cron, shows_entries=show_labels or output == "json"):
                printer.add(runs)
        printer.finish()

    with one_line_errors():
        asyncio.run(show())


async def _pages(
    reader: Reader, selection: RunSelection, limit: int | None, cron: bool, shows_entries: bool
) -> AsyncIterator[Sequence[Run]]:
    if cron:
        yield (await cron_streams(reader, selection))[-(limit or 0) :]
    elif limit:
        yield (await select_runs(reader, selection, newest_first=True, limit=limit))[::-1]
    else:
        if shows_entries or selection.needs_entries:
            await warn_if_unindexed(reader, selection)
        async for runs in pages_of_runs(reader, selection) if shows_entries else pages_of_summaries(reader, selection):
            yield runs
