"""Removing closed streams, a few at a time, while others write the log.

By age, the oldest go first. By size, the namespace that has the most in the log loses its oldest first.
"""

import contextlib
import heapq
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from dataclasses import dataclass, field
from pathlib import Path

import anyio
import anyio.to_thread

from tiphys.store.capabilities import MIN_FREE_BYTES, LogFile
from tiphys.store.errors import LogCorrupt, LogFull, LogUnavailable
from tiphys.store.export import archive, format_for
from tiphys.store.interface import BYTES_PER_REMOVAL, EVENTS_PER_REMOVAL, Backend, ClosedStream, Reader, Remover, Span
from tiphys.store.records import HashedRecord, Head, StreamInfo, genesis, records_if_intact, verified

# A watch may still echo a workflow that has just finished, and only its stream tells that from a new one.
GRACE_SECONDS = 60
# Between two removals. A writer that found the log locked tries again within this, even if it has waited for long.
PAUSE_SECONDS = 0.1
# A larger stream is checked and exported a few events at a time, since it may not fit in memory.
MAX_READ_BYTES = 16 << 20
EVENTS_PER_READ = 100

OnRemoval = Callable[[StreamInfo], object]


@dataclass(frozen=True, slots=True)
class RetentionPolicy:
    """Which closed streams leave the log, and where they are exported first. The default keeps everything."""

    keep_for: float | None = None  # Seconds.
    max_size: int | None = None  # Bytes.
    export_to: Path | None = None

    @property
    def removes(self) -> bool:
        return self.keep_for is not None or self.max_size is not None


@dataclass(slots=True)
class PruneResult:
    workflows: int = 0
    used: int = 0  # Bytes, afterwards. In a dry run it is an estimate.
    damaged: dict[StreamInfo, str] = field(default_factory=dict)  # These stay, or their removal would hide the damage.


async def prune(
    log: Backend, policy: RetentionPolicy, dry_run: bool = False, on_removal: OnRemoval = lambda _: None
) -> PruneResult:
    """It works however full the volume is. With no room at all it compacts, so nobody else may have the log open."""
    pruner = _Pruner(policy, dry_run, on_removal)
    if dry_run or not log.file:
        return await pruner.run(log)
    await log.file.finish_compacting()
    try:
        outcome = await pruner.run_with_reserve(log)
    except LogFull as full:
        return await _prune_a_copy(log.file, pruner, full)
    if log.file.is_full():
        space = log.file.disk_space()
        if space.database + space.write_ahead_log > outcome.used + MIN_FREE_BYTES:
            with contextlib.suppress(LogUnavailable):  # Free pages are of no use to the write-ahead log.
                return await _prune_a_copy(log.file, pruner, LogFull())
    return outcome


async def prune_in_place(log: Backend, policy: RetentionPolicy) -> PruneResult:
    """For a process that has the log open, and so cannot compact it."""
    return await _Pruner(policy, dry_run=False, on_removal=lambda _: None).run_with_reserve(log)


async def _prune_a_copy(file: LogFile, pruner: "_Pruner", full: LogFull) -> PruneResult:
    try:
        async with file.compacted() as copy:
            return await pruner.run(copy, is_shared=False)
    except LogFull:
        raise
    except LogUnavailable as error:
        raise LogFull(f"{full}, and it can be compacted only while no other process has it open") from error


async def remove_quarantined(log: Backend, dry_run: bool, on_removal: OnRemoval) -> int:
    """Delete the streams that were quarantined, and return how many there were."""
    async with log.open_remover(dry_run) as remover:
        infos = await remover.reader.quarantined()
        for info in infos:
            if not dry_run:
                await _remove(remover, [info], PAUSE_SECONDS)
            on_removal(info)
        return len(infos)


async def _remove(remover: Remover, infos: list[StreamInfo], pause: float) -> list[StreamInfo]:
    await anyio.sleep(pause)
    removed = await remover.remove(infos)
    while await remover.has_leftovers():
        await anyio.sleep(pause)
        await remover.remove([])
    return removed


async def _checked_parts(reader: Reader, info: StreamInfo, size: int) -> AsyncIterator[list[HashedRecord]]:
    """Raises `LogCorrupt`."""
    head = Head(0, genesis(info.stream))
    if size <= MAX_READ_BYTES:
        hashed = await reader.hashed_records(info.stream.key)
        await anyio.to_thread.run_sync(verified, info, hashed, head)
        yield hashed
        return
    events = max(min(EVENTS_PER_READ, info.version * MAX_READ_BYTES // size), 1)
    while head.position < info.version:
        last = min(head.position + events, info.version)
        [rows] = map(list, await reader.stored_rows([Span(info.stream.key, head.position, last)]))
        end = Head(last, rows[-1][-1] if rows and last < info.version else info.head)
        if (records := await anyio.to_thread.run_sync(records_if_intact, head, rows, end)) is None:
            where = f"one of the events {head.position + 1} to {last} of {info.stream.full_name}"
            raise LogCorrupt(f"the log is corrupt: {where} is altered or missing")
        yield [(record, row[-1]) for record, row in zip(records, rows, strict=True)]
        head = end


class _Pruner:
    def __init__(self, policy: RetentionPolicy, dry_run: bool, on_removal: OnRemoval) -> None:
        self._policy = policy
        self._dry_run = dry_run
        self._on_removal = on_removal
        self._outcome = PruneResult()
        self._pause = PAUSE_SECONDS
        self._batch: list[ClosedStream] = []
        self._planned: set[str] = set()  # In a dry run, those that the log still has.

    async def run_with_reserve(self, log: Backend) -> PruneResult:
        try:
            return await self.run(log)
        except LogFull:
            if not (log.file and log.file.release_reserve()):
                raise
        return await self.run(log)

    async def run(self, log: Backend, is_shared: bool = True) -> PruneResult:
        """It may be run again after a failure, and its outcome is then that of both runs."""
        self._now = time.time()
        self._batch = []
        self._pause = PAUSE_SECONDS if is_shared else 0
        async with log.open_remover(self._dry_run) as self._remover:
            if not self._dry_run and await self._remover.has_leftovers():
                await _remove(self._remover, [], self._pause)
            self._outcome.used = await self._remover.reader.used_bytes()
            if self._policy.keep_for is not None:
                await self._by_age(self._policy.keep_for)
            while self._policy.max_size and self._outcome.used > self._policy.max_size:
                before = self._outcome.workflows
                self._now = time.time()
                await self._by_size(self._policy.max_size)
                if self._outcome.workflows == before:
                    break
        return self._outcome

    async def _by_age(self, keep_for: float) -> None:
        async with contextlib.aclosing(self._older_than(max(keep_for, GRACE_SECONDS), None)) as streams:
            async for closed in streams:
                await self._flush_if_too_large_with(closed)
                await self._add_to_batch(closed)
        await self._remove_batch()

    async def _by_size(self, max_size: int) -> None:
        """Remove no more than the excess at its start. The next round sees which namespace has caused any more."""
        sizes = await self._remover.sizes()
        excess = self._outcome.used - max_size
        queues = {namespace: self._older_than(GRACE_SECONDS, namespace) for namespace in sizes}
        largest = sorted((-size, namespace) for namespace, size in sizes.items())
        try:
            while largest and excess > 0:
                negated_size, namespace = heapq.heappop(largest)
                if closed := await anext(queues[namespace], None):
                    await self._flush_if_too_large_with(closed)
                    if self._outcome.used <= max_size:
                        await self._remove_batch()  # This also replaces the estimate with a measurement.
                    if self._outcome.used <= max_size:
                        break
                    if await self._add_to_batch(closed):
                        excess -= closed.size
                    heapq.heappush(largest, (negated_size + closed.size, namespace))
        finally:
            for queue in queues.values():
                await queue.aclose()
        await self._remove_batch()

    async def _older_than(self, seconds: float, namespace: str | None) -> AsyncGenerator[ClosedStream, None]:
        after = -1, 0
        while page := await self._remover.closed_after(*after, namespace):
            for closed in page:
                if self._now - closed.time / 1000 <= seconds:
                    return
                after = closed.time, closed.number
                yield closed

    async def _flush_if_too_large_with(self, closed: ClosedStream) -> None:
        """A stream that is larger than a batch is one by itself."""
        batch = [*self._batch, closed]
        if sum(c.info.version for c in batch) > EVENTS_PER_REMOVAL or sum(c.size for c in batch) > BYTES_PER_REMOVAL:
            await self._remove_batch()

    async def _add_to_batch(self, closed: ClosedStream) -> bool:
        if closed.info.stream.key in self._planned or not await self._prepare(closed.info, closed.size):
            return False
        self._batch.append(closed)
        # Counting double brings the next measurement forward, or a low estimate would remove too much.
        self._outcome.used -= closed.size * (1 if self._dry_run else 2)
        return True

    async def _prepare(self, info: StreamInfo, size: int) -> bool:
        """Check it and export it, with no lock held and off the event loop.

        An export's header names the format of all its events, so it takes a second reading. That one has no snapshot,
        which would keep the write-ahead log growing for as long as the compression takes.
        """
        reader = self._remover.reader
        format = 1
        is_checked = False
        try:
            async with reader.snapshot():
                if await reader.stream(info.stream.key) != info:
                    return False
                async for part in _checked_parts(reader, info, size):
                    format = max(format, format_for(record for record, _ in part))
            is_checked = True
            if not self._dry_run and self._policy.export_to:
                await archive(self._policy.export_to, info, format, _checked_parts(reader, info, size))
        except LogCorrupt as error:
            if not is_checked or await reader.stream(info.stream.key) == info:  # Or it was removed or retried since.
                self._outcome.damaged[info] = str(error)
            return False
        return True

    async def _remove_batch(self) -> None:
        batch = [closed.info for closed in self._batch]
        self._batch = []
        if self._dry_run:
            self._planned.update(info.stream.key for info in batch)
        elif batch:
            batch = await _remove(self._remover, batch, self._pause)
            self._outcome.used = await self._remover.reader.used_bytes()
        self._outcome.workflows += len(batch)
        for info in batch:
            self._on_removal(info)
