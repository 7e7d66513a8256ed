"""A run from the log, indexed so that a simulation can look up what happened to each request and timer."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from msgspec.structs import asdict, replace

from tiphys.controller.audit.whatif.node_match import step_identity
from tiphys.controller.audit.whatif.scheduled_event import ScheduledEvent
from tiphys.controller.audit.whatif.virtual_time import TIMER_RANK
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.locks import LocksAwaited, LocksGranted, LocksRefused
from tiphys.controller.model.events.operations import OperationDelayed, OperationDone
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import Timer
from tiphys.controller.model.phases import UNFINISHED, NodeType
from tiphys.controller.model.spec.base import Controls

_WORKFLOW_EDITS = (e.WorkflowEdited, e.WorkflowDeleted, e.WorkflowForbidden, e.StatusRefused, e.WorkflowAborted)


def is_node_request(event: e.Event) -> bool:
    """Whether it leaves a node waiting for the outside world: for a pod, a resource, or someone to resume it."""
    if isinstance(event, e.NodeStarted):
        return event.type is NodeType.SUSPEND
    return isinstance(event, e.PodRequested | e.ResourceRequested)


def node_of(event: e.Event) -> str:
    return getattr(event, "node", "")


@dataclass
class RecordedRequest:
    """A node's request in the log, and all that was observed of it."""

    request: e.Entry
    observations: list[e.Entry] = field(default_factory=list)
    ended: int | None = None  # When its node ended, after which nothing was watching.
    was_unneeded_daemon: bool = False  # A daemon that was still up when it was no longer needed.
    after_stop: list[e.Entry] | None = None  # What was observed while its node waited only for its outputs.
    keeps_clock: bool = True  # False once a manual retry has joined runs from several times.


class RecordedRun:
    """One workflow's stream, as `what-if` reuses it.

    After a manual retry, it has the latest requests of each node, and the edits since that retry.
    """

    def __init__(self, entries: Iterable[e.Entry]) -> None:
        self.entries = list(entries)
        first = self.entries[0]
        assert isinstance(first.event, e.WorkflowAdmitted)
        self.workflow = first.event
        self.start = first.time
        self.end = self.entries[-1].time
        self.retry: e.Entry | None = None
        self.adoption: e.Entry | None = None
        self.edits: list[e.Entry] = []
        # By step. There are several if a pod was created again, or fetched a resource template's manifest.
        self._requests: dict[str, list[RecordedRequest]] = {}
        self._due_times: dict[tuple[str, Timer], int] = {}
        self._firings: dict[tuple[str, Timer, int], e.Entry | None] = {}
        self._end_times: dict[str, int] = {}
        self._kept_by_retry: set[str] = set()
        for entry in self.entries[1:]:
            self._index(entry)
        for recorded in itertools.chain.from_iterable(self._requests.values()):
            recorded.keeps_clock = self.retry is None

    def request_like(self, request: e.Decision, restarts: int) -> RecordedRequest | None:
        """The same step's request of the same kind, after as many restarts of its pod."""
        of_step = self._requests.get(step_identity(node_of(request)), ())
        alike = [recorded for recorded in of_step if type(recorded.request.event) is type(request)]
        return alike[restarts] if restarts < len(alike) else None

    def firing_of(self, timer: e.TimerSet) -> ScheduledEvent | None:
        """A timer that the recorded run set too is as late as it was then, when the controller may have been down."""
        key = (timer.node, timer.timer, timer.due)
        if key not in self._firings:
            return None
        fired = e.TimerFired(timer.node, timer.timer)
        if entry := self._firings[key]:
            return ScheduledEvent(entry.time, entry.seq, fired)
        return ScheduledEvent(max(timer.due, self._end_times.get(timer.node, self.end)), TIMER_RANK, fired)

    def edits_of(self, controls: Controls) -> Iterator[ScheduledEvent]:
        """An edit restates every control. Only those that it changed override the new spec's."""
        before = asdict(self.workflow.controls)
        for entry in self.edits:
            edit = entry.event
            assert isinstance(edit, e.Observation)
            if isinstance(edit, e.WorkflowEdited):
                after = asdict(edit.controls)
                controls = replace(controls, **{name: after[name] for name in after if after[name] != before[name]})
                edit = replace(edit, controls=controls)
                before = after
            yield ScheduledEvent(entry.time, entry.seq, edit)

    def _index(self, entry: e.Entry) -> None:
        match event := entry.event:
            case e.WorkflowRetried():
                self._restart(entry, event)
            case e.WorkflowAdopted():
                self.adoption = entry
            case _ if isinstance(event, _WORKFLOW_EDITS):
                self.edits.append(entry)
            case e.TimerSet(node, timer, due):
                self._due_times[node, timer] = due
                self._firings[node, timer, due] = None
            case e.TimerFired(node, timer):
                self._firings[node, timer, self._due_times[node, timer]] = entry
            case e.NodeChanged(node, phase) if phase not in UNFINISHED:
                self._end_times[node] = entry.time
                if (recorded := self._latest_request(node)) and recorded.ended is None:
                    recorded.ended = entry.time
                    recorded.was_unneeded_daemon = event.rule == Rule.DAEMON_DONE
            case e.PodStopRequested(node, phase) if phase and (recorded := self._latest_request(node)):
                recorded.ended = entry.time
                recorded.was_unneeded_daemon = event.rule == Rule.DAEMON_DONE
                recorded.after_stop = []
            case LocksAwaited() | LocksGranted() | LocksRefused() | OperationDone():
                pass  # `fakes/locks.py` and `fakes/operations.py` index these themselves.
            case OperationDelayed():
                pass  # No rule reads it, and its request has another number in a simulation.
            case e.Observation() if recorded := self._latest_request(node_of(event)):
                if recorded.after_stop is None:
                    recorded.observations.append(entry)
                else:
                    recorded.after_stop.append(entry)
            case _ if is_node_request(event) and node_of(event) not in self._kept_by_retry:
                self._add_request(entry)

    def _restart(self, entry: e.Entry, retry: e.WorkflowRetried) -> None:
        self.workflow = retry.workflow
        self.start = entry.time
        self.retry = entry
        self.adoption = None
        self.edits = []
        self._kept_by_retry = {name for name, node in retry.prior_nodes.items() if node.phase not in UNFINISHED}

    def _add_request(self, request: e.Entry) -> None:
        node = node_of(request.event)
        last = self._latest_request(node)
        retried_at = self.retry.seq if self.retry else 0
        if last and last.ended is None and last.request.seq > retried_at:
            last.ended = request.time
            self._requests[step_identity(node)].append(RecordedRequest(request))
        else:
            self._requests[step_identity(node)] = [RecordedRequest(request)]

    def _latest_request(self, node: str) -> RecordedRequest | None:
        of_step = self._requests.get(step_identity(node))
        return of_step[-1] if of_step and node_of(of_step[-1].request.event) == node else None
