"""Publishing a workflow's status: seldom, never ahead of the log, and never in the way of the next pod."""

import logging
from collections.abc import Callable

import anyio
from msgspec.structs import replace

from tiphys.controller.model.events.workflow import CleanUpPlanned
from tiphys.controller.model.state.workflow import State
from tiphys.controller.model.status.workflow import status_of
from tiphys.controller.service.backoff import Backoff
from tiphys.controller.service.context import WorkerContext
from tiphys.controller.service.effects.pods import PodEffect, PodEffects
from tiphys.controller.service.isolation.crash_loop import work_key
from tiphys.controller.service.offload import offload_if_large
from tiphys.controller.service.runtime import RetryableError, StatusUpdate

# A status costs time in proportion to its nodes, so its share of the work stays level as a workflow grows.
SECONDS_PER_NODE = 0.002
SECONDS_PER_NODE_WHEN_AWAITED = SECONDS_PER_NODE / 20
# On a busy controller a status waits this many intervals at most, since the next may well make it needless.
INTERVALS_WHEN_BUSY = 10

logger = logging.getLogger(__name__)


class StatusPublisher:
    """Publishes the status some time after each `changed`, and then releases the pods whose outcomes it shows."""

    def __init__(
        self,
        state: State,
        stream_head: Callable[[], str],
        commit_lock: anyio.Lock,
        pods: PodEffects,
        context: WorkerContext,
    ) -> None:
        """The state is ahead of the log while someone else holds `commit_lock`."""
        self._state = state
        self._stream_head = stream_head
        self._commit_lock = commit_lock
        self._pods = pods
        self._context = context
        self._changed = anyio.Event()
        self._urgent = anyio.Event()
        self._published = anyio.Event()
        self._published_version = 0

    async def until_shown(self, position: int) -> None:
        """Return once a status has been published that reflects the stream up to this position."""
        await anyio.sleep(len(self._state.nodes) * SECONDS_PER_NODE_WHEN_AWAITED)
        if self._published_version < position:
            self.changed(urgent=True)
        while self._published_version < position:
            await self._published.wait()

    def changed(self, urgent: bool = False) -> None:
        self._changed.set()
        if urgent:
            self._urgent.set()

    async def run(self) -> None:
        """Return once the final status is published."""
        state = self._state
        backoff = Backoff()
        to_release: list[PodEffect] = []
        nodes_shown = 0
        while True:
            await self._changed.wait()
            if not self._urgent.is_set():
                await self._until_due(nodes_shown)
            async with self._commit_lock:
                self._changed = anyio.Event()
                self._urgent = anyio.Event()
                head = self._stream_head() if state.finished else ""
                version = state.version
                with self._context.crashes.during(work_key(state.workflow.uid, state.version)):
                    status = await offload_if_large(len(state.nodes), status_of, state)
                status_update = StatusUpdate(
                    status, state.labels, state.annotations, state.finalizers, self._clean_up(), head
                )
                to_release += self._pods.take_concluded()
            try:
                await self._context.runtime.publish(state.workflow, status_update)
            except RetryableError as failure:
                if str(failure):
                    self._context.listener.effect_failed("publish", transient=True)
                    logger.warning("status of %s/%s: %s", state.workflow.namespace, state.workflow.name, failure)
                await backoff.wait(failure.sooner)
                self.changed(urgent=True)
                continue
            backoff.reset()
            self._published.set()
            self._published = anyio.Event()
            self._published_version = version
            self._pods.release(to_release)
            to_release = []
            nodes_shown = len(status.nodes)
            if head:
                return

    async def _until_due(self, nodes_shown: int) -> None:
        interval = self._context.publish_interval
        delay = interval + nodes_shown * SECONDS_PER_NODE
        for _ in range(INTERVALS_WHEN_BUSY):
            with anyio.move_on_after(delay):
                await self._urgent.wait()
            if self._urgent.is_set() or not self._context.runtime.is_busy(self._state.workflow.namespace):
                return
            delay = interval

    def _clean_up(self) -> CleanUpPlanned | None:
        """A time to live starts when people can see the end, which a crash can put off."""
        plan = self._state.clean_up
        finished = self._state.finished_at
        if plan is None or plan.workflow_at is None or finished is None:
            return plan
        return replace(plan, workflow_at=plan.workflow_at + max(self._context.clock() - finished, 0))
