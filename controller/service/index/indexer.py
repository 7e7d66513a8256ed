"""Working off the index's backlog: the runs of an earlier release, those that were retried, and all after a rebuild."""

import contextlib
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial

import anyio
import anyio.lowlevel

from tiphys.controller.service.index.entries import entry_from_events, faulty_entry
from tiphys.controller.service.index.stored import details_in
from tiphys.controller.service.isolation.crash_loop import CRASH_LOOP_MESSAGE, MAX_CRASHES, CrashCounter, work_key
from tiphys.controller.service.isolation.memory_budget import MemoryBudget
from tiphys.controller.service.offload import offload_if_large
from tiphys.store.errors import LogError
from tiphys.store.index.interface import Backlogged
from tiphys.store.interface import Backend, Reader
from tiphys.store.records import IndexEntry, StreamInfo

FIRST_PAUSE_SECONDS = 5.0  # Resuming workflows comes first.
INTERVAL_SECONDS = 5.0
AFTER_FAILURE_SECONDS = 60.0
REST_FACTOR = 4  # Beside workflows, it rests so many times as long as it has worked.
STREAMS_PER_BATCH = 100
BYTES_PER_BATCH = 2 << 20  # A larger stream is a batch by itself.

Indexed = list[tuple[StreamInfo, IndexEntry]]

logger = logging.getLogger(__name__)


async def run_indexer(log: Backend, memory: MemoryBudget | None = None, crashes: CrashCounter | None = None) -> None:
    """A background task with connections of its own. It raises nothing, and may be cancelled at any moment."""
    await anyio.sleep(FIRST_PAUSE_SECONDS)
    while True:
        try:
            async with log.open_reader() as reader:
                indexer = Indexer(log, reader, memory, crashes)
                while True:
                    await indexer.index_backlog(_report, REST_FACTOR)
                    await anyio.sleep(INTERVAL_SECONDS)
        except LogError as error:
            logger.warning("indexing is held up: %s", error)
        except Exception:
            logger.exception("indexing failed")
        await anyio.sleep(AFTER_FAILURE_SECONDS)


def _report(indexed: Indexed) -> None:
    for info, fault in faults_in(indexed):
        logger.warning("%s is left out of statistics, since it cannot be indexed: %s", info.stream.full_name, fault)


def faults_in(indexed: Indexed) -> Iterator[tuple[StreamInfo, str]]:
    for info, entry in indexed:
        if fault := details_in(entry.details).fault:
            yield info, fault


class Indexer:
    """Any number may work on one log at once, since an entry is written only if its stream has not changed."""

    def __init__(
        self, log: Backend, reader: Reader, memory: MemoryBudget | None = None, crashes: CrashCounter | None = None
    ) -> None:
        self._log = log
        self._reader = reader
        self._memory = memory
        self._crashes = crashes or CrashCounter()

    async def index_backlog(self, on_batch: Callable[[Indexed], object], rest_factor: float = 0) -> None:
        """One pass, from the oldest. In the other order, SQLite would leave the index's pages half empty."""
        if not (backlog := await self._reader.index.backlog(0, STREAMS_PER_BATCH)):
            return
        async with self._log.open_index_writer() as writer:
            while backlog:
                began = time.monotonic()
                batch = _first_batch(backlog)
                async with self._replaying(sum(each.size for each in batch)):
                    indexed = await self._entries([each.info for each in batch])
                await writer.put_entries(indexed)
                on_batch(indexed)
                await anyio.sleep((time.monotonic() - began) * rest_factor)
                backlog = await self._reader.index.backlog(batch[-1].position, STREAMS_PER_BATCH)

    @contextlib.asynccontextmanager
    async def _replaying(self, size: int) -> AsyncIterator[None]:
        """The process holds one large finished workflow at a time."""
        if self._memory is None or size <= BYTES_PER_BATCH:
            yield
            return
        async with self._memory.replaying:
            yield
            self._memory.discard(4 * size)

    async def _entries(self, infos: list[StreamInfo]) -> Indexed:
        """A stream that keeps getting the process killed is not read again."""
        indexed = [(info, faulty_entry(info, CRASH_LOOP_MESSAGE)) for info in infos if self._keeps_crashing(info)]
        infos = [info for info in infos if not self._keeps_crashing(info)]
        with self._crashes.during(_work_on(infos[0])) if len(infos) == 1 else contextlib.nullcontext():
            streams = await self._reader.read_many(infos)
        for info, records in zip(infos, streams, strict=True):
            with self._crashes.during(_work_on(info)):
                indexed.append((info, await offload_if_large(info.version, partial(entry_from_events, info), records)))
            await anyio.lowlevel.checkpoint()
        return indexed

    def _keeps_crashing(self, info: StreamInfo) -> bool:
        return self._crashes.count(_work_on(info)) >= MAX_CRASHES


def _work_on(info: StreamInfo) -> str:
    return work_key(info.stream.key, info.version)


def _first_batch(backlog: list[Backlogged]) -> list[Backlogged]:
    size = 0
    for count, each in enumerate(backlog):
        size += each.size
        if count and size > BYTES_PER_BATCH:
            return backlog[:count]
    return backlog
