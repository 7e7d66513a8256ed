"""What a trace needs of each execution: a workflow from its submission, or from a manual retry, to its end.

An execution is replayed only up to its own last event. So it gives the same spans whatever is logged afterwards.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from tiphys.controller.audit.timing.decided_run import DecidedRun
from tiphys.controller.audit.timing.recorded_run import RecordedRun
from tiphys.controller.audit.timing.stages import Execution
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.codec import entries_of
from tiphys.controller.model.events.recorded import NodeSeen, NodesWiped, WorkflowSeen
from tiphys.controller.model.names import LOCAL_ORIGIN, RECORDER_ORIGIN
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.state.workflow import State
from tiphys.controller.model.times import time_of
from tiphys.store.errors import LogCorrupt
from tiphys.store.records import Record, Stream, StreamInfo


class PhaseChange(NamedTuple):
    time: int
    phase: Phase


@dataclass(slots=True)
class PodCreation:
    request: int
    name: str
    start: int
    end: int | None = None  # When the pod was first seen.


@dataclass(slots=True)
class NodeEvents:
    """What a node's last state no longer shows."""

    phases: list[PhaseChange] = field(default_factory=list)
    pods: list[PodCreation] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class ReplayedExecution:
    number: int  # How many came before it.
    state: State
    timing: Execution
    events: dict[str, NodeEvents]  # By node.


def replay_executions(info: StreamInfo, records: list[Record], after: int = 0) -> list[ReplayedExecution]:
    """Those that have ended since the event `after`. It may empty `records`.

    Raises `LogCorrupt` or `UnreadableEvent`.
    """
    ends = _ends(info, records)
    return [
        _replay(info.stream, _drained(records, end) if end == ends[-1] else records[:end], number)
        for number, end in enumerate(ends)
        if end > after
    ]


def _ends(info: StreamInfo, records: Sequence[Record]) -> list[int]:
    """The last event of each execution that has ended."""
    if info.stream.origin == RECORDER_ORIGIN:
        return list(_recorded_ends(records))
    ends = [record.seq - 1 for record in records[1:] if record.kind == e.WorkflowRetried.KIND]
    return [*ends, len(records)] if info.closed else ends


def _recorded_ends(records: Sequence[Record]) -> Iterator[int]:
    """The recorder closes a stream again after each later change, such as the deletion of a pod."""
    has_ended = False
    for entry in entries_of(records):
        match entry.event:
            case NodesWiped() | WorkflowSeen(finished=0):
                has_ended = False
            case WorkflowSeen(finished=int()) | e.WorkflowDeleted() if not has_ended:
                has_ended = True
                yield entry.seq


def _replay(stream: Stream, records: Iterable[Record], number: int) -> ReplayedExecution:
    """In one pass, so that the stages and the causes share one state."""
    events: dict[str, NodeEvents] = defaultdict(NodeEvents)
    entries = entries_of(records)
    try:
        first = next(entries)
        created = _creation_time(first)
        is_recorded, is_local = stream.origin == RECORDER_ORIGIN, stream.origin == LOCAL_ORIGIN
        run = RecordedRun(first, created) if is_recorded else DecidedRun(first, created, is_local)
        for entry in entries:
            run.add(entry)
            _note(entry, events)
    except (LookupError, AssertionError) as error:  # A valid hash chain does not make events consistent.
        raise LogCorrupt(f"the events of {stream.full_name} do not fit together: {error!r}") from error
    return ReplayedExecution(number, run.state, run.executions(run.state.time)[-1], events)


def _creation_time(first: e.Entry) -> int:
    try:
        return time_of(datetime.fromisoformat(getattr(first.event, "created", "")))
    except ValueError:
        return first.time


def _drained(records: list[Record], count: int) -> Iterator[Record]:
    """Each record's memory is then free for the state that it leads to."""
    del records[count:]
    records.reverse()
    while records:
        yield records.pop()


def _note(entry: e.Entry, events: dict[str, NodeEvents]) -> None:
    match entry.event:
        case e.NodeStarted(node, phase=phase) | e.NodeChanged(node, phase) | NodeSeen(node, phase=Phase() as phase):
            phases = events[node].phases
            if not phases or phases[-1].phase is not phase:
                phases.append(PhaseChange(entry.time, phase))
        case e.PodRequested(node, name, adopted=""):
            events[node].pods.append(PodCreation(entry.seq, name, entry.time))
        case e.PodObserved(node) if (pods := events[node].pods) and pods[-1].end is None:
            pods[-1].end = entry.time
        case NodesWiped(nodes):
            for node in nodes:
                events.pop(node, None)
        case e.WorkflowRetried():
            events.clear()
