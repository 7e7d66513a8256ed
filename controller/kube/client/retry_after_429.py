"""429 Too Many Requests, and any other error that comes with a `Retry-After` header.

The client waits as long as it is asked to, and then raises the error. A 429 is `ApiError.transient`, so the caller
tries again after its own backoff.
"""

import random

import anyio

MAX_RETRY_AFTER_SECONDS = 60


async def wait_for_retry_after(header: str) -> None:
    """The call keeps its slot meanwhile, so no caller can come back early, and its namespace as a whole slows down."""
    if header.isdecimal():
        await anyio.sleep(min(float(header), MAX_RETRY_AFTER_SECONDS) * random.uniform(1, 1.5))
