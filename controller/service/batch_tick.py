"""While effects queue, a decision would only queue behind them. So workers wait for a beat, and share a commit."""

import anyio

TICK_SECONDS = 0.05
LONGEST_SECONDS = 0.2


class BatchTick:
    def __init__(self) -> None:
        self.seconds, self.waiting = TICK_SECONDS, 0
        self._struck: anyio.Event | None = None

    def divide_among(self, replicas: int) -> None:
        """Each has that much less to put in a commit, which costs nearly the same however little is in it."""
        self.seconds = min(TICK_SECONDS * replicas, LONGEST_SECONDS)

    async def next(self) -> None:
        """Those who wait go on together, in the order in which they came."""
        self.waiting += 1
        try:
            await (self._struck.wait() if self._struck else self._strike())
        finally:
            self.waiting -= 1

    async def _strike(self) -> None:
        self._struck = struck = anyio.Event()
        try:
            await anyio.sleep(self.seconds - anyio.current_time() % self.seconds)
        finally:
            self._struck = None
            struck.set()
