"""`tiphys list`."""

import asyncio
from collections.abc import Iterator

import click

from tiphys.controller.audit.list_runs import INTERRUPTED, Run, Window, all_runs
from tiphys.controller.cli.errors import in_one_line
from tiphys.controller.cli.params.common import log_option, output_option
from tiphys.controller.cli.params.timestamps import since_option, until_option
from tiphys.controller.cli.render.style import brief, coloured, duration
from tiphys.controller.cli.render.terminal import columns, echo_json, echo_lines, printable
from tiphys.controller.model.phases import NEVER_RAN, Phase
from tiphys.controller.model.times import rfc3339
from tiphys.store.interface import Backend

_HEADINGS = ("NAMESPACE", "NAME", "PHASE", "STARTED", "DURATION", "UID", "MESSAGE")
_PHASES = click.Choice([*(phase.value for phase in Phase if phase not in NEVER_RAN), INTERRUPTED], case_sensitive=False)


@click.command("list")
@click.option("--phase", "phases", type=_PHASES, multiple=True, help="Only in this phase. May be repeated.")
@click.option("-n", "--namespace", "namespaces", multiple=True, help="Only in this namespace. May be repeated.")
@click.option("--cron", is_flag=True, help="The streams of CronWorkflows instead.")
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

    With --since or --until, those that ran at any moment in that time.
    """
    with in_one_line():
        runs = [
            run
            for run in asyncio.run(_read(log))
            if run.is_cron == cron
            and run.overlaps(Window(since, until))
            and (not phases or run.phase in phases)
            and (not namespaces or run.info.stream.namespace in namespaces)
        ]
    if output == "json":
        echo_json([run.as_json() for run in runs])
    else:
        echo_lines(table(runs))


async def _read(log: Backend) -> list[Run]:
    async with log.open_reader() as reader:
        return await all_runs(reader)


def table(runs: list[Run]) -> Iterator[str]:
    return columns([_HEADINGS, *map(_row, runs)])


def _row(run: Run) -> tuple[str, ...]:
    stream, started, finished = run.info.stream, run.summary.started, run.summary.finished
    return (
        printable(stream.namespace),
        printable(stream.name),
        run.phase if run.is_cron else coloured(run.phase, run.phase),
        "-" if started is None else rfc3339(started),
        "-" if started is None or finished is None else duration(finished - started),
        printable(stream.key),
        brief(run.message, 100),
    )
