"""The builtins for times and durations, and their Go methods."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from tiphys.controller.durations import UNITS
from tiphys.controller.expressions.cel.functions import Library
from tiphys.controller.expressions.errors import Failure
from tiphys.controller.expressions.expr import operators
from tiphys.controller.expressions.go.time_layouts import (
    MONTHS,
    RFC3339,
    WEEKDAYS,
    format_time,
    parse_custom_time,
    parse_time,
)
from tiphys.controller.expressions.go.times import (
    SECOND,
    UTC_ZONE,
    Duration,
    NamedNumber,
    Time,
    Zone,
    find_zone,
    now,
    parse_duration,
)
from tiphys.controller.expressions.go.values import wrap_int64

FUNCTIONS = Library()
METHODS = Library()  # the receiver is the first argument

ZERO_TIME = Time(-62_135_596_800 * SECOND)
_DATE_LAYOUTS = (
    "2006-01-02",
    "15:04:05",
    "2006-01-02 15:04:05",
    RFC3339,
    "02 Jan 06 15:04 MST",
    "Monday, 02-Jan-06 15:04:05 MST",
    "Mon, 02 Jan 2006 15:04:05 MST",
)

FUNCTIONS.add("now", now, reads_clock=True)
FUNCTIONS.add("duration", parse_duration)
FUNCTIONS.add("timezone", find_zone)


@FUNCTIONS.define("date")
def date(text: str, layout: str | None = None, zone: str = "UTC") -> Time:
    if layout is None:
        time = next(filter(None, (parse_time(text, each) for each in _DATE_LAYOUTS)), None)
    else:
        time = parse_custom_time(text, layout, find_zone(zone))
    if time is None:
        raise Failure("invalid date")
    return time


def _calendar_field(read: Callable[[datetime], Any]) -> Callable[[Time], Any]:
    def method(time: Time) -> Any:
        return read(time.calendar)

    return method


def _epoch_in(unit: int) -> Callable[[Time], int]:
    def method(time: Time) -> int:
        return wrap_int64(time.nanoseconds // unit)

    return method


def _length_in(unit: int) -> Callable[[Duration], int | float]:
    def method(duration: Duration) -> int | float:
        whole, rest = divmod(abs(duration.nanoseconds), unit)
        length = whole + rest / unit if unit >= SECOND else whole  # Go gives the smaller units as integers.
        return -length if duration.nanoseconds < 0 else length

    return method


def _comparison(holds: Callable[[Time, Time], Any]) -> Callable[[Time, Time], Any]:
    def method(time: Time, other: Time) -> Any:
        return holds(time, other)

    return method


def _weekday(at: datetime) -> NamedNumber:
    day = at.isoweekday() % 7
    return NamedNumber(day, WEEKDAYS[day], "time.Weekday")


METHODS.add("Year", _calendar_field(lambda at: at.year))
METHODS.add("Month", _calendar_field(lambda at: NamedNumber(at.month, MONTHS[at.month - 1], "time.Month")))
METHODS.add("Day", _calendar_field(lambda at: at.day))
METHODS.add("Hour", _calendar_field(lambda at: at.hour))
METHODS.add("Minute", _calendar_field(lambda at: at.minute))
METHODS.add("Second", _calendar_field(lambda at: at.second))
METHODS.add("YearDay", _calendar_field(lambda at: at.timetuple().tm_yday))
METHODS.add("Weekday", _calendar_field(_weekday))
METHODS.add("Unix", _epoch_in(SECOND))
METHODS.add("UnixMilli", _epoch_in(UNITS["ms"]))
METHODS.add("UnixMicro", _epoch_in(UNITS["us"]))
METHODS.add("UnixNano", _epoch_in(1))
METHODS.add("Hours", _length_in(UNITS["h"]))
METHODS.add("Minutes", _length_in(UNITS["m"]))
METHODS.add("Seconds", _length_in(SECOND))
METHODS.add("Milliseconds", _length_in(UNITS["ms"]))
METHODS.add("Microseconds", _length_in(UNITS["us"]))
METHODS.add("Nanoseconds", _length_in(1))
METHODS.add("Before", _comparison(lambda time, other: time < other))
METHODS.add("After", _comparison(lambda time, other: time > other))
METHODS.add("Equal", _comparison(lambda time, other: time == other))
METHODS.add("Compare", _comparison(lambda time, other: (time > other) - (time < other)))
METHODS.add("Sub", _comparison(operators.subtract))
METHODS.add("Format", format_time)


@METHODS.define("Add")
def _add(time: Time, duration: Duration) -> Any:
    return operators.add(time, duration)


@METHODS.define("AddDate")
def _add_date(time: Time, years: int, months: int, days: int) -> Time:
    """A day that the month lacks runs over into the next, as in Go."""
    at = time.calendar
    year, month = divmod((at.year + years) * 12 + at.month - 1 + months, 12)
    moment = at.replace(year=year, month=month + 1, day=1) + timedelta(days=at.day - 1 + days)
    return Time.of(moment, time.nanoseconds % SECOND, time.zone)


@METHODS.define("In")
def _in(time: Time, zone: Zone) -> Time:
    return Time(time.nanoseconds, zone)


@METHODS.define("UTC Local")
def _utc(time: Time) -> Time:
    return _in(time, UTC_ZONE)


@METHODS.define("Location")
def _location(time: Time) -> Zone:
    return time.zone


@METHODS.define("Nanosecond")
def _nanosecond(time: Time) -> int:
    return time.nanoseconds % SECOND


@METHODS.define("IsZero")
def _is_zero(time: Time) -> bool:
    return time == ZERO_TIME


@METHODS.define("Abs")
def _abs(duration: Duration) -> Duration:
    return Duration(abs(duration.nanoseconds))


@METHODS.define("String")
def _string(value: Time | Duration | Zone | NamedNumber) -> str:
    return str(value)


@METHODS.define("Truncate")
def _truncate(value: Time | Duration, multiple: Duration) -> Time | Duration:
    return _to_multiple(value, multiple.nanoseconds, 0)


@METHODS.define("Round")
def round_to(value: Time | Duration, multiple: Duration) -> Time | Duration:
    return _to_multiple(value, multiple.nanoseconds, multiple.nanoseconds // 2)


def _to_multiple(value: Time | Duration, multiple: int, bias: int) -> Time | Duration:
    if multiple <= 0:
        return value
    if isinstance(value, Duration):
        size = (abs(value.nanoseconds) + bias) // multiple * multiple
        return Duration(-size if value.nanoseconds < 0 else size)
    since_zero = value.nanoseconds - ZERO_TIME.nanoseconds
    return Time(ZERO_TIME.nanoseconds + (since_zero + bias) // multiple * multiple, value.zone)
