"""What decides a waiting Workflow's place in a queue, read without the rest of its spec."""

import contextlib
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from tiphys.controller.kube.status.parse import UNREADABLE


class Urgency(NamedTuple):
    priority: int = 0
    is_shut_down: bool = False


class _Spec(msgspec.Struct):
    priority: Any = None
    shutdown: Any = None


_decode = msgspec.json.Decoder(_Spec).decode


def urgency_of(spec: Raw) -> Urgency:
    """An invalid spec waits like any other, and is refused in its turn."""
    with contextlib.suppress(*UNREADABLE):
        read = _decode(spec)
        return Urgency(read.priority if isinstance(read.priority, int) else 0, bool(read.shutdown))
    return Urgency()
