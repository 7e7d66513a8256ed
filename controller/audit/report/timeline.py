"""Each node's phases over time. It compares states during a replay, so it need not know the kinds of event."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice

from msgspec import Struct

from tiphys.controller.audit.explain.run_index import node_of
from tiphys.controller.model.events.values import NodePosition, Outputs
from tiphys.controller.model.events.workflow import Entry
from tiphys.controller.model.phases import EXECUTABLE, NodeType
from tiphys.controller.model.state.fold import evolve, initial
from tiphys.controller.model.state.workflow import Node, State
from tiphys.controller.service.index.attempts import step_name

# A step that parallelism holds back is not a node yet, and so has none of Argo's phases.
QUEUED = "Queued"
DROPPED = "Dropped"

STEP_TYPES = EXECUTABLE - {NodeType.CONTAINER}  # A containerSet's pod stands for its members.


class PhaseChange(Struct, frozen=True, omit_defaults=True):
    """A node's phase and message from one event on. The page reads these field names."""

    seq: int
    time: int
    phase: str
    message: str = ""


@dataclass(slots=True)
class NodeRun:
    """A node's time in the status. A manual retry may end one run and begin another under the same name."""

    changes: list[PhaseChange] = field(default_factory=list)
    started: int | None = None
    host: str = ""
    wiped: int | None = None  # The event at which it left the state.
    pod: str = ""
    outputs: Outputs | None = None

    def record(self, change: PhaseChange) -> None:
        last = self.changes[-1] if self.changes else None
        if last is None or (last.phase, last.message) != (change.phase, change.message):
            self.changes.append(change)


@dataclass(slots=True)
class NodeTimeline:
    """How a node is drawn, and each of its runs."""

    position: NodePosition
    label: str
    type: str = ""
    template: str = ""
    badge: str = ""
    id: str = ""
    step: str = ""  # As `tiphys stats` names it.
    runs: list[NodeRun] = field(default_factory=list)


def _badge(node: Node) -> str:
    """What sets it apart from a plain step."""
    if node.memo and node.memo.hit:
        return "cached"
    if node.ip is not None:
        return "daemon"
    return node.type if node.type in (NodeType.HTTP, NodeType.CONTAINER, NodeType.PLUGIN) else ""


class WorkflowTimeline:
    """Replays a workflow's events into `nodes`, by full name, and `workflow`."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.nodes: dict[str, NodeTimeline] = {}
        self.workflow = NodeRun()
        self._current_runs: dict[str, NodeRun] = {}
        self._state: State = initial(entries[0])
        self._update_workflow()
        for entry in islice(entries, 1, None):
            self._apply(entry)
        self._update(self._state.nodes)  # In a recorded stream, an edge can come after the node that it leads to.

    def _apply(self, entry: Entry) -> None:
        state = self._state
        before = len(state.nodes)
        evolve(state, entry)
        self._update_workflow()
        # Looking at every node after every event would cost the square of the workflow's size.
        added = len(state.nodes) - before
        if added < 0:
            self._wipe([name for name in self._current_runs if not state.knows(name)])
        newest = list(islice(reversed(state.nodes), max(added, 0)))
        self._update([*reversed(newest), node_of(entry.event)])

    def _update_workflow(self) -> None:
        self.workflow.record(self._change(self._state.phase, self._state.message))

    def _change(self, phase: str, message: str = "") -> PhaseChange:
        return PhaseChange(self._state.version, self._state.time, phase, message)

    def _wipe(self, names: Iterable[str]) -> None:
        for name in names:
            self._current_runs.pop(name).wiped = self._state.version

    def _update(self, names: Iterable[str]) -> None:
        state = self._state
        for name in names:
            if node := state.nodes.get(name):
                self._update_node(node)
            elif name in state.queued:
                call = state.queues[state.queued[name]][name]
                label = name.removeprefix(call.position.parent).removeprefix(".")
                self.nodes.setdefault(name, NodeTimeline(call.position, label, template=call.template))
                self._current_run(name).record(self._change(QUEUED))
            elif name in self._current_runs:
                self._current_runs[name].record(self._change(DROPPED))

    def _update_node(self, node: Node) -> None:
        node_timeline = self.nodes.setdefault(node.name, NodeTimeline(node.position, node.display_name))
        node_timeline.position = node.position
        node_timeline.label = node.display_name
        node_timeline.type = node.type
        node_timeline.template = node.template
        node_timeline.badge = _badge(node)
        node_timeline.id = node.id
        node_timeline.step = step_name(node) if node.type in STEP_TYPES else ""
        run = self._current_run(node.name)
        # A node that was adopted, or recorded late, knows its own times better than the event does.
        time = node.finished_at or (node.started if run.started is None else self._state.time)
        run.record(PhaseChange(self._state.version, time, node.phase, node.message))
        run.started = node.started
        run.outputs = node.outputs
        run.pod = node.pod.name if node.pod else ""
        if node.pod and node.pod.latest:
            run.host = node.pod.latest.host

    def _current_run(self, name: str) -> NodeRun:
        if name not in self._current_runs:
            self._current_runs[name] = NodeRun()
            self.nodes[name].runs.append(self._current_runs[name])
        return self._current_runs[name]
