"""The loop at the heart of Tiphys, once for each workflow: observe, decide, append, act."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator

import anyio
import anyio.lowlevel

from controller.engine.deciding import Engine
from controller.model.events import Decision, Entry, NodeStarted, Observation, TimerSet
from controller.model.phases import NodeType
from controller.model.state import State
from controller.model.times import SECOND
from controller.service.journal import Journal
from controller.service.pod_effects import PodEffects
from controller.service.publishing import Publisher
from controller.service.resource_effects import ResourceEffects
from controller.service.runtime import Runtime
from controller.service.timers import Timers

Clock = Callable[[], int]

# How long one workflow may decide before the others get a turn.
TIME_SLICE = 0.01
OBSERVATIONS_A_COMMIT = 500
# Timers are in wall-clock time, which can jump while a task sleeps.
LONGEST_SLEEP = 60.0


class Worker:
    def __init__(
        self,
        state: State,
        journal: Journal,
        runtime: Runtime,
        clock: Clock,
        publish_interval: float,
        opening: list[Entry],
    ) -> None:
        """`opening` is what the state holds and the log does not, which is nothing if the workflow is resumed."""
        self.state = state
        self.done = anyio.Event()  # Its final status is published, its pods are released and its stream is closed.
        self._engine, self._journal, self._clock, self._opening = Engine(state), journal, clock, opening
        self._inbox: deque[Observation] = deque()
        self._arrival = anyio.Event()
        self._durable = anyio.Lock(fast_acquire=True)
        self._timers = Timers(state)
        self._pods = PodEffects(state, runtime, self.tell)
        self._resources = ResourceEffects(state, runtime, self.tell)
        self._publisher = Publisher(state, journal, self._durable, runtime, self._pods, publish_interval)
        self._slice_ends = 0.0

    def tell(self, observation: Observation) -> None:
        if not self.state.finished:
            self._inbox.append(observation)
            self._arrival.set()

    def publish_again(self) -> None:
        """Someone has overwritten the published status."""
        self._publisher.changed()

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._publisher.run)
            # A Stop or a deletion that came while the controller was down must be heard before anything is done.
            if self._opening:
                await self._admit()
            for _ in range(len(self._inbox) // OBSERVATIONS_A_COMMIT + 1):
                await self._react()
            self._pods.start(tasks)
            self._resources.start(tasks)
            self._publisher.changed(urgent=self.state.finished)
            while not self.state.finished:
                await self._something_happens()
                await self._react()
        # A cancellation during the last commit ends the tasks above unnoticed, with the final status still owed.
        await anyio.lowlevel.checkpoint_if_cancelled()
        await self._journal.append([], self.state, close=True)

    async def _admit(self) -> None:
        async with self._durable:
            entries, self._opening = self._opening, []
            assert isinstance(entries[-1].event, Observation)
            await self._decide(entries[-1].event, entries)
            await self._commit(entries)

    async def _something_happens(self) -> None:
        if not self._inbox:
            self._arrival, due = anyio.Event(), self._timers.next_due()
            with anyio.move_on_after(math.inf if due is None else min((due - self._clock()) / SECOND, LONGEST_SLEEP)):
                await self._arrival.wait()

    async def _react(self) -> None:
        """Observations and all that follows from them are committed together, so a crash never parts them."""
        async with self._durable:
            self._slice_ends = time.monotonic() + TIME_SLICE
            entries: list[Entry] = []
            for observation in self._news():
                if entry := self._engine.observe(observation, self._clock()):
                    entries.append(entry)
                    await self._decide(observation, entries)
            if entries:
                await self._commit(entries)

    def _news(self) -> Iterator[Observation]:
        """Timers come last: a pod that finished while the controller was down has not timed out."""
        backlog = len(self._inbox) > OBSERVATIONS_A_COMMIT
        for _ in range(min(len(self._inbox), OBSERVATIONS_A_COMMIT)):
            yield self._inbox.popleft()
        if not backlog:
            yield from self._timers.fired(self._clock())

    async def _decide(self, observation: Observation, entries: list[Entry]) -> None:
        for _ in self._engine.decide(observation, entries):
            if time.monotonic() > self._slice_ends:
                await anyio.lowlevel.checkpoint()
                self._slice_ends = time.monotonic() + TIME_SLICE

    async def _commit(self, entries: list[Entry]) -> None:
        await self._journal.append(entries, self.state)
        urgent = self.state.finished
        for entry in entries:
            self._resources.follow(entry)
            match entry.event:
                case TimerSet(node, timer, due):
                    self._timers.add(node, timer, due)
                case NodeStarted(type=NodeType.SUSPEND):
                    urgent = True  # Nobody can resume a node that they cannot see.
                case Decision() as decision:
                    self._pods.follow(entry.seq, decision)
        self._publisher.changed(urgent)
