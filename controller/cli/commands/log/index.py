"""`tiphys index`: index the runs that the log's index lacks, or all of them again."""

import anyio
import click

from tiphys.controller.cli.errors import one_line_errors
from tiphys.controller.cli.params.common import log_option, output_option
from tiphys.controller.cli.params.source import refuse_server
from tiphys.controller.cli.render.style import counted
from tiphys.controller.cli.render.terminal import echo_json, echo_stderr
from tiphys.controller.model.names import CRON_ORIGIN
from tiphys.controller.service.index.indexer import Indexed, Indexer, faults_in
from tiphys.store.errors import IsAnExport
from tiphys.store.interface import Backend

_RUNS_PER_REPORT = 10_000


@click.command("index")
@click.option("--rebuild", is_flag=True, help="Derive every entry from the events again.")
@output_option
@log_option
@refuse_server
def command(rebuild: bool, output: str, log: Backend) -> None:
    """Index the finished runs that the log's index lacks.

    The index makes `list`, `stats` and `diff` quick. A controller or a recorder builds it by itself, more slowly, and
    may be running. This migrates a log of an earlier release, which that release then cannot open.
    """
    progress = _Progress()
    with one_line_errors():
        anyio.run(_index, log, rebuild, progress)
    if output == "json":
        echo_json({"indexed": progress.runs - progress.faults, "unreadable": progress.faults})
    else:
        click.echo(f"Indexed {counted(progress.runs - progress.faults, 'run')}.")
    if progress.faults:
        raise SystemExit(1)


class _Progress:
    def __init__(self) -> None:
        self.runs = 0
        self.faults = 0

    def add(self, indexed: Indexed) -> None:
        for info, fault in faults_in(indexed):
            self.faults += 1
            echo_stderr(f"warning: {info.stream.full_name} ({info.stream.key}) cannot be indexed: {fault}")
        reports = self.runs // _RUNS_PER_REPORT
        self.runs += sum(info.stream.origin != CRON_ORIGIN for info, _ in indexed)
        if self.runs // _RUNS_PER_REPORT > reports:
            echo_stderr(f"{self.runs:,} runs so far.")


async def _index(log: Backend, rebuild: bool, progress: _Progress) -> None:
    async with log.open_reader() as reader:
        if not reader.can_grow:
            raise IsAnExport(f"{log} is an export, which needs no index")
        async with log.open_index_writer() as writer:  # This migrates it, which fills the backlog.
            if rebuild:
                await writer.drop_entries()
        await Indexer(log, reader).index_backlog(progress.add)
