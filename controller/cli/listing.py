"""`tiphys list`."""

import asyncio
from collections.abc import Iterator
from pathlib import Path

import click

from controller.audit.listing import Run, all_runs
from controller.cli.failures import in_one_line
from controller.cli.looks import brief, coloured, duration
from controller.cli.options import log_option, output_option
from controller.cli.terminal import columns, echo_json, echo_lines, printable
from controller.model.times import rfc3339
from store.reading import open_reader

_HEADINGS = ("NAMESPACE", "NAME", "PHASE", "STARTED", "DURATION", "UID", "MESSAGE")


@click.command("list")
@output_option
@log_option
def command(output: str, log: Path) -> None:
    """List the workflows in the log, oldest first."""
    with in_one_line():
        runs = asyncio.run(_read(log))
    if output == "json":
        echo_json([run.as_json() for run in runs])
    else:
        echo_lines(table(runs))


async def _read(log: Path) -> list[Run]:
    async with open_reader(log) as reader:
        return await all_runs(reader)


def table(runs: list[Run]) -> Iterator[str]:
    return columns([_HEADINGS, *map(_row, runs)])


def _row(run: Run) -> tuple[str, ...]:
    stream, started, finished = run.info.stream, run.summary.started, run.summary.finished
    return (
        printable(stream.namespace),
        printable(stream.name),
        coloured(run.phase, run.phase),
        "-" if started is None else rfc3339(started),
        "-" if started is None or finished is None else duration(finished - started),
        printable(stream.key),
        brief(run.message, 100),
    )
