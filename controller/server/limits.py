"""Each caller's share of the server."""

import contextlib
from collections.abc import AsyncIterator, Iterator

import anyio
from aiolimiter import AsyncLimiter
from cachetools import LRUCache

from tiphys.controller.server.errors import TooManyRequests

REQUESTS_PER_SECOND = 20
BURST = 200
AT_ONCE = 2
OPEN_REQUESTS = 24  # With those that wait for their turn, or for a run to change.
MAX_CALLERS = 5000


class Share:
    """One caller's. They never take more than one worker process, so another is there for everyone else."""

    def __init__(self) -> None:
        self.worker = anyio.Lock()
        self._rate = AsyncLimiter(BURST, BURST / REQUESTS_PER_SECOND)
        self._turns = anyio.Semaphore(AT_ONCE)
        self._open = 0

    @contextlib.asynccontextmanager
    async def request(self) -> AsyncIterator[None]:
        if self._open >= OPEN_REQUESTS or not self._rate.has_capacity():
            raise TooManyRequests("you have sent too many requests")
        await self._rate.acquire()
        with self._counted():
            yield

    def turn(self) -> anyio.Semaphore:
        return self._turns

    @contextlib.contextmanager
    def _counted(self) -> Iterator[None]:
        self._open += 1
        try:
            yield
        finally:
            self._open -= 1


class Shares:
    def __init__(self) -> None:
        self._shares = LRUCache[str, Share](MAX_CALLERS)

    def of(self, caller: str) -> Share:
        return self._shares.get(caller) or self._shares.setdefault(caller, Share())
