"""The one parser of durations such as `1h30m`. It reads what Go's time.ParseDuration reads, to the nanosecond.

Whatever a field adds to that, such as Argo's bare seconds or the command line's days, belongs to that field's reader.
"""

import re
from collections.abc import Callable, Mapping

# In nanoseconds. Go takes both the micro sign and the Greek letter mu.
UNITS = {
    "ns": 1,
    "us": 10**3,
    "\u00b5s": 10**3,
    "\u03bcs": 10**3,
    "ms": 10**6,
    "s": 10**9,
    "m": 60 * 10**9,
    "h": 3600 * 10**9,
}
UNITS_WITH_DAYS = UNITS | {"d": 24 * UNITS["h"]}

_INT64_LIMIT = 1 << 63  # About 292 years.
_INT64_DIGITS = 19
_MAX_FRACTION_DIGITS = 400  # Later ones are beyond what a float can scale.
_WHOLE_DAYS = re.compile(r"[-+]?[0-9]+d")
_TERM = re.compile(r"(?=\.?[0-9])([0-9]*+)(?:\.([0-9]*+))?([^0-9.]++)")


def parse_nanoseconds(text: str, units: Mapping[str, int] = UNITS, on_term: Callable[[], None] | None = None) -> int:
    """Raises ValueError. `on_term` is called for each number with its unit, so that a caller can meter the work."""
    unsigned = text[1:] if text.startswith(("+", "-")) else text
    if unsigned == "0":
        return 0
    total = position = 0
    while (term := _TERM.match(unsigned, position)) and term[3] in units:
        if on_term:
            on_term()
        unit = units[term[3]]
        total += _whole(term[1]) * unit + _fraction(term[2] or "", unit)
        position = term.end()
    if not unsigned or position < len(unsigned):
        raise ValueError("invalid duration")
    nanoseconds = -total if text.startswith("-") else total
    if not -_INT64_LIMIT <= nanoseconds < _INT64_LIMIT:
        raise ValueError("duration out of range")
    return nanoseconds


def ttl_nanoseconds(text: str) -> int:
    """To Go's syntax, the TTLs in Argo's ConfigMap add a whole number of days, such as `2d`. Raises ValueError."""
    return parse_nanoseconds(text or "0", UNITS_WITH_DAYS if _WHOLE_DAYS.fullmatch(text) else UNITS)


def _whole(digits: str) -> int:
    significant = digits.lstrip("0")
    if len(significant) > _INT64_DIGITS:
        raise ValueError("duration out of range")
    return int(significant or "0")


def _fraction(digits: str, unit: int) -> int:
    """Go drops the digits that would overflow, and scales the rest as a float. The same steps give the same result."""
    numerator = 0
    scale = 1.0
    for digit in digits[:_MAX_FRACTION_DIGITS]:
        extended = numerator * 10 + int(digit)
        if extended > _INT64_LIMIT:
            break
        numerator = extended
        scale *= 10
    return int(numerator * (unit / scale))
