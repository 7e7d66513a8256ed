"""The stages of a workflow that Tiphys ran, from its decisions and observations."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from tiphys.controller.audit.describe.phrases import describe_operation, request_of
from tiphys.controller.audit.timing.pod_stages import PodHistory, pod_stage_changes, with_member_stages
from tiphys.controller.audit.timing.pod_times import PodClocks, PodUpdate
from tiphys.controller.audit.timing.stages import (
    USUAL_DELAY,
    Execution,
    NodeTiming,
    StageChange,
    StageKind,
    clipped,
    node_timing,
    stages_between,
)
from tiphys.controller.audit.timing.stuck import stuck_nodes
from tiphys.controller.engine.causes.cause import Kind
from tiphys.controller.engine.causes.messages import refusal_in
from tiphys.controller.model.events import locks, operations
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.values import WORKFLOW, Call, Timer
from tiphys.controller.model.phases import EXECUTABLE, UNFINISHED, NodeType, Phase
from tiphys.controller.model.state.fold import evolve, initial
from tiphys.controller.model.state.workflow import Node, State

_TIMER_LATE = "its timer fired late"
_NOT_IN_LOG = "before this log took the workflow over"


@dataclass(slots=True)
class _NodeEvents:
    """What one node's events have said so far. A pod stands for the changes that follow from its statuses."""

    changes: list[StageChange | PodHistory] = field(default_factory=list)
    call: Call | None = None
    queued: int | None = None
    dropped: int | None = None
    pod: PodHistory | None = None
    due: int | None = None  # The end of its backoff, or of its suspension.
    ready: int | None = None
    end_seq: int = 0


class DecidedRun:
    """Takes a stream's entries one by one. `executions` ends it."""

    def __init__(self, first: e.Entry, created: int, is_local: bool) -> None:
        self.state: State = initial(first)
        self._is_local = is_local
        self._ended: list[Execution] = []
        self._ran_before: set[str] = set()  # The nodes that a retry kept, and that an earlier execution has.
        self._nodes: dict[str, _NodeEvents] = defaultdict(_NodeEvents)
        self._start = created if first.time - created > USUAL_DELAY else first.time
        self._admitted = first.time
        self._change(WORKFLOW, StageKind.CONTROLLER, "the workflow was admitted late", self._start)
        self._change(WORKFLOW, None)

    def add(self, entry: e.Entry) -> None:
        if isinstance(event := entry.event, e.WorkflowRetried):
            self._restart(entry, event)
            return
        was_suspended = self._is_suspended
        evolve(self.state, entry)
        self._add_node_event(event)
        self._add_timer_event(event)
        self._add_pod_event(event)
        self._add_workflow_event(event)
        if self._is_suspended != was_suspended and not self.state.finished:
            self._on_suspension_changed()

    def executions(self, now: int) -> tuple[Execution, ...]:
        return (*self._ended, self._execution(now))

    @property
    def _is_suspended(self) -> bool:
        state = self.state
        is_halted = state.controls.shutdown or state.past_deadline
        return state.controls.suspend and state.phase is Phase.RUNNING and not (is_halted or state.ending)

    def _change(self, node: str, kind: StageKind | None, detail: str = "", time: int | None = None) -> None:
        self._nodes[node].changes.append(StageChange(self.state.time if time is None else time, kind, detail))

    def _add_workflow_event(self, event: e.Event) -> None:
        match event:
            case e.WorkflowAdopted(started):
                self._start = min(started or self._admitted, self._admitted)
                self._nodes[WORKFLOW].changes = [StageChange(self._start, StageKind.UNKNOWN, _NOT_IN_LOG)]
                self._change(WORKFLOW, None)
            case e.WorkflowStarted():
                self._change(WORKFLOW, None)
            case e.WorkflowEnding(abandoned=abandoned):
                self._change(WORKFLOW, StageKind.STOPPING if abandoned else StageKind.CLEANUP)
            case operations.OperationRequested(node, operation) if node == WORKFLOW and self._is_setting_up:
                self._change(WORKFLOW, StageKind.CONTROLLER, f"waiting to {describe_operation(operation)}")
            case operations.OperationDone(node) if node == WORKFLOW and self._is_setting_up:
                if not self.state.operations:
                    self._change(WORKFLOW, StageKind.SUSPENDED if self._is_suspended else None)

    @property
    def _is_setting_up(self) -> bool:
        return not (self.state.ending or self.state.knows(self.state.workflow.name))

    def _on_suspension_changed(self) -> None:
        if not self.state.ending:
            self._change(WORKFLOW, StageKind.SUSPENDED if self._is_suspended else None)
        for name, limiter in self.state.queued.items():
            self._wait_in_queue(name, limiter)

    def _add_node_event(self, event: e.Event) -> None:
        match event:
            case e.CallQueued(call, limiter):
                events = self._nodes[call.node]
                if events.call is None:
                    events.call, events.queued = call, self.state.time
                self._wait_in_queue(call.node, limiter)
            case e.CallDropped(name):
                self._nodes[name].dropped = self.state.time
            case e.NodeStarted(name) | e.NodeAdmitted(name):
                self._begin(self.state.nodes[name])
            case e.NodeDaemoned(name):
                self._nodes[name].ready = self.state.time
            case locks.LocksRequested(name, wanted, held=False):
                self._change(name, StageKind.WAITING, _described(*wanted))
            case locks.LocksAwaited(name, lock=lock):
                self._change(name, StageKind.WAITING, _described(lock))
            case operations.OperationRequested(name, operations.ReadCache()):
                self._change(name, StageKind.CONTROLLER, "reading the cache")
            case operations.OperationRequested(name, operations.ReadConfigMap()) if name:
                self._change(name, StageKind.CONTROLLER, "reading a ConfigMap")
            case operations.OperationDone(name) if (node := self.state.open_nodes.get(name)) and not node.pod:
                last = self.state.last_operation
                if last and isinstance(last.operation, operations.ReadCache | operations.ReadConfigMap):
                    self._begin(node)
        if isinstance(event, e.NodeStarted | e.NodeChanged) and event.phase not in UNFINISHED:
            self._nodes[event.node].end_seq = self.state.version

    def _add_timer_event(self, event: e.Event) -> None:
        match event:
            case e.TimerSet(name, Timer.BACKOFF | Timer.RESUME as timer, due):
                self._nodes[name].due = due
                if timer is Timer.BACKOFF:
                    self._change(name, StageKind.BACKOFF)
            case e.TimerFired(name, Timer.BACKOFF | Timer.RESUME):
                if (due_time := self._nodes[name].due) is not None and self.state.time - due_time > USUAL_DELAY:
                    self._change(name, StageKind.CONTROLLER, _TIMER_LATE, due_time)
                self._change(name, None)

    def _add_pod_event(self, event: e.Event) -> None:
        now = self.state.time
        match event:
            case e.PodRequested(name, _, request):
                events = self._nodes[name]
                events.pod = PodHistory(now, request.own, is_local=self._is_local)
                events.pod.has_input_artifacts, events.pod.has_outputs = bool(request.inputs), request.has_outputs
                if event.adopted:
                    events.pod.requested = self.state.nodes[name].started
                    events.changes.clear()
                events.changes.append(events.pod)
            case e.PodObserved(name, seen, after_gap) if pod := self._nodes[name].pod:
                is_adopted = not pod.updates and self.state.nodes[name].prior_node is not None
                pod.updates.append(PodUpdate(now, seen, after_gap or is_adopted))
            case e.WarningObserved(name, reason=reason) if pod := self._nodes[name].pod:
                pod.warnings.append((now, reason))
            case e.PodRefused(name, message, transient=True) if pod := self._nodes[name].pod:
                kind, subject = refusal_in(message)
                pod.refused, pod.quota = now, subject if kind is Kind.QUOTA else ""
            case e.PodStopRequested(name, phase) if phase and (pod := self._nodes[name].pod):
                pod.stop_requested = pod.stop_requested or now
            case e.ResourceRefused(name, transient=True):
                self._change(name, StageKind.WAITING, "the API server refused the action for the time being")
            case e.ResourceRequested(name) | e.ResourceActed(name) | e.ResourceObserved(name):
                self._change(name, StageKind.RUNNING)

    def _wait_in_queue(self, name: str, limiter: str) -> None:
        state = self.state
        if request := state.operations.get(request_of(limiter) or 0):
            self._change(name, StageKind.CONTROLLER, f"waiting to {describe_operation(request.operation)}")
        elif self._is_suspended:
            self._change(name, StageKind.SUSPENDED, "the workflow was suspended")
        else:
            owner = state.nodes[limiter].display_name if limiter in state.nodes else "the workflow"
            self._change(name, StageKind.WAITING, f"the parallelism of {owner}")

    def _begin(self, node: Node) -> None:
        events = self._nodes[node.name]
        since = node.started if node.prior_node and not events.changes else None
        if node.type is NodeType.SUSPEND:
            self._change(node.name, StageKind.SUSPENDED, time=since)
            return
        if node.type in EXECUTABLE:
            if since is not None:
                self._change(node.name, StageKind.UNKNOWN, _NOT_IN_LOG, since)
            self._change(node.name, StageKind.CONTROLLER)
        else:
            self._change(node.name, None)

    def _restart(self, entry: e.Entry, retry: e.WorkflowRetried) -> None:
        """A workflow that is taken back went on without this log, which so knows only what had ended before that."""
        last = self._execution(entry.time)
        if retry.taken_back:
            nodes = {name: node for name, node in last.nodes.items() if node.finished}
            end = max([last.start, *(node.end for node in nodes.values())])
            last = Execution(last.start, end, tuple(clipped(last.stages, last.start, end)), nodes)
        self._ended.append(last)
        evolve(self.state, entry)
        ended = {name for execution in self._ended for name, node in execution.nodes.items() if node.finished}
        self._ran_before = {name for name, prior in retry.prior_nodes.items() if prior.phase not in UNFINISHED} & ended
        self._nodes.clear()
        self._start = last.end if retry.taken_back else entry.time
        self._change(WORKFLOW, StageKind.UNKNOWN, _NOT_IN_LOG, self._start)
        self._change(WORKFLOW, None)

    def _execution(self, now: int) -> Execution:
        state = self.state
        end = max(now if state.finished_at is None else state.finished_at, self._start)
        pods = (each for events in self._nodes.values() for each in events.changes if isinstance(each, PodHistory))
        clocks = PodClocks(pod.updates for pod in pods)
        nodes = {name: self._timing(node, end, clocks) for name, node in state.nodes.items()}
        for name, node in state.nodes.items():
            if node.members and node.type is NodeType.POD:
                pod = self._nodes[name].pod
                members = [nodes[member.name] for member in node.members]
                times = clocks.times_of(pod.updates if pod else ())
                nodes |= {member.name: member for member in with_member_stages(nodes[name], members, times)}
        nodes |= {timing.name: timing for timing in self._unstarted_calls(end)}
        nodes = {name: timing for name, timing in nodes.items() if name not in self._ran_before}
        changes = self._changes(WORKFLOW, end, clocks)
        return Execution(self._start, end, stages_between(self._start, end, changes), nodes, stuck_nodes(state))

    def _timing(self, node: Node, now: int, clocks: PodClocks) -> NodeTiming:
        events = self._nodes[node.name]
        start = min(max(min(node.started, events.queued or node.started), self._start), now)
        end = now if node.finished_at is None else min(node.finished_at, now)
        timing = node_timing(node, start, end, self._changes(node.name, end, clocks))
        return replace(timing, ready=events.ready, is_cached=node.is_cached, end_seq=events.end_seq)

    def _changes(self, name: str, end: int, clocks: PodClocks) -> Iterator[StageChange]:
        for each in self._nodes[name].changes:
            if isinstance(each, PodHistory):
                yield from pod_stage_changes(each, clocks.times_of(each.updates))
            else:
                yield each
        timers = self.state.timers.get(name, {})
        if (due := timers.get(Timer.BACKOFF) or timers.get(Timer.RESUME)) and end - due > USUAL_DELAY:
            yield StageChange(due, StageKind.CONTROLLER, "its timer has yet to fire")

    def _unstarted_calls(self, now: int) -> Iterator[NodeTiming]:
        for name, events in self._nodes.items():
            if (call := events.call) and events.queued is not None and name not in self.state.nodes:
                phase, end = (Phase.PENDING, now) if events.dropped is None else (Phase.OMITTED, events.dropped)
                changes = (each for each in events.changes if isinstance(each, StageChange))
                stages = stages_between(events.queued, end, changes)
                label = name.removeprefix(call.position.parent).removeprefix(".")
                if label.startswith("("):
                    label = f"{call.position.step}{label}"
                yield NodeTiming(name, label, call.template, phase, call.position, events.queued, end, stages)


def _described(*wanted: locks.Lock) -> str:
    limits = {locks.LockKind.CONTROLLER: "parallelism", locks.LockKind.NAMESPACE: "namespaceParallelism"}
    return ", ".join(f"the controller's {limits[lock.kind]}" if lock.is_slot else f"lock {lock}" for lock in wanted)
