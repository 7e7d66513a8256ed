"""Handing one workflow back: its status before Argo starts, and then the ends of the steps that were under way."""

import dataclasses
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

import anyio
import msgspec
from msgspec import Raw

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.kube.database.offload import OffloadedNodes
from tiphys.controller.kube.guards.archive import archive_mark
from tiphys.controller.kube.leader_election.vacancy import is_last_written_by_argo
from tiphys.controller.kube.pods.watcher import PodWatcher, TrackedPod, key_of
from tiphys.controller.kube.resources.runner import ResourceRunner
from tiphys.controller.kube.workflows.metadata import metadata_to_write
from tiphys.controller.model.events.codec import to_json
from tiphys.controller.model.phases import UNFINISHED, NodeType, Phase
from tiphys.controller.model.state.workflow import Node, State
from tiphys.controller.model.status.workflow import status_of
from tiphys.controller.service.runtime import StatusUpdate
from tiphys.controller.switch.hand_back import node_status
from tiphys.controller.switch.hand_back.open_steps import OpenStep, step_with_action, step_with_pod
from tiphys.controller.switch.hand_back.requests import PodRequests, TaskResult, until_done
from tiphys.controller.switch.hand_back.rules import UnloggedRules
from tiphys.controller.switch.hand_back.stored_status import StoredWorkflow, WorkflowStore

# The head of the stream whose status was written for Argo. A second write would undo what Argo has done since.
HANDED_BACK_ANNOTATION = "tiphys.dev/handed-back"
POD_END_SECONDS = 10.0  # For a pod to end after its step has. A sidecar that a webhook added may never let it.
OUTPUTS_SECONDS = 60.0  # For the outputs of a step that Argo has ended.
ARGO_CACHE_SECONDS = 2.0  # For Argo's watches, which keep no order among them, to show a write.

T = TypeVar("T")

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Shared:
    """What all the workflows of a hand-back use."""

    api: Api
    config_watcher: ConfigWatcher
    offloaded: OffloadedNodes
    pods: PodWatcher
    resources: ResourceRunner
    pause: float  # Between two reads of one Workflow.
    unreleased: set[tuple[str, str]]  # The namespace and name of each pod that is not labelled completed.


class HandedWorkflow:
    def __init__(self, shared: Shared, state: State, head: str) -> None:
        self.name = f"{state.workflow.namespace}/{state.workflow.name}"
        self.prepared = anyio.Event()  # Argo's controller may start, as far as this workflow goes.
        self._shared = shared
        self._state = state
        self._head = head
        self._rules = UnloggedRules(state)
        self._store = WorkflowStore(shared.api, shared.offloaded, state.workflow)
        self._writing = anyio.Lock()
        # As the log has it, before the rules go on.
        self._update = StatusUpdate(status_of(state), dict(state.labels), dict(state.annotations), state.finalizers)
        self._fields = msgspec.json.decode(to_json(self._update.status), type=dict[str, Raw])
        self._nodes = msgspec.json.decode(self._fields.pop("nodes", b"{}"), type=dict[str, Raw])

    async def run(self) -> None:
        """It returns once Argo needs nothing more from us for this workflow."""
        stored = await self._do(self._store.read)
        is_due = stored is not None and self._is_due(stored)
        steps = [step for node in self._state.nodes.values() if (step := await self._step_for(node, is_due))]
        # Argo would send an HTTP request again, and take a pod's stop for its failure.
        awaited = [each for each in steps if is_due and (each.node.type is NodeType.HTTP or each.is_stopping)]
        for step in steps:
            await self._do(partial(self._track, step))
        for step in awaited:
            logger.info("waiting for the step %s of %s to end", step.node.name, self.name)
        await self._for_each(awaited, self._until_over)
        await self._do(partial(self._write_status, [each.node for each in awaited if each.node.finished]))
        await self._do(partial(self._announce, steps))
        for step in (each for each in awaited if each.node.finished):
            await self._do(self._pod_of(step).hide)
        self.prepared.set()
        await self._for_each(steps, self._follow, self._finish)

    async def _do(self, attempt: Callable[[], Awaitable[T]]) -> T:
        return await until_done(f"handing back {self.name}", attempt)

    def _pod_of(self, step: OpenStep) -> PodRequests:
        assert step.pod
        return PodRequests(self._shared.api, step.pod)

    def _result_of(self, step: OpenStep) -> TaskResult:
        return TaskResult(self._shared.api, self._state.workflow, step.node.id)

    def _is_due(self, stored: StoredWorkflow) -> bool:
        is_handed_back = stored.metadata.get("annotations", {}).get(HANDED_BACK_ANNOTATION) == self._head
        return not (is_handed_back or stored.has_ended or is_last_written_by_argo(stored.metadata))

    async def _step_for(self, node: Node, is_due: bool) -> OpenStep | None:
        """It also puts right what the status is to say of a resource template."""
        if node.finished and not (
            node.pod and (self._state.workflow.namespace, node.pod.name) in self._shared.unreleased
        ):
            return None
        step = await self._do(partial(step_with_pod, self._shared.api, self._rules, node))
        if node.finished:
            if step:  # Its outcome is in the status.
                await self._do(self._pod_of(step).hide)
                await self._do(self._pod_of(step).stop)
            return None
        if not self._rules.is_resource(node) or (node.pod and node.pod.adopted):
            return step
        if step and is_due:  # Its pod only fetched the manifest, and Argo's own has the same name.
            await self._do(self._pod_of(step).remove)
        step = step_with_action(self._rules, node)
        self._nodes[node.id] = (node_status.without_a_pod if step else node_status.unstarted)(self._nodes[node.id])
        return step

    async def _track(self, step: OpenStep) -> None:
        """It is read again, since the watch passed over its changes until now."""
        if step.pod:
            tracked = self._shared.pods.tracked[key_of(step.request)] = TrackedPod(step.request, step.pod.metadata.uid)
            self._shared.pods.follow(tracked, await self._pod_of(step).read() or step.pod)

    async def _write_status(self, ended: list[Node]) -> None:
        """The one that is published may be behind the log, and Argo would then repeat steps."""
        if not ((stored := await self._store.read()) and self._is_due(stored)):
            return
        # Someone may have resumed or stopped these since the controller stopped.
        suspended = (each for each in self._update.status.nodes.values() if each.type is NodeType.SUSPEND)
        editable = {each.id for each in suspended if each.phase in UNFINISHED} & stored.nodes.keys()
        stored.nodes = self._nodes | {id: stored.nodes[id] for id in editable}
        stored.fields = dict(self._fields)
        node_status.show_outcomes(stored, self._state, ended)
        stored.metadata = metadata = metadata_to_write(stored.metadata, self._state.workflow, self._update)
        metadata["annotations"][HANDED_BACK_ANNOTATION] = self._head
        if self._update.status.finished_at:  # Argo archives only what has this label.
            metadata["labels"] |= archive_mark(self._shared.config_watcher.now.persistence, metadata["labels"])
        await self._store.write(stored)

    async def _announce(self, steps: list[OpenStep]) -> None:
        with_outputs = [each for each in steps if each.pod and each.node.ip is None]
        if with_outputs and (stored := await self._store.read()):
            for step in (each for each in with_outputs if stored.is_open(each.node.id)):
                await self._result_of(step).announce()

    async def _for_each(
        self,
        steps: list[OpenStep],
        while_open: Callable[[OpenStep], Awaitable[None]],
        afterwards: Callable[[OpenStep], Awaitable[None]] | None = None,
    ) -> None:
        """Argo may end a node first, as it does for a daemon, on `argo stop` and at a deadline. So may a deletion."""
        scopes = {step: anyio.CancelScope() for step in steps}

        async def cancel_the_ended() -> None:
            while scopes:
                stored = await self._do(self._store.read)
                for step, scope in scopes.items():
                    is_unpublished = stored and self._is_due(stored)
                    if not (stored and (is_unpublished or stored.is_open(step.node.id))):
                        scope.cancel()
                await anyio.sleep(self._shared.pause)

        async def run(step: OpenStep) -> None:
            with scopes[step]:
                await while_open(step)
            if afterwards:
                await afterwards(step)

        async with anyio.create_task_group() as watching:
            watching.start_soon(cancel_the_ended)
            async with anyio.create_task_group() as tasks:
                for step in steps:
                    tasks.start_soon(run, step)
            watching.cancel_scope.cancel()

    async def _follow(self, step: OpenStep) -> None:
        """Argo must not see a pod that we stop, or it would call even a step that has succeeded failed."""
        if step.pod:
            await self._rules.until(lambda: step.is_over or step.is_stopping)
            if step.is_stopping:
                await self._do(partial(self._edit, step.node, partial(node_status.show_without_a_pod, node=step.node)))
                await anyio.sleep(ARGO_CACHE_SECONDS)
                await self._do(self._pod_of(step).hide)
        await self._until_over(step)

    async def _until_over(self, step: OpenStep) -> None:
        node = step.node
        async with anyio.create_task_group() as tasks:
            if step.action:
                logged = anyio.Event()
                logged.set()  # Its targets are, or else it is only looked for.
                tasks.start_soon(self._shared.resources.run, step.request, step.action, logged)
            elif pod := node.pod:
                await self._rules.until(lambda: step.is_over or step.is_stopping)
                if step.is_stopping:
                    await self._do(self._pod_of(step).stop)
                    await self._rules.until(lambda: step.is_over or pod.deletion_requested)
                if not step.is_over:
                    await self._do(self._pod_of(step).delete)
            await self._rules.until(lambda: step.is_over)
            tasks.cancel_scope.cancel()

    async def _finish(self, step: OpenStep) -> None:
        node = step.node
        show_outcome = partial(self._edit, node, partial(node_status.show_outcomes, state=self._state, ended=[node]))
        if not step.pod:
            if node.finished:
                await self._do(show_outcome)
            return
        pod, result = self._pod_of(step), self._result_of(step)
        if step.is_replaced:  # Argo may make another.
            await self._do(result.withdraw)
        else:
            if node.finished and not await self._argo_would_agree(step):
                await self._do(show_outcome)
                await self._hide_and_stop(pod)
            elif not node.finished:
                if not await self._do(pod.has_ended):
                    await self._hide_and_stop(pod)
                with anyio.move_on_after(OUTPUTS_SECONDS):
                    await self._rules.until(lambda: step.is_over)
            await self._do(partial(result.complete, node.outputs))
        self._shared.pods.forget(step.pod.metadata.uid)
        await self._do(pod.remove_finalizer)

    async def _hide_and_stop(self, pod: PodRequests) -> None:
        await self._do(pod.hide)
        await anyio.sleep(ARGO_CACHE_SECONDS)
        await self._do(pod.stop)

    async def _argo_would_agree(self, step: OpenStep) -> bool:
        """It goes by the pod's phase. It would pass over an output that is missing, or wait for it for ever."""
        if step.was_stopped:
            return False
        with anyio.move_on_after(POD_END_SECONDS):
            while not await self._do(self._pod_of(step).has_ended):
                await anyio.sleep(0.5)
            pod = await self._do(self._pod_of(step).read)
            return pod is not None and (pod.status.phase == "Succeeded") == (step.node.phase is Phase.SUCCEEDED)
        return False

    async def _edit(self, node: Node, change: Callable[[StoredWorkflow], None]) -> None:
        async with self._writing:
            if (stored := await self._store.read()) and stored.is_open(node.id):
                change(stored)
                await self._store.write(stored)
