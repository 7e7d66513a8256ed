"""`resourceRateLimit`: how fast pods may be created, across all workflows."""

import anyio
from aiolimiter import AsyncLimiter

from tiphys.controller.kube.client.fair_limiter import FairLimiter
from tiphys.controller.kube.client.rate_limit import token_bucket
from tiphys.controller.kube.config.schema import RateLimit
from tiphys.controller.service.metrics import kubernetes as metrics
from tiphys.controller.service.runtime import RetryableError

# A creation that waits hears of neither a Stop nor a new limit, so it starts over this often.
PATIENCE_SECONDS = 2.0


class PodRateLimiter:
    def __init__(self) -> None:
        self._limit: RateLimit | None = None
        self._bucket: AsyncLimiter | None = None
        self._turns = FairLimiter(1, least=1)  # With one of each in the bucket's queue, namespaces take turns.

    async def wait(self, namespace: str, limit: RateLimit | None) -> None:
        if limit != self._limit:
            self._limit, self._bucket = limit, token_bucket(limit.limit, limit.burst) if limit else None
        if self._bucket is None:
            metrics.rate_limited("resource", 0)
            return
        asked, bucket = anyio.current_time(), self._bucket
        with anyio.move_on_after(PATIENCE_SECONDS) as patience:
            async with self._turns.slot(namespace):
                await bucket.acquire()
        metrics.rate_limited("resource", anyio.current_time() - asked)
        if patience.cancelled_caught:
            (at_once := anyio.Event()).set()
            raise RetryableError("resource creation rate-limit reached", at_once)
