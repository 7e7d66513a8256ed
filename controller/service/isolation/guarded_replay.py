"""Replaying a finished workflow's stream for a task that comes back at every start, such as deleting its artifacts."""

import contextlib

from tiphys.controller.model.state.workflow import State
from tiphys.controller.service.isolation.crash_loop import MESSAGE, MOST_CRASHES, CrashCounter, work_on
from tiphys.controller.service.isolation.memory_budget import MemoryBudget
from tiphys.controller.service.isolation.quarantine import Unreplayable, replayed
from tiphys.store.errors import StreamRemoved
from tiphys.store.interface import Reader


class GuardedReplay:
    """One stream at a time, since each may be huge, and none that keeps getting the process killed."""

    def __init__(self, log: Reader, memory: MemoryBudget, crashes: CrashCounter) -> None:
        self._log, self._memory, self._crashes = log, memory, crashes

    async def state_of(self, uid: str) -> State | None:
        """None if the log lacks it. Raises `Unreplayable`."""
        if not (info := await self._log.stream(uid)):
            return None
        if self._crashes.count(work := work_on(uid, info.version)) >= MOST_CRASHES:
            raise Unreplayable(MESSAGE)
        async with self._memory.replaying:
            with contextlib.suppress(StreamRemoved), self._crashes.during(work):
                state, logged = await replayed(self._log, info)
                self._memory.discard(4 * logged)
                return state
        return None
