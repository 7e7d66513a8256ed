"""The stages of a workflow that Argo ran, from the statuses that the recorder saw. Argo's times are whole seconds."""

import bisect
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from tiphys.controller.audit.timing.pod_stages import PodHistory, pod_stage_changes, with_member_stages
from tiphys.controller.audit.timing.pod_times import PodClocks, PodUpdate
from tiphys.controller.audit.timing.predecessors import predecessors_of
from tiphys.controller.audit.timing.stages import (
    USUAL_DELAY,
    Execution,
    NodeTiming,
    Stage,
    StageChange,
    StageKind,
    node_timing,
    stages_between,
)
from tiphys.controller.audit.timing.stuck import stuck_nodes
from tiphys.controller.model.events.recorded import NodeSeen, NodesWiped, PodSeen, WorkflowSeen
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.events.workflow import Entry, WorkflowDeleted, WorkflowEdited
from tiphys.controller.model.phases import EXECUTABLE, TAKES_A_SLOT, UNFINISHED, NodeType, Phase
from tiphys.controller.model.pods import MAIN
from tiphys.controller.model.state.fold import evolve, initial
from tiphys.controller.model.state.fold_recorded import recorded_of
from tiphys.controller.model.state.workflow import Node, State

_NOT_RECORDED = "nothing was recording"


@dataclass(slots=True)
class _NodeEvents:
    """What has been seen of one node so far."""

    lock_waits: list[StageChange] = field(default_factory=list)
    pods: dict[str, list[PodUpdate]] = field(default_factory=dict)  # By UID.
    backs_off: bool = False
    ready: int | None = None
    end_seq: int = 0


class RecordedRun:
    """Takes a stream's entries one by one. `executions` ends it."""

    def __init__(self, first: Entry, created: int) -> None:
        self.state: State = initial(first)
        self._ended: list[Execution] = []
        self._ran_before: dict[str, int | None] = {}  # When each node of an earlier execution ended.
        self._nodes: dict[str, _NodeEvents] = defaultdict(_NodeEvents)
        self._start = min(created, first.time)
        self._deleted: int | None = None
        self._changes: list[StageChange] = []
        if first.time - created > USUAL_DELAY:
            self._changes.append(StageChange(created, StageKind.UNKNOWN, _NOT_RECORDED))
        self._update_workflow()

    def add(self, entry: Entry) -> None:
        event, state = entry.event, self.state
        if state.finished and _shows_retry(event, state):
            self._restart(entry)
        evolve(state, entry)
        match event:
            case WorkflowSeen() | WorkflowEdited():
                self._update_workflow()
            case WorkflowDeleted():
                self._deleted = entry.time
            case NodeSeen():
                self._update_node(event)
            case NodesWiped(names):
                for name in names:  # A pod that is not gone or ended is already the next node's.
                    pods = self._nodes[name].pods
                    self._nodes[name] = _NodeEvents(pods={uid: pods[uid] for uid in pods if self._is_live(uid)})
            case PodSeen(name, _, pod, after_gap):
                self._nodes[name].pods.setdefault(pod.uid, []).append(PodUpdate(entry.time, pod, after_gap))

    def executions(self, now: int) -> tuple[Execution, ...]:
        return (*self._ended, self._execution(self._deleted or now))

    def _is_live(self, uid: str) -> bool:
        _, pod = recorded_of(self.state).pods[uid]
        return not (pod.gone or (pod.latest and pod.latest.ended))

    def _update_workflow(self) -> None:
        state = self.state
        change = StageChange(state.time, None)
        if state.phase is Phase.PENDING and state.message.startswith("Waiting for"):
            change = StageChange(state.time, StageKind.WAITING, "the workflow's lock")
        elif state.phase is Phase.PENDING and "postponed" in state.message:
            change = StageChange(state.time, StageKind.WAITING, "the controller's parallelism")
        elif state.controls.suspend and not state.controls.shutdown:
            change = StageChange(state.time, StageKind.SUSPENDED, "the workflow was suspended")
        self._changes.append(change)

    def _update_node(self, seen: NodeSeen) -> None:
        events, now = self._nodes[seen.node], self.state.time
        if seen.lock:  # Argo asks for the lock as it creates the node.
            events.lock_waits.append(
                StageChange(now if events.lock_waits else 0, StageKind.WAITING, f"lock {seen.lock}")
            )
        elif events.lock_waits and events.lock_waits[-1].kind and (seen.lock == "" or seen.phase is Phase.RUNNING):
            events.lock_waits.append(StageChange(now, None))
        events.backs_off |= (seen.message or "").startswith("Backoff for")
        if events.ready is None and "daemoned" in (seen.flags or ()):
            events.ready = now
        if seen.phase and seen.phase not in UNFINISHED:
            events.end_seq = self.state.version

    def _restart(self, entry: Entry) -> None:
        last = self._execution(entry.time)
        self._ended.append(last)
        self._ran_before = {name: node.finished_at for name, node in self.state.nodes.items() if node.finished}
        self._start = max(entry.time, last.end)
        self._changes = []
        if getattr(entry.event, "after_gap", False):
            self._changes = [StageChange(last.end, StageKind.UNKNOWN, _NOT_RECORDED), StageChange(entry.time, None)]
        self.state.finished_at = None  # If the retry's own end is seen at once, that event comes last.

    def _execution(self, now: int) -> Execution:
        state = self.state
        start = self._start
        if state.started and not (self._ended and state.started < self._ended[-1].end):  # `argo retry` resets it.
            start = min(start, state.started)
        end = max(now if state.finished_at is None else state.finished_at, start)
        clocks = PodClocks((), prefers_reported=True)
        ran = [node for node in state.nodes.values() if self._ran_before.get(node.name, -1) != node.finished_at]
        nodes = {node.name: self._timing(node, start, end, clocks) for node in ran}
        for node in ran:
            members = [nodes[member.name] for member in node.members if member.name in nodes]
            if members and node.type is NodeType.POD and (pods := list(self._nodes[node.name].pods.values())):
                timings = with_member_stages(nodes[node.name], members, clocks.times_of(pods[-1]))
                nodes |= {member.name: member for member in timings}
        nodes |= {timing.name: timing for timing in _with_slot_waits(state, nodes)}
        return Execution(start, end, stages_between(start, end, self._changes), nodes, stuck_nodes(state))

    def _timing(self, node: Node, earliest: int, latest: int, clocks: PodClocks) -> NodeTiming:
        events = self._nodes[node.name]
        start = min(max(node.started, earliest), latest)
        end = min(node.finished_at or (node.started if node.finished else latest), latest)
        changes = list(events.lock_waits)
        if not changes or changes[-1].kind is None:
            changes += self._own_changes(node, changes[-1].time if changes else start, clocks)
        is_cached = "cached" in (recorded_of(self.state).nodes[node.name].flags or ())
        timing = node_timing(node, start, end, changes)
        return replace(timing, ready=events.ready, is_cached=is_cached, end_seq=events.end_seq)

    def _own_changes(self, node: Node, start: int, clocks: PodClocks) -> Iterator[StageChange]:
        events = self._nodes[node.name]
        if node.type is NodeType.SUSPEND:
            yield StageChange(start, StageKind.SUSPENDED)
        elif node.type is NodeType.RETRY and (events.backs_off or _has_backoff(self.state, node)):
            for attempt in node.members:
                yield StageChange(attempt.started, None)
                if attempt.failed and attempt.finished_at and (attempt is not node.members[-1] or not node.finished):
                    yield StageChange(attempt.finished_at, StageKind.BACKOFF)
        elif node.type is NodeType.POD and events.pods:
            containers = (member.name.removeprefix(f"{node.name}.") for member in node.members)
            own = tuple(containers) or (MAIN,)
            for index, (uid, updates) in enumerate(events.pods.items()):
                _, pod = recorded_of(self.state).pods[uid]
                warnings = [(time, warning.reason) for time, warning in pod.warnings]
                history = PodHistory(updates[0].time if index else start, own, updates, warnings=warnings)
                yield from pod_stage_changes(history, clocks.times_of(updates))
        elif node.type is NodeType.POD:
            yield StageChange(start, StageKind.UNKNOWN, "no pod of it was seen")
        elif node.type in EXECUTABLE:
            yield StageChange(start, StageKind.RUNNING)


def _shows_retry(event: object, state: State) -> bool:
    """Given that the workflow had finished."""
    match event:
        case WorkflowSeen(phase=phase, finished=finished):
            return phase in UNFINISHED or finished == 0
        case NodesWiped():
            return True
    return False


def _template_of(state: State, node: Node | None) -> dict[str, object]:
    """Argo's spec was never validated here, so any part may have any shape."""
    spec = state.workflow.spec
    templates = spec.get("templates") if node and isinstance(spec, dict) else None
    named = (each for each in templates if isinstance(each, dict)) if isinstance(templates, list) else ()
    return next((each for each in named if node and each.get("name") == node.template), {})


def _has_backoff(state: State, node: Node) -> bool:
    spec = state.workflow.spec if isinstance(state.workflow.spec, dict) else {}
    strategy = _template_of(state, node).get("retryStrategy") or spec.get("retryStrategy")
    return isinstance(strategy, dict) and bool(strategy.get("backoff"))


def _with_slot_waits(state: State, nodes: dict[str, NodeTiming]) -> Iterator[NodeTiming]:
    """Argo creates no node until it has a slot. One that began just after another under the same limit had waited."""
    ends: dict[str, list[int]] = defaultdict(list)  # By the Steps or DAG node, and of all pods.
    for timing in sorted(nodes.values(), key=lambda each: each.end):
        if timing.finished and timing.type in TAKES_A_SLOT and timing.position.boundary:
            ends[timing.position.boundary].append(timing.end)
            if timing.type is NodeType.POD:
                ends[WORKFLOW].append(timing.end)
    limited = {name for name in ends if _template_of(state, state.nodes.get(name)).get("parallelism")}
    for timing in nodes.values():
        boundary, parent = timing.position.boundary, nodes.get(timing.position.parent)
        limiter = boundary if boundary in limited else WORKFLOW if state.controls.parallelism else None
        if limiter is None or parent is None or timing.position.hook or parent.type is NodeType.RETRY:
            continue
        if timing.type not in TAKES_A_SLOT and timing.type is not NodeType.RETRY:
            continue
        called = max([parent.start, *(each.ready or each.end for each in predecessors_of(timing, nodes))])
        index = bisect.bisect_right(ends[limiter], timing.start)
        if index and (freed := ends[limiter][index - 1]) > called:
            owner = nodes[limiter].display_name if limiter in nodes else "the workflow"
            waits = [Stage(StageKind.WAITING, called, freed, f"the parallelism of {owner}")]
            waits += [Stage(StageKind.CONTROLLER, freed, timing.start)] * (freed < timing.start)
            yield replace(timing, start=called, stages=(*waits, *timing.stages))
