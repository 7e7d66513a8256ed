"""The client-side rate limit (`--qps`, `--burst`), and the gate that stops writes while the Lease is not held."""

import math
import time

import anyio
from aiohttp import BytesPayload
from aiohttp.abc import AbstractStreamWriter
from aiolimiter import AsyncLimiter

from tiphys.controller.service.metrics import kubernetes as metrics

IDLE_SECONDS = 0.025


def token_bucket(per_second: float, burst: int) -> AsyncLimiter:
    return AsyncLimiter(burst, burst / per_second)


class RequestGate:
    """Decides when a request may be sent. Reads wait only for the rate limit, and writes for the Lease too."""

    def __init__(self, qps: float = 0, burst: int = 1) -> None:
        self._limiter = token_bucket(qps, burst) if qps else None
        self._writes_until = math.inf
        self._extended = anyio.Event()
        self._last_request = -math.inf

    @property
    def may_write(self) -> bool:
        return time.monotonic() < self._writes_until

    def allow_writes(self, until: float) -> None:
        """`until` is by `time.monotonic`, and 0 stops them at once."""
        self._writes_until = until
        self._extended.set()
        self._extended = anyio.Event()

    async def throttle(self, method: str) -> None:
        self._last_request = asked_at = time.monotonic()
        if self._limiter:
            await self._limiter.acquire()
        metrics.rate_limited("client", time.monotonic() - asked_at if self._limiter else 0)
        if method != "GET":
            await self.writable()

    async def writable(self) -> None:
        while not self.may_write:
            await self._extended.wait()

    async def wait_until_idle(self, method: str) -> None:
        """Wait until no other request has been made for a moment. Kubernetes Events are sent this way."""
        while not (self.may_write and time.monotonic() - self._last_request >= IDLE_SECONDS and self._is_bucket_full()):
            await anyio.sleep(IDLE_SECONDS)
        if self._limiter:
            await self._limiter.acquire()

    def _is_bucket_full(self) -> bool:
        return not self._limiter or self._limiter.has_capacity(self._limiter.max_rate)


class GatedBody(BytesPayload):
    """A write's body. It asks the gate once more, since the process may have been paused while it connected."""

    def __init__(self, data: bytes, gate: RequestGate) -> None:
        super().__init__(data)
        self._gate = gate

    async def write_with_length(self, writer: AbstractStreamWriter, content_length: int | None) -> None:
        await self._gate.writable()
        await super().write_with_length(writer, content_length)
