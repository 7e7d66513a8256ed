"""`tiphys run`: run workflows as processes on this machine."""

import asyncio
import signal
from collections.abc import AsyncIterator
from pathlib import Path

import anyio
import click

from tiphys.controller.cli.errors import one_line_errors
from tiphys.controller.cli.params.common import log_option, output_lines_option, parameter_option
from tiphys.controller.cli.params.source import refuse_server
from tiphys.controller.cli.params.workflow_files import read_files, warn_of_unused_parameters
from tiphys.controller.cli.render.live_display import LiveDisplay
from tiphys.controller.cli.render.resume_prompt import ResumePrompt
from tiphys.controller.documents.yaml_files import UnreadableFile
from tiphys.controller.local.local_objects import LocalObjects
from tiphys.controller.local.run import LocalRun, start_run
from tiphys.controller.local.submission import SubmissionError, admit_documents, split_documents
from tiphys.controller.model.events.workflow import WorkflowAdmitted
from tiphys.controller.model.phases import Phase
from tiphys.controller.service.workers.pool import wall_clock
from tiphys.store.interface import Backend


@click.command("run")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@parameter_option
@click.option(
    "--max-processes",
    type=click.IntRange(min=1),
    default=32,
    show_default=True,
    help="How many steps may run at once, not counting daemons.",
)
@click.option(
    "--artifacts",
    type=click.Path(path_type=Path, file_okay=False),
    help="The directory for artifacts and memoize caches.  [default: the log file's name, ending in .artifacts]",
)
@output_lines_option
@log_option
@refuse_server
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
    """Run workflows on this machine, with no cluster.

    Steps run as processes, with your permissions. Images are not used.

    The FILEs must also hold the WorkflowTemplates and ConfigMaps that the workflows use.

    Ctrl-C stops the workflows and lets their exit handlers run. A second one terminates them.
    """
    with one_line_errors(UnreadableFile, SubmissionError):
        documents = read_files(files)
        folder = (artifacts or _folder_beside(log)).absolute()
        workflows = admit_documents(documents, parameters, wall_clock(), folder)
        warn_of_unused_parameters(documents, parameters)
        local_objects, _ = split_documents(documents)
        succeeded = asyncio.run(_run(workflows, local_objects, log, folder, max_processes, output_lines))
    context.exit(0 if succeeded else 1)


def _folder_beside(log: Backend) -> Path:
    if not log.file:
        return Path("tiphys.artifacts")
    return log.file.path.parent / f"{log.file.path.stem}.artifacts"


async def _run(
    workflows: list[WorkflowAdmitted],
    local_objects: LocalObjects,
    log: Backend,
    folder: Path,
    max_processes: int,
    output_lines: int,
) -> bool:
    display = LiveDisplay()
    with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        async with start_run(log, workflows, display, local_objects, folder, max_processes, output_lines) as run:
            with display.showing([worker.state for worker in run.workers]):
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(display.animate)
                    tasks.start_soon(ResumePrompt(run.workers, display).run)
                    tasks.start_soon(_handle_signals, signals, run, display, tasks.cancel_scope)
                    await run.finish()
                    tasks.cancel_scope.cancel()
    return all(worker.done.is_set() and worker.state.phase is Phase.SUCCEEDED for worker in run.workers)


async def _handle_signals(
    signals: AsyncIterator[int], run: LocalRun, display: LiveDisplay, waiting: anyio.CancelScope
) -> None:
    await anext(signals)
    display.notice("Stopping. Exit handlers still run; press Ctrl-C again to terminate.")
    run.shut_down("Stop")
    await anext(signals)
    display.notice("Terminating.")
    run.shut_down("Terminate")
    await anext(signals)
    display.notice("Leaving without waiting for the log.")  # Nothing else can hold up a termination.
    waiting.cancel()
