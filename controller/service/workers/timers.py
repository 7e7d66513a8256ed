"""A workflow's timers, in the order in which they come due."""

import heapq
from collections.abc import Iterator

from tiphys.controller.model.events.values import Timer
from tiphys.controller.model.events.workflow import TimerFired
from tiphys.controller.model.state.workflow import State


class Timers:
    """The state says which timers are set. This only orders them, and forgets those that the state has dropped."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._heap = sorted((due, node, timer) for node, own in state.timers.items() for timer, due in own.items())

    def add(self, node: str, timer: Timer, due: int) -> None:
        heapq.heappush(self._heap, (due, node, timer))

    def next_due(self) -> int | None:
        while self._heap:
            due, node, timer = self._heap[0]
            if self._state.timers.get(node, {}).get(timer) == due:
                return due
            heapq.heappop(self._heap)
        return None

    def fired(self, now: int) -> Iterator[TimerFired]:
        while (due := self.next_due()) is not None and due <= now:
            _, node, timer = heapq.heappop(self._heap)
            yield TimerFired(node, timer)
