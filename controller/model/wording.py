"""Formatting lists, counts, values, durations and phases for sentences."""

import json
from collections.abc import Sequence

from tiphys.controller.model.phases import Phase
from tiphys.controller.model.times import SECOND

MAX_NAMED = 3  # How many items of one kind are named before the rest are counted or left out.
MAX_MESSAGE_LENGTH = 400
MAX_VALUE_LENGTH = 120

PHASE_VERBS = {
    Phase.PENDING: "is pending",
    Phase.RUNNING: "is running",
    Phase.SUCCEEDED: "succeeded",
    Phase.SKIPPED: "was skipped",
    Phase.OMITTED: "was omitted",
    Phase.FAILED: "failed",
    Phase.ERROR: "ended in Error",
}


def sentence(*parts: str) -> str:
    """The parts that are not empty, each with its full stop."""
    return " ".join(part if part.endswith((".", "…")) else f"{part}." for part in map(str.strip, parts) if part)


def joined(separator: str, *parts: str) -> str:
    return separator.join(filter(None, parts))


def listed(names: Sequence[str]) -> str:
    """As in "a, b and c", or "a, b, c and 5 more"."""
    if len(names) > MAX_NAMED + 1:
        return f"{', '.join(names[:MAX_NAMED])} and {len(names) - MAX_NAMED} more"
    return joined(" and ", ", ".join(names[:-1]), *names[-1:])


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def clipped(text: str, max_length: int = MAX_MESSAGE_LENGTH) -> str:
    return text if len(text) <= max_length else f"{text[:max_length]}…"


def format_value(value: object, max_length: int = MAX_VALUE_LENGTH) -> str:
    """As JSON, since "2" and 2 differ in a condition."""
    return clipped(json.dumps(value, ensure_ascii=False), max_length)


def format_duration(milliseconds: int) -> str:
    minutes, seconds = divmod(milliseconds // SECOND, 60)
    if 0 < milliseconds < SECOND // 10:
        return f"{milliseconds}ms"
    if not minutes:
        return f"{round(milliseconds / SECOND, 1):g}s"
    return f"{minutes // 60}h{minutes % 60:02}m" if minutes >= 60 else f"{minutes}m{seconds:02}s"
