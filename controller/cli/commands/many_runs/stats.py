"""`tiphys stats`: what fails, what is flaky and what has got slower, across runs."""

import asyncio
import time

import click

from tiphys.controller.audit.list_runs import TimeWindow
from tiphys.controller.audit.runs.label_selector import LabelSelector
from tiphys.controller.audit.runs.selection import RunSelection
from tiphys.controller.audit.runs.statistics import DEFAULT_ORDER, ORDERS, Statistics
from tiphys.controller.cli.errors import one_line_errors
from tiphys.controller.cli.params.common import output_option
from tiphys.controller.cli.params.run_selection import (
    namespace_option,
    pipeline_option,
    selector_option,
)
from tiphys.controller.cli.params.source import source_options
from tiphys.controller.cli.params.timestamps import since_option, until_option
from tiphys.controller.cli.render.run_table import indented_json
from tiphys.controller.cli.render.stats_tables import stats_tables
from tiphys.controller.cli.render.style import counted
from tiphys.controller.cli.render.terminal import echo_lines, echo_stderr
from tiphys.controller.cli.sources.interface import Source
from tiphys.controller.model.times import SECOND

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
@source_options
def command(
    namespaces: tuple[str, ...],
    selector: LabelSelector,
    pipeline: str,
    since: int | None,
    until: int | None,
    order: str,
    limit: int | None,
    output: str,
    source: Source,
) -> None:
    """Show which pipelines and steps fail, are flaky or got slower, and why.

    It counts the runs that finished in a period, by default the last 30 days, and compares them with those of the
    period before. A step is flaky if it failed and then passed on the same inputs.
    """
    if since is not None and since > (time.time() * SECOND if until is None else until):
        raise click.UsageError("--since comes after the end of the period")
    selection = RunSelection(namespaces or None, None, selector, pipeline, TimeWindow(since, until))
    with one_line_errors():
        found = asyncio.run(_read(source, selection, order))
    if output == "json":
        click.echo(indented_json(found.as_json(limit or None)))
    else:
        echo_lines(stats_tables(found, order, _ROWS if limit is None else limit or None))
    if found.unreadable:
        runs = counted(found.unreadable, "run")
        echo_stderr(f"warning: the figures leave out {runs} whose events cannot be read; see `tiphys verify`")


async def _read(source: Source, selection: RunSelection, order: str) -> Statistics:
    async with source.open() as session:
        return await session.statistics(selection, order)
