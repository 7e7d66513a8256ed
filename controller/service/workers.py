"""All the workers of one process: admitting new workflows, and resuming those that the log left open."""

import contextlib
import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Callable

import anyio
from anyio.abc import TaskGroup

from controller.engine.deciding import Engine, fault_message
from controller.model.events import Entry, LogOutdated, WorkflowAdmitted, WorkflowAdopted, WorkflowRetried
from controller.model.fold import fold
from controller.model.state import State
from controller.service.containing import contained, contained_task
from controller.service.journal import Journal
from controller.service.listening import Listener, Listeners
from controller.service.locking import Locks
from controller.service.runtime import Runtime
from controller.service.setting_aside import Aside, Unreplayable, bare_state, replayed
from controller.service.surroundings import Clock, Surroundings
from controller.service.worker import Worker
from store.address import Log
from store.errors import LogError, StreamRemoved
from store.reading import Reader, open_reader
from store.records import Stream, StreamInfo
from store.writing import Writer, open_writer

PUBLISH_INTERVAL = 1.0

logger = logging.getLogger(__name__)


def wall_clock() -> int:
    return time.time_ns() // 1_000_000


class Workers:
    def __init__(
        self,
        reader: Reader,
        writer: Writer,
        tasks: TaskGroup,
        origin: str,
        around: Surroundings,
        is_own: Callable[[str], bool] = lambda _: True,
    ) -> None:
        """`is_own` tells, by UID, which of the log's workflows are theirs to resume."""
        self.running: dict[str, Worker] = {}  # By the workflow's UID.
        self.around, self.writer = around, writer
        self._reader, self._tasks, self._origin, self._is_own = reader, tasks, origin, is_own

    async def _unfinished(self) -> list[StreamInfo]:
        return [info for info in await self._reader.open_streams(self._origin) if self._is_own(info.stream.key)]

    async def resume(self, caught_up: anyio.Event) -> None:
        """The workers wait for `caught_up`, by when they must have been told what happened in their absence."""
        for info in await self._unfinished():
            await self._resume(info, caught_up)
        self._tasks.start_soon(self._open_locks, caught_up)

    async def _resume(self, info: StreamInfo, caught_up: anyio.Event) -> None:
        journal = Journal(self.writer, info.stream, info.version, info.head)
        try:
            state, logged = await replayed(self._reader, info)
            self._launch(Worker(state, journal, self.around, [], logged), caught_up)
        except LogError:
            raise
        except Exception as error:
            logger.exception("%s is set aside", info.stream.full_name)
            message = str(error) if isinstance(error, Unreplayable) else fault_message(error)
            worker = Worker(bare_state(info.stream, message, self.around.clock()), journal, self.around, [])
            self._launch(worker, caught_up, message)

    async def let_go(self) -> int:
        """Close the streams that `resume` would go on with, and act on none of them."""
        unfinished = await self._unfinished()
        async with anyio.create_task_group() as closings:
            for info in unfinished:
                closings.start_soon(self._let_go_of, info)
        return len(unfinished)

    @contained_task
    async def _let_go_of(self, info: StreamInfo) -> None:
        """One that cannot be replayed stays open, for `resume` to set aside."""
        engine = Engine(state := (await replayed(self._reader, info))[0])
        entry = engine.observe(LogOutdated(), self.around.clock())
        assert entry
        deque(engine.decide(LogOutdated(), entries := [entry]), maxlen=0)
        await Journal(self.writer, info.stream, info.version, info.head).append(entries, state, close=True)

    async def _open_locks(self, caught_up: anyio.Event) -> None:
        """Only then is it known who holds what, adopted workflows included."""
        await caught_up.wait()
        for worker in list(self.running.values()):
            await worker.opened.wait()
        self.around.locks.open()

    async def earlier_run(self, uid: str) -> State | None:
        """Raises `Unreplayable`."""
        with contextlib.suppress(StreamRemoved):
            if info := await self._reader.stream(uid):
                return (await replayed(self._reader, info))[0]
        return None

    async def has_run(self, uid: str) -> bool:
        return await self._reader.stream(uid) is not None

    def admit(self, workflow: WorkflowAdmitted, adoption: WorkflowAdopted | None = None) -> Worker:
        events = [workflow, adoption] if adoption else [workflow]
        opening = [Entry(seq, self.around.clock(), event) for seq, event in enumerate(events, 1)]
        return self._begin(opening)

    def admit_again(self, earlier: State, retry: WorkflowRetried) -> Worker:
        opening = [Entry(earlier.version + 1, max(self.around.clock(), earlier.time), retry)]
        return self._begin(opening)

    def _begin(self, opening: list[Entry]) -> Worker:
        state = fold(opening)
        journal = Journal(self.writer, self._stream_of(state.workflow), state.version - len(opening))
        return self._launch(Worker(state, journal, self.around, opening))

    def _stream_of(self, workflow: WorkflowAdmitted) -> Stream:
        return Stream(workflow.uid, self._origin, workflow.namespace, workflow.name)

    def _launch(self, worker: Worker, caught_up: anyio.Event | None = None, fault: str = "") -> Worker:
        self.running[worker.state.workflow.uid] = worker
        self._tasks.start_soon(self._run, worker, caught_up, fault)
        return worker

    async def _run(self, worker: Worker, caught_up: anyio.Event | None, fault: str) -> None:
        stream = self._stream_of(worker.state.workflow)
        if caught_up:
            await caught_up.wait()
        try:
            if not fault:
                await worker.run()
        except* LogError:
            raise
        except* Exception as error:
            logger.exception("%s is set aside", stream.full_name)
            fault = fault_message(error)
        worker.opened.set()
        if fault:
            self.around.listener.closed(worker.state)  # While it is in `running`, which tells them of the fault.
            with contained(f"setting {stream.full_name} aside"):
                await Aside(worker, stream, self._reader, self.writer, self.around).end(fault)
        if worker.is_published:  # Otherwise it stays, so that nothing admits it again.
            logger.info("%s: %s", stream.full_name, worker.state.phase)
            del self.running[stream.key]
        if not fault:
            self.around.listener.closed(worker.state)
        worker.done.set()


@contextlib.asynccontextmanager
async def open_workers(
    log: Log,
    origin: str,
    runtime: Runtime,
    clock: Clock = wall_clock,
    publish_interval: float = PUBLISH_INTERVAL,
    listener: Listener | None = None,
) -> AsyncIterator[Workers]:
    """`origin` names the kind of process, which resumes only its own streams. Leaving the block stops the workers."""
    async with open_writer(log) as writer, open_reader(log) as reader, anyio.create_task_group() as tasks:
        listeners = Listeners(listener or Listener())
        around = Surroundings(runtime, Locks(tasks, runtime.limit_of), listeners, clock, publish_interval)
        yield Workers(reader, writer, tasks, origin, around)
        tasks.cancel_scope.cancel()
