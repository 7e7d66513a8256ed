"""Times and durations on the command line, and the options `--since` and `--until`."""

import contextlib
import time
from datetime import UTC, datetime, timedelta

import click

from tiphys.controller.durations import UNITS, UNITS_WITH_DAYS, parse_nanoseconds
from tiphys.controller.model.times import SECOND

_EPOCH = datetime.fromtimestamp(0, UTC)
_MILLISECOND = timedelta(milliseconds=1)


def duration_seconds(text: str) -> float | None:
    """Go's syntax, with `d` for days as well. None if it is not a duration, or is negative."""
    if text.startswith("-"):
        return None
    try:
        return parse_nanoseconds(text, UNITS_WITH_DAYS) / UNITS["s"]
    except ValueError:
        return None


def parse_time(text: str) -> int:
    """Milliseconds since the epoch. Times are shown in UTC, so one with no zone is read as UTC too."""
    if (ago := duration_seconds(text)) is not None:
        return int((time.time() - ago) * SECOND)
    with contextlib.suppress(ValueError, OverflowError):
        parsed = datetime.fromisoformat(text)
        in_utc = parsed.replace(tzinfo=parsed.tzinfo or UTC).astimezone(UTC)
        return (in_utc - _EPOCH) // _MILLISECOND
    raise click.BadParameter(f"{text!r} is not a time, such as 2026-03-01T02:30:00Z, or 8h for that long ago")


since_option = click.option(
    "--since", type=parse_time, metavar="TIME", help="From this ISO 8601 time, or a duration ago, as in 8h."
)
until_option = click.option("--until", type=parse_time, metavar="TIME", help="Up to this time, or a duration ago.")
