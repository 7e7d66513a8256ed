"""Work that is due at some later time, with no task held for it meanwhile."""

import heapq
import logging
import math
from collections.abc import Awaitable, Callable

import anyio
from anyio.abc import TaskGroup

from controller.kube.api import ApiError
from controller.model.times import SECOND
from controller.service.containing import contained
from controller.service.runtime import Refused, TryAgain
from controller.service.worker import LONGEST_SLEEP
from controller.service.workers import wall_clock

AT_ONCE = 8
_SOON, _MUCH_LATER = 5 * SECOND, 300 * SECOND

Work = Callable[[], Awaitable[None]]

logger = logging.getLogger(__name__)


class Agenda:
    def __init__(self) -> None:
        self._planned: dict[str, tuple[int, Work]] = {}
        self._times: list[tuple[int, str]] = []  # A heap, which may hold plans that have changed since.
        self._busy: set[str] = set()
        self._changed = anyio.Event()

    def plan(self, what: str, due: int, work: Work) -> None:
        """`what` names it, in warnings too. The first plan stands until it is done or dropped."""
        if what not in self._planned:
            self._set(what, due, work)

    def _set(self, what: str, due: int, work: Work) -> None:
        self._planned[what] = due, work
        heapq.heappush(self._times, (due, what))
        self._changed.set()

    def drop(self, what: str) -> None:
        self._planned.pop(what, None)
        if len(self._times) > 2 * len(self._planned) + 100:
            self._times = sorted((due, each) for each, (due, _) in self._planned.items() if each not in self._busy)

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            while True:
                self._changed = anyio.Event()
                self._start_due(tasks)
                is_waiting = self._times and len(self._busy) < AT_ONCE
                pause = min((self._times[0][0] - wall_clock()) / SECOND, LONGEST_SLEEP) if is_waiting else math.inf
                with anyio.move_on_after(pause):
                    await self._changed.wait()

    def _start_due(self, tasks: TaskGroup) -> None:
        while self._times and self._times[0][0] <= wall_clock() and len(self._busy) < AT_ONCE:
            due, what = heapq.heappop(self._times)
            if (plan := self._planned.get(what)) and plan[0] == due and what not in self._busy:
                self._busy.add(what)
                tasks.start_soon(self._do, what, plan)

    async def _do(self, what: str, plan: tuple[int, Work]) -> None:
        pause = _MUCH_LATER
        with contained(what):
            pause = await _attempt(what, plan[1])
        self._busy.remove(what)
        self._changed.set()
        if (latest := self._planned.pop(what, None)) and (pause or latest is not plan):
            self._set(what, max(latest[0], wall_clock() + pause), latest[1])


async def _attempt(what: str, work: Work) -> int:
    """How long to wait before the next, if there is to be one."""
    try:
        await work()
    except (ApiError, TryAgain, Refused) as error:
        logger.warning("%s: %s", what, error)
        passes = isinstance(error, TryAgain) or (isinstance(error, ApiError) and error.passes)
        return _SOON if passes else _MUCH_LATER
    return 0
