"""Keeping a huge workflow from holding up the event loop, on which the others and the Lease depend."""

import contextlib
import gc
from collections.abc import Callable, Iterator
from typing import TypeVar

import anyio.to_thread

MANY = 5000

T = TypeVar("T")
R = TypeVar("R")

_builders = 0


async def without_stalling(size: int, work: Callable[[T], R], subject: T) -> R:
    """Nothing may change `subject` meanwhile."""
    return await anyio.to_thread.run_sync(work, subject) if size > MANY else work(subject)


@contextlib.contextmanager
def building_to_last() -> Iterator[None]:
    """For making a great many objects and no garbage. The collector would walk them all, again and again."""
    global _builders
    _builders += 1
    gc.disable()
    try:
        yield
    finally:
        _builders -= 1
        if not _builders:
            gc.freeze()  # Together, these two move everything to the oldest generation.
            gc.unfreeze()
            gc.enable()
