"""A recorded stream's events, by the node that they concern."""

from collections import defaultdict
from dataclasses import dataclass, field

from tiphys.controller.audit.explain.explanation import Link
from tiphys.controller.audit.explain.sentences.wording import clipped, joined, sentence
from tiphys.controller.audit.history import History
from tiphys.controller.model.events.recorded import NodeSeen, NodesWiped, PodRemoved, PodSeen, WorkflowSeen, recorded_of
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.events.workflow import Entry, WorkflowDeleted, WorkflowEdited
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.state.fold import evolve, initial
from tiphys.controller.model.state.workflow import Node


@dataclass(frozen=True, slots=True)
class Wiped:
    entry: Entry
    phase: Phase
    message: str


@dataclass(slots=True)
class Trail:
    outcome: Entry | None = None  # The last change of its phase, message or end.
    wiped: list[Wiped] = field(default_factory=list)
    pods: list[str] = field(default_factory=list)  # UIDs, oldest first.
    hooks: list[Node] = field(default_factory=list)


class Index:
    def __init__(self, history: History) -> None:
        self.trails: dict[str, Trail] = defaultdict(Trail)
        self.pods: dict[str, list[Entry]] = defaultdict(list)  # By UID.
        self.edit: Entry | None = None
        self.deletion: Entry | None = None
        self.hiding: Entry | None = None
        entries = history.entries()
        self.first = next(entries)
        self.state = initial(self.first)
        for entry in entries:
            self._file(entry)
            evolve(self.state, entry)
        self.recorded = recorded_of(self.state)
        for node in self.state.nodes.values():
            if node.position.hook:
                self.trails[node.position.hook_of].hooks.append(node)

    def outcome_of(self, node: str) -> Entry:
        return self.trails[node].outcome or self.first

    def _file(self, entry: Entry) -> None:
        match entry.event:
            case NodeSeen() as seen if seen.phase or seen.finished or seen.message is not None:
                self.trails[seen.node].outcome = entry
            case WorkflowSeen() as seen:
                if seen.phase or seen.finished or seen.message is not None:
                    self.trails[WORKFLOW].outcome = entry
                if seen.hidden is not None:
                    self.hiding = entry if seen.hidden else None
            case NodesWiped(names):
                for node in map(self.state.nodes.__getitem__, names):
                    self.trails[node.name].wiped.append(Wiped(entry, node.phase, node.message))
            case PodSeen(node, _, pod):
                if pod.uid not in self.pods:
                    self.trails[node].pods.append(pod.uid)
                self.pods[pod.uid].append(entry)
            case PodRemoved(uid=uid):
                self.pods[uid].append(entry)
            case WorkflowEdited():
                self.edit = entry
            case WorkflowDeleted():
                self.deletion = entry


def observed(entry: Entry, node: str, text: str, *details: str) -> Link:
    if getattr(entry.event, "after_gap", False):
        text += " (Seen after a gap, so it may be older.)"
    return Link(entry.seq, entry.time, node, "observed", text, details)


def inferred(entry: Entry, node: str, text: str, *details: str) -> Link:
    return Link(entry.seq, entry.time, node, "inferred", text, details)


def with_message(text: str, message: str) -> str:
    return sentence(joined(": ", text, clipped(message)))
