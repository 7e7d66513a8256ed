"""Why a CronWorkflow did or did not start a run at a given time."""

from collections.abc import Iterator

from msgspec import Struct

from tiphys.controller.audit.errors import NotInLog
from tiphys.controller.audit.history import History, history_of
from tiphys.controller.audit.stream_reader import StreamReader
from tiphys.controller.engine.cron.rules import run_name
from tiphys.controller.engine.cron.schedules import next_due
from tiphys.controller.model.events import cron
from tiphys.controller.model.events.workflow import ConditionEvaluated, Decision, Entry, Observation
from tiphys.controller.model.times import SECOND, rfc3339
from tiphys.store.records import StreamInfo


class CronEntry(Struct, frozen=True):
    """An event with the key of its stream, since a CronWorkflow has several streams."""

    stream: str
    entry: Entry


class CronExplanation(Struct, frozen=True):
    """What happened at one scheduled time, and the events that show it."""

    headline: str
    time: int | None = None  # The scheduled time that the entries are about.
    entries: list[CronEntry] = []


async def explain_cron(reader: StreamReader, streams: list[StreamInfo], asked: int | None) -> CronExplanation:
    """Explain the last scheduled time up to `asked`, or the latest. `streams` are one CronWorkflow's, oldest first."""
    later: list[CronEntry] = []
    for info in reversed(streams):
        history = await history_of(reader, info)
        if info is streams[-1]:
            latest = history
        entries = [CronEntry(info.stream.key, entry) for entry in history.entries()]
        if (start := _index_of_time(entries, asked)) is not None:
            return _explain_time(latest, [*entries[start:], *later], asked)
        later = entries + later
    if asked is not None and asked < later[0].entry.time:
        since = rfc3339(later[0].entry.time)
        raise NotInLog(f"the log knows of {latest.run.full_name} only from {since}")
    headline = f"No scheduled time of {latest.run.full_name} is in the log by then."
    return CronExplanation(f"{headline} {_what_comes_next(latest)}")


def _index_of_time(entries: list[CronEntry], asked: int | None) -> int | None:
    for index, item in reversed(list(enumerate(entries))):
        came = item.entry.event
        if isinstance(came, cron.CronTimeCame) and (asked is None or (came.first or came.time) <= asked):
            return index
    return None


def _explain_time(latest: History, entries: list[CronEntry], asked: int | None) -> CronExplanation:
    came = entries[0].entry.event
    name = latest.run.info.stream.name
    assert isinstance(came, cron.CronTimeCame)
    if came.first and asked and asked < came.time:
        span = f"from {rfc3339(came.first)} until {rfc3339(came.time)}"
        return CronExplanation(f"No run started {span}: the controller was down or held up.", came.first, entries[:2])
    relevant = list(_entries_about(came.time, run_name(name, came.time), entries))
    headline = _headline(rfc3339(came.time), relevant)
    if asked is None:
        headline = f"{headline} {_what_comes_next(latest)}"
    elif asked // SECOND > came.time // SECOND:
        is_last = not any(isinstance(item.entry.event, cron.CronTimeCame) for item in entries[1:])
        outlook = f" {_what_comes_next(latest)}" if is_last else ""
        until_asked = (item.entry for item in entries if item.entry.time <= asked)
        if stops := [entry for entry in until_asked if isinstance(entry.event, cron.CronStopped)]:
            outlook = f" stopStrategy stopped the CronWorkflow at {rfc3339(stops[-1].time)}."
        headline = f"The last scheduled time in the log before {rfc3339(asked)} is this. {headline}{outlook}"
    return CronExplanation(headline, came.time, relevant)


def _entries_about(time: int, run: str, entries: list[CronEntry]) -> Iterator[CronEntry]:
    """Each event about the time or its run. A decision comes after its observation and its conditions."""
    batch: list[CronEntry] = []
    for item in entries:
        event = item.entry.event
        batch = [*batch, item] if isinstance(event, Decision) else [item]
        if isinstance(event, cron.CronRunRequested):
            concerns = event.request.time == time or run in event.request.replaces
        else:
            concerns = getattr(event, "time", None) == time or getattr(event, "name", None) == run
        if concerns:
            yield from (each for each in batch[:-1] if isinstance(each.entry.event, Observation | ConditionEvaluated))
            yield item
            batch = []


def _headline(time: str, entries: list[CronEntry]) -> str:
    for item in reversed(entries):
        match item.entry.event:
            case cron.CronRunRefused(message=reason):
                return f"No run started for {time}: {reason}."
            case cron.CronTimeSkipped(skipped, reason) if rfc3339(skipped) == time:
                return f"No run started for {time}: {reason}."
            case cron.CronRunRequested(request) if rfc3339(request.time) == time:
                if any(getattr(each.entry.event, "name", None) == request.name for each in entries):
                    return f"{request.name} was started for {time}."
                if request.replaces:
                    return f"{request.name} is to start for {time}, once {', '.join(request.replaces)} has stopped."
                return f"{request.name} is to start for {time}, and is not yet known to exist."
    return f"The log holds no decision for {time}."


def _what_comes_next(history: History) -> str:
    state = history.cron_state()
    if state.closed:
        return f"The log ends at {rfc3339(state.time)}."
    if state.snapshot.counters.stopped:
        return "The CronWorkflow has stopped."
    if state.snapshot.owed:
        return "No time comes until that is settled."
    if errors := state.definition.errors:
        return f"The spec is invalid: {errors[0]}."
    if (due := next_due(state)) is None:
        return "No schedule has a further time."
    suspended = ", but it is suspended" if state.definition.spec.suspend else ""
    return f"The next scheduled time is {rfc3339(due)}{suspended}."
