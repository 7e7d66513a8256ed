"""The rules, run on a replayed workflow to learn how its open steps end. Nothing that they decide is logged."""

from collections.abc import Callable

import anyio

from tiphys.controller.engine.decide import Engine
from tiphys.controller.model.events.workflow import Entry, Observation, TimerSet
from tiphys.controller.model.phases import NodeType
from tiphys.controller.model.state.workflow import Node, State
from tiphys.controller.service.workers.pool import wall_clock
from tiphys.controller.service.workers.timers import Timers

TIMER_SECONDS = 1.0


class UnloggedRules:
    """They go on to start further nodes in `state`. Those are Argo's to run, so nobody acts on them."""

    def __init__(self, state: State) -> None:
        self.state = state
        self._engine = Engine(state)
        self._timers = Timers(state)
        self._changed = anyio.Event()

    def is_resource(self, node: Node) -> bool:
        return node.type is NodeType.POD and self._engine.template_of(node).resource is not None

    def submit(self, observation: Observation) -> None:
        if self.state.finished or not self._engine.observe(observation, wall_clock()):
            return
        decisions = list[Entry]()
        for _ in self._engine.decide(observation, decisions):
            pass
        for entry in decisions:
            if isinstance(timer := entry.event, TimerSet):
                self._timers.add(timer.node, timer.timer, timer.due)
        self._changed.set()
        self._changed = anyio.Event()

    async def until(self, holds: Callable[[], object]) -> None:
        while not holds():
            with anyio.move_on_after(TIMER_SECONDS):
                await self._changed.wait()
            # The workflow's own deadline is Argo's to enforce, since it may have been edited.
            for fired in [each for each in self._timers.fired(wall_clock()) if each.node]:
                self.submit(fired)
