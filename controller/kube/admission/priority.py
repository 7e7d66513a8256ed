"""What decides a waiting Workflow's position in a queue, read without the rest of its spec."""

import contextlib
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from tiphys.controller.kube.status.parse import PARSE_ERRORS


class QueuePriority(NamedTuple):
    """A Workflow that is shut down only has to be ended, so it may pass the others."""

    priority: int = 0
    is_shut_down: bool = False


class _Spec(msgspec.Struct):
    priority: Any = None
    shutdown: Any = None


_decode = msgspec.json.Decoder(_Spec).decode


def queue_priority_of(spec: Raw) -> QueuePriority:
    """An invalid spec waits like any other, and is refused when it is admitted."""
    with contextlib.suppress(*PARSE_ERRORS):
        read = _decode(spec)
        return QueuePriority(read.priority if isinstance(read.priority, int) else 0, bool(read.shutdown))
    return QueuePriority()
