"""`tiphys list`: list the workflows in the log."""

import asyncio

import click

from tiphys.controller.audit.list_runs import INTERRUPTED, Run, TimeWindow, all_runs
from tiphys.controller.cli.errors import one_line_errors
from tiphys.controller.cli.params.common import log_option, output_option
from tiphys.controller.cli.params.timestamps import since_option, until_option
from tiphys.controller.cli.render.run_table import run_table
from tiphys.controller.cli.render.terminal import echo_json, echo_lines
from tiphys.controller.model.phases import NEVER_RAN, Phase
from tiphys.store.interface import Backend

_PHASES = click.Choice([*(phase.value for phase in Phase if phase not in NEVER_RAN), INTERRUPTED], case_sensitive=False)


@click.command("list")
@click.option("--phase", "phases", type=_PHASES, multiple=True, help="Only runs in this phase. May be repeated.")
@click.option("-n", "--namespace", "namespaces", multiple=True, help="Only runs in this namespace. May be repeated.")
@click.option("--cron", is_flag=True, help="List the streams of CronWorkflows instead.")
@since_option
@until_option
@output_option
@log_option
def command(
    phases: tuple[str, ...],
    namespaces: tuple[str, ...],
    cron: bool,
    since: int | None,
    until: int | None,
    output: str,
    log: Backend,
) -> None:
    """List the workflows in the log, oldest first.

    With --since or --until, only those that were running at any moment in that period.
    """
    with one_line_errors():
        runs = [
            run
            for run in asyncio.run(_read(log))
            if run.is_cron == cron
            and run.overlaps(TimeWindow(since, until))
            and (not phases or run.phase in phases)
            and (not namespaces or run.info.stream.namespace in namespaces)
        ]
    if output == "json":
        echo_json([run.as_json() for run in runs])
    else:
        echo_lines(run_table(runs))


async def _read(log: Backend) -> list[Run]:
    async with log.open_reader() as reader:
        return await all_runs(reader)
