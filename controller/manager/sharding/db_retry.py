"""Outlasting a database that is away. The replica's readiness says so meanwhile."""

import contextlib
from collections.abc import Awaitable, Callable
from typing import TypeVar

from tiphys.controller.service.backoff import Backoff
from tiphys.store.errors import LogUnavailable

LONGEST_PAUSE = 2.0

T = TypeVar("T")


async def patiently(attempt: Callable[[], Awaitable[T]]) -> T:
    backoff = Backoff(LONGEST_PAUSE)
    while True:
        with contextlib.suppress(LogUnavailable):
            return await attempt()
        await backoff.wait()
