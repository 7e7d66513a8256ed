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
from tiphys.controller.model.pods import Job
from tiphys.controller.model.state.workflow import Node, State
from tiphys.controller.service.backoff import Backoff
from tiphys.controller.service.context import Surroundings
from tiphys.controller.service.effects.locks import held_over
from tiphys.controller.service.isolation.error_boundary import contained
from tiphys.controller.service.runtime import Order, Refused, Tell, TryAgain
from tiphys.controller.service.workers.offload import MANY

TASKS_A_LANE = 8
STOP_SECONDS = 45  # The usual grace period and a margin, after which a pod is deleted.

logger = logging.getLogger(__name__)


@dataclass(slots=True, eq=False)
class Duty:
    order: Order
    job: Job | None  # While the pod is still to be created.
    stop: bool = False
    delete: bool = False  # As the way to stop it.
    release: bool = False
    lane: "_Lane | None" = None  # Where it is queued.
    busy: bool = False


@dataclass(slots=True)
class _Lane:
    queue: deque[Duty] = field(default_factory=deque)
    tasks: int = 0


class PodEffects:
    def __init__(self, state: State, around: Surroundings, tell: Tell) -> None:
        """Whatever an earlier process still owed follows from the state."""
        self._workflow, self._runtime, self._listener, self._tell = (
            state.workflow,
            around.runtime,
            around.listener,
            tell,
        )
        self._state, self._nodes = state, state.nodes
        self._duties: dict[str, Duty] = {}
        self._concluded: list[Duty] = []
        self._creations, self._stops, self._releases = _Lane(), _Lane(), _Lane()
        self._tasks: TaskGroup | None = None
        for node in state.nodes.values():
            if pod := node.pod:
                order = self._order(node.name, pod.name, pod.request, pod.adopted, pod.replaces)
                self._duties[node.name] = duty = Duty(order, pod.job, pod.stop_requested, pod.deletion_requested)
                self._runtime.expect_pod(order, pod.latest.uid if pod.latest and not node.finished else None)
                if node.finished:
                    self._concluded.append(duty)
        self._unclaimed = {order.node: order for order in self._to_adopt(state)}
        for order in self._unclaimed.values():
            self._runtime.expect_pod(order, None)
        if state.finished:
            self._give_up_unclaimed()

    def _order(self, node: str, pod: str, request: int, adopted: str, replaces: str) -> Order:
        return Order(self._workflow, node, pod, request, self._tell, adopted, replaces, held_over(self._state, node))

    def _to_adopt(self, state: State) -> Iterator[Order]:
        met = {node.name: node.precedent for node in state.nodes.values() if node.precedent and not node.pod}
        for node, before in (state.precedents | met).items():
            if before.pod_uid:
                yield Order(state.workflow, node, before.pod_name, 0, self._tell, before.pod_uid)

    def _give_up_unclaimed(self) -> None:
        """The workflow came with these pods, and ended before the rules got to their nodes."""
        for node, order in self._unclaimed.items():
            self._duties[node] = duty = Duty(order, None, stop=True)
            self._concluded.append(duty)
            self._schedule(duty)

    def start(self, tasks: TaskGroup) -> None:
        self._tasks = tasks
        for duty in self._duties.values():
            self._schedule(duty)

    def follow(self, seq: int, decision: Decision) -> None:
        match decision:
            case PodRequested(node, name, job, adopted, replaces):
                self._unclaimed.pop(node, None)
                self._duties[node] = duty = Duty(self._order(node, name, seq, adopted, replaces), job)
                if (pod := self._nodes[node].pod) and not (pod.stop_requested or self._nodes[node].finished):
                    self._schedule(duty)
            case PodStopRequested(node) | PodDeletionRequested(node):
                duty = self._duties[node]
                duty.job, duty.stop, duty.delete = None, True, isinstance(decision, PodDeletionRequested)
                self._schedule(duty)
            case NodeChanged(node, phase) if phase not in UNFINISHED and node in self._duties:
                self._duties[node].job = None
                self._concluded.append(self._duties[node])
            case WorkflowFinished():
                self._give_up_unclaimed()

    @property
    def are_queued(self) -> bool:
        """Whether a pod that was asked for now would have to wait for others."""
        return len(self._creations.queue) > TASKS_A_LANE

    def take_concluded(self) -> list[Duty]:
        """The pods whose outcome a status made now would be the first to show."""
        concluded, self._concluded = self._concluded, []
        return concluded

    def release(self, duties: list[Duty]) -> None:
        for duty in duties:
            duty.release = True
            self._schedule(duty)

    async def stop_all(self) -> None:
        """Once a fault has ended the tasks that served the pods. It returns when none of them runs."""
        self._tasks = None
        self._give_up_unclaimed()
        running = [duty for duty in self._duties.values() if not self._has_ended(duty)]
        for duty in running:
            duty.job, duty.stop = None, True
            await self._see_through(duty)
        overdue_at = anyio.current_time() + STOP_SECONDS
        for duty in running:
            backoff = Backoff(longest=2)
            with contained(f"waiting for pod {self._workflow.namespace}/{duty.order.name}"):
                while await self._runtime.may_be_running(duty.order):
                    if anyio.current_time() > overdue_at and not duty.delete:
                        logger.warning("pod %s/%s has yet to stop", self._workflow.namespace, duty.order.name)
                        duty.stop = duty.delete = True
                        await self._see_through(duty)
                    await backoff.wait()

    async def release_all(self) -> None:
        """After `stop_all`."""
        for duty in list(self._duties.values()):
            duty.job, duty.stop, duty.release = None, False, True
            await self._see_through(duty)

    def _has_ended(self, duty: Duty) -> bool:
        pod = node.pod if (node := self._nodes.get(duty.order.node)) else None
        return bool(pod and (pod.gone or (pod.latest and pod.latest.ended)))

    async def _see_through(self, duty: Duty) -> None:
        backoff = Backoff()
        with contained(f"letting go of pod {self._workflow.namespace}/{duty.order.name}"):
            while duty.stop or duty.release:
                if failure := await self._serve(duty):
                    await self._hold_back(duty, self._releases, backoff, failure)

    def _schedule(self, duty: Duty) -> None:
        lane = self._creations if duty.job else self._stops if duty.stop else self._releases if duty.release else None
        if self._tasks is None or lane is None or duty.busy or duty.lane is lane:
            return
        duty.lane = lane
        lane.queue.append(duty)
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
            duty = lane.queue.popleft()
            if duty.lane is not lane:
                continue
            duty.lane, duty.busy = None, True
            failure = await self._serve(duty)
            duty.busy = False
            if failure is None:
                backoff.reset()
            else:
                await self._hold_back(duty, lane, backoff, failure)
            self._schedule(duty)
            self._staff(lane)
            if len(lane.queue) > MANY:  # A pod that was never made is let go with no wait.
                await anyio.lowlevel.checkpoint()
        lane.tasks -= 1

    async def _hold_back(self, duty: Duty, lane: _Lane, backoff: Backoff, failure: TryAgain) -> None:
        if lane is self._creations:
            self._tell(PodRefused(duty.order.node, str(failure), transient=True))
        else:
            logger.warning("pod %s/%s: %s", self._workflow.namespace, duty.order.name, failure)
        if lane is self._stops:
            self._tell(PodStopRefused(duty.order.node, str(failure)))
        await backoff.wait(failure.sooner)

    async def _serve(self, duty: Duty) -> TryAgain | None:
        try:
            if duty.job:
                await self._runtime.create_pod(duty.order, duty.job)
                duty.job = None
            elif duty.stop:
                await self._runtime.stop_pod(duty.order, delete := duty.delete)
                duty.stop = duty.delete != delete
            elif duty.release:
                await self._runtime.release_pod(duty.order, _delete_at(self._nodes.get(duty.order.node)))
                duty.release = False
                del self._duties[duty.order.node]
        except Refused as refusal:
            self._listener.effect_failed("create_pod", transient=False)
            duty.job = None
            self._tell(PodRefused(duty.order.node, str(refusal)))
        except TryAgain as failure:
            self._listener.effect_failed("create_pod" if duty.job else "stop_pod" if duty.stop else "release_pod", True)
            return failure
        return None


def _delete_at(node: Node | None) -> int | None:
    if not (node and node.pod and (discard := node.pod.discard)):
        return None
    strategies = ("OnPodCompletion", "OnPodSuccess") if node.phase is Phase.SUCCEEDED else ("OnPodCompletion",)
    return (node.finished_at or 0) + discard.delay if discard.strategy in strategies else None
