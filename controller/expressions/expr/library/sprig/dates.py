"""Sprig's date functions."""

from typing import Any

from tiphys.controller.expressions.cel.functions import Library
from tiphys.controller.expressions.expr import operators
from tiphys.controller.expressions.expr.library.conversions import to_int
from tiphys.controller.expressions.expr.library.dates import ZERO_TIME, date, round_to
from tiphys.controller.expressions.expr.library.sprig.values import or_else
from tiphys.controller.expressions.go.time_layouts import format_time, parse_custom_time
from tiphys.controller.expressions.go.times import SECOND, UTC_ZONE, Duration, Time, find_zone, now, parse_duration
from tiphys.controller.expressions.go.values import wrap_int64

FUNCTIONS = Library("sprig.", nil_is_zero=True)


def _as_time(value: Any) -> Time:
    """Sprig takes anything but a time or epoch seconds, even a date in a string, to mean the present."""
    if isinstance(value, Time):
        return value
    return Time(value * SECOND) if type(value) is int else now()


@FUNCTIONS.define("dateInZone date_in_zone", reads_clock=True)
def _date_in_zone(layout: str, value: Any, zone: str) -> str:
    return format_time(Time(_as_time(value).nanoseconds, or_else(UTC_ZONE, find_zone, zone)), layout)


@FUNCTIONS.define("date", reads_clock=True)
def _date(layout: str, value: Any) -> str:
    return _date_in_zone(layout, value, "UTC")


@FUNCTIONS.define("htmlDateInZone", reads_clock=True)
def _html_date_in_zone(value: Any, zone: str) -> str:
    return _date_in_zone("2006-01-02", value, zone)


@FUNCTIONS.define("mustDateModify must_date_modify")
def _must_modify(change: str, time: Time) -> Any:
    return operators.add(time, parse_duration(change))


@FUNCTIONS.define("dateModify date_modify")
def _modify(change: str, time: Time) -> Any:
    return or_else(time, _must_modify, change, time)


@FUNCTIONS.define("toDate")
def _to_date(layout: str, text: str) -> Time:
    return parse_custom_time(text, layout) or ZERO_TIME


@FUNCTIONS.define("mustToDate")
def _must_to_date(layout: str, text: str) -> Time:
    return date(text, layout)


@FUNCTIONS.define("unixEpoch")
def _unix_epoch(time: Time) -> str:
    return str(time.nanoseconds // SECOND)


@FUNCTIONS.define("ago", reads_clock=True)
def _ago(value: Any) -> str:
    return str(round_to(operators.subtract(now(), _as_time(value)), Duration(SECOND)))


@FUNCTIONS.define("duration")
def _duration(seconds: Any) -> str:
    count = or_else(0, to_int, seconds) if type(seconds) in (str, int) else 0
    return str(Duration(wrap_int64(count * SECOND)))


FUNCTIONS.add("now", now, reads_clock=True)
FUNCTIONS.add("htmlDate", lambda value: _date("2006-01-02", value), reads_clock=True)
