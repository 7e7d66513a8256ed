"""When a request may leave: under the rate limit, never a write without the Lease, and Events only in a lull."""

import math
import time

import anyio
from aiohttp import BytesPayload
from aiohttp.abc import AbstractStreamWriter
from aiolimiter import AsyncLimiter

from tiphys.controller.service.metrics import kubernetes as metrics

LULL_SECONDS = 0.025


def token_bucket(per_second: float, burst: int) -> AsyncLimiter:
    return AsyncLimiter(burst, burst / per_second)


class RequestGate:
    def __init__(self, qps: float = 0, burst: int = 1) -> None:
        self._limiter = token_bucket(qps, burst) if qps else None
        self._writes_until, self._extended = math.inf, anyio.Event()
        self._last_request = -math.inf

    @property
    def may_write(self) -> bool:
        return time.monotonic() < self._writes_until

    def allow_writes(self, until: float) -> None:
        self._writes_until = until
        self._extended.set()
        self._extended = anyio.Event()

    async def turn(self, method: str) -> None:
        self._last_request = asked = time.monotonic()
        if self._limiter:
            await self._limiter.acquire()
        metrics.rate_limited("client", time.monotonic() - asked if self._limiter else 0)
        if method != "GET":
            await self.writable()

    async def writable(self) -> None:
        while not self.may_write:
            await self._extended.wait()

    async def lull(self, method: str) -> None:
        """A turn that no other request wants."""
        while not (self.may_write and time.monotonic() - self._last_request >= LULL_SECONDS and self._has_spare()):
            await anyio.sleep(LULL_SECONDS)
        if self._limiter:
            await self._limiter.acquire()

    def _has_spare(self) -> bool:
        return not self._limiter or self._limiter.has_capacity(self._limiter.max_rate)


class HeldBody(BytesPayload):
    """A write's body. The process may be paused after the write's turn, as it connects, so this asks once more."""

    def __init__(self, data: bytes, traffic: RequestGate) -> None:
        super().__init__(data)
        self._traffic = traffic

    async def write_with_length(self, writer: AbstractStreamWriter, content_length: int | None) -> None:
        await self._traffic.writable()
        await super().write_with_length(writer, content_length)
