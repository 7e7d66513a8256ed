"""Running workflows on this machine, through the same workers and log as a controller."""

import contextlib
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from tiphys.controller.local.local_objects import LocalObjects
from tiphys.controller.local.runtime import LocalRuntime, open_runtime
from tiphys.controller.local.steps.context import RunListener
from tiphys.controller.local.unsupported import with_unsupported_errors
from tiphys.controller.model.events.workflow import WorkflowAdmitted, WorkflowEdited
from tiphys.controller.model.names import LOCAL_ORIGIN
from tiphys.controller.model.pods import LAST_LINES
from tiphys.controller.service.workers.pool import open_worker_pool
from tiphys.controller.service.workers.worker import Worker
from tiphys.store.interface import Backend

Strategy = Literal["Stop", "Terminate"]


@dataclass(frozen=True, slots=True)
class LocalRun:
    """The workflows of one `tiphys run`. It is valid inside the block of `start_run`."""

    workers: list[Worker]
    runtime: LocalRuntime

    async def finish(self) -> None:
        for worker in self.workers:
            await worker.done.wait()
        await self.runtime.stop_remaining_steps()

    def shut_down(self, strategy: Strategy) -> None:
        for worker in self.workers:
            shut_down(worker, strategy)
        if strategy == "Terminate":
            self.runtime.skip_grace_periods()


def shut_down(worker: Worker, strategy: Strategy) -> None:
    if worker.state.controls.shutdown != "Terminate":
        worker.submit(WorkflowEdited(replace(worker.state.controls, shutdown=strategy)))


def resume(worker: Worker) -> None:
    worker.submit(WorkflowEdited(replace(worker.state.controls, suspend=False)))


@contextlib.asynccontextmanager
async def start_run(
    log: Backend,
    workflows: Sequence[WorkflowAdmitted],
    listener: RunListener,
    local_objects: LocalObjects,
    folder: Path,
    max_processes: int,
    output_lines: int = LAST_LINES,
) -> AsyncIterator[LocalRun]:
    """Admits the workflows. It resumes none, as an open local stream belongs to another run, alive or killed."""
    async with (
        open_runtime(listener, local_objects, log, folder, max_processes, output_lines) as runtime,
        open_worker_pool(log, LOCAL_ORIGIN, runtime, publish_interval=0) as workers,
    ):
        workers.context.locks.open()
        async with log.lock_streams([workflow.uid for workflow in workflows]):
            yield LocalRun([workers.admit(with_unsupported_errors(workflow)) for workflow in workflows], runtime)
