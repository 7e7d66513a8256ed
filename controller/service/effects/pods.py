"""Creating, stopping and releasing one workflow's pods.

Only durable decisions reach this file. Each pod has one `PodEffect`, which at most one task works on at a time, so a
stop cannot overtake its pod's creation. Creations, stops and releases each have a queue, so that a full quota holds up
no clean-up. Nothing in the workflow waits for a release, so that queue gets only one task while creations are queued.
"""

import logging
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

import anyio.lowlevel
from anyio.abc import TaskGroup

from tiphys.controller.model.events.workflow import (
    Decision,
    NodeChanged,
    PodDeletionRequested,
    PodRefused,
    PodRequested,
    PodStopRefused,
    PodStopRequested,
    WorkflowFinished,
)
from tiphys.controller.model.phases import UNFINISHED, Phase
from tiphys.controller.model.pods import PodRequest
from tiphys.controller.model.state.workflow import Node, State
from tiphys.controller.service.backoff import Backoff
from tiphys.controller.service.context import WorkerContext
from tiphys.controller.service.effects.locks import locks_held_for
from tiphys.controller.service.isolation.error_boundary import error_boundary
from tiphys.controller.service.offload import LARGE_COUNT
from tiphys.controller.service.runtime import EffectRequest, RetryableError, Submit, TerminalError

TASKS_PER_QUEUE = 8
STOP_SECONDS = 45  # The usual grace period and a margin, after which a pod is deleted.

logger = logging.getLogger(__name__)


@dataclass(slots=True, eq=False)
class PodEffect:
    """What is still to be done to one pod, in this order: create, stop, release."""

    effect_request: EffectRequest
    pod_request: PodRequest | None  # While the pod is still to be created.
    stop: bool = False
    delete: bool = False  # As the way to stop it.
    release: bool = False
    queue: "_WorkQueue | None" = None  # Where it is queued.
    busy: bool = False


@dataclass(slots=True)
class _WorkQueue:
    items: deque[PodEffect] = field(default_factory=deque)
    tasks: int = 0


class PodEffects:
    """Carries out a workflow's committed decisions about pods, retrying each. Nothing is done before `start`."""

    def __init__(self, state: State, context: WorkerContext, submit: Submit) -> None:
        """Whatever an earlier process had yet to do follows from the state."""
        self._workflow = state.workflow
        self._runtime = context.runtime
        self._listener = context.listener
        self._submit = submit
        self._state = state
        self._nodes = state.nodes
        self._pod_effects: dict[str, PodEffect] = {}
        self._concluded: list[PodEffect] = []  # Their nodes have finished, and no status shows it yet.
        self._creations = _WorkQueue()
        self._stops = _WorkQueue()
        self._releases = _WorkQueue()
        self._tasks: TaskGroup | None = None
        for node in state.nodes.values():
            if pod := node.pod:
                effect_request = self._effect_request(node.name, pod.name, pod.request, pod.adopted, pod.replaces)
                self._pod_effects[node.name] = pod_effect = PodEffect(
                    effect_request, pod.pod_request, pod.stop_requested, pod.deletion_requested
                )
                self._runtime.expect_pod(effect_request, pod.latest.uid if pod.latest and not node.finished else None)
                if node.finished:
                    self._concluded.append(pod_effect)
        self._unadopted = {effect_request.node: effect_request for effect_request in self._to_adopt(state)}
        for effect_request in self._unadopted.values():
            self._runtime.expect_pod(effect_request, None)
        if state.finished:
            self._stop_unadopted()

    def _effect_request(self, node: str, pod: str, request: int, adopted: str, replaces: str) -> EffectRequest:
        return EffectRequest(
            self._workflow, node, pod, request, self._submit, adopted, replaces, locks_held_for(self._state, node)
        )

    def _to_adopt(self, state: State) -> Iterator[EffectRequest]:
        reached = {node.name: node.prior_node for node in state.nodes.values() if node.prior_node and not node.pod}
        for node, prior_node in (state.prior_nodes | reached).items():
            if prior_node.pod_uid:
                yield EffectRequest(state.workflow, node, prior_node.pod_name, 0, self._submit, prior_node.pod_uid)

    def _stop_unadopted(self) -> None:
        """The workflow came with these pods, and ended before the rules got to their nodes."""
        for node, effect_request in self._unadopted.items():
            self._pod_effects[node] = pod_effect = PodEffect(effect_request, None, stop=True)
            self._concluded.append(pod_effect)
            self._schedule(pod_effect)

    def start(self, tasks: TaskGroup) -> None:
        self._tasks = tasks
        for pod_effect in self._pod_effects.values():
            self._schedule(pod_effect)

    def follow(self, seq: int, decision: Decision) -> None:
        match decision:
            case PodRequested(node, name, pod_request, adopted, replaces):
                self._unadopted.pop(node, None)
                self._pod_effects[node] = pod_effect = PodEffect(
                    self._effect_request(node, name, seq, adopted, replaces), pod_request
                )
                if (pod := self._nodes[node].pod) and not (pod.stop_requested or self._nodes[node].finished):
                    self._schedule(pod_effect)
            case PodStopRequested(node) | PodDeletionRequested(node):
                pod_effect = self._pod_effects[node]
                pod_effect.pod_request = None
                pod_effect.stop = True
                pod_effect.delete = isinstance(decision, PodDeletionRequested)
                self._schedule(pod_effect)
            case NodeChanged(node, phase) if phase not in UNFINISHED and node in self._pod_effects:
                self._pod_effects[node].pod_request = None
                self._concluded.append(self._pod_effects[node])
            case WorkflowFinished():
                self._stop_unadopted()

    @property
    def are_queued(self) -> bool:
        """Whether a pod that was asked for now would have to wait for others."""
        return len(self._creations.items) > TASKS_PER_QUEUE

    def take_concluded(self) -> list[PodEffect]:
        """The pods whose outcome a status made now would be the first to show."""
        concluded = self._concluded
        self._concluded = []
        return concluded

    def release(self, pod_effects: list[PodEffect]) -> None:
        for pod_effect in pod_effects:
            pod_effect.release = True
            self._schedule(pod_effect)

    async def stop_all(self) -> None:
        """Once a fault has ended the tasks that served the pods. It returns when none of them runs."""
        self._tasks = None
        self._stop_unadopted()
        running = [pod_effect for pod_effect in self._pod_effects.values() if not self._has_ended(pod_effect)]
        for pod_effect in running:
            pod_effect.pod_request = None
            pod_effect.stop = True
            await self._retry_until_done(pod_effect)
        overdue_at = anyio.current_time() + STOP_SECONDS
        for pod_effect in running:
            backoff = Backoff(longest=2)
            with error_boundary(f"waiting for pod {self._workflow.namespace}/{pod_effect.effect_request.name}"):
                while await self._runtime.may_be_running(pod_effect.effect_request):
                    if anyio.current_time() > overdue_at and not pod_effect.delete:
                        logger.warning(
                            "pod %s/%s has yet to stop", self._workflow.namespace, pod_effect.effect_request.name
                        )
                        pod_effect.stop = pod_effect.delete = True
                        await self._retry_until_done(pod_effect)
                    await backoff.wait()

    async def release_all(self) -> None:
        """After `stop_all`."""
        for pod_effect in list(self._pod_effects.values()):
            pod_effect.pod_request = None
            pod_effect.stop = False
            pod_effect.release = True
            await self._retry_until_done(pod_effect)

    def _has_ended(self, pod_effect: PodEffect) -> bool:
        node = self._nodes.get(pod_effect.effect_request.node)
        pod = node.pod if node else None
        return bool(pod and (pod.gone or (pod.latest and pod.latest.ended)))

    async def _retry_until_done(self, pod_effect: PodEffect) -> None:
        backoff = Backoff()
        with error_boundary(f"letting go of pod {self._workflow.namespace}/{pod_effect.effect_request.name}"):
            while pod_effect.stop or pod_effect.release:
                if failure := await self._attempt(pod_effect):
                    await self._report_and_back_off(pod_effect, self._releases, backoff, failure)

    def _schedule(self, pod_effect: PodEffect) -> None:
        queue = self._queue_for(pod_effect)
        if self._tasks is None or queue is None or pod_effect.busy or pod_effect.queue is queue:
            return
        pod_effect.queue = queue
        queue.items.append(pod_effect)
        self._add_task(queue)

    def _queue_for(self, pod_effect: PodEffect) -> _WorkQueue | None:
        if pod_effect.pod_request:
            return self._creations
        if pod_effect.stop:
            return self._stops
        return self._releases if pod_effect.release else None

    def _max_tasks(self, queue: _WorkQueue) -> int:
        return 1 if queue is self._releases and self._creations.items else TASKS_PER_QUEUE

    def _add_task(self, queue: _WorkQueue) -> None:
        if self._tasks and queue.items and queue.tasks < self._max_tasks(queue):
            queue.tasks += 1
            self._tasks.start_soon(self._drain, queue)

    async def _drain(self, queue: _WorkQueue) -> None:
        backoff = Backoff()
        while queue.items and queue.tasks <= self._max_tasks(queue):
            pod_effect = queue.items.popleft()
            if pod_effect.queue is not queue:
                continue
            pod_effect.queue = None
            pod_effect.busy = True
            failure = await self._attempt(pod_effect)
            pod_effect.busy = False
            if failure is None:
                backoff.reset()
            else:
                await self._report_and_back_off(pod_effect, queue, backoff, failure)
            self._schedule(pod_effect)
            self._add_task(queue)
            if len(queue.items) > LARGE_COUNT:  # A pod that was never made is released with no wait.
                await anyio.lowlevel.checkpoint()
        queue.tasks -= 1

    async def _report_and_back_off(
        self, pod_effect: PodEffect, queue: _WorkQueue, backoff: Backoff, failure: RetryableError
    ) -> None:
        if queue is self._creations:
            self._submit(PodRefused(pod_effect.effect_request.node, str(failure), transient=True))
        else:
            logger.warning("pod %s/%s: %s", self._workflow.namespace, pod_effect.effect_request.name, failure)
        if queue is self._stops:
            self._submit(PodStopRefused(pod_effect.effect_request.node, str(failure)))
        await backoff.wait(failure.sooner)

    async def _attempt(self, pod_effect: PodEffect) -> RetryableError | None:
        """Try the next thing that is to be done to the pod, once."""
        request = pod_effect.effect_request
        try:
            if pod_effect.pod_request:
                await self._runtime.create_pod(request, pod_effect.pod_request)
                pod_effect.pod_request = None
            elif pod_effect.stop:
                delete = pod_effect.delete
                await self._runtime.stop_pod(request, delete)
                pod_effect.stop = pod_effect.delete != delete  # A deletion may have been asked for meanwhile.
            elif pod_effect.release:
                await self._runtime.release_pod(request, _delete_at(self._nodes.get(request.node)))
                pod_effect.release = False
                del self._pod_effects[request.node]
        except TerminalError as refusal:
            self._listener.effect_failed("create_pod", transient=False)
            pod_effect.pod_request = None
            self._submit(PodRefused(request.node, str(refusal)))
        except RetryableError as failure:
            self._listener.effect_failed(_next_effect(pod_effect), transient=True)
            return failure
        return None


def _next_effect(pod_effect: PodEffect) -> str:
    if pod_effect.pod_request:
        return "create_pod"
    return "stop_pod" if pod_effect.stop else "release_pod"


def _delete_at(node: Node | None) -> int | None:
    """When `podGC` deletes the pod of a finished node, if it does so before the workflow ends."""
    if not (node and node.pod and (pod_gc := node.pod.pod_gc)):
        return None
    strategies = ("OnPodCompletion", "OnPodSuccess") if node.phase is Phase.SUCCEEDED else ("OnPodCompletion",)
    return (node.finished_at or 0) + pod_gc.delay if pod_gc.strategy in strategies else None
