"""The report in which a pod hands its outputs over, and writing one. protocol.py reads it.

A report is lines of ASCII, because it travels in a termination message, or else as encryption.py says. Every field
but the last line's is base64. A message may be cut short, so the last line counts the bytes before it:

    tiphys-report 1
    stdout CONTENT
    file PATH CONTENT
    unreadable PATH REASON
    saved ARTIFACT
    unsaved ARTIFACT REASON
    status CODE
    header NAME VALUE
    progress FRACTION
    saving SECONDS
    end LENGTH
"""

from base64 import b64encode
from collections.abc import Iterable
from typing import Any, TypedDict

HEADER = "tiphys-report 1"

# With the result, and a third more for base64, a report stays under 6 MiB. The kubelet rotates a log at 10.
MAX_TOTAL_OUTPUT_BYTES = 4 << 20

# The kubelet keeps at most this much of a termination message, and divides 12 KiB among a pod's containers.
MAX_MESSAGE_BYTES = 4096

Record = tuple[str, *tuple[str, ...]]


class Route(TypedDict):
    """The ways by which a report can leave its pod."""

    message: str  # The path of the termination message.
    sure_bytes: int  # Above this, the kubelet may cut it.
    credentials: list[str]  # Folders that may hold a token.
    result_metadata: dict[str, Any]  # Of a WorkflowTaskResult, but for its name.


def report_of(records: Iterable[Record], earlier: str = "") -> str:
    """A whole report, with the records of an `earlier` one first."""
    lines = [" ".join([kind, *map(_encoded, fields)]) for kind, *fields in records]
    body = "\n".join([HEADER, *earlier.splitlines()[1:-1], *lines, ""])
    return f"{body}end {len(body)}\n"


def _encoded(field: str) -> str:
    return b64encode(field.encode(errors="replace")).decode()
