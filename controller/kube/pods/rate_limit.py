"""`resourceRateLimit`: how fast pods may be created, across all workflows."""

import anyio
from aiolimiter import AsyncLimiter

from tiphys.controller.kube.client.fair_limiter import FairLimiter
from tiphys.controller.kube.client.rate_limit import token_bucket
from tiphys.controller.kube.config.schema import RateLimit
from tiphys.controller.service.metrics import kubernetes as metrics
from tiphys.controller.service.runtime import RetryableError

# A creation that waits notices neither a Stop nor a new limit, so it starts over this often.
MAX_WAIT_SECONDS = 2.0


class PodRateLimiter:
    """One token bucket for all pod creations. `wait` raises `RetryableError` rather than wait for long."""

    def __init__(self) -> None:
        self._limit: RateLimit | None = None
        self._bucket: AsyncLimiter | None = None
        self._per_namespace = FairLimiter(
            1, min_share=1
        )  # With one of each in the bucket's queue, namespaces alternate.

    async def wait(self, namespace: str, limit: RateLimit | None) -> None:
        if limit != self._limit:
            self._limit = limit
            self._bucket = token_bucket(limit.limit, limit.burst) if limit else None
        if self._bucket is None:
            metrics.rate_limited("resource", 0)
            return
        asked_at = anyio.current_time()
        bucket = self._bucket
        with anyio.move_on_after(MAX_WAIT_SECONDS) as timeout:
            async with self._per_namespace.slot(namespace):
                await bucket.acquire()
        metrics.rate_limited("resource", anyio.current_time() - asked_at)
        if timeout.cancelled_caught:
            at_once = anyio.Event()
            at_once.set()
            raise RetryableError("resource creation rate-limit reached", at_once)
