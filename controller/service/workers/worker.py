"""The loop at the heart of Tiphys, once for each workflow: observe, decide, append, act."""

import contextlib
import math
import time
from collections.abc import Iterator
from functools import cached_property

import anyio
import anyio.lowlevel
from msgspec.structs import replace

from tiphys.controller.engine.core.dedupe import is_new
from tiphys.controller.engine.core.memory_use import SPEC_COPIES
from tiphys.controller.engine.decide import Engine
from tiphys.controller.model.events.operations import OperationDelayed
from tiphys.controller.model.events.workflow import (
    AbortReason,
    Decision,
    Entry,
    NodeStarted,
    Observation,
    TimerSet,
    WarningObserved,
    WorkflowAborted,
)
from tiphys.controller.model.json_size import size_of
from tiphys.controller.model.phases import NodeType
from tiphys.controller.model.state.workflow import State
from tiphys.controller.model.times import SECOND
from tiphys.controller.service.context import WorkerContext
from tiphys.controller.service.effects.locks import LockEffects
from tiphys.controller.service.effects.operations import OperationEffects
from tiphys.controller.service.effects.pods import PodEffects
from tiphys.controller.service.effects.resources import ResourceEffects
from tiphys.controller.service.effects.status import StatusPublisher
from tiphys.controller.service.isolation.crash_loop import work_key
from tiphys.controller.service.isolation.memory_budget import WORKER_OVERHEAD_BYTES
from tiphys.controller.service.listener import Commit
from tiphys.controller.service.offload import LARGE_COUNT
from tiphys.controller.service.workers.inbox import Inbox
from tiphys.controller.service.workers.journal import Journal
from tiphys.controller.service.workers.timers import Timers

# How long one workflow may decide before it yields to the others.
TIME_SLICE = 0.01
OBSERVATIONS_PER_COMMIT = 500
# Timers are in wall-clock time, which can jump while a task sleeps.
MAX_SLEEP_SECONDS = 60.0
FAST_GROWTH_BYTES = 2 << 20
COMMIT_BYTES = 16 << 20  # No further observation joins a commit that has so much.
# A restart does not wait to measure a workflow that has logged less. Until it runs, its log stands for it.
_MEASURE_LATER_BYTES = 256 << 10
_NOT_IN_STATUS = WarningObserved, OperationDelayed


class Worker:
    """Runs one workflow. It takes observations from `submit`, and commits each with its decisions before any effect.

    `state` is ahead of the log only during a commit. If `run` raises, the state may be half changed: see `Quarantine`.
    """

    def __init__(
        self, state: State, journal: Journal, context: WorkerContext, opening: list[Entry], logged: int = 0
    ) -> None:
        """`opening` is what the state holds and the log does not, which is nothing if the workflow is resumed."""
        self.state = state
        self.opened = anyio.Event()  # It has requested the locks that it holds.
        self.done = anyio.Event()  # Its final status is published, its pods are released and its stream is closed.
        self.inbox = Inbox()
        self.opening = opening
        self.is_published = False
        self._engine = Engine(state, logged)
        self._journal = journal
        self._context = context
        self._clock = context.clock
        self._listener = context.listener
        self._arrival: anyio.Event | None = None
        self._has_started = False
        self._timers = Timers(state)
        self._account = context.memory.account(state.workflow.namespace, state.workflow.uid)
        self.pods = PodEffects(state, context, self.submit)
        self._locks = LockEffects(state, context.locks, self.submit)
        self._slice_ends = 0.0
        self._first_received_at = time.monotonic()
        self._abort: WorkflowAborted | None = None
        self._work = work_key(state.workflow.uid, None if opening else state.version)
        self._has_growth_slot = False
        self._size_before = 0
        self._is_measured = bool(opening) or logged > _MEASURE_LATER_BYTES
        if self._is_measured:
            self._engine.memory_use.recount(state)
        else:
            self._engine.memory_use.kept = logged + SPEC_COPIES * size_of(state.workflow)
        self._account.abort = self._abort_for_memory
        self._charge()
        if not opening:
            self._locks.resume()
            self._listener.resumed(state)

    def submit(self, observation: Observation) -> None:
        if not self.state.finished:
            if not self.inbox:
                self._first_received_at = time.monotonic()
            self.inbox.put(observation)
            if self._arrival:
                self._arrival.set()
            if self.inbox.size:
                self._charge()

    def abort(self, why: WorkflowAborted) -> None:
        """Unlike an observation, this is received even in the middle of its decisions."""
        self._abort = why
        if self._arrival:
            self._arrival.set()

    def close(self) -> None:
        """It has ended, or will never run."""
        if self._account.abort == self._abort_for_memory:
            self._context.memory.end_worker(self._account)

    def _abort_for_memory(self, message: str) -> None:
        self.abort(WorkflowAborted(AbortReason.MEMORY, message))

    def _charge(self) -> None:
        """Update its memory account, unless it has been closed or another worker has taken the account over."""
        if self._account.abort == self._abort_for_memory:
            size = WORKER_OVERHEAD_BYTES + self._engine.memory + self.inbox.size + self._journal.memory
            self._context.memory.charge(self._account, worker_size=size)

    def has_work(self) -> bool:
        """Whether a resumed workflow is known to have more to do than wait."""
        state = self.state
        due = self._timers.next_due()
        if state.finished or state.operations or self._abort or (due is not None and due <= self._clock()):
            return True
        has_pod_to_create = any(node.pod and node.pod.pod_request for node in state.open_nodes.values())
        return has_pod_to_create or any(is_new(state, observation) for observation in self.inbox)

    def publish_again(self) -> None:
        """Someone has overwritten the published status."""
        if self._has_started:  # Otherwise its first is still to come.
            self._publisher.changed()

    def stop_receiving(self, ended: State) -> None:
        """`run` has failed. From now on it receives nothing."""
        self.state = ended
        self.inbox.clear()

    def free_locks(self) -> None:
        """After `stop_receiving`, once its pods have stopped."""
        self._locks.release_all()

    # These four are made on first use, since a restart makes thousands of workers before any of them can act.

    @cached_property
    def _commit_lock(self) -> anyio.Lock:
        """Held while the state is ahead of the log."""
        return anyio.Lock(fast_acquire=True)

    @cached_property
    def _operations(self) -> OperationEffects:
        return OperationEffects(self.state, self._context, self.submit)

    @cached_property
    def _publisher(self) -> StatusPublisher:
        return StatusPublisher(self.state, lambda: self._journal.head, self._commit_lock, self.pods, self._context)

    @cached_property
    def _resources(self) -> ResourceEffects:
        return ResourceEffects(self.state, self._context.runtime, self.submit, self._publisher)

    async def run(self) -> None:
        """Return once the workflow has finished, its status is published and its stream is closed."""
        if not self._is_measured:
            self._engine.memory_use.recount(self.state)
            self._charge()
        self._has_started = True
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._publish)
            # A Stop or a deletion that came while the controller was down must be received before anything is done.
            if self.opening:
                await self._commit_opening()
            self.opened.set()
            backlog = len(self.inbox) - await self._react()
            while backlog > 0 and self.inbox:
                backlog -= await self._react()
            self.pods.start(tasks)
            self._resources.start(tasks)
            self._operations.start(tasks)
            self._publisher.changed(urgent=self.state.finished)
            while not self.state.finished:
                await self._wait_for_work()
                await self._wait_for_tick_if_busy()
                await self._react()
        # A cancellation during the last commit ends the tasks above unnoticed, with the final status still unpublished.
        await anyio.lowlevel.checkpoint_if_cancelled()
        await self._wait_for_tick_if_busy()
        await self._journal.append([], self.state, close=True)

    async def _publish(self) -> None:
        await self._publisher.run()
        self.is_published = True

    async def _commit_opening(self) -> None:
        batch_tick = self._context.batch_tick
        if self._is_busy() or batch_tick.waiting:  # It must not pass an earlier one on the way to a lock.
            await batch_tick.next()
        async with self._commit_lock:
            entries = self.opening.copy()
            began = time.monotonic()
            assert isinstance(entries[-1].event, Observation)
            with self._measuring_growth():
                with self._context.crashes.during(self._work):
                    await self._decide(entries[-1].event, entries)
                    await self._receive_abort(entries)
                await self._commit(entries, self._first_received_at, began)

    async def _wait_for_work(self) -> None:
        if not (self.inbox or self._abort):
            self._arrival = anyio.Event()
            due = self._timers.next_due()
            timeout = math.inf if due is None else min((due - self._clock()) / SECOND, MAX_SLEEP_SECONDS)
            with anyio.move_on_after(timeout):
                await self._arrival.wait()

    def _is_busy(self) -> bool:
        return self._context.runtime.is_busy(self.state.workflow.namespace)

    async def _wait_for_tick_if_busy(self) -> None:
        if (self.pods.are_queued or self._is_busy()) and len(self.inbox) < OBSERVATIONS_PER_COMMIT:
            await self._context.batch_tick.next()

    async def _react(self) -> int:
        """Observations and all that follows from them are committed together, so a crash never parts them.

        It returns how many it has taken.
        """
        async with self._commit_lock:
            began = time.monotonic()
            received_at = self._first_received_at if self.inbox else began
            self._slice_ends = began + TIME_SLICE
            entries = list[Entry]()
            taken = 0
            with self._measuring_growth():
                with self._context.crashes.during(self._work):
                    await self._receive_abort(entries)
                    for observation in self._next_observations():
                        await self._receive(observation, entries)
                        await self._receive_abort(entries)
                        taken += 1
                if entries:
                    await self._commit(entries, received_at, began)
        return taken

    @contextlib.contextmanager
    def _measuring_growth(self) -> Iterator[None]:
        """Around one commit and its decisions. A growth slot that they took is released at the end."""
        self._size_before = self._engine.memory
        try:
            yield
        finally:
            if self._has_growth_slot:
                self._has_growth_slot = False
                self._context.memory.release_growth_slot(self._account)

    async def _receive(self, observation: Observation, entries: list[Entry]) -> None:
        if entry := self._engine.observe(observation, self._clock()):
            entries.append(entry)
            await self._decide(observation, entries)
            await self._yield_if_due()

    async def _receive_abort(self, entries: list[Entry]) -> None:
        abort = self._abort
        self._abort = None
        if abort:
            await self._receive(replace(abort, uncommitted=entries[0].seq if entries else 0), entries)

    def _next_observations(self) -> Iterator[Observation]:
        """Timers come last: a pod that finished while the controller was down has not timed out."""
        backlog = len(self.inbox) > OBSERVATIONS_PER_COMMIT
        for _ in range(min(len(self.inbox), OBSERVATIONS_PER_COMMIT)):
            if self._engine.memory_use.uncommitted > COMMIT_BYTES:
                return
            if self.inbox:  # It may have been thinned out meanwhile.
                yield self.inbox.popleft()
        if not backlog:
            yield from self._timers.fired(self._clock())

    async def _decide(self, observation: Observation, entries: list[Entry]) -> None:
        engine = self._engine
        with contextlib.closing(engine.decide(observation, entries)) as pauses:
            for _ in pauses:
                if not engine.is_abandoning:
                    if engine.memory - self._size_before > FAST_GROWTH_BYTES:
                        await self._wait_for_memory()
                    if self._abort and is_new(self.state, self._abort):
                        return
                await self._yield_if_due()

    async def _wait_for_memory(self) -> None:
        self._charge()
        self._size_before = self._engine.memory
        memory = self._context.memory
        with self._context.crashes.paused(self._work):
            if not self._has_growth_slot:
                self._has_growth_slot = await memory.acquire_growth_slot(self._account)
            await memory.wait_for_room(self._account)

    async def _yield_if_due(self) -> None:
        if time.monotonic() > self._slice_ends:
            with self._context.crashes.paused(self._work):
                await anyio.lowlevel.checkpoint()
            self._slice_ends = time.monotonic() + TIME_SLICE

    async def _commit(self, entries: list[Entry], received_at: float, began: float) -> None:
        decided = time.monotonic()
        self._charge()
        await self._journal.append(entries, self.state)
        self.opening = []
        self._work = work_key(self.state.workflow.uid, self.state.version)
        self._engine.memory_use.uncommitted = 0
        self._charge()
        written = time.monotonic()
        self._listener.committed(Commit(self.state, entries, began - received_at, decided - began, written - decided))
        urgent = self.state.finished
        for entry in entries:
            self._resources.follow(entry)
            self._operations.follow(entry)
            self._locks.follow(entry)
            match entry.event:
                case TimerSet(node, timer, due):
                    self._timers.add(node, timer, due)
                case NodeStarted(type=NodeType.SUSPEND):
                    urgent = True  # Nobody can resume a node that they cannot see.
                case Decision() as decision:
                    self.pods.follow(entry.seq, decision)
            if len(entries) > LARGE_COUNT:
                await self._yield_if_due()
        if not all(isinstance(entry.event, _NOT_IN_STATUS) for entry in entries):
            self._publisher.changed(urgent)
