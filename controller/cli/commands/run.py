"""`tiphys run`."""

import asyncio
import signal
from collections.abc import AsyncIterator
from pathlib import Path

import anyio
import click

from tiphys.controller.cli.errors import in_one_line
from tiphys.controller.cli.long_running import output_lines_option
from tiphys.controller.cli.params.common import log_option, parameter_option
from tiphys.controller.cli.params.workflow_files import read_files
from tiphys.controller.cli.render.live_display import Display
from tiphys.controller.cli.render.resume_prompt import Resumer
from tiphys.controller.cli.render.terminal import note
from tiphys.controller.documents.yaml_files import UnreadableFile
from tiphys.controller.local.local_objects import LocalObjects
from tiphys.controller.local.run import LocalRun, start_run
from tiphys.controller.local.submission import SubmissionError, admit_documents, split_documents, unused_parameters
from tiphys.controller.model.events.workflow import WorkflowAdmitted
from tiphys.controller.model.phases import Phase
from tiphys.controller.service.workers.pool import wall_clock
from tiphys.store.interface import Backend


@click.command("run")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@parameter_option
@click.option(
    "--max-processes", type=click.IntRange(min=1), default=32, show_default=True, help="How many steps may run at once."
)
@click.option(
    "--artifacts",
    type=click.Path(path_type=Path, file_okay=False),
    help="The folder for artifacts and memoize caches.  [default: the log file's name, ending in .artifacts]",
)
@output_lines_option
@log_option
@click.pass_context
def command(
    context: click.Context,
    files: tuple[str, ...],
    parameters: dict[str, str],
    max_processes: int,
    artifacts: Path | None,
    output_lines: int,
    log: Backend,
) -> None:
    """Run workflows here, with no cluster.

    Steps run as processes on this machine, with your rights. Images are not used.

    WorkflowTemplates and ConfigMaps are found among the FILEs.

    Ctrl-C stops the workflows and lets their exit handlers run. A second one terminates them.
    """
    with in_one_line(UnreadableFile, SubmissionError):
        documents = read_files(files)
        folder = (artifacts or _folder_beside(log)).absolute()
        workflows = admit_documents(documents, parameters, wall_clock(), folder)
        for name in unused_parameters(documents, parameters):
            note(f"-p {name}: no workflow declares or mentions this parameter.")
        given, _ = split_documents(documents)
        succeeded = asyncio.run(_run(workflows, given, log, folder, max_processes, output_lines))
    context.exit(0 if succeeded else 1)


def _folder_beside(log: Backend) -> Path:
    if not log.file:
        return Path("tiphys.artifacts")
    return log.file.path.parent / f"{log.file.path.stem}.artifacts"


async def _run(
    workflows: list[WorkflowAdmitted],
    given: LocalObjects,
    log: Backend,
    folder: Path,
    max_processes: int,
    output_lines: int,
) -> bool:
    display = Display()
    with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        async with start_run(log, workflows, display, given, folder, max_processes, output_lines) as run:
            with display.showing([worker.state for worker in run.workers]):
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(display.animate)
                    tasks.start_soon(Resumer(run.workers, display).run)
                    tasks.start_soon(_obey, signals, run, display, tasks.cancel_scope)
                    await run.finish()
                    tasks.cancel_scope.cancel()
    return all(worker.done.is_set() and worker.state.phase is Phase.SUCCEEDED for worker in run.workers)


async def _obey(signals: AsyncIterator[int], run: LocalRun, display: Display, waiting: anyio.CancelScope) -> None:
    await anext(signals)
    display.notice("Stopping. Exit handlers still run; press Ctrl-C again to terminate.")
    run.shut_down("Stop")
    await anext(signals)
    display.notice("Terminating.")
    run.shut_down("Terminate")
    await anext(signals)
    display.notice("Leaving without waiting for the log.")  # Nothing else can hold up a termination.
    waiting.cancel()
