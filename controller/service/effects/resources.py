"""Running one workflow's resource templates: a task for each, for as long as its node is unfinished."""

from typing import NamedTuple

import anyio
from anyio.abc import TaskGroup

from tiphys.controller.model.events.workflow import Entry, NodeChanged, ResourceLocated, ResourceRequested
from tiphys.controller.model.phases import UNFINISHED
from tiphys.controller.model.resources import ResourceAction
from tiphys.controller.model.state.workflow import State
from tiphys.controller.service.effects.status import StatusPublisher
from tiphys.controller.service.runtime import EffectRequest, Runtime, Submit


class _Running(NamedTuple):
    scope: anyio.CancelScope
    targets_logged: anyio.Event


class ResourceEffects:
    """Starts each requested resource action, from `start` on, and cancels it when its node finishes."""

    def __init__(self, state: State, runtime: Runtime, submit: Submit, publisher: StatusPublisher) -> None:
        self._state = state
        self._runtime = runtime
        self._submit = submit
        self._publisher = publisher
        self._running: dict[str, _Running] = {}
        self._tasks: TaskGroup | None = None

    def start(self, tasks: TaskGroup) -> None:
        self._tasks = tasks
        for node in self._state.open_nodes.values():
            if node.resource_action:
                self._run(node.name, node.resource_action)

    def follow(self, entry: Entry) -> None:
        match entry.event:
            case ResourceRequested(node, action) if self._tasks:
                self._run(node, ResourceAction(entry.seq, action))
            case ResourceLocated(node) if node in self._state.open_nodes:
                self._running[node].targets_logged.set()
            case NodeChanged(node, phase) if phase not in UNFINISHED and node in self._running:
                self._running.pop(node).scope.cancel()

    def _run(self, node: str, resource_action: ResourceAction) -> None:
        assert self._tasks
        self._running[node] = running = _Running(anyio.CancelScope(), anyio.Event())
        effect_request = EffectRequest(self._state.workflow, node, "", resource_action.request, self._submit)

        async def run() -> None:
            with running.scope:
                if resource_action.uid is None and resource_action.action.verb != "get":
                    # If the log is lost, only the status can tell the next controller that it may have acted.
                    await self._publisher.until_shown(resource_action.request)
                await self._runtime.run_resource_action(effect_request, resource_action, running.targets_logged)

        self._tasks.start_soon(run)
