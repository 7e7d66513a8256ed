"""Keeping a huge workflow from holding up the event loop, on which the others and the Lease depend."""

from collections.abc import Callable
from typing import TypeVar

import anyio.to_thread

MANY = 5000

T = TypeVar("T")
R = TypeVar("R")


async def without_stalling(size: int, work: Callable[[T], R], subject: T) -> R:
    """Nothing may change `subject` meanwhile."""
    return await anyio.to_thread.run_sync(work, subject) if size > MANY else work(subject)
