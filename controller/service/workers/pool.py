"""All the workers of one process: admitting new workflows, and resuming those that the log left open."""

import contextlib
import contextvars
import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from typing import NamedTuple

import anyio
from anyio.abc import TaskGroup

from tiphys.controller.engine.core.memory_use import size_of_state
from tiphys.controller.engine.decide import Engine, fault_message
from tiphys.controller.model.events.workflow import (
    AbortReason,
    Entry,
    LogOutdated,
    WorkflowAborted,
    WorkflowAdmitted,
    WorkflowAdopted,
    WorkflowRetried,
)
from tiphys.controller.model.state.fold import fold
from tiphys.controller.model.state.workflow import State
from tiphys.controller.service.batch_tick import BatchTick
from tiphys.controller.service.context import Clock, WorkerContext
from tiphys.controller.service.isolation.crash_loop import MAX_CRASHES, MESSAGE, CrashCounter, work_on
from tiphys.controller.service.isolation.error_boundary import error_boundary, with_error_boundary
from tiphys.controller.service.isolation.memory_budget import MemoryBudget
from tiphys.controller.service.isolation.replay import Damaged, Unreplayable, replayed, state_of
from tiphys.controller.service.listener import Listener, Listeners
from tiphys.controller.service.lock_manager import LockManager
from tiphys.controller.service.log.namespace_shares import OverShare
from tiphys.controller.service.log.quarantine import quarantine_stream
from tiphys.controller.service.log.recovery import leaf_errors
from tiphys.controller.service.offload import MANY, building_to_last
from tiphys.controller.service.runtime import Runtime
from tiphys.controller.service.workers.journal import Journal
from tiphys.controller.service.workers.quarantine import Quarantine, bare_state, remains_of
from tiphys.controller.service.workers.worker import Worker
from tiphys.store.errors import LogCorrupt, LogError, StreamRemoved
from tiphys.store.interface import Backend, Reader, Writer
from tiphys.store.records import Record, Stream, StreamInfo

PUBLISH_INTERVAL = 1.0
EVENTS_A_READ = 1000
STARTS_A_TURN = 20
PAUSE_SECONDS = 0.01
HEAD_START_SECONDS = 0.25
MOST_GROWTH = 50  # From a stream's text to its state.

logger = logging.getLogger(__name__)


def wall_clock() -> int:
    return time.time_ns() // 1_000_000


class _Resumed(NamedTuple):
    worker: Worker
    fault: WorkflowAborted | None
    context: contextvars.Context  # As the listeners left it on hearing of the workflow.


def _can_wait(resumed: _Resumed) -> bool:
    with contextlib.suppress(Exception):  # Its worker will meet the same fault, and be set aside.
        return not resumed.worker.has_work()
    return False


def _in_batches(infos: list[StreamInfo]) -> Iterator[list[StreamInfo]]:
    batch, events = [], 0
    for info in infos:
        batch.append(info)
        if (events := events + info.version) >= EVENTS_A_READ:
            yield batch
            batch, events = [], 0
    if batch:
        yield batch


class WorkerPool:
    def __init__(
        self,
        reader: Reader,
        writer: Writer,
        tasks: TaskGroup,
        origin: str,
        context: WorkerContext,
        is_own: Callable[[str], bool] = lambda _: True,
    ) -> None:
        """`is_own` tells, by UID, which of the log's workflows are theirs to resume."""
        self.running: dict[str, Worker] = {}  # By the workflow's UID.
        self.context, self.writer = context, writer
        self.is_starting = True  # Until they have heard what happened in their absence.
        self._reader, self._tasks, self._origin, self._is_own = reader, tasks, origin, is_own
        self._unloaded = anyio.Lock()  # For the streams that were too large to resume, which are ended one at a time.
        tasks.start_soon(self._close_at_end)

    async def _close_at_end(self) -> None:
        """The budget of memory outlasts a shard."""
        try:
            await anyio.sleep_forever()
        finally:
            for worker in self.running.values():
                worker.close()

    def _crashes_of(self, info: StreamInfo) -> int:
        return self.context.crashes.count(work_on(info.stream.key, info.version))

    async def _unfinished(self) -> list[StreamInfo]:
        return [info for info in await self._reader.open_streams(self._origin) if self._is_own(info.stream.key)]

    async def resume(self, caught_up: anyio.Event) -> None:
        """The workers wait for `caught_up`, by when they must have been told what happened in their absence."""
        resumed, unfinished = list[_Resumed](), await self._unfinished()
        with contextlib.ExitStack() as until_started:
            if sum(info.version for info in unfinished) > MANY:
                until_started.enter_context(building_to_last())
            for infos in _in_batches([info for info in unfinished if self._crashes_of(info) < MAX_CRASHES]):
                with self.context.crashes.during(work_on(infos[-1].stream.key, infos[-1].version)):  # The longest.
                    for info, records in zip(infos, await self._reader.read_many(infos), strict=True):
                        if isinstance(records, LogCorrupt | StreamRemoved):  # Nothing removes a stream that is open.
                            await quarantine_stream(self.writer, info, records)
                        else:
                            resumed.append(self._resume(info, records))
            culprits = (info for info in unfinished if self._crashes_of(info) >= MAX_CRASHES)
            resumed += (self._unresumed(info, WorkflowAborted(AbortReason.MEMORY, MESSAGE)) for info in culprits)
            self._tasks.start_soon(self._go_on, resumed, caught_up, until_started.pop_all())

    def _resume(self, info: StreamInfo, records: list[Record] | LogError) -> _Resumed:
        journal = Journal(self.writer, info.stream, info.version, info.head)
        try:
            with self.context.crashes.during(work_on(info.stream.key, info.version)):
                state, logged = state_of(records)
            if shortage := self._shortage(state, logged):
                return self._unresumed(info, WorkflowAborted(AbortReason.MEMORY, shortage), state)
            assert not isinstance(records, LogError)
            journal.recall(records)
            worker = Worker(state, journal, self.context, [], logged)
        except LogError:
            raise
        except Exception as error:
            logger.exception("%s is set aside", info.stream.full_name)
            fault = str(error) if isinstance(error, Unreplayable) else fault_message(error)
            return self._unresumed(info, WorkflowAborted(AbortReason.FAULT, fault))
        self.running[info.stream.key] = worker
        return _Resumed(worker, None, contextvars.copy_context())

    def _shortage(self, state: State, logged: int) -> str:
        """The limit may have been lowered, or these may be another replica's workflows."""
        memory, namespace = self.context.memory, state.workflow.namespace
        if memory.total + logged * MOST_GROWTH < memory.capacity // 2:
            return ""
        if memory.can_hold(namespace, size := size_of_state(state)):
            return ""
        memory.discard(size)
        return memory.shortage(namespace, size)

    def _unresumed(self, info: StreamInfo, why: WorkflowAborted, state: State | None = None) -> _Resumed:
        journal, ending = (
            Journal(self.writer, info.stream, info.version, info.head),
            (why.message, self.context.clock()),
        )
        bare = remains_of(state, info.stream, *ending) if state else bare_state(info.stream, *ending)
        worker = Worker(bare, journal, self.context, [])
        self.running[info.stream.key] = worker
        return _Resumed(worker, why, contextvars.copy_context())

    async def _go_on(
        self, resumed: list[_Resumed], caught_up: anyio.Event, until_started: contextlib.ExitStack
    ) -> None:
        """Those with something to do go first. Thousands of others, started at once, would hold them up for seconds."""
        with until_started:
            await caught_up.wait()
            self.is_starting = False
            self._tasks.start_soon(self._open_locks)
            pressing, quiet = list[_Resumed](), list[_Resumed]()
            for each in resumed:
                (quiet if _can_wait(each) else pressing).append(each)
            await self._start_in_turns(pressing)
            if pressing and len(quiet) > STARTS_A_TURN:
                await anyio.sleep(HEAD_START_SECONDS)
            await self._start_in_turns(quiet)

    async def _start_in_turns(self, resumed: list[_Resumed]) -> None:
        for count, (worker, fault, context) in enumerate(resumed, 1):
            context.run(self._tasks.start_soon, self._run, worker, fault)
            if count % STARTS_A_TURN == 0:
                await anyio.sleep(PAUSE_SECONDS)

    async def close_outdated_streams(self) -> int:
        """Close the streams that `resume` would go on with, and act on none of them."""
        unfinished = await self._unfinished()
        async with anyio.create_task_group() as closings:
            for info in unfinished:
                closings.start_soon(self._close_outdated_stream, info)
        return len(unfinished)

    @with_error_boundary
    async def _close_outdated_stream(self, info: StreamInfo) -> None:
        """One that cannot be replayed stays open, for `resume` to set aside."""
        if self._crashes_of(info) >= MAX_CRASHES:
            return
        try:
            async with self.context.memory.replaying:
                with self.context.crashes.during(work_on(info.stream.key, info.version)):
                    engine = Engine(state := (await replayed(self._reader, info))[0])
        except (Damaged, StreamRemoved):
            return
        entry = engine.observe(LogOutdated(), self.context.clock())
        assert entry
        deque(engine.decide(LogOutdated(), entries := [entry]), maxlen=0)
        await Journal(self.writer, info.stream, info.version, info.head).append(entries, state, close=True)

    async def _open_locks(self) -> None:
        """Only then is it known who holds what, adopted workflows included."""
        for worker in [worker for worker in self.running.values() if worker.opening]:
            await worker.opened.wait()
        self.context.locks.open()

    async def earlier_run(self, uid: str) -> State | None:
        """None also if its stream is damaged, and so is set aside. Raises `Unreplayable`."""
        with contextlib.suppress(StreamRemoved):
            if info := await self._reader.stream(uid):
                try:
                    async with self.context.memory.replaying:
                        state, logged = await replayed(self._reader, info)
                    self.context.memory.discard(4 * logged)
                    return state
                except Damaged as error:
                    await quarantine_stream(self.writer, info, error.__cause__)
        return None

    async def has_run(self, uid: str) -> bool:
        return await self._reader.stream(uid) is not None

    def admit(self, workflow: WorkflowAdmitted, adoption: WorkflowAdopted | None = None) -> Worker:
        events = [workflow, adoption] if adoption else [workflow]
        opening = [Entry(seq, self.context.clock(), event) for seq, event in enumerate(events, 1)]
        return self._begin(opening)

    def admit_again(self, earlier: State, retry: WorkflowRetried) -> Worker:
        opening = [Entry(earlier.version + 1, max(self.context.clock(), earlier.time), retry)]
        return self._begin(opening)

    def _begin(self, opening: list[Entry]) -> Worker:
        state = fold(opening)
        journal = Journal(self.writer, self._stream_of(state.workflow), state.version - len(opening))
        self.running[state.workflow.uid] = worker = Worker(state, journal, self.context, opening)
        self._tasks.start_soon(self._run, worker)
        return worker

    def _stream_of(self, workflow: WorkflowAdmitted) -> Stream:
        return Stream(workflow.uid, self._origin, workflow.namespace, workflow.name)

    async def _run(self, worker: Worker, fault: WorkflowAborted | None = None) -> None:
        stream = self._stream_of(worker.state.workflow)
        try:
            if not fault:
                await worker.run()
        except* LogError:
            raise
        except* OverShare as refusals:
            fault = WorkflowAborted(AbortReason.LOG, str(next(leaf_errors(refusals))))
            logger.warning("%s ends in Error: %s", stream.full_name, fault.message)
        except* Exception as error:
            logger.exception("%s is set aside", stream.full_name)
            fault = WorkflowAborted(AbortReason.FAULT, fault_message(error))
        worker.opened.set()
        if is_ours := bool(fault and fault.reason is not AbortReason.LOG):
            self.context.listener.closed(worker.state)  # While it is in `running`, which tells them of the fault.
        if fault:
            with error_boundary(f"setting {stream.full_name} aside"):
                await self._set_aside(
                    Quarantine(worker, stream, self._reader, self.writer, self.context), stream, fault
                )
                self.context.memory.discard(size_of_state(worker.state))
        worker.close()
        if worker.is_published:  # Otherwise it stays, so that nothing admits it again.
            logger.info("%s: %s", stream.full_name, worker.state.phase)
            del self.running[stream.key]
        if not is_ours:
            self.context.listener.closed(worker.state)
        worker.done.set()

    async def _set_aside(self, aside: Quarantine, stream: Stream, why: WorkflowAborted) -> None:
        if why.reason is not AbortReason.MEMORY or not (info := await self._reader.stream(stream.key)):
            await aside.end(why)
        else:
            await aside.end(why, self._crashes_of(info) <= MAX_CRASHES, partial(self._loading, info))

    @contextlib.asynccontextmanager
    async def _loading(self, info: StreamInfo) -> AsyncIterator[None]:
        async with self._unloaded:
            with self.context.crashes.during(work_on(info.stream.key, info.version)):
                yield


@contextlib.asynccontextmanager
async def open_worker_pool(
    log: Backend,
    origin: str,
    runtime: Runtime,
    clock: Clock = wall_clock,
    publish_interval: float = PUBLISH_INTERVAL,
    listener: Listener | None = None,
    memory: MemoryBudget | None = None,
    crashes: CrashCounter | None = None,
) -> AsyncIterator[WorkerPool]:
    """`origin` names the kind of process, which resumes only its own streams. Leaving the block stops the workers."""
    async with log.open_writer() as writer, log.open_reader() as reader, anyio.create_task_group() as tasks:
        context = WorkerContext(
            runtime,
            LockManager(tasks, runtime.limit_of),
            Listeners(listener or Listener()),
            clock,
            publish_interval,
            BatchTick(),
            memory or MemoryBudget(),
            crashes or CrashCounter(),
        )
        yield WorkerPool(reader, writer, tasks, origin, context)
        tasks.cancel_scope.cancel()
