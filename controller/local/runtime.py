"""The runtime whose pods are processes on this machine."""

import contextlib
import re
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import TaskGroup

from tiphys.controller.local.context import Audience, Machine
from tiphys.controller.local.local_objects import Given
from tiphys.controller.local.operations import Chores
from tiphys.controller.local.processes.escaped import ending_strays
from tiphys.controller.local.processes.reaper import open_guardian
from tiphys.controller.local.steps.output_paths import OutputPaths
from tiphys.controller.local.steps.plan import plan_for
from tiphys.controller.local.steps.step import Step
from tiphys.controller.model.events.locks import Lock
from tiphys.controller.model.events.operations import Chore
from tiphys.controller.model.events.workflow import PodGone, ResourceRefused, WorkflowAdmitted
from tiphys.controller.model.pods import Job
from tiphys.controller.model.resources import Errand
from tiphys.controller.service.runtime import Order, Publication, Refused
from tiphys.store.address import Log


class LocalRuntime:
    def __init__(self, machine: Machine, given: Given, folder: Path, tasks: TaskGroup) -> None:
        self._machine, self._given, self._tasks = machine, given, tasks
        self._chores = Chores(machine, given, folder)
        self._steps: dict[str, Step] = {}  # By their orders' stamps.
        self._mentioned: set[str] = set()

    def expect_pod(self, order: Order, uid: str | None) -> None:
        """No step outlives the run that started it."""
        order.tell(PodGone(order.node, after_gap=True))

    async def create_pod(self, order: Order, job: Job) -> None:
        if order.stamp in self._steps:
            return
        plan = plan_for(order, job, self._given)
        self._mention(plan.unapplied)
        self._steps[order.stamp] = step = Step(order, job, plan, self._machine)
        self._tasks.start_soon(step.run)

    def _mention(self, fields: list[str]) -> None:
        if unmentioned := [field for field in dict.fromkeys(fields) if field not in self._mentioned]:
            self._mentioned.update(unmentioned)
            self._machine.audience.notice(f"These have no effect on a local process: {', '.join(unmentioned)}.")

    async def stop_pod(self, order: Order, delete: bool) -> None:
        if step := self._steps.get(order.stamp):
            step.stop()
        else:
            order.tell(PodGone(order.node))

    async def may_be_running(self, order: Order) -> bool:
        return order.stamp in self._steps and not self._steps[order.stamp].over.is_set()

    async def release_pod(self, order: Order, delete_at: int | None) -> None:
        if (step := self._steps.get(order.stamp)) and step.over.is_set():
            del self._steps[order.stamp]

    async def do_chore(self, order: Order, chore: Chore) -> Any:
        return await self._chores.do(order.workflow, chore)

    async def run_errand(self, order: Order, errand: Errand, logged: anyio.Event) -> None:
        order.tell(ResourceRefused(order.node, "a resource template needs a cluster, and cannot run locally"))

    async def limit_of(self, lock: Lock) -> int:
        if (limit := self._given.value(lock.name, lock.key)) is None:
            raise Refused(f"the semaphore {lock} has no limit: {self._given.lacks(lock.name, lock.key)}")
        if not re.fullmatch("[0-9]{1,9}", limit.strip()):
            raise Refused(f"the limit of the semaphore {lock} is not a whole number")
        return int(limit)

    def is_busy(self, namespace: str) -> bool:
        return False

    async def publish(self, workflow: WorkflowAdmitted, publication: Publication) -> None:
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
    audience: Audience, given: Given, log: Log, folder: Path, max_processes: int, output_lines: int
) -> AsyncIterator[LocalRuntime]:
    """Leaving the block kills whatever still runs."""
    with open_guardian() as guardian:
        paths = OutputPaths(guardian, [log, folder] if isinstance(log, Path) else [folder])
        machine = Machine(audience, guardian, paths, anyio.Semaphore(max_processes), output_lines)
        async with ending_strays(machine.children), anyio.create_task_group() as tasks:
            yield LocalRuntime(machine, given, folder, tasks)
            tasks.cancel_scope.cancel()
