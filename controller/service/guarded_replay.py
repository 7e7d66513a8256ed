"""Replaying a finished workflow's stream for a task that comes back at every start, such as deleting its artifacts."""

import contextlib

from controller.model.state import State
from controller.service.crashes import MESSAGE, MOST_CRASHES, Crashes, work_on
from controller.service.memory_budget import MemoryBudget
from controller.service.setting_aside import Unreplayable, replayed
from store.errors import StreamRemoved
from store.reading import Reader


class GuardedReplay:
    """One stream at a time, since each may be huge, and none that keeps getting the process killed."""

    def __init__(self, log: Reader, memory: MemoryBudget, crashes: Crashes) -> None:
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
