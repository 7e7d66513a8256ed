"""Where new Workflows wait while the API server is busy with those that have begun.

Starting them all at once would finish none sooner, and each would cost a status write just to say that it waits.
Each namespace has a queue of its own, by `priority` and then by arrival.
"""

import heapq
import itertools
from collections.abc import Awaitable, Callable

import anyio
from anyio.abc import TaskGroup

from tiphys.controller.kube.admission.priority import queue_priority_of
from tiphys.controller.kube.client.backpressure import Backpressure
from tiphys.controller.kube.client.objects import WorkflowObject
from tiphys.controller.service.batch_tick import BatchTick
from tiphys.controller.service.isolation.error_boundary import error_boundary
from tiphys.controller.service.workers.worker import Worker

BATCH_SIZE = 16  # So many on each tick are more than one core can run.
# Their pods count towards backpressure only after their first commit. A huge workflow's is not waited for.
FIRST_COMMIT_SECONDS = 0.1

_Queue = list[tuple[int, int, str]]  # A heap of UIDs, which may hold some that have left or have moved up.


class ApiLoadQueue:
    """Admits the Workflows that join it, a few at a time, whenever the API client is not busy for their namespace."""

    def __init__(
        self,
        tasks: TaskGroup,
        backpressure: Backpressure,
        batch_tick: BatchTick,
        admit: Callable[[WorkflowObject], Awaitable[Worker | None]],
    ) -> None:
        self.waiting: dict[str, WorkflowObject] = {}  # The latest version of each, by UID.
        self._tasks = tasks
        self._backpressure = backpressure
        self._batch_tick = batch_tick
        self._admit = admit
        self._queues: dict[str, _Queue] = {}
        self._arrival_order = itertools.count()

    def join(self, seen: WorkflowObject) -> None:
        uid = seen.metadata["uid"]
        namespace = seen.metadata["namespace"]
        priority = queue_priority_of(seen.spec).priority
        if namespace not in self._queues:
            self._queues[namespace] = []
            self._tasks.start_soon(self._serve, namespace)
        if uid not in self.waiting or priority > queue_priority_of(self.waiting[uid].spec).priority:
            heapq.heappush(self._queues[namespace], (-priority, next(self._arrival_order), uid))
        self.waiting[uid] = seen

    async def _serve(self, namespace: str) -> None:
        while queue := self._queues[namespace]:
            await self._backpressure.wait_for_capacity(namespace)
            if self._backpressure.is_busy(namespace) and len(queue) < BATCH_SIZE:  # They are checked faster together.
                await self._batch_tick.next()
            if worker := await self._admit_batch(queue):
                with anyio.move_on_after(self._batch_tick.seconds + FIRST_COMMIT_SECONDS):
                    await worker.opened.wait()
        del self._queues[namespace]

    async def _admit_batch(self, queue: _Queue) -> Worker | None:
        last = None
        for _ in range(BATCH_SIZE):
            if queue and (seen := self.waiting.pop(heapq.heappop(queue)[2], None)):
                with error_boundary("taking in a Workflow"):
                    last = await self._admit(seen) or last
        return last
