"""Retrying while PostgreSQL is unavailable. The replica's readiness probe fails meanwhile."""

import contextlib
from collections.abc import Awaitable, Callable
from typing import TypeVar

from tiphys.controller.service.backoff import Backoff
from tiphys.store.errors import LogUnavailable

MAX_DELAY = 2.0

T = TypeVar("T")


async def retry_while_unavailable(attempt: Callable[[], Awaitable[T]]) -> T:
    backoff = Backoff(MAX_DELAY)
    while True:
        with contextlib.suppress(LogUnavailable):
            return await attempt()
        await backoff.wait()
