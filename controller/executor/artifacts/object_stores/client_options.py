"""What the clients of all object stores share: timeouts, retries, sizes and the check for a required field."""

from datetime import timedelta
from typing import TYPE_CHECKING, Any

from tiphys.controller.executor.artifacts.errors import TransferError

if TYPE_CHECKING:
    from obstore.store import ClientConfig, RetryConfig

MAX_RETRIES = 6
_MIN_PART_BYTES = 8 << 20
_MAX_PARTS = 9_500  # S3 allows 10,000, but compressing may add a little.

# By default a whole download must end within 30 seconds. Only an idle connection should end one.
TIMEOUTS: "ClientConfig" = {"timeout": timedelta(days=7), "read_timeout": timedelta(minutes=5)}
RETRIES: "RetryConfig" = {"max_retries": MAX_RETRIES, "backoff": {"init_backoff": timedelta(milliseconds=500)}}


def part_bytes(size: int) -> int:
    return max(_MIN_PART_BYTES, size // _MAX_PARTS + 1)


def required(location: dict[str, Any], kind: str, field: str) -> str:
    if not location.get(field):
        raise TransferError(f"{kind}.{field} is required")
    return str(location[field])
