"""Why a CronWorkflow did or did not start a run at a given time."""

from collections.abc import Iterator

from msgspec import Struct

from tiphys.controller.audit.errors import NotInLog
from tiphys.controller.audit.history import History, history_of
from tiphys.controller.engine.cron.rules import run_name
from tiphys.controller.engine.cron.schedules import next_due
from tiphys.controller.model.events import cron
from tiphys.controller.model.events.workflow import ConditionEvaluated, Decision, Entry, Observation
from tiphys.controller.model.times import SECOND, rfc3339
from tiphys.store.interface import Reader
from tiphys.store.records import StreamInfo


class CronStep(Struct, frozen=True):
    stream: str
    entry: Entry


class CronExplanation(Struct, frozen=True):
    headline: str
    time: int | None = None  # The scheduled time that the steps are about.
    steps: list[CronStep] = []


async def explanation_of(reader: Reader, streams: list[StreamInfo], asked: int | None) -> CronExplanation:
    """Of the last scheduled time up to `asked`, or of the latest. `streams` are one CronWorkflow's, oldest first."""
    later: list[CronStep] = []
    for info in reversed(streams):
        history = await history_of(reader, info)
        if info is streams[-1]:
            latest = history
        steps = [CronStep(info.stream.key, entry) for entry in history.entries()]
        if (start := _start_in(steps, asked)) is not None:
            return _account(latest, [*steps[start:], *later], asked)
        later = steps + later
    if asked is not None and asked < later[0].entry.time:
        since = rfc3339(later[0].entry.time)
        raise NotInLog(f"the log knows of {latest.run.full_name} only from {since}")
    return CronExplanation(f"No scheduled time of {latest.run.full_name} is in the log by then. {_outlook(latest)}")


def _start_in(steps: list[CronStep], asked: int | None) -> int | None:
    for index, step in reversed(list(enumerate(steps))):
        came = step.entry.event
        if isinstance(came, cron.CronTimeCame) and (asked is None or (came.first or came.time) <= asked):
            return index
    return None


def _account(latest: History, steps: list[CronStep], asked: int | None) -> CronExplanation:
    came, name = steps[0].entry.event, latest.run.info.stream.name
    assert isinstance(came, cron.CronTimeCame)
    if came.first and asked and asked < came.time:
        span = f"from {rfc3339(came.first)} until {rfc3339(came.time)}"
        return CronExplanation(f"No run started {span}: the controller was down or held up.", came.first, steps[:2])
    told = list(_about(came.time, run_name(name, came.time), steps))
    headline = _verdict(rfc3339(came.time), told)
    if asked is None:
        headline = f"{headline} {_outlook(latest)}"
    elif asked // SECOND > came.time // SECOND:
        is_last = not any(isinstance(step.entry.event, cron.CronTimeCame) for step in steps[1:])
        outlook = f" {_outlook(latest)}" if is_last else ""
        stops = [step for step in steps if isinstance(step.entry.event, cron.CronStopped) and step.entry.time <= asked]
        if stops:
            outlook = f" stopStrategy stopped the CronWorkflow at {rfc3339(stops[-1].entry.time)}."
        headline = f"The last scheduled time in the log before {rfc3339(asked)} is this. {headline}{outlook}"
    return CronExplanation(headline, came.time, told)


def _about(time: int, run: str, steps: list[CronStep]) -> Iterator[CronStep]:
    """Each decision about the time or its run, after its observation and conditions, and each sighting of the run."""
    turn: list[CronStep] = []
    for step in steps:
        event = step.entry.event
        turn = [*turn, step] if isinstance(event, Decision) else [step]
        if isinstance(event, cron.CronRunRequested):
            concerns = event.request.time == time or run in event.request.replaces
        else:
            concerns = getattr(event, "time", None) == time or getattr(event, "name", None) == run
        if concerns:
            yield from (each for each in turn[:-1] if isinstance(each.entry.event, Observation | ConditionEvaluated))
            yield step
            turn = []


def _verdict(time: str, steps: list[CronStep]) -> str:
    for step in reversed(steps):
        match step.entry.event:
            case cron.CronRunRefused(message=reason):
                return f"No run started for {time}: {reason}."
            case cron.CronTimeSkipped(skipped, reason) if rfc3339(skipped) == time:
                return f"No run started for {time}: {reason}."
            case cron.CronRunRequested(request) if rfc3339(request.time) == time:
                if any(getattr(each.entry.event, "name", None) == request.name for each in steps):
                    return f"{request.name} was started for {time}."
                if request.replaces:
                    return f"{request.name} is to start for {time}, once {', '.join(request.replaces)} has stopped."
                return f"{request.name} is to start for {time}, and is not yet known to exist."
    return f"The log holds no decision for {time}."


def _outlook(history: History) -> str:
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
    return f"The next scheduled time is {rfc3339(due)}{', but it is suspended' * state.definition.spec.suspend}."
