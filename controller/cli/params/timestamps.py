"""Times on the command line."""

import contextlib
import re
import time
from datetime import UTC, datetime, timedelta

import click
import durationpy

from tiphys.controller.model.times import SECOND

_MILLISECOND = timedelta(milliseconds=1)
_AGO = re.compile(r"([0-9]+(\.[0-9]+)?[dhms])+")


def moment(text: str) -> int:
    """Times are shown in UTC, so one with no zone is read as UTC too."""
    with contextlib.suppress(ValueError, OverflowError):
        if _AGO.fullmatch(text):
            return int((time.time() - durationpy.from_str(text).total_seconds()) * SECOND)
        parsed = datetime.fromisoformat(text)
        return (
            parsed.replace(tzinfo=parsed.tzinfo or UTC).astimezone(UTC) - datetime.fromtimestamp(0, UTC)
        ) // _MILLISECOND
    raise click.BadParameter(f"{text!r} is not a time, such as 2026-03-01T02:30:00Z, or 8h for that long ago")


since_option = click.option("--since", type=moment, metavar="TIME", help="From this time, or this long ago, as in 8h.")
until_option = click.option("--until", type=moment, metavar="TIME", help="Up to this time, or this long ago.")
