"""Batching commits under load. While effects queue, a decision would only queue behind them, so it can wait."""

import anyio

TICK_SECONDS = 0.05
MAX_TICK_SECONDS = 0.2


class BatchTick:
    """Workers that await `next` all go on at the next tick, and so share one commit."""

    def __init__(self) -> None:
        self.seconds = TICK_SECONDS
        self.waiting = 0
        self._ticked: anyio.Event | None = None

    def divide_among(self, replicas: int) -> None:
        """Each has that much less to put in a commit, which costs nearly the same however little is in it."""
        self.seconds = min(TICK_SECONDS * replicas, MAX_TICK_SECONDS)

    async def next(self) -> None:
        """Those who wait go on together, in the order in which they came."""
        self.waiting += 1
        try:
            await (self._ticked.wait() if self._ticked else self._tick())
        finally:
            self.waiting -= 1

    async def _tick(self) -> None:
        self._ticked = ticked = anyio.Event()
        try:
            await anyio.sleep(self.seconds - anyio.current_time() % self.seconds)
        finally:
            self._ticked = None
            ticked.set()
