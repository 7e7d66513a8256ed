"""Go's time layouts, which describe a format by writing out 2006-01-02 15:04:05 in it."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta, timezone

from tiphys.controller.expressions.errors import Failure
from tiphys.controller.expressions.go.times import SECOND, UTC_ZONE, Time, Zone
from tiphys.controller.expressions.limits import cached, running, spend

RFC3339 = "2006-01-02T15:04:05Z07:00"
MONTHS = (
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
)
WEEKDAYS = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")

_MAX_LAYOUT_LENGTH = 1000  # A layout becomes a regular expression, which `re` caches.
_ELEMENT = re.compile(
    r"(January|Jan(?![a-z])|Monday|Mon(?![a-z])|MST|2006|002|0[1-6]|15|__2|_2(?!006)|[1-5]|PM|pm"
    r"|[-Z]07(?:0000|:00:00|00|:00)?|[.,](?:0+|9+)(?![0-9]))"
)

# For each element: how it is written, which field it gives when read, and what it matches.
_ELEMENTS: dict[str, tuple[Callable[[datetime], object], str, str]] = {
    "2006": (lambda at: f"{at.year:04}", "year", r"\d{4}"),
    "06": (lambda at: f"{at.year % 100:02}", "short_year", r"\d\d"),
    "January": (lambda at: MONTHS[at.month - 1], "month_name", f"(?i:{'|'.join(MONTHS)})"),
    "Jan": (lambda at: MONTHS[at.month - 1][:3], "month_name", f"(?i:{'|'.join(name[:3] for name in MONTHS)})"),
    "01": (lambda at: f"{at.month:02}", "month", r"\d\d"),
    "1": (lambda at: at.month, "month", r"\d\d?"),
    "Monday": (lambda at: WEEKDAYS[at.isoweekday() % 7], "", f"(?i:{'|'.join(WEEKDAYS)})"),
    "Mon": (lambda at: WEEKDAYS[at.isoweekday() % 7][:3], "", f"(?i:{'|'.join(name[:3] for name in WEEKDAYS)})"),
    "02": (lambda at: f"{at.day:02}", "day", r"\d\d"),
    "_2": (lambda at: f"{at.day:2}", "day", r" ?\d\d?"),
    "2": (lambda at: at.day, "day", r"\d\d?"),
    "002": (lambda at: f"{at.timetuple().tm_yday:03}", "day_of_year", r"\d{3}"),
    "__2": (lambda at: f"{at.timetuple().tm_yday:3}", "day_of_year", r" {0,2}\d{1,3}"),
    "15": (lambda at: f"{at.hour:02}", "hour", r"\d\d?"),
    "03": (lambda at: f"{at.hour % 12 or 12:02}", "hour", r"0\d|1[012]"),
    "3": (lambda at: at.hour % 12 or 12, "hour", r"1[012]|0?\d"),
    "04": (lambda at: f"{at.minute:02}", "minute", r"\d\d"),
    "4": (lambda at: at.minute, "minute", r"\d\d?"),
    "05": (lambda at: f"{at.second:02}", "second", r"\d\d"),
    "5": (lambda at: at.second, "second", r"\d\d?"),
    "PM": (lambda at: "PM" if at.hour >= 12 else "AM", "half", "[AP]M"),
    "pm": (lambda at: "pm" if at.hour >= 12 else "am", "half", "[ap]m"),
    "MST": (lambda at: at.tzname() or f"{at:%z}"[:5], "abbreviation", r"[A-Z]{3,4}T|[A-Z]{3}|[-+]\d\d"),
}


def format_time(time: Time, layout: str) -> str:
    parts = _split(layout)
    moment = time.calendar
    spend(len(parts))
    parts[1::2] = [_format_element(element, moment, time.nanoseconds % SECOND) for element in parts[1::2]]
    return "".join(parts)


def parse_time(text: str, layout: str, zone: Zone = UTC_ZONE) -> Time | None:
    """None if the text does not fit the layout. `zone` applies where the text names none."""
    spend(1)
    if len(layout) > _MAX_LAYOUT_LENGTH:
        raise Failure(f"a time layout is longer than the limit of {_MAX_LAYOUT_LENGTH:,} characters")
    pattern, names = _layout_pattern(layout)
    if not (found := pattern.fullmatch(text)):
        return None
    spend(20)
    try:
        return _time_from_fields({name: part for name, part in zip(names, found.groups(), strict=True) if part}, zone)
    except (ValueError, OverflowError):
        return None


def parse_custom_time(text: str, layout: str, zone: Zone = UTC_ZONE) -> Time | None:
    """For a layout that an author wrote, whose pattern has to be compiled and charged for."""
    running().spend_once(f"layout {layout}", 200 + 100 * len(layout))
    return parse_time(text, layout, zone)


def _split(layout: str) -> list[str]:
    """Literal text and elements, alternately."""
    if len(layout) > _MAX_LAYOUT_LENGTH:
        raise Failure(f"a time layout is longer than the limit of {_MAX_LAYOUT_LENGTH:,} characters")
    return _ELEMENT.split(layout)


def _format_element(element: str, moment: datetime, nanosecond: int) -> str:
    if element in _ELEMENTS:
        return str(_ELEMENTS[element][0](moment))
    if element[0] in ".,":
        fraction = element[0] + f"{nanosecond:09}"[: len(element) - 1]
        return fraction if element[1] == "0" else fraction.rstrip("0").rstrip(".,")
    if element[0] == "Z" and not moment.utcoffset():
        return "Z"
    offset = f"{moment:%z}00"
    pairs = [offset[start : start + 2] for start in range(1, len(element.replace(":", "")), 2)]
    return offset[0] + (":" if ":" in element else "").join(pairs)


@cached
def _layout_pattern(layout: str) -> tuple[re.Pattern[str], list[str]]:
    """Every group is atomic, since Go never takes back what an element read."""
    parts = _split(layout)
    pattern = _literal(parts[0])
    names = []
    for index in range(1, len(parts), 2):
        name, matched = _element_pattern(parts[index])
        pattern += f"((?>{matched}))"
        names.append(name)
        if name == "second" and not "".join(parts[index + 2 : index + 3]).startswith((".", ",")):
            pattern += r"([.,]\d++)?+"
            names.append("fraction")
        pattern += _literal(parts[index + 1])
    return re.compile(pattern, re.ASCII), names


def _literal(text: str) -> str:
    return " ++".join(map(re.escape, re.split(" +", text)))


def _element_pattern(element: str) -> tuple[str, str]:
    if element in _ELEMENTS:
        return _ELEMENTS[element][1:]
    if element[0] in ".,":
        return "fraction", rf"[.,]\d{{{len(element) - 1}}}" if element[1] == "0" else r"(?:[.,]\d+)?"
    return "offset", ("Z|" if element[0] == "Z" else "") + "[-+]" + re.sub(r"\d", r"\\d", element[1:])


def _time_from_fields(fields: dict[str, str], zone: Zone) -> Time:
    def number(name: str, default: int = 0) -> int:
        return int(fields.get(name, default))

    year, month, hour = number("year", 1), number("month", 1), number("hour")
    if "short_year" in fields:
        year = number("short_year") + (1900 if number("short_year") >= 69 else 2000)
    if "month_name" in fields:
        month = 1 + [name[:3] for name in MONTHS].index(fields["month_name"][:3].title())
    if "half" in fields and hour <= 12:
        hour = hour % 12 + (12 if fields["half"].upper() == "PM" else 0)
    moment = datetime(year, month, number("day", 1), hour, number("minute"), number("second"))
    if "day_of_year" in fields:
        moment = moment.replace(month=1, day=1) + timedelta(days=number("day_of_year") - 1)
    zone = _zone_named_in(fields, moment, zone)
    nanosecond = int(fields.get("fraction", ".")[1:10].ljust(9, "0"))
    return Time.of(moment.replace(tzinfo=zone.rules), nanosecond, zone)


def _zone_named_in(fields: dict[str, str], moment: datetime, default: Zone) -> Zone:
    name = fields.get("abbreviation", "")
    offset = fields.get("offset", "").replace(":", "")
    if offset == "Z" or name == "UTC":
        return UTC_ZONE
    if offset:
        hours, minutes, seconds = (int(offset[start : start + 2] or 0) for start in (1, 3, 5))
        shift = timedelta(hours=hours, minutes=minutes, seconds=seconds) * (-1 if offset[0] == "-" else 1)
        return default if default.rules.utcoffset(moment) == shift else Zone(name, timezone(shift, name))
    # Go takes an abbreviation that the zone does not use as a name for UTC.
    return default if name in ("", default.rules.tzname(moment)) else Zone(name, timezone(timedelta(), name))
