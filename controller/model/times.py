"""Time is a count of milliseconds since the epoch, and text only at the edges."""

import functools
from datetime import UTC, datetime

SECOND = 1000


def rfc3339(time: int) -> str:
    """Whole seconds, as Kubernetes writes them."""
    return _second(time // SECOND)


@functools.lru_cache(maxsize=4096)
def _second(second: int) -> str:
    return datetime.fromtimestamp(second, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def precise(time: int) -> str:
    return f"{rfc3339(time)[:-1]}.{time % SECOND:03}Z"
