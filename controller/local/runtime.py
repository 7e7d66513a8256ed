"""The runtime whose pods are processes on this machine."""

import contextlib
import re
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import TaskGroup

from tiphys.controller.local.local_objects import LocalObjects
from tiphys.controller.local.operations import LocalOperations
from tiphys.controller.local.processes.orphans import killing_orphans
from tiphys.controller.local.processes.process import ProcessTracker
from tiphys.controller.local.processes.reaper import open_reaper
from tiphys.controller.local.steps.context import LocalRunContext, RunListener
from tiphys.controller.local.steps.output_paths import OutputPaths
from tiphys.controller.local.steps.plan import plan_for
from tiphys.controller.local.steps.step import LocalStep
from tiphys.controller.model.events.locks import Lock
from tiphys.controller.model.events.operations import Operation
from tiphys.controller.model.events.workflow import PodGone, ResourceRefused, WorkflowAdmitted
from tiphys.controller.model.pods import PodRequest
from tiphys.controller.model.resources import ResourceAction
from tiphys.controller.service.runtime import EffectRequest, StatusUpdate, TerminalError
from tiphys.store.interface import Backend


class LocalRuntime:
    """The `Runtime` of a local run. Each pod request becomes a `LocalStep`, and resource templates are refused."""

    def __init__(self, context: LocalRunContext, local_objects: LocalObjects, folder: Path, tasks: TaskGroup) -> None:
        self._context = context
        self._local_objects = local_objects
        self._tasks = tasks
        self._operations = LocalOperations(context, local_objects, folder)
        self._steps: dict[str, LocalStep] = {}  # By the stamp of the effect request.
        self._notified: set[str] = set()

    def expect_pod(self, effect_request: EffectRequest, uid: str | None) -> None:
        """No step outlives the run that started it."""
        effect_request.submit(PodGone(effect_request.node, after_gap=True))

    async def create_pod(self, effect_request: EffectRequest, pod_request: PodRequest) -> None:
        if effect_request.stamp in self._steps:
            return
        plan = plan_for(effect_request, pod_request, self._local_objects)
        self._notify_ignored(plan.ignored_fields)
        step = LocalStep(effect_request, pod_request, plan, self._context)
        self._steps[effect_request.stamp] = step
        self._tasks.start_soon(step.run)

    def _notify_ignored(self, fields: list[str]) -> None:
        if new_fields := [field for field in dict.fromkeys(fields) if field not in self._notified]:
            self._notified.update(new_fields)
            self._context.listener.notice(f"These have no effect on a local process: {', '.join(new_fields)}.")

    async def stop_pod(self, effect_request: EffectRequest, delete: bool) -> None:
        if step := self._steps.get(effect_request.stamp):
            step.stop()
        else:
            effect_request.submit(PodGone(effect_request.node))

    async def may_be_running(self, effect_request: EffectRequest) -> bool:
        return effect_request.stamp in self._steps and not self._steps[effect_request.stamp].done.is_set()

    async def release_pod(self, effect_request: EffectRequest, delete_at: int | None) -> None:
        if (step := self._steps.get(effect_request.stamp)) and step.done.is_set():
            del self._steps[effect_request.stamp]

    async def do_operation(self, effect_request: EffectRequest, operation: Operation) -> Any:
        return await self._operations.do(effect_request.workflow, operation)

    async def run_resource_action(
        self, effect_request: EffectRequest, resource_action: ResourceAction, logged: anyio.Event
    ) -> None:
        message = "a resource template needs a cluster, and cannot run locally"
        effect_request.submit(ResourceRefused(effect_request.node, message))

    async def limit_of(self, lock: Lock) -> int:
        if lock.is_in_database:
            raise TerminalError(f"the limit of the semaphore {lock} is in a database, which a local run cannot read")
        if (limit := self._local_objects.value(lock.name, lock.key)) is None:
            reason = self._local_objects.missing_key_message(lock.name, lock.key)
            raise TerminalError(f"the semaphore {lock} has no limit: {reason}")
        if not re.fullmatch("[0-9]{1,9}", limit.strip()):
            raise TerminalError(f"the limit of the semaphore {lock} is not a whole number")
        return int(limit)

    def is_busy(self, namespace: str) -> bool:
        return False

    async def publish(self, workflow: WorkflowAdmitted, status_update: StatusUpdate) -> None:
        self._context.listener.changed(workflow)

    async def stop_remaining_steps(self) -> None:
        """Stop the steps that still run, since a node can end ahead of its sidecars."""
        for step in list(self._steps.values()):
            step.stop()
            await step.done.wait()

    def skip_grace_periods(self) -> None:
        """From now on, a step that is stopped is killed at once."""
        self._context.processes.skip_grace.set()


@contextlib.asynccontextmanager
async def open_runtime(
    listener: RunListener,
    local_objects: LocalObjects,
    log: Backend,
    folder: Path,
    max_processes: int,
    output_lines: int,
) -> AsyncIterator[LocalRuntime]:
    """Leaving the block kills whatever still runs."""
    with open_reaper() as reaper:
        paths = OutputPaths(reaper, [log.file.path, folder] if log.file else [folder])
        processes = ProcessTracker(reaper)
        context = LocalRunContext(listener, processes, paths, anyio.Semaphore(max_processes), output_lines)
        async with killing_orphans(processes.children), anyio.create_task_group() as tasks:
            yield LocalRuntime(context, local_objects, folder, tasks)
            tasks.cancel_scope.cancel()
