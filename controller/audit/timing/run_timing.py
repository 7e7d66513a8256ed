"""Each node's stages, for any workflow in a log."""

from datetime import UTC, datetime

from tiphys.controller.audit.history import History
from tiphys.controller.audit.list_runs import Run
from tiphys.controller.audit.stream_reader import StreamReader
from tiphys.controller.audit.timing.decided_run import DecidedRun
from tiphys.controller.audit.timing.recorded_run import RecordedRun
from tiphys.controller.audit.timing.stages import RunTiming
from tiphys.controller.model.events.workflow import Entry
from tiphys.controller.model.names import LOCAL_ORIGIN, RECORDER_ORIGIN
from tiphys.controller.model.times import time_of
from tiphys.store.errors import LogCorrupt


def timing_of(history: History, now: int | None = None) -> RunTiming:
    """What is unfinished lasts until `now`, or else until the last event."""
    origin = history.run.info.stream.origin
    entries = history.entries()
    try:
        first = next(entries)
        created = _creation_time(first)
        is_recorded = origin == RECORDER_ORIGIN
        run = RecordedRun(first, created) if is_recorded else DecidedRun(first, created, origin == LOCAL_ORIGIN)
        for entry in entries:
            run.add(entry)
    except (LookupError, AssertionError) as error:  # A valid hash chain does not make events consistent.
        raise LogCorrupt(f"the events of {history.run.full_name} do not fit together: {error!r}") from error
    return RunTiming(run.executions(max(now or 0, run.state.time)), run.state.finished)


def now_for(run: Run, reader: StreamReader) -> int | None:
    """The present, if the run may still be going on. Nothing is known of an export beyond its last event."""
    return time_of(datetime.now(UTC)) if reader.can_grow and not (run.interrupted or run.info.closed) else None


def _creation_time(first: Entry) -> int:
    try:
        return time_of(datetime.fromisoformat(getattr(first.event, "created", "")))
    except ValueError:
        return first.time
