"""The workers of one controller or shard: admitting new workflows, and resuming those that the log left open."""

import contextlib
import contextvars
import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Container, Iterator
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
from tiphys.controller.service.isolation.crash_loop import CRASH_LOOP_MESSAGE, MAX_CRASHES, CrashCounter, work_key
from tiphys.controller.service.isolation.error_boundary import error_boundary, with_error_boundary
from tiphys.controller.service.isolation.memory_budget import MemoryBudget
from tiphys.controller.service.isolation.replay import Damaged, Unreplayable, replayed, state_of
from tiphys.controller.service.listener import Listener, Listeners
from tiphys.controller.service.lock_manager import LockManager
from tiphys.controller.service.log.namespace_shares import OverShare
from tiphys.controller.service.log.quarantine import quarantine_stream
from tiphys.controller.service.log.recovery import leaf_errors
from tiphys.controller.service.offload import LARGE_COUNT, gc_paused
from tiphys.controller.service.runtime import Runtime
from tiphys.controller.service.workers.journal import Journal
from tiphys.controller.service.workers.quarantine import Quarantine, bare_state, bare_state_with_pods_and_locks
from tiphys.controller.service.workers.worker import Worker
from tiphys.store.errors import LogCorrupt, LogError, StreamRemoved
from tiphys.store.interface import Backend, Reader, Writer
from tiphys.store.records import Record, Stream, StreamInfo

PUBLISH_INTERVAL = 1.0
EVENTS_PER_READ = 1000
STARTS_PER_BATCH = 20
PAUSE_SECONDS = 0.01
HEAD_START_SECONDS = 0.25
MAX_GROWTH = 50  # From a stream's text to its state.

logger = logging.getLogger(__name__)


def wall_clock() -> int:
    """Milliseconds since the epoch."""
    return time.time_ns() // 1_000_000


class _Resumed(NamedTuple):
    worker: Worker
    fault: WorkflowAborted | None
    context: contextvars.Context  # As the listeners left it when told of the workflow.


def _can_wait(resumed: _Resumed) -> bool:
    with contextlib.suppress(Exception):  # Its worker will meet the same fault, and be quarantined.
        return not resumed.worker.has_work()
    return False


def _in_batches(infos: list[StreamInfo]) -> Iterator[list[StreamInfo]]:
    batch = []
    events = 0
    for info in infos:
        batch.append(info)
        events += info.version
        if events >= EVENTS_PER_READ:
            yield batch
            batch = []
            events = 0
    if batch:
        yield batch


class WorkerPool:
    """Has one `Worker` for each running workflow, from `admit` or `resume` until its final status is published.

    A worker that fails is quarantined, and the others go on. Only a fault of the log ends the pool.
    """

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
        self.context = context
        self.writer = writer
        self.is_starting = True  # Until they have received what happened in their absence.
        self._reader = reader
        self._tasks = tasks
        self._origin = origin
        self._is_own = is_own
        self._loading_lock = (
            anyio.Lock()
        )  # For the streams that were too large to resume, which are ended one at a time.
        tasks.start_soon(self._close_at_end)

    async def _close_at_end(self) -> None:
        """The budget of memory outlasts a shard."""
        try:
            await anyio.sleep_forever()
        finally:
            for worker in self.running.values():
                worker.close()

    def _crashes_of(self, info: StreamInfo) -> int:
        return self.context.crashes.count(work_key(info.stream.key, info.version))

    async def _unfinished(self) -> list[StreamInfo]:
        return [info for info in await self._reader.open_streams(self._origin) if self._is_own(info.stream.key)]

    async def resume(self, caught_up: anyio.Event) -> None:
        """The workers wait for `caught_up`, by when they must have been sent what happened in their absence."""
        resumed: list[_Resumed] = []
        unfinished = await self._unfinished()
        with contextlib.ExitStack() as until_started:
            if sum(info.version for info in unfinished) > LARGE_COUNT:
                until_started.enter_context(gc_paused())
            for infos in _in_batches([info for info in unfinished if self._crashes_of(info) < MAX_CRASHES]):
                with self.context.crashes.during(work_key(infos[-1].stream.key, infos[-1].version)):  # The longest.
                    for info, records in zip(infos, await self._reader.read_many(infos), strict=True):
                        if isinstance(records, LogCorrupt | StreamRemoved):  # Nothing removes a stream that is open.
                            await quarantine_stream(self.writer, info, records)
                        else:
                            resumed.append(self._resume(info, records))
            crash_looping = (info for info in unfinished if self._crashes_of(info) >= MAX_CRASHES)
            resumed += (
                self._resume_to_quarantine(info, WorkflowAborted(AbortReason.MEMORY, CRASH_LOOP_MESSAGE))
                for info in crash_looping
            )
            self._tasks.start_soon(self._start_resumed, resumed, caught_up, until_started.pop_all())

    def _resume(self, info: StreamInfo, records: list[Record] | LogError) -> _Resumed:
        journal = Journal(self.writer, info.stream, info.version, info.head)
        try:
            with self.context.crashes.during(work_key(info.stream.key, info.version)):
                state, logged = state_of(records)
            if shortage := self._shortage(state, logged):
                return self._resume_to_quarantine(info, WorkflowAborted(AbortReason.MEMORY, shortage), state)
            assert not isinstance(records, LogError)
            journal.recall(records)
            worker = Worker(state, journal, self.context, [], logged)
        except LogError:
            raise
        except Exception as error:
            logger.exception("%s is set aside", info.stream.full_name)
            fault = str(error) if isinstance(error, Unreplayable) else fault_message(error)
            return self._resume_to_quarantine(info, WorkflowAborted(AbortReason.FAULT, fault))
        self.running[info.stream.key] = worker
        return _Resumed(worker, None, contextvars.copy_context())

    def _shortage(self, state: State, logged: int) -> str:
        """The limit may have been lowered, or these may be another replica's workflows."""
        memory = self.context.memory
        namespace = state.workflow.namespace
        if memory.total + logged * MAX_GROWTH < memory.capacity // 2:
            return ""
        if memory.can_hold(namespace, size := size_of_state(state)):
            return ""
        memory.discard(size)
        return memory.shortage(namespace, size)

    def _resume_to_quarantine(self, info: StreamInfo, why: WorkflowAborted, state: State | None = None) -> _Resumed:
        """A worker that is only there to be quarantined."""
        journal = Journal(self.writer, info.stream, info.version, info.head)
        now = self.context.clock()
        if state:
            bare = bare_state_with_pods_and_locks(state, info.stream, why.message, now)
        else:
            bare = bare_state(info.stream, why.message, now)
        worker = Worker(bare, journal, self.context, [])
        self.running[info.stream.key] = worker
        return _Resumed(worker, why, contextvars.copy_context())

    async def _start_resumed(
        self, resumed: list[_Resumed], caught_up: anyio.Event, until_started: contextlib.ExitStack
    ) -> None:
        """Those with something to do go first. Thousands of others, started at once, would hold them up for seconds."""
        with until_started:
            await caught_up.wait()
            self.is_starting = False
            self._tasks.start_soon(self._open_locks)
            urgent = list[_Resumed]()
            idle = list[_Resumed]()
            for each in resumed:
                if _can_wait(each):
                    idle.append(each)
                else:
                    urgent.append(each)
            await self._start_in_batches(urgent)
            if urgent and len(idle) > STARTS_PER_BATCH:
                await anyio.sleep(HEAD_START_SECONDS)
            await self._start_in_batches(idle)

    async def _start_in_batches(self, resumed: list[_Resumed]) -> None:
        for count, (worker, fault, context) in enumerate(resumed, 1):
            context.run(self._tasks.start_soon, self._run, worker, fault)
            if count % STARTS_PER_BATCH == 0:
                await anyio.sleep(PAUSE_SECONDS)

    async def close_outdated_streams(self, only: Container[str] | None = None) -> int:
        """Close the streams that `resume` would go on with, or `only` those with these UIDs, and act on none."""
        unfinished = [info for info in await self._unfinished() if only is None or info.stream.key in only]
        async with anyio.create_task_group() as closings:
            for info in unfinished:
                closings.start_soon(self._close_outdated_stream, info)
        return len(unfinished)

    @with_error_boundary
    async def _close_outdated_stream(self, info: StreamInfo) -> None:
        """One that cannot be replayed stays open, for `resume` to quarantine."""
        if self._crashes_of(info) >= MAX_CRASHES:
            return
        try:
            async with self.context.memory.replaying:
                with self.context.crashes.during(work_key(info.stream.key, info.version)):
                    state, _ = await replayed(self._reader, info)
                    engine = Engine(state)
        except (Damaged, StreamRemoved):
            return
        entry = engine.observe(LogOutdated(), self.context.clock())
        assert entry
        entries = [entry]
        deque(engine.decide(LogOutdated(), entries), maxlen=0)
        await Journal(self.writer, info.stream, info.version, info.head).append(entries, state, close=True)

    async def _open_locks(self) -> None:
        """Only then is it known who holds what, adopted workflows included."""
        for worker in [worker for worker in self.running.values() if worker.opening]:
            await worker.opened.wait()
        self.context.locks.open()

    async def earlier_run(self, uid: str) -> State | None:
        """None also if its stream is damaged, and so is quarantined. Raises `Unreplayable`."""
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
        return self._start_worker(opening)

    def admit_again(self, earlier: State, retry: WorkflowRetried) -> Worker:
        """For a workflow that has a stream already, as after `argo retry`."""
        opening = [Entry(earlier.version + 1, max(self.context.clock(), earlier.time), retry)]
        return self._start_worker(opening)

    def _start_worker(self, opening: list[Entry]) -> Worker:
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
        is_controller_error = bool(fault and fault.reason is not AbortReason.LOG)
        if is_controller_error:
            self.context.listener.closed(worker.state)  # While it is in `running`, which tells them of the fault.
        if fault:
            with error_boundary(f"setting {stream.full_name} aside"):
                await self._quarantine(worker, stream, fault)
                self.context.memory.discard(size_of_state(worker.state))
        worker.close()
        if worker.is_published:  # Otherwise it stays, so that nothing admits it again.
            logger.info("%s: %s", stream.full_name, worker.state.phase)
            del self.running[stream.key]
        if not is_controller_error:
            self.context.listener.closed(worker.state)
        worker.done.set()

    async def _quarantine(self, worker: Worker, stream: Stream, why: WorkflowAborted) -> None:
        quarantine = Quarantine(worker, stream, self._reader, self.writer, self.context)
        if why.reason is not AbortReason.MEMORY or not (info := await self._reader.stream(stream.key)):
            await quarantine.end(why)
        else:
            await quarantine.end(why, self._crashes_of(info) <= MAX_CRASHES, partial(self._loading, info))

    @contextlib.asynccontextmanager
    async def _loading(self, info: StreamInfo) -> AsyncIterator[None]:
        async with self._loading_lock:
            with self.context.crashes.during(work_key(info.stream.key, info.version)):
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
