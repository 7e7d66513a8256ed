"""The IDs in a run's trace. They follow from the log alone, so every process, at any time, gives the same ones."""

import hashlib

from tiphys.controller.model.names import ARGO

TRACE_ID_ANNOTATION = ARGO + "trace-id"
SPAN_ID_ANNOTATION = ARGO + "span-id"


def trace_id(uid: str) -> int:
    return _digest(16, "trace", uid)


def span_id(uid: str, *path: object) -> int:
    """`path` tells the span from the others of its workflow."""
    return _digest(8, "span", uid, *path)


def pod_span_id(uid: str, request: int) -> int:
    """Of the span that a pod's TRACEPARENT names. `request` is the sequence number of its PodRequested."""
    return span_id(uid, "pod", request)


def trace_state(namespace: str, name: str) -> str:
    """Argo's, or nothing if that would exceed the 256 characters that W3C allows a value."""
    value = f"{namespace}/{name}"
    return f"workflow={value}" if len(value) <= 256 else ""


def _digest(size: int, *parts: object) -> int:
    text = "\n".join(map(str, parts))
    return int.from_bytes(hashlib.sha256(text.encode(errors="replace")).digest()[:size]) or 1  # 0 is no valid ID.
