"""The worker's loop (observe, decide, act) in virtual time, with no I/O. The engine's tests run on it too."""

import heapq
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tiphys.controller.engine.decide import Engine
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.state.fold import fold

# Of the things that are due in one millisecond, the lowest rank comes first. As in a worker, timers fire after other
# observations, so their rank is above any sequence number.
TIMER_RANK = 2**62


def _always() -> bool:
    return True


class _Pending(NamedTuple):
    time: int
    rank: int
    order: int  # Unique, so that the fields after it are never compared.
    what: e.Observation | Callable[[], None]
    node: str
    still_applies: Callable[[], bool]


class VirtualTimeLoop(ABC):
    """Drives one workflow's engine, jumping from each scheduled observation to the next.

    It keeps the clock and the log, and fires timers. A subclass plays the cluster: it is given each decision in
    `respond`, and calls `schedule` with what would be observed as a result.
    """

    def __init__(self, log: Sequence[e.Entry]) -> None:
        """`log` is the events so far. The caller is to `decide` the last, or to schedule the next."""
        self.log = list(log)
        self.state = fold(self.log)
        self.now = self.state.time
        self._engine = Engine(self.state)
        self._pending: list[_Pending] = []  # A heap.
        self._order = itertools.count()

    @abstractmethod
    def respond(self, decision: e.Entry) -> None:
        """Schedule whatever follows from a decision. The state already includes the rest of its batch."""

    def schedule(
        self,
        time: int,
        rank: int,
        what: e.Observation | Callable[[], None],
        node: str = WORKFLOW,
        still_applies: Callable[[], bool] = _always,
    ) -> None:
        """At `time`, or now if that has passed, observe or call `what`, unless it no longer applies by then."""
        pending = _Pending(max(time, self.now), rank, next(self._order), what, node, still_applies)
        heapq.heappush(self._pending, pending)

    def schedule_timer(self, timer: e.TimerSet) -> None:
        self.schedule(timer.due, TIMER_RANK, e.TimerFired(timer.node, timer.timer), timer.node)

    def run(self) -> None:
        """Go on until the workflow finishes, nothing is scheduled, or `should_stop_before` says so."""
        while self._pending and not self.state.finished and not self.should_stop_before(self._pending[0].time):
            pending = heapq.heappop(self._pending)
            if not pending.still_applies() or self._is_stale_timer(pending):
                continue
            self.advance_clock(pending.time, pending.node)
            if not isinstance(pending.what, e.Observation):
                pending.what()
            elif entry := self._engine.observe(pending.what, self.now):
                self.log.append(entry)
                self.decide(pending.what)

    def decide(self, observation: e.Observation) -> None:
        """Log the decisions that follow from the latest observation, and respond to each."""
        decisions: list[e.Entry] = []
        try:
            for _ in self._engine.decide(observation, decisions):
                self.on_engine_pause()
        finally:
            self.log += decisions  # The state has them already, even if a subclass gave up at a pause.
        for entry in decisions:
            if isinstance(entry.event, e.TimerSet):
                self.schedule_timer(entry.event)
            self.respond(entry)

    def should_stop_before(self, time: int) -> bool:
        """Whether to end the run rather than take the next scheduled thing, which is due at `time`."""
        return False

    def advance_clock(self, time: int, node: str) -> None:
        """Move on to `time`, for something that was scheduled for `node`."""
        self.now = time

    def on_engine_pause(self) -> None:  # noqa: B027
        """Called after each small piece of the engine's work. A subclass may raise to give up."""

    def _is_stale_timer(self, pending: _Pending) -> bool:
        """Whether it is a timer that has since been cancelled or moved to a later time."""
        if not isinstance(pending.what, e.TimerFired):
            return False
        due = self.state.timers.get(pending.what.node, {}).get(pending.what.timer)
        return due is None or due > pending.time
