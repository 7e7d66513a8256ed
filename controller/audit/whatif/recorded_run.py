"""A recorded run, indexed by what a supposed one may ask of it."""

import itertools
from collections.abc import Iterable, Iterator

import msgspec
from msgspec.structs import replace

from tiphys.controller.audit.whatif.fakes.base import TIMERS, Life, ScheduledEvent
from tiphys.controller.audit.whatif.fakes.kinds import node_of, stand_in_for
from tiphys.controller.audit.whatif.node_match import identity
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.locks import LocksAwaited, LocksGranted, LocksRefused
from tiphys.controller.model.events.operations import OperationDone
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import Timer
from tiphys.controller.model.phases import UNFINISHED
from tiphys.controller.model.spec.base import Controls


class RecordedRun:
    """After a manual retry, it has the latest life of each node, and the edits since that retry."""

    def __init__(self, entries: Iterable[e.Entry]) -> None:
        self.entries = list(entries)
        first, self.end = self.entries[0], self.entries[-1].time
        assert isinstance(first.event, e.WorkflowAdmitted)
        self.workflow, self.start = first.event, first.time
        self.retry: e.Entry | None = None
        self.adoption: e.Entry | None = None
        self.edits: list[e.Entry] = []
        self.lives: dict[str, list[Life]] = {}  # More than one if a pod was made again, or fetched a manifest.
        self._dues: dict[tuple[str, Timer], int] = {}
        self._firings: dict[tuple[str, Timer, int], e.Entry | None] = {}
        self._ends: dict[str, int] = {}
        self._kept: set[str] = set()
        for entry in self.entries[1:]:
            self._take(entry)
        for life in itertools.chain.from_iterable(self.lives.values()):
            life.keeps_clock = self.retry is None

    def _take(self, entry: e.Entry) -> None:
        match event := entry.event:
            case e.WorkflowRetried():
                self.workflow, self.start, self.retry = event.workflow, entry.time, entry
                self.adoption, self.edits = None, []
                self._kept = {name for name, node in event.prior_nodes.items() if node.phase not in UNFINISHED}
            case e.WorkflowAdopted():
                self.adoption = entry
            case (
                e.WorkflowEdited()
                | e.WorkflowDeleted()
                | e.WorkflowForbidden()
                | e.StatusRefused()
                | e.WorkflowAborted()
            ):
                self.edits.append(entry)
            case e.TimerSet(node, timer, due):
                self._dues[node, timer], self._firings[node, timer, due] = due, None
            case e.TimerFired(node, timer):
                self._firings[node, timer, self._dues[node, timer]] = entry
            case e.NodeChanged(node, phase) if phase not in UNFINISHED:
                self._ends[node] = entry.time
                if (life := self._life_of(node)) and life.ended is None:
                    life.ended, life.was_dismissed = entry.time, event.rule == Rule.DAEMON_DONE
            case e.PodStopRequested(node, phase) if phase and (life := self._life_of(node)):
                life.ended, life.was_dismissed, life.after_stop = entry.time, event.rule == Rule.DAEMON_DONE, []
            case LocksAwaited() | LocksGranted() | LocksRefused() | OperationDone():
                pass  # They are no part of a pod's life. See `locking.py` and `chores.py`.
            case e.Observation() if life := self._life_of(node_of(event)):
                (life.sightings if life.after_stop is None else life.after_stop).append(entry)
            case _ if stand_in_for(event) and node_of(event) not in self._kept:
                self._begin_life(entry)

    def _begin_life(self, request: e.Entry) -> None:
        node, last = node_of(request.event), self._life_of(node_of(request.event))
        if last and last.ended is None and last.request.seq > (self.retry.seq if self.retry else 0):
            last.ended = request.time
            self.lives[identity(node)].append(Life(request))
        else:
            self.lives[identity(node)] = [Life(request)]

    def _life_of(self, node: str) -> Life | None:
        lives = self.lives.get(identity(node))
        return lives[-1] if lives and node_of(lives[-1].request.event) == node else None

    def life_like(self, request: e.Decision, restarts: int) -> Life | None:
        lives = self.lives.get(identity(node_of(request)), ())
        alike = [life for life in lives if stand_in_for(life.request.event) is stand_in_for(request)]
        return alike[restarts] if restarts < len(alike) else None

    def firing(self, timer: e.TimerSet) -> ScheduledEvent | None:
        """A timer that the recorded run set too is as late as it was then, when the controller may have been down."""
        key, fired = (timer.node, timer.timer, timer.due), e.TimerFired(timer.node, timer.timer)
        if key not in self._firings:
            return None
        if entry := self._firings[key]:
            return ScheduledEvent(entry.time, entry.seq, fired)
        return ScheduledEvent(max(timer.due, self._ends.get(timer.node, self.end)), TIMERS, fired)

    def edits_of(self, controls: Controls) -> Iterator[ScheduledEvent]:
        """An edit restates every control. Only those that it changed are laid over the new spec's."""
        before = msgspec.structs.asdict(self.workflow.controls)
        for entry in self.edits:
            edit = entry.event
            assert isinstance(edit, e.Observation)
            if isinstance(edit, e.WorkflowEdited):
                after = msgspec.structs.asdict(edit.controls)
                controls = replace(controls, **{name: after[name] for name in after if after[name] != before[name]})
                edit, before = replace(edit, controls=controls), after
            yield ScheduledEvent(entry.time, entry.seq, edit)
