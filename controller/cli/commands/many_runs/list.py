"""`tiphys list`: list the workflows in the log."""

import asyncio
from collections.abc import AsyncIterator, Sequence

import click

from tiphys.controller.audit.list_runs import Run
from tiphys.controller.audit.runs.selection import (
    RunSelection,
)
from tiphys.controller.cli.errors import one_line_errors
from tiphys.controller.cli.params.common import output_option
from tiphys.controller.cli.params.run_selection import run_selection_options
from tiphys.controller.cli.params.source import source_options
from tiphys.controller.cli.render.run_table import JsonArray, RunTable
from tiphys.controller.cli.sources.interface import Session, Source


@click.command("list")
@run_selection_options
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Only the newest N of the selected runs.")
@click.option("--show-labels", is_flag=True, help="Show each run's pipeline and labels in place of its message.")
@click.option("--cron", is_flag=True, help="List the streams of CronWorkflows instead.")
@output_option
@source_options
def command(
    selection: RunSelection, limit: int | None, show_labels: bool, cron: bool, output: str, source: Source
) -> None:
    """List the workflows in the log, oldest first.

    With --since or --until, only those that were running at any moment in that period.
    """
    if cron and (selection.needs_entries or show_labels):
        raise click.UsageError("--cron cannot be combined with -l, --pipeline or --show-labels")
    printer = JsonArray() if output == "json" else RunTable(show_labels)

    async def show() -> None:
        async with source.open() as session:
            async for runs in _pages(session, selection, limit, cron, shows_entries=show_labels or output == "json"):
                printer.add(runs)
        printer.finish()

    with one_line_errors():
        asyncio.run(show())


async def _pages(
    session: Session, selection: RunSelection, limit: int | None, cron: bool, shows_entries: bool
) -> AsyncIterator[Sequence[Run]]:
    if cron:
        yield (await session.cron_streams(selection))[-(limit or 0) :]
    elif limit:
        yield await session.newest_runs(selection, limit)
    else:
        async for runs in session.pages_of_runs(selection, with_entries=shows_entries):
            yield runs
