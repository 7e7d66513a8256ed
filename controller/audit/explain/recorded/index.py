"""The events of a recorded workflow, indexed by node and by pod."""

from collections import defaultdict
from dataclasses import dataclass, field

from tiphys.controller.audit.explain.explanation import Link
from tiphys.controller.audit.history import History
from tiphys.controller.model.events.recorded import NodeSeen, NodesWiped, PodRemoved, PodSeen, WorkflowSeen
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.events.workflow import Entry, WarningObserved, WorkflowDeleted, WorkflowEdited
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.state.fold import evolve, initial
from tiphys.controller.model.state.fold_recorded import recorded_of
from tiphys.controller.model.state.workflow import Node
from tiphys.controller.model.wording import clipped, joined, sentence


@dataclass(frozen=True, slots=True)
class WipedRun:
    """How a node stood when `argo retry` removed it from the status."""

    entry: Entry
    phase: Phase
    message: str


@dataclass(slots=True)
class RecordedNodeEvents:
    """What was recorded of one node."""

    outcome: Entry | None = None  # The last change of its phase, message or end.
    wiped: list[WipedRun] = field(default_factory=list)
    pods: list[str] = field(default_factory=list)  # UIDs, oldest first.
    warnings: list[Entry] = field(default_factory=list)
    hooks: list[Node] = field(default_factory=list)


class RecordedIndex:
    """Looks up the events and the final state of a recorded workflow."""

    def __init__(self, history: History) -> None:
        self.nodes: dict[str, RecordedNodeEvents] = defaultdict(RecordedNodeEvents)
        self.pods: dict[str, list[Entry]] = defaultdict(list)  # By UID.
        self.edit: Entry | None = None
        self.deletion: Entry | None = None
        self.nodes_hidden: Entry | None = None  # Since this event, the nodes could not be read from the status.
        entries = history.entries()
        self.first = next(entries)
        self.state = initial(self.first)
        for entry in entries:
            self._add(entry)
            evolve(self.state, entry)
        self.recorded = recorded_of(self.state)
        for node in self.state.nodes.values():
            if node.position.hook:
                self.nodes[node.position.hook_of].hooks.append(node)

    def outcome_of(self, node: str) -> Entry:
        return self.nodes[node].outcome or self.first

    def _add(self, entry: Entry) -> None:
        match entry.event:
            case NodeSeen() as seen if seen.phase or seen.finished or seen.message is not None:
                self.nodes[seen.node].outcome = entry
            case WorkflowSeen() as seen:
                if seen.phase or seen.finished or seen.message is not None:
                    self.nodes[WORKFLOW].outcome = entry
                if seen.hidden is not None:
                    self.nodes_hidden = entry if seen.hidden else None
            case NodesWiped(names):
                for node in map(self.state.nodes.__getitem__, names):
                    self.nodes[node.name].wiped.append(WipedRun(entry, node.phase, node.message))
            case PodSeen(node, _, pod):
                if pod.uid not in self.pods:
                    self.nodes[node].pods.append(pod.uid)
                self.pods[pod.uid].append(entry)
            case PodRemoved(uid=uid):
                self.pods[uid].append(entry)
            case WarningObserved(node):
                self.nodes[node].warnings.append(entry)
            case WorkflowEdited():
                self.edit = entry
            case WorkflowDeleted():
                self.deletion = entry


def observed_link(entry: Entry, node: str, text: str, *details: str) -> Link:
    if getattr(entry.event, "after_gap", False):
        text += " (Seen after a gap, so it may be older.)"
    return Link(entry.seq, entry.time, node, "observed", text, details)


def inferred_link(entry: Entry, node: str, text: str, *details: str) -> Link:
    return Link(entry.seq, entry.time, node, "inferred", text, details)


def with_message(text: str, message: str) -> str:
    return sentence(joined(": ", text, clipped(message)))
