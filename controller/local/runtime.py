"""The runtime whose pods are processes on this machine."""

import contextlib
import re
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import TaskGroup

from tiphys.controller.local.context import Audience, Machine
from tiphys.controller.local.local_objects import LocalObjects
from tiphys.controller.local.operations import LocalOperations
from tiphys.controller.local.processes.escaped import ending_strays
from tiphys.controller.local.processes.reaper import open_guardian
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
    def __init__(self, machine: Machine, given: LocalObjects, folder: Path, tasks: TaskGroup) -> None:
        self._machine, self._given, self._tasks = machine, given, tasks
        self._operations = LocalOperations(machine, given, folder)
        self._steps: dict[str, LocalStep] = {}  # By their orders' stamps.
        self._mentioned: set[str] = set()

    def expect_pod(self, effect_request: EffectRequest, uid: str | None) -> None:
        """No step outlives the run that started it."""
        effect_request.submit(PodGone(effect_request.node, after_gap=True))

    async def create_pod(self, effect_request: EffectRequest, pod_request: PodRequest) -> None:
        if effect_request.stamp in self._steps:
            return
        plan = plan_for(effect_request, pod_request, self._given)
        self._mention(plan.unapplied)
        self._steps[effect_request.stamp] = step = LocalStep(effect_request, pod_request, plan, self._machine)
        self._tasks.start_soon(step.run)

    def _mention(self, fields: list[str]) -> None:
        if unmentioned := [field for field in dict.fromkeys(fields) if field not in self._mentioned]:
            self._mentioned.update(unmentioned)
            self._machine.audience.notice(f"These have no effect on a local process: {', '.join(unmentioned)}.")

    async def stop_pod(self, effect_request: EffectRequest, delete: bool) -> None:
        if step := self._steps.get(effect_request.stamp):
            step.stop()
        else:
            effect_request.submit(PodGone(effect_request.node))

    async def may_be_running(self, effect_request: EffectRequest) -> bool:
        return effect_request.stamp in self._steps and not self._steps[effect_request.stamp].over.is_set()

    async def release_pod(self, effect_request: EffectRequest, delete_at: int | None) -> None:
        if (step := self._steps.get(effect_request.stamp)) and step.over.is_set():
            del self._steps[effect_request.stamp]

    async def do_operation(self, effect_request: EffectRequest, operation: Operation) -> Any:
        return await self._operations.do(effect_request.workflow, operation)

    async def run_resource_action(
        self, effect_request: EffectRequest, resource_action: ResourceAction, logged: anyio.Event
    ) -> None:
        effect_request.submit(
            ResourceRefused(effect_request.node, "a resource template needs a cluster, and cannot run locally")
        )

    async def limit_of(self, lock: Lock) -> int:
        if (limit := self._given.value(lock.name, lock.key)) is None:
            raise TerminalError(f"the semaphore {lock} has no limit: {self._given.lacks(lock.name, lock.key)}")
        if not re.fullmatch("[0-9]{1,9}", limit.strip()):
            raise TerminalError(f"the limit of the semaphore {lock} is not a whole number")
        return int(limit)

    def is_busy(self, namespace: str) -> bool:
        return False

    async def publish(self, workflow: WorkflowAdmitted, status_update: StatusUpdate) -> None:
        self._machine.audience.changed(workflow)

    async def wind_down(self) -> None:
        """A node can end ahead of its sidecars."""
        for step in list(self._steps.values()):
            step.stop()
            await step.over.wait()

    def hurry(self) -> None:
        """From now on, a step that is stopped is killed at once."""
        self._machine.hurried.set()


@contextlib.asynccontextmanager
async def open_runtime(
    audience: Audience, given: LocalObjects, log: Backend, folder: Path, max_processes: int, output_lines: int
) -> AsyncIterator[LocalRuntime]:
    """Leaving the block kills whatever still runs."""
    with open_guardian() as guardian:
        paths = OutputPaths(guardian, [log.file.path, folder] if log.file else [folder])
        machine = Machine(audience, guardian, paths, anyio.Semaphore(max_processes), output_lines)
        async with ending_strays(machine.children), anyio.create_task_group() as tasks:
            yield LocalRuntime(machine, given, folder, tasks)
            tasks.cancel_scope.cancel()
