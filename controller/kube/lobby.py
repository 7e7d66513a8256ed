"""Where new Workflows wait, in order of arrival, while the API server is busy with those that have begun.

Starting them all at once would finish none sooner, and each would cost a status write just to say that it waits.
"""

from collections import OrderedDict
from collections.abc import Awaitable, Callable

import anyio
from anyio.abc import TaskGroup

from controller.kube.arrivals import WorkflowObject
from controller.kube.crowding import Crowding
from controller.service.beat import Beat
from controller.service.containing import contained
from controller.service.worker import Worker

AT_A_TIME = 16  # So many on each beat are more than one core can run.
# Their pods show in the crowd only after their first commit. A huge workflow's is not waited for.
OPENING_SECONDS = 0.1


class Lobby:
    def __init__(
        self,
        tasks: TaskGroup,
        crowding: Crowding,
        beat: Beat,
        let_in: Callable[[WorkflowObject], Awaitable[Worker | None]],
    ) -> None:
        self.waiting = OrderedDict[str, WorkflowObject]()  # The latest version of each, by UID.
        self._tasks, self._crowding, self._beat, self._let_in = tasks, crowding, beat, let_in
        self._is_served = False

    def join(self, seen: WorkflowObject) -> None:
        self.waiting[seen.metadata["uid"]] = seen
        if not self._is_served:
            self._is_served = True
            self._tasks.start_soon(self._serve)

    async def _serve(self) -> None:
        while self.waiting:
            await self._crowding.room()
            if self._crowding.is_busy and len(self.waiting) < AT_A_TIME:  # They are checked faster together.
                await self._beat.next()
            if worker := await self._let_some_in():
                with anyio.move_on_after(self._beat.seconds + OPENING_SECONDS):
                    await worker.opened.wait()
        self._is_served = False

    async def _let_some_in(self) -> Worker | None:
        last = None
        for _ in range(AT_A_TIME):
            if self.waiting:
                with contained("taking in a Workflow"):
                    last = await self._let_in(self.waiting.popitem(last=False)[1]) or last
        return last
