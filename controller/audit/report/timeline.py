"""What became of each node, event by event. This watches the fold, so it need not know the kinds of event."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice

from msgspec import Struct

from tiphys.controller.model.events.values import WORKFLOW, NodePosition
from tiphys.controller.model.events.workflow import CallQueued, Entry, Event
from tiphys.controller.model.phases import NodeType
from tiphys.controller.model.state.fold import evolve, initial
from tiphys.controller.model.state.workflow import Node, State

# A call that parallelism holds back is not a node yet, and so has none of Argo's phases.
QUEUED = "Queued"
DROPPED = "Dropped"


class Change(Struct, frozen=True, omit_defaults=True):
    seq: int
    time: int
    phase: str
    message: str = ""


@dataclass(slots=True)
class Life:
    """A name's time in the state. A manual retry ends it, and may begin another."""

    changes: list[Change] = field(default_factory=list)
    started: int | None = None
    host: str = ""
    wiped: int | None = None  # The event at which it left the state.

    def note(self, change: Change) -> None:
        last = self.changes[-1] if self.changes else None
        if last is None or (last.phase, last.message) != (change.phase, change.message):
            self.changes.append(change)


@dataclass(slots=True)
class Track:
    position: NodePosition
    label: str
    type: str = ""
    template: str = ""
    badge: str = ""
    lives: list[Life] = field(default_factory=list)


def subject_of(event: Event) -> str:
    return event.call.node if isinstance(event, CallQueued) else getattr(event, "node", WORKFLOW)


def _badge(node: Node) -> str:
    """What sets it apart from a plain step."""
    if node.memo and node.memo.hit:
        return "cached"
    if node.ip is not None:
        return "daemon"
    return node.type if node.type in (NodeType.HTTP, NodeType.CONTAINER, NodeType.PLUGIN) else ""


class Tracker:
    def __init__(self, entries: Sequence[Entry]) -> None:
        self.tracks: dict[str, Track] = {}
        self.workflow = Life()
        self._alive: dict[str, Life] = {}
        self._state: State = initial(entries[0])
        self._look_at_workflow()
        for entry in islice(entries, 1, None):
            self._follow(entry)
        self._look_at(self._state.nodes)  # In a recorded stream, an edge can come after the node that it leads to.

    def _follow(self, entry: Entry) -> None:
        state, before = self._state, len(self._state.nodes)
        evolve(state, entry)
        self._look_at_workflow()
        # Looking at every node after every event would cost the square of the workflow's size.
        added = len(state.nodes) - before
        if added < 0:
            self._wipe([name for name in self._alive if not state.knows(name)])
        newest = list(islice(reversed(state.nodes), max(added, 0)))
        self._look_at([*reversed(newest), subject_of(entry.event)])

    def _look_at_workflow(self) -> None:
        self.workflow.note(self._now(self._state.phase, self._state.message))

    def _now(self, phase: str, message: str = "") -> Change:
        return Change(self._state.version, self._state.time, phase, message)

    def _wipe(self, names: Iterable[str]) -> None:
        for name in names:
            self._alive.pop(name).wiped = self._state.version

    def _look_at(self, names: Iterable[str]) -> None:
        state = self._state
        for name in names:
            if node := state.nodes.get(name):
                self._see(node)
            elif name in state.queued:
                call = state.queues[state.queued[name]][name]
                label = name.removeprefix(call.position.parent).removeprefix(".")
                self.tracks.setdefault(name, Track(call.position, label, template=call.template))
                self._life(name).note(self._now(QUEUED))
            elif name in self._alive:
                self._alive[name].note(self._now(DROPPED))

    def _see(self, node: Node) -> None:
        track = self.tracks.setdefault(node.name, Track(node.position, node.display_name))
        track.position, track.label, track.type, track.template = (
            node.position,
            node.display_name,
            node.type,
            node.template,
        )
        track.badge = _badge(node)
        life = self._life(node.name)
        # A node that was adopted, or recorded late, knows its own times better than the event does.
        time = node.finished_at or (node.started if life.started is None else self._state.time)
        life.note(Change(self._state.version, time, node.phase, node.message))
        life.started = node.started
        if node.pod and node.pod.latest:
            life.host = node.pod.latest.host

    def _life(self, name: str) -> Life:
        if name not in self._alive:
            self._alive[name] = Life()
            self.tracks[name].lives.append(self._alive[name])
        return self._alive[name]
