"""Creating, stopping and releasing one workflow's pods.

Only durable decisions reach this file. Each pod has one duty, which at most one task serves at a time, so a stop
cannot overtake its pod's creation. Creations, stops and releases each have a lane, so that a full quota holds up no
clean-up. Nothing in the workflow waits for a release, so that lane narrows to one task while creations are queued.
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
from tiphys.controller.service.effects.locks import held_over
from tiphys.controller.service.isolation.error_boundary import error_boundary
from tiphys.controller.service.offload import MANY
from tiphys.controller.service.runtime import EffectRequest, RetryableError, Submit, TerminalError

TASKS_A_LANE = 8
STOP_SECONDS = 45  # The usual grace period and a margin, after which a pod is deleted.

logger = logging.getLogger(__name__)


@dataclass(slots=True, eq=False)
class PodEffect:
    effect_request: EffectRequest
    pod_request: PodRequest | None  # While the pod is still to be created.
    stop: bool = False
    delete: bool = False  # As the way to stop it.
    release: bool = False
    lane: "_Lane | None" = None  # Where it is queued.
    busy: bool = False


@dataclass(slots=True)
class _Lane:
    queue: deque[PodEffect] = field(default_factory=deque)
    tasks: int = 0


class PodEffects:
    def __init__(self, state: State, context: WorkerContext, submit: Submit) -> None:
        """Whatever an earlier process still owed follows from the state."""
        self._workflow, self._runtime, self._listener, self._submit = (
            state.workflow,
            context.runtime,
            context.listener,
            submit,
        )
        self._state, self._nodes = state, state.nodes
        self._pod_effects: dict[str, PodEffect] = {}
        self._concluded: list[PodEffect] = []
        self._creations, self._stops, self._releases = _Lane(), _Lane(), _Lane()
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
        self._unclaimed = {effect_request.node: effect_request for effect_request in self._to_adopt(state)}
        for effect_request in self._unclaimed.values():
            self._runtime.expect_pod(effect_request, None)
        if state.finished:
            self._give_up_unclaimed()

    def _effect_request(self, node: str, pod: str, request: int, adopted: str, replaces: str) -> EffectRequest:
        return EffectRequest(
            self._workflow, node, pod, request, self._submit, adopted, replaces, held_over(self._state, node)
        )

    def _to_adopt(self, state: State) -> Iterator[EffectRequest]:
        met = {node.name: node.prior_node for node in state.nodes.values() if node.prior_node and not node.pod}
        for node, before in (state.prior_nodes | met).items():
            if before.pod_uid:
                yield EffectRequest(state.workflow, node, before.pod_name, 0, self._submit, before.pod_uid)

    def _give_up_unclaimed(self) -> None:
        """The workflow came with these pods, and ended before the rules got to their nodes."""
        for node, effect_request in self._unclaimed.items():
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
                self._unclaimed.pop(node, None)
                self._pod_effects[node] = pod_effect = PodEffect(
                    self._effect_request(node, name, seq, adopted, replaces), pod_request
                )
                if (pod := self._nodes[node].pod) and not (pod.stop_requested or self._nodes[node].finished):
                    self._schedule(pod_effect)
            case PodStopRequested(node) | PodDeletionRequested(node):
                pod_effect = self._pod_effects[node]
                pod_effect.pod_request, pod_effect.stop, pod_effect.delete = (
                    None,
                    True,
                    isinstance(decision, PodDeletionRequested),
                )
                self._schedule(pod_effect)
            case NodeChanged(node, phase) if phase not in UNFINISHED and node in self._pod_effects:
                self._pod_effects[node].pod_request = None
                self._concluded.append(self._pod_effects[node])
            case WorkflowFinished():
                self._give_up_unclaimed()

    @property
    def are_queued(self) -> bool:
        """Whether a pod that was asked for now would have to wait for others."""
        return len(self._creations.queue) > TASKS_A_LANE

    def take_concluded(self) -> list[PodEffect]:
        """The pods whose outcome a status made now would be the first to show."""
        concluded, self._concluded = self._concluded, []
        return concluded

    def release(self, pod_effects: list[PodEffect]) -> None:
        for pod_effect in pod_effects:
            pod_effect.release = True
            self._schedule(pod_effect)

    async def stop_all(self) -> None:
        """Once a fault has ended the tasks that served the pods. It returns when none of them runs."""
        self._tasks = None
        self._give_up_unclaimed()
        running = [pod_effect for pod_effect in self._pod_effects.values() if not self._has_ended(pod_effect)]
        for pod_effect in running:
            pod_effect.pod_request, pod_effect.stop = None, True
            await self._see_through(pod_effect)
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
                        await self._see_through(pod_effect)
                    await backoff.wait()

    async def release_all(self) -> None:
        """After `stop_all`."""
        for pod_effect in list(self._pod_effects.values()):
            pod_effect.pod_request, pod_effect.stop, pod_effect.release = None, False, True
            await self._see_through(pod_effect)

    def _has_ended(self, pod_effect: PodEffect) -> bool:
        pod = node.pod if (node := self._nodes.get(pod_effect.effect_request.node)) else None
        return bool(pod and (pod.gone or (pod.latest and pod.latest.ended)))

    async def _see_through(self, pod_effect: PodEffect) -> None:
        backoff = Backoff()
        with error_boundary(f"letting go of pod {self._workflow.namespace}/{pod_effect.effect_request.name}"):
            while pod_effect.stop or pod_effect.release:
                if failure := await self._serve(pod_effect):
                    await self._hold_back(pod_effect, self._releases, backoff, failure)

    def _schedule(self, pod_effect: PodEffect) -> None:
        lane = (
            self._creations
            if pod_effect.pod_request
            else self._stops
            if pod_effect.stop
            else self._releases
            if pod_effect.release
            else None
        )
        if self._tasks is None or lane is None or pod_effect.busy or pod_effect.lane is lane:
            return
        pod_effect.lane = lane
        lane.queue.append(pod_effect)
        self._staff(lane)

    def _width(self, lane: _Lane) -> int:
        return 1 if lane is self._releases and self._creations.queue else TASKS_A_LANE

    def _staff(self, lane: _Lane) -> None:
        if self._tasks and lane.queue and lane.tasks < self._width(lane):
            lane.tasks += 1
            self._tasks.start_soon(self._drain, lane)

    async def _drain(self, lane: _Lane) -> None:
        backoff = Backoff()
        while lane.queue and lane.tasks <= self._width(lane):
            pod_effect = lane.queue.popleft()
            if pod_effect.lane is not lane:
                continue
            pod_effect.lane, pod_effect.busy = None, True
            failure = await self._serve(pod_effect)
            pod_effect.busy = False
            if failure is None:
                backoff.reset()
            else:
                await self._hold_back(pod_effect, lane, backoff, failure)
            self._schedule(pod_effect)
            self._staff(lane)
            if len(lane.queue) > MANY:  # A pod that was never made is let go with no wait.
                await anyio.lowlevel.checkpoint()
        lane.tasks -= 1

    async def _hold_back(self, pod_effect: PodEffect, lane: _Lane, backoff: Backoff, failure: RetryableError) -> None:
        if lane is self._creations:
            self._submit(PodRefused(pod_effect.effect_request.node, str(failure), transient=True))
        else:
            logger.warning("pod %s/%s: %s", self._workflow.namespace, pod_effect.effect_request.name, failure)
        if lane is self._stops:
            self._submit(PodStopRefused(pod_effect.effect_request.node, str(failure)))
        await backoff.wait(failure.sooner)

    async def _serve(self, pod_effect: PodEffect) -> RetryableError | None:
        try:
            if pod_effect.pod_request:
                await self._runtime.create_pod(pod_effect.effect_request, pod_effect.pod_request)
                pod_effect.pod_request = None
            elif pod_effect.stop:
                await self._runtime.stop_pod(pod_effect.effect_request, delete := pod_effect.delete)
                pod_effect.stop = pod_effect.delete != delete
            elif pod_effect.release:
                await self._runtime.release_pod(
                    pod_effect.effect_request, _delete_at(self._nodes.get(pod_effect.effect_request.node))
                )
                pod_effect.release = False
                del self._pod_effects[pod_effect.effect_request.node]
        except TerminalError as refusal:
            self._listener.effect_failed("create_pod", transient=False)
            pod_effect.pod_request = None
            self._submit(PodRefused(pod_effect.effect_request.node, str(refusal)))
        except RetryableError as failure:
            self._listener.effect_failed(
                "create_pod" if pod_effect.pod_request else "stop_pod" if pod_effect.stop else "release_pod", True
            )
            return failure
        return None


def _delete_at(node: Node | None) -> int | None:
    if not (node and node.pod and (discard := node.pod.pod_gc)):
        return None
    strategies = ("OnPodCompletion", "OnPodSuccess") if node.phase is Phase.SUCCEEDED else ("OnPodCompletion",)
    return (node.finished_at or 0) + discard.delay if discard.strategy in strategies else None
