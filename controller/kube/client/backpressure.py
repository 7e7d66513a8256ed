"""How crowded the line to the API server is, so that work which can wait gives way to work in hand.

Each namespace has its own view. It counts all of its own calls, but only a few of each other's, and none of a
namespace whose calls hang, as on a slow webhook. So it takes several busy namespaces to make a quiet one wait.
"""

import contextlib
import itertools
import math
import time
from collections.abc import Callable, Iterator

import anyio

CROWD = 16  # Calls under way. One workflow's own pods never make so many.
COUNTED_OF_ANOTHER = 4
HANGS_AFTER_SECONDS = 1.0
LEAST_SHARE = 6  # Fewer calls than this are no sign of a crowd, however many replicas there are.
BUSY_SECONDS = 1.0
# New work waits for no more calls than this, so it has a share of the line however much else there is.
CALLS_A_TURN = 100
LONGEST_WAIT = 1.0
POLL_SECONDS = 0.01


class Backpressure:
    def __init__(self) -> None:
        self._calls: dict[str, dict[object, float]] = {}  # By namespace, when each began.
        self._crowded_at: dict[str, float] = {}  # By namespace, the oldest first.
        self._under_way, self._ended = 0, 0
        self._all_crowded_at = self._any_crowded_at = -math.inf
        self._turns = anyio.Lock(fast_acquire=True)
        self._share = CROWD

    def divide_among(self, replicas: int) -> None:
        """They have one API server, so each sees only its share of a crowd."""
        self._share = max(CROWD // replicas, LEAST_SHARE)

    @contextlib.contextmanager
    def call(self, namespace: str) -> Iterator[None]:
        own = self._calls.setdefault(namespace, {})
        own[call := object()] = time.monotonic()
        self._under_way += 1
        try:
            yield
        finally:
            if self._under_way >= self._share:
                self._remember_crowd(namespace)
            del own[call]
            if not own:
                del self._calls[namespace]
            self._under_way -= 1
            self._ended += 1

    def _remember_crowd(self, namespace: str) -> None:
        now, others = time.monotonic(), self._of_others(namespace)
        if others + self._own(namespace) >= self._share and not _hang(self._calls[namespace], now):
            self._any_crowded_at = now
        if others >= self._share:
            self._all_crowded_at = now
        elif others + self._own(namespace) >= self._share:
            self._crowded_at.pop(namespace, None)
            self._crowded_at[namespace] = now
            while self._crowded_at[oldest := next(iter(self._crowded_at))] < now - BUSY_SECONDS:
                del self._crowded_at[oldest]

    def _own(self, namespace: str) -> int:
        return len(self._calls.get(namespace, ()))

    def _of_others(self, namespace: str) -> int:
        now = time.monotonic()
        counts = (
            min(len(calls), COUNTED_OF_ANOTHER)
            for other, calls in self._calls.items()
            if other != namespace and not _hang(calls, now)
        )
        return sum(itertools.islice(counts, CROWD))

    def _crowd(self, namespace: str) -> int:
        return self._own(namespace) + self._of_others(namespace)

    def is_busy(self, namespace: str) -> bool:
        """Whether there is a crowd, or was just now."""
        crowded_at = max(self._all_crowded_at, self._crowded_at.get(namespace, -math.inf))
        return time.monotonic() - crowded_at < BUSY_SECONDS or self._crowd(namespace) >= self._share

    @property
    def is_busy_anywhere(self) -> bool:
        """Whether some namespace has just had a crowd of calls that are being answered."""
        return time.monotonic() - self._any_crowded_at < BUSY_SECONDS

    async def room(self, namespace: str) -> None:
        """Return when there is room for new work. Namespaces that crowd each other take turns."""
        if self._own(namespace) >= CROWD:
            await self._wait_while(lambda: self._own(namespace) >= CROWD)
        elif self._crowd(namespace) >= CROWD:
            async with self._turns:
                await self._wait_while(lambda: self._crowd(namespace) >= CROWD)

    async def _wait_while(self, is_crowded: Callable[[], bool]) -> None:
        enough = self._ended + CALLS_A_TURN
        with anyio.move_on_after(LONGEST_WAIT):
            while is_crowded() and self._ended < enough:
                await anyio.sleep(POLL_SECONDS)


def _hang(calls: dict[object, float], now: float) -> bool:
    return now - next(iter(calls.values())) > HANGS_AFTER_SECONDS
