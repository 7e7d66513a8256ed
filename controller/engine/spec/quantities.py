"""Numbers and durations, which a spec may give as text so that they can hold variables."""

import re

from tiphys.controller.durations import UNITS, parse_nanoseconds
from tiphys.controller.engine.errors import SpecError
from tiphys.controller.model.times import SECOND

_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")
_MAX_DURATION_LENGTH = 1000  # A variable can hold megabytes, and this parsing is not metered.
MAX_DURATION = 290 * 365 * 86400 * SECOND  # Go's, near enough.

_UNITS = [("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1)]


def integer(text: str, field: str) -> int:
    if not _INTEGER.fullmatch(text):
        raise SpecError(f"{field} must be a whole number, not {text!r}")
    return int(text)


def duration(text: str, field: str) -> int:
    """Milliseconds, as Argo's ParseStringToDuration reads them: Go's syntax or bare seconds."""
    milliseconds = int(text) * SECOND if _INTEGER.fullmatch(text) else _go_milliseconds(text)
    if milliseconds is None:
        raise SpecError(f"{field} must be a duration such as 30, 90s or 1h30m, not {text!r}")
    return max(0, min(milliseconds, MAX_DURATION))


def _go_milliseconds(text: str) -> int | None:
    if len(text) > _MAX_DURATION_LENGTH:
        return None
    try:
        nanoseconds = parse_nanoseconds(text)
    except ValueError:
        return None
    return round(nanoseconds / UNITS["ms"])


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
