"""Keeping a huge workflow from holding up the event loop, on which the others and the Lease depend."""

import contextlib
import gc
from collections.abc import Callable, Iterator
from typing import TypeVar

import anyio.to_thread

LARGE_COUNT = 5000  # Of nodes, events or pods.

T = TypeVar("T")
R = TypeVar("R")

_gc_pauses = 0


async def offload_if_large(size: int, work: Callable[[T], R], subject: T) -> R:
    """Run `work` in a thread if `size` is large. Nothing may change `subject` meanwhile."""
    return await anyio.to_thread.run_sync(work, subject) if size > LARGE_COUNT else work(subject)


@contextlib.contextmanager
def gc_paused() -> Iterator[None]:
    """For making a great many objects and no garbage. The collector would walk them all, again and again."""
    global _gc_pauses
    _gc_pauses += 1
    gc.disable()
    try:
        yield
    finally:
        _gc_pauses -= 1
        if not _gc_pauses:
            gc.freeze()  # Together, these two move everything to the oldest generation.
            gc.unfreeze()
            gc.enable()
