"""Work that is due at some later time, with no task held for it meanwhile."""

import heapq
import logging
import math
from collections import Counter, defaultdict, deque
from collections.abc import Awaitable, Callable
from typing import NamedTuple

import anyio
from anyio.abc import TaskGroup

from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.model.times import SECOND
from tiphys.controller.service.backoff import jittered
from tiphys.controller.service.isolation.error_boundary import error_boundary
from tiphys.controller.service.runtime import RetryableError, TerminalError
from tiphys.controller.service.workers.pool import wall_clock
from tiphys.controller.service.workers.worker import MAX_SLEEP_SECONDS

AT_ONCE = 8  # In each namespace.
_RETRY_DELAY = 5 * SECOND
_TERMINAL_ERROR_DELAY = 300 * SECOND

Work = Callable[[], Awaitable[None]]

logger = logging.getLogger(__name__)


class _Plan(NamedTuple):
    namespace: str
    due: int
    work: Work


class DelayQueue:
    """Runs each piece of work when it is due, and again after a failure. No namespace's work holds up another's."""

    def __init__(self) -> None:
        self._planned: dict[str, _Plan] = {}
        self._times: list[tuple[int, str]] = []  # A heap, which may hold plans that have changed since.
        self._due = defaultdict[str, deque[str]](deque)  # By namespace. It too may hold changed plans.
        self._busy: set[str] = set()
        self._tasks_in = Counter[str]()
        self._changed = anyio.Event()

    def plan(self, namespace: str, what: str, due: int, work: Work) -> None:
        """`what` names it, in warnings too. The first plan stands until it is done or dropped."""
        if what not in self._planned:
            self._set(what, _Plan(namespace, due, work))

    def _set(self, what: str, plan: _Plan) -> None:
        self._planned[what] = plan
        heapq.heappush(self._times, (plan.due, what))
        self._changed.set()

    def drop(self, what: str) -> None:
        self._planned.pop(what, None)
        if len(self._times) > 2 * len(self._planned) + 100:
            self._times = sorted({entry for entry in self._times if self._is_planned(*entry)})

    def _is_planned(self, due: int, what: str) -> bool:
        return what in self._planned and self._planned[what].due == due

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            while True:
                self._changed = anyio.Event()
                self._start_due(tasks)
                pause = min((self._times[0][0] - wall_clock()) / SECOND, MAX_SLEEP_SECONDS) if self._times else math.inf
                with anyio.move_on_after(pause):
                    await self._changed.wait()

    def _start_due(self, tasks: TaskGroup) -> None:
        while self._times and self._times[0][0] <= wall_clock():
            due, what = heapq.heappop(self._times)
            if self._is_planned(due, what):
                namespace = self._planned[what].namespace
                self._due[namespace].append(what)
                if self._tasks_in[namespace] < AT_ONCE:
                    self._tasks_in[namespace] += 1
                    tasks.start_soon(self._run_due_in, namespace)

    async def _run_due_in(self, namespace: str) -> None:
        while queue := self._due.get(namespace):
            what = queue.popleft()
            if (plan := self._planned.get(what)) and what not in self._busy:
                if plan.due <= wall_clock():
                    await self._do(what, plan)
                else:
                    self._set(what, plan)
        self._due.pop(namespace, None)
        self._tasks_in -= Counter([namespace])

    async def _do(self, what: str, plan: _Plan) -> None:
        pause = _TERMINAL_ERROR_DELAY
        self._busy.add(what)
        with error_boundary(what):
            pause = await _attempt(what, plan.work)
        self._busy.remove(what)
        if (latest := self._planned.pop(what, None)) and (pause or latest is not plan):
            self._set(what, latest._replace(due=max(latest.due, wall_clock() + int(jittered(pause)))))


async def _attempt(what: str, work: Work) -> int:
    """How long to wait before the next attempt, or 0 if this one succeeded."""
    try:
        await work()
    except (ApiError, RetryableError, TerminalError) as error:
        logger.warning("%s: %s", what, error)
        is_retryable = isinstance(error, RetryableError) or (isinstance(error, ApiError) and error.retryable)
        return _RETRY_DELAY if is_retryable else _TERMINAL_ERROR_DELAY
    return 0
