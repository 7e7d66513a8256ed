"""How busy the API client is, so that work which can wait gives way to work that has begun.

Each namespace has its own view. It counts all of its own calls, but only a few of each other's, and none of a
namespace whose calls hang, as on a slow webhook. So it takes several busy namespaces to make a quiet one wait.
"""

import contextlib
import itertools
import math
import time
from collections.abc import Callable, Iterator

import anyio

BUSY_CALLS = 16  # Calls in flight that count as busy. One workflow's own pods never make so many.
MAX_COUNTED_PER_NAMESPACE = 4
HANGS_AFTER_SECONDS = 1.0
MIN_BUSY_CALLS = 6  # Fewer calls than this never count as busy, however many replicas there are.
BUSY_SECONDS = 1.0
# New work waits for no more calls than this, so it has a share of the client however much else there is.
MAX_CALLS_WAITED_FOR = 100
MAX_WAIT_SECONDS = 1.0
POLL_SECONDS = 0.01


class Backpressure:
    """Counts the calls in flight by namespace. It delays no call itself: callers ask it before they start more work."""

    def __init__(self) -> None:
        self._calls: dict[str, dict[object, float]] = {}  # By namespace, when each began.
        self._busy_at: dict[str, float] = {}  # By namespace, the oldest first.
        self._in_flight = 0
        self._ended = 0
        self._all_busy_at = self._any_busy_at = -math.inf
        self._waiters = anyio.Lock(fast_acquire=True)
        self._threshold = BUSY_CALLS

    def divide_among(self, replicas: int) -> None:
        """They have one API server, so each sees only its share of the load."""
        self._threshold = max(BUSY_CALLS // replicas, MIN_BUSY_CALLS)

    @contextlib.contextmanager
    def call(self, namespace: str) -> Iterator[None]:
        own = self._calls.setdefault(namespace, {})
        call = object()
        own[call] = time.monotonic()
        self._in_flight += 1
        try:
            yield
        finally:
            if self._in_flight >= self._threshold:
                self._note_load(namespace)
            del own[call]
            if not own:
                del self._calls[namespace]
            self._in_flight -= 1
            self._ended += 1

    def _note_load(self, namespace: str) -> None:
        now = time.monotonic()
        others = self._others_calls(namespace)
        if others + self._own_calls(namespace) >= self._threshold and not _are_hanging(self._calls[namespace], now):
            self._any_busy_at = now
        if others >= self._threshold:
            self._all_busy_at = now
        elif others + self._own_calls(namespace) >= self._threshold:
            self._busy_at.pop(namespace, None)
            self._busy_at[namespace] = now
            while self._busy_at[oldest := next(iter(self._busy_at))] < now - BUSY_SECONDS:
                del self._busy_at[oldest]

    def _own_calls(self, namespace: str) -> int:
        return len(self._calls.get(namespace, ()))

    def _others_calls(self, namespace: str) -> int:
        now = time.monotonic()
        counts = (
            min(len(calls), MAX_COUNTED_PER_NAMESPACE)
            for other, calls in self._calls.items()
            if other != namespace and not _are_hanging(calls, now)
        )
        return sum(itertools.islice(counts, BUSY_CALLS))

    def _load(self, namespace: str) -> int:
        return self._own_calls(namespace) + self._others_calls(namespace)

    def is_busy(self, namespace: str) -> bool:
        """Whether many calls are in flight, or were just now."""
        busy_at = max(self._all_busy_at, self._busy_at.get(namespace, -math.inf))
        return time.monotonic() - busy_at < BUSY_SECONDS or self._load(namespace) >= self._threshold

    @property
    def is_busy_anywhere(self) -> bool:
        """Whether some namespace has just had many calls in flight that are being answered."""
        return time.monotonic() - self._any_busy_at < BUSY_SECONDS

    async def wait_for_capacity(self, namespace: str) -> None:
        """Return when new work may start. Namespaces that are busy together go one at a time."""
        if self._own_calls(namespace) >= BUSY_CALLS:
            await self._wait_while(lambda: self._own_calls(namespace) >= BUSY_CALLS)
        elif self._load(namespace) >= BUSY_CALLS:
            async with self._waiters:
                await self._wait_while(lambda: self._load(namespace) >= BUSY_CALLS)

    async def _wait_while(self, condition: Callable[[], bool]) -> None:
        enough = self._ended + MAX_CALLS_WAITED_FOR
        with anyio.move_on_after(MAX_WAIT_SECONDS):
            while condition() and self._ended < enough:
                await anyio.sleep(POLL_SECONDS)


def _are_hanging(calls: dict[object, float], now: float) -> bool:
    return now - next(iter(calls.values())) > HANGS_AFTER_SECONDS
