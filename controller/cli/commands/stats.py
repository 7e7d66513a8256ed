"""`tiphys stats`: what fails, what is flaky and what has got slower, across runs."""

import asyncio
import time

import click

from tiphys.controller.audit.list_runs import TimeWindow
from tiphys.controller.audit.runs.label_selector import LabelSelector
from tiphys.controller.audit.runs.selection import RunSelection
from tiphys.controller.audit.runs.statistics import DEFAULT_ORDER, ORDERS, Statistics
from tiphys.controller.audit.runs.stats import period_of, statistics
from tiphys.controller.cli.errors import one_line_errors
from tiphys.controller.cli.params.common import log_option, output_option
from tiphys.controller.cli.params.run_selection import (
    namespace_option,
    pipeline_option,
    selector_option,
    warn_if_unindexed,
)
from tiphys.controller.cli.params.timestamps import since_option, until_option
from tiphys.controller.cli.render.run_table import indented_json
from tiphys.controller.cli.render.stats_tables import stats_tables
from tiphys.controller.cli.render.style import counted
from tiphys.controller.cli.render.terminal import echo_lines, echo_stderr
from tiphys.controller.model.times import SECOND
from tiphys.store.interface import Backend

_ROWS = 15


@click.command("stats")
@namespace_option
@selector_option
@pipeline_option
@since_option
@until_option
@click.option(
    "--sort-by",
    "order",
    type=click.Choice(list(ORDERS)),
    default=DEFAULT_ORDER,
    show_default=True,
    help="What puts a pipeline or a step first.",
)
@click.option(
    "--limit",
    type=click.IntRange(0),
    metavar="N",
    help=f"How many rows each table has. 0 is all. The default is {_ROWS} in text, and all in JSON.",
)
@output_option
@log_option
def command(
    namespaces: tuple[str, ...],
    selector: LabelSelector,
    pipeline: str,
    since: int | None,
    until: int | None,
    order: str,
    limit: int | None,
    output: str,
    log: Backend,
) -> None:
    """Show which pipelines and steps fail, are flaky or got slower, and why.

    It counts the runs that finished in a period, by default the last 30 days, and compares them with those of the
    period before. A step is flaky if it failed and then passed on the same inputs.
    """
    selection = RunSelection(namespaces or None, None, selector, pipeline, TimeWindow(since, until))
    with one_line_errors():
        found = asyncio.run(_read(log, selection, order))
    if output == "json":
        click.echo(indented_json(found.as_json(limit or None)))
    else:
        echo_lines(stats_tables(found, order, _ROWS if limit is None else limit or None))
    if found.unreadable:
        runs = counted(found.unreadable, "run")
        echo_stderr(f"warning: the figures leave out {runs} whose events cannot be read; see `tiphys verify`")


async def _read(log: Backend, selection: RunSelection, order: str) -> Statistics:
    async with log.open_reader() as reader:
        period = await period_of(reader, selection.window, int(time.time() * SECOND))
        if period.since > period.until:
            raise click.UsageError("--since comes after the end of the period")
        await warn_if_unindexed(reader, selection)
        return await statistics(reader, selection, period, order)
