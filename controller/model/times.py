"""Time is a count of milliseconds since the epoch, and text only at the edges."""

import functools
from datetime import UTC, datetime, timedelta

SECOND = 1000

_EPOCH = datetime.fromtimestamp(0, UTC).replace(tzinfo=None)
_LATEST = int(datetime(9000, 1, 1, tzinfo=UTC).timestamp()) * SECOND


def time_of(moment: datetime) -> int:
    """Users write times too. One with no zone is in UTC, and each is brought within what can be added to and shown."""
    return min(max(int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * SECOND), 0), _LATEST)


def rfc3339(time: int) -> str:
    """Whole seconds, as Kubernetes writes them."""
    return _second(time // SECOND)


@functools.lru_cache(maxsize=4096)
def _second(second: int) -> str:
    return f"{(_EPOCH + timedelta(0, second)).isoformat()}Z"  # A third of the cost of `strftime`.


def precise(time: int) -> str:
    return f"{rfc3339(time)[:-1]}.{time % SECOND:03}Z"
