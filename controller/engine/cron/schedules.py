"""When a schedule comes due, as Argo's robfig/cron reads it.

cronsim parses the fields and walks the calendar. It follows Debian's cron, so it is given each field spelt out, which
settles how the two kinds of day combine. It is given no time zone: with one it misses times, or never returns, on days
when clocks change at midnight or in the middle of an hour.
"""

import bisect
import functools
import re
from collections.abc import Callable
from datetime import datetime, timedelta, tzinfo

from cronsim import CronSim, CronSimError
from cronsim.cronsim import Field

from tiphys.controller.engine.errors import SpecError
from tiphys.controller.expressions.errors import Failure
from tiphys.controller.expressions.go import times
from tiphys.controller.expressions.limits import metered
from tiphys.controller.model.events.cron import CronSpec, CronTimeCame
from tiphys.controller.model.state.cron import CronState
from tiphys.controller.model.times import SECOND

MAX_SCHEDULES = 100
MAX_SCHEDULE_LENGTH = 1000
# A controller that is held up for longer, as by a full log, was as good as down.
MAX_LATENESS = 60 * SECOND

_DESCRIPTORS = {
    **dict.fromkeys(("@yearly", "@annually"), "0 0 1 1 *"),
    **dict.fromkeys(("@daily", "@midnight"), "0 0 * * *"),
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@hourly": "0 * * * *",
}
_FIELDS = (Field.MINUTE, Field.HOUR, Field.DAY, Field.MONTH, Field.DOW)
_ZONED = re.compile(r"(?:CRON_)?TZ=(\S*) +(.*)", re.DOTALL)
_TERM = re.compile(r"(\*|([0-9]+|[A-Z]{3})(-([0-9]+|[A-Z]{3}))?)(/[0-9]+)?")
_EVERYTHING = re.compile(r"\*(/0*1)?")
_SECOND_SUNDAY = 7

Schedule = Callable[[int, int], int | None]  # From an anchor and a time to the first scheduled time after it.


def zone_named(name: str) -> tzinfo:
    try:
        with metered():
            return times.find_zone(name).rules
    except Failure:
        raise SpecError(f"there is no time zone {name[:60]!r}") from None


@functools.lru_cache(maxsize=4096)
def parse_schedule(text: str, timezone: str = "") -> Schedule:
    if len(text) > MAX_SCHEDULE_LENGTH:
        raise SpecError(f"a schedule must not be more than {MAX_SCHEDULE_LENGTH} characters long")
    if zoned := _ZONED.fullmatch(text):
        if timezone:
            raise SpecError("a schedule cannot name a time zone when `timezone` does")
        timezone = zoned[1]
        text = zoned[2].strip()
    zone = zone_named(timezone)
    if text.startswith("@every "):
        return functools.partial(_next_interval, _interval(text.removeprefix("@every ")))
    if text.startswith("@") and text not in _DESCRIPTORS:
        raise SpecError(f"the descriptors are {', '.join(_DESCRIPTORS)} and @every")
    if len(fields := _DESCRIPTORS.get(text, text).split()) != len(_FIELDS):
        raise SpecError(f"expected exactly 5 fields, found {len(fields)}")
    return functools.partial(_next_match, " ".join(map(_spelt_out, _FIELDS, fields)), zone)


def _interval(text: str) -> int:
    try:
        with metered():
            return max(times.parse_duration(text).nanoseconds // times.SECOND, 1) * SECOND
    except Failure:
        raise SpecError(f"{text!r} is not a duration, such as 1h30m") from None


def _spelt_out(field: Field, text: str) -> str:
    terms = [term for term in text.upper().replace("?", "*").split(",") if term]
    try:
        if not all(map(_TERM.fullmatch, terms)):
            raise CronSimError(field.msg())
        values = field.parse(",".join(terms))
    except CronSimError as error:
        raise SpecError(f"{str(error).lower()} {text!r}") from None
    if field is Field.DOW:
        if any(_SECOND_SUNDAY in field.parse(bound) for t in terms for bound in re.findall(r"\d+", t.split("/")[0])):
            raise SpecError(f"bad day-of-week {text!r}: Sunday is 0")
        values -= {_SECOND_SUNDAY}
    return "*" if any(map(_EVERYTHING.fullmatch, terms)) else ",".join(map(str, values))


def _next_interval(interval: int, anchor: int, after: int) -> int:
    return anchor + (max(after - anchor, 0) // interval + 1) * interval


def _next_match(fields: str, zone: tzinfo, _anchor: int, after: int) -> int | None:
    """While clocks are about to go back, the times that they have just shown are still to come again."""
    shown = datetime.fromtimestamp(after // SECOND, zone)
    start = shown.replace(tzinfo=None) - timedelta(seconds=shown.replace(fold=1).timestamp() - shown.timestamp())
    try:
        matches = CronSim(fields, start)
    except CronSimError:  # The 30th of February, which people write to mean never.
        return None
    found = list[int]()
    for match in matches:
        first, second = (int(match.replace(tzinfo=zone, fold=fold).timestamp()) * SECOND for fold in (0, 1))
        if first > second:  # The clocks skip it.
            continue
        if first > after:
            return min([*found, first])
        if second > after:
            found.append(second)
    return min(found, default=None)


def next_time(spec: CronSpec, anchor: int, after: int) -> int | None:
    """The first scheduled time after `after`. None if there is none, or a schedule is malformed."""
    try:
        schedules = [parse_schedule(text, spec.timezone) for text in spec.schedules[:MAX_SCHEDULES]]
    except SpecError:
        return None
    return min(filter(None, (schedule(anchor, after) for schedule in schedules)), default=None)


def next_due(state: CronState) -> int | None:
    """No time comes while a run is owed, so runs cannot pile up behind an API server that is down."""
    snapshot = state.snapshot
    if snapshot.owed or snapshot.counters.stopped:
        return None
    return next_time(state.definition.spec, snapshot.anchor, snapshot.cursor)


def time_due(state: CronState, now: int, watched_since: int) -> CronTimeCame | None:
    """The latest scheduled time that has not been dealt with. It is found by bisection, since years may have passed."""
    if (first := next_due(state)) is None or first > now:
        return None

    def is_past_the_last(time: int) -> bool:
        return (next_time(state.definition.spec, state.snapshot.anchor, time) or now + 1) > now

    seconds = range(first, now + 1, SECOND)
    latest = first if is_past_the_last(first) else seconds[bisect.bisect(seconds, False, key=is_past_the_last)]
    missed = latest < watched_since or now - latest > MAX_LATENESS
    return CronTimeCame(latest, missed, first if first < latest else None)
