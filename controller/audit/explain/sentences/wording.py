"""Small parts of sentences."""

import json
from collections.abc import Sequence

from tiphys.controller.model.phases import Phase
from tiphys.controller.model.times import SECOND

MOST_NAMED = 3
LONGEST_MESSAGE = 400
LONGEST_VALUE = 120

ENDED = {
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
    if len(names) > MOST_NAMED + 1:
        return f"{', '.join(names[:MOST_NAMED])} and {len(names) - MOST_NAMED} more"
    return joined(" and ", ", ".join(names[:-1]), *names[-1:])


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def clipped(text: str, longest: int = LONGEST_MESSAGE) -> str:
    return text if len(text) <= longest else f"{text[:longest]}…"


def shown(value: object) -> str:
    """As JSON, since "2" and 2 differ in a condition."""
    return clipped(json.dumps(value, ensure_ascii=False), LONGEST_VALUE)


def lasting(milliseconds: int) -> str:
    minutes, seconds = divmod(milliseconds // SECOND, 60)
    if 0 < milliseconds < SECOND // 10:
        return f"{milliseconds}ms"
    if not minutes:
        return f"{round(milliseconds / SECOND, 1):g}s"
    return f"{minutes // 60}h{minutes % 60:02}m" if minutes >= 60 else f"{minutes}m{seconds:02}s"
