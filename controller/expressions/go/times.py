"""Go's time.Time and time.Duration: nanosecond integers, which `datetime` is too coarse to hold."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, tzinfo

from tiphys.controller.durations import UNITS, parse_nanoseconds
from tiphys.controller.expressions.errors import Failure
from tiphys.controller.expressions.go.values import GoValue, Value
from tiphys.controller.expressions.limits import running, spend

SECOND = 10**9
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_ZONE_NAME = re.compile(r"[A-Za-z][\w+-]{0,30}(/[A-Za-z][\w+-]{0,30}){0,2}", re.ASCII)


@dataclass(frozen=True, order=True)
class Duration(GoValue):
    nanoseconds: int
    kind = "time.Duration"

    def exported(self) -> Value:
        return self.nanoseconds

    def __str__(self) -> str:
        sign = "-" if self.nanoseconds < 0 else ""
        size = abs(self.nanoseconds)
        if 0 < size < SECOND:
            unit = next(name for name in ("ms", "µs", "ns") if size >= UNITS[name])
            return f"{sign}{_decimal(size, UNITS[unit])}{unit}"
        minutes, rest = divmod(size, UNITS["m"])
        hours = f"{minutes // 60}h" if minutes >= 60 else ""
        minutes_of_hour = f"{minutes % 60}m" if minutes else ""
        return f"{sign}{hours}{minutes_of_hour}{_decimal(rest, SECOND)}s"


@dataclass(frozen=True)
class NamedNumber(GoValue):
    """A month or a weekday: a name as text, a number in JSON and to `int()`."""

    number: int
    name: str
    kind: str

    def exported(self) -> Value:
        return self.number

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Zone(GoValue):
    name: str
    rules: tzinfo
    kind = "time.Location"

    def exported(self) -> Value:
        return {}

    def __str__(self) -> str:
        return self.name


UTC_ZONE = Zone("UTC", UTC)


@dataclass(frozen=True, order=True)
class Time(GoValue):
    """An instant. Its zone affects how it is written, not how it compares."""

    nanoseconds: int  # since 1970
    zone: Zone = field(default=UTC_ZONE, compare=False)
    kind = "time.Time"

    @classmethod
    def of(cls, moment: datetime, nanosecond: int, zone: Zone) -> "Time":
        return cls((moment - EPOCH) // timedelta(seconds=1) * SECOND + nanosecond, zone)

    @classmethod
    def at(cls, epoch_seconds: float) -> "Time":
        return cls(round(epoch_seconds * 10**6) * 1000)

    @property
    def calendar(self) -> datetime:
        """To the second."""
        spend(10)
        try:
            return (EPOCH + timedelta(seconds=self.nanoseconds // SECOND)).astimezone(self.zone.rules)
        except OverflowError:
            raise Failure("a time is outside the years 1 to 9999") from None

    def exported(self) -> Value:
        text = self.calendar.isoformat()
        return text[:19] + self._fraction() + text[19:].replace("+00:00", "Z")

    def __str__(self) -> str:
        try:
            moment = self.calendar
        except Failure:
            return f"{self.nanoseconds // SECOND}s after 1970"
        offset = f"{moment:%z}"[:5]
        return f"{moment.isoformat(' ')[:19]}{self._fraction()} {offset} {moment.tzname() or offset}"

    def _fraction(self) -> str:
        return _decimal(self.nanoseconds % SECOND, SECOND)[1:]


def now() -> Time:
    """The time that the caller supplied, not the clock's."""
    return Time.at(running().now)


def parse_duration(text: str) -> Duration:
    """Go's time.ParseDuration, metered."""
    spend(len(text) // 32)
    try:
        return Duration(parse_nanoseconds(text, on_term=lambda: spend(8)))
    except ValueError:
        raise Failure("invalid duration") from None


def find_zone(name: str) -> Zone:
    """The local zone is UTC, so that a result does not depend on where the controller runs."""
    if name in ("", "UTC", "Local"):
        return UTC_ZONE
    from zoneinfo import ZoneInfo

    running().spend_once(f"zone {name}", 1000)
    try:
        if _ZONE_NAME.fullmatch(name) and name != "localtime":
            return Zone(name, ZoneInfo(name))
    except (LookupError, ValueError, OSError):
        spend(1000)
    raise Failure("unknown time zone")


def _decimal(count: int, unit: int) -> str:
    whole, fraction = divmod(count, unit)
    return f"{whole}.{fraction:0{len(str(unit)) - 1}d}".rstrip("0") if fraction else str(whole)
