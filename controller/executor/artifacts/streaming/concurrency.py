"""Doing several transfers at once, within the memory that a helper may use.

The libraries that compress and send release Python's lock, so threads are enough.
"""

import contextlib
import itertools
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

from tiphys.controller.executor.artifacts.errors import TransferError
from tiphys.controller.executor.artifacts.streaming.container_limits import buffer_bytes

Item = TypeVar("Item")
Result = TypeVar("Result")

MEMORY_BYTES = buffer_bytes()
TRANSFERS_AT_ONCE = 32

_memory_changed = threading.Condition()
_memory_left = MEMORY_BYTES
_abandoned = threading.Event()


@contextlib.contextmanager
def reserved_memory(size: int) -> Iterator[None]:
    """Waits until other transfers leave that much. Whoever holds some must not ask for more."""
    global _memory_left
    size = min(size, MEMORY_BYTES)
    with _memory_changed:
        _memory_changed.wait_for(lambda: _memory_left >= size)
        _memory_left -= size
    try:
        yield
    finally:
        with _memory_changed:
            _memory_left += size
            _memory_changed.notify_all()


def map_ahead(
    pool: ThreadPoolExecutor, function: Callable[[Item], Result], items: Iterable[Item], ahead: int
) -> Generator[Result, None, None]:
    """Like `pool.map`, but it takes only that many items before their results. None is still running once it ends."""
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) >= ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        wait([each for each in pending if not each.cancel()])


def read_ahead(chunks: Iterator[bytes], ahead: int) -> Generator[bytes, None, None]:
    """The same chunks, none of which may be empty, made by another thread."""
    with ThreadPoolExecutor(1) as pool:
        made = map_ahead(pool, lambda _: next(chunks, b""), itertools.count(), ahead)
        with contextlib.closing(made):
            yield from itertools.takewhile(bool, made)


_object_pool = ThreadPoolExecutor(TRANSFERS_AT_ONCE)


def for_each_object(transfer: Callable[[Item], None], objects: Iterable[Item]) -> None:
    """For the objects of one folder. The first failure ends it."""
    deque(map_ahead(_object_pool, transfer, objects, 4 * TRANSFERS_AT_ONCE), maxlen=0)


def until_abandoned(chunks: Iterable[bytes]) -> Iterator[bytes]:
    for chunk in chunks:
        if _abandoned.is_set():
            raise TransferError("another artifact has failed")
        yield chunk


class ArtifactTransfers:
    """Starts transfers in order. One whose place lies within an earlier one's, or around it, waits for that to end."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(TRANSFERS_AT_ONCE)
        self._started: list[tuple[str, Future[object]]] = []

    def start(self, place: str, transfer: Callable[[], Result]) -> Future[Result]:
        place = f"{place.rstrip('/')}/"
        earlier = [each for other, each in self._started if other.startswith(place) or place.startswith(other)]

        def in_turn() -> Result:
            wait(earlier)
            return transfer()

        future = self._pool.submit(in_turn)
        self._started.append((place, future))  # type: ignore[arg-type]  # A Future is invariant.
        return future

    def abandon(self) -> None:
        """Ends the downloads that are under way, and waits until they have removed what they wrote."""
        _abandoned.set()
        self._pool.shutdown(cancel_futures=True)
        _abandoned.clear()
