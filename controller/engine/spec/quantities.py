"""Numbers and durations, which a spec may give as text so that they can hold variables."""

import re

import durationpy

from tiphys.controller.engine.core.errors import SpecError
from tiphys.controller.model.times import SECOND

_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")
_GO_DURATION = re.compile(r"\+?(([0-9]{1,9}(\.[0-9]*)?|\.[0-9]+)(ns|us|µs|ms|s|m|h)){1,6}")
LONGEST_DURATION = 290 * 365 * 86400 * SECOND  # Go's, near enough.

_UNITS = [("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1)]


def integer(text: str, field: str) -> int:
    if not _INTEGER.fullmatch(text):
        raise SpecError(f"{field} must be a whole number, not {text!r}")
    return int(text)


def duration(text: str, field: str) -> int:
    """Milliseconds, from Go's syntax or a bare number of seconds."""
    if _INTEGER.fullmatch(text):
        return max(0, min(int(text) * SECOND, LONGEST_DURATION))
    if not _GO_DURATION.fullmatch(text):  # durationpy also takes days and weeks, and skips what it cannot read.
        raise SpecError(f"{field} must be a duration such as 30, 90s or 1h30m, not {text!r}")
    return min(round(float(durationpy.from_str(text).total_seconds()) * SECOND), LONGEST_DURATION)


def in_words(milliseconds: int) -> str:
    """As Argo words a backoff: the largest unit, then the next."""
    seconds = milliseconds // SECOND
    index = next((index for index, (_, size) in enumerate(_UNITS) if seconds >= size), len(_UNITS) - 1)
    unit, size = _UNITS[index]
    count, rest = divmod(seconds, size)
    words = f"{count} {unit}{'' if count == 1 else 's'}"
    for smaller, smaller_size in _UNITS[index + 1 : index + 2]:
        words += f" {rest // smaller_size} {smaller}s"
    return words
