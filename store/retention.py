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

from tiphys.store.address import Database, Log
from tiphys.store.errors import LogCorrupt, LogFull, LogUnavailable
from tiphys.store.export import format_for
from tiphys.store.export_folder import archive
from tiphys.store.interface import Reader, Span
from tiphys.store.records import Hashed, Head, StreamInfo, genesis, sound_records, verified
from tiphys.store.sqlite.compaction import compacted, finish_compacting
from tiphys.store.sqlite.retention import BYTES_A_BATCH, EVENTS_A_BATCH, Closed, Remover, open_sqlite_remover
from tiphys.store.sqlite.volume import LEAST_FREE_BYTES, is_full, release_reserve, size_of

# A watch may still echo a workflow that has just finished, and only its stream tells that from a new one.
GRACE_SECONDS = 60
# A writer that found the log locked tries again within this, even if it has waited for long.
PAUSE_SECONDS = 0.1
# A larger stream is checked and exported a few events at a time, since it may not fit in memory.
LARGEST_READ = 16 << 20
EVENTS_A_READ = 100

OnRemoval = Callable[[StreamInfo], object]


@dataclass(frozen=True, slots=True)
class RetentionPolicy:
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
    log: Log, policy: RetentionPolicy, dry_run: bool = False, on_removal: OnRemoval = lambda _: None
) -> PruneResult:
    """However full the volume is. Only if it has no room left at all must nobody else have the log open."""
    pruner = _Pruner(policy, dry_run, on_removal)
    if dry_run or isinstance(log, Database):
        return await pruner.run(log)
    await finish_compacting(log)
    try:
        outcome = await pruner.run_with_reserve(log)
    except LogFull as full:
        return await _in_a_copy(log, pruner, full)
    if is_full(log) and size_of(log, "", "-wal") > outcome.used + LEAST_FREE_BYTES:
        with contextlib.suppress(LogUnavailable):  # Free pages are of no use to the write-ahead log.
            return await _in_a_copy(log, pruner, LogFull())
    return outcome


async def prune_in_place(log: Log, policy: RetentionPolicy) -> PruneResult:
    """For a process that has the log open."""
    pruner = _Pruner(policy, False, lambda _: None)
    return await (pruner.run(log) if isinstance(log, Database) else pruner.run_with_reserve(log))


async def _in_a_copy(log: Path, pruner: "_Pruner", full: LogFull) -> PruneResult:
    try:
        async with compacted(log) as copy:
            return await pruner.run(copy, is_shared=False)
    except LogFull:
        raise
    except LogUnavailable as error:
        raise LogFull(f"{full}, and it can be compacted only while no other process has it open") from error


async def remove_damaged(log: Log, dry_run: bool, on_removal: OnRemoval) -> int:
    """The streams that were set aside."""
    async with _open_remover(log, dry_run) as remover:
        infos = await remover.reader.damaged()
        for info in infos:
            if not dry_run:
                await _remove(remover, [info], PAUSE_SECONDS)
            on_removal(info)
        return len(infos)


def _open_remover(log: Log, dry_run: bool) -> contextlib.AbstractAsyncContextManager[Remover]:
    if isinstance(log, Database):
        from tiphys.store.postgres.retention import open_postgres_remover

        return open_postgres_remover(log, dry_run)
    return open_sqlite_remover(log, dry_run)


async def _remove(remover: Remover, infos: list[StreamInfo], pause: float) -> list[StreamInfo]:
    await anyio.sleep(pause)
    removed = await remover.remove(infos)
    while await remover.has_leftovers():
        await anyio.sleep(pause)
        await remover.remove([])
    return removed


async def _checked_parts(reader: Reader, info: StreamInfo, size: int) -> AsyncIterator[list[Hashed]]:
    """Raises `LogCorrupt`."""
    head = Head(0, genesis(info.stream))
    if size <= LARGEST_READ:
        hashed = await reader.hashed(info.stream.key)
        await anyio.to_thread.run_sync(verified, info, hashed, head)
        yield hashed
        return
    events = max(min(EVENTS_A_READ, info.version * LARGEST_READ // size), 1)
    while head.position < info.version:
        last = min(head.position + events, info.version)
        [rows] = map(list, await reader.stored([Span(info.stream.key, head.position, last)]))
        end = Head(last, rows[-1][-1] if rows and last < info.version else info.head)
        if (records := await anyio.to_thread.run_sync(sound_records, head, rows, end)) is None:
            where = f"one of the events {head.position + 1} to {last} of {info.stream.full_name}"
            raise LogCorrupt(f"the log is corrupt: {where} is altered or missing")
        yield [(record, row[-1]) for record, row in zip(records, rows, strict=True)]
        head = end


class _Pruner:
    def __init__(self, policy: RetentionPolicy, dry_run: bool, on_removal: OnRemoval) -> None:
        self._policy, self._in_earnest, self._on_removal = policy, not dry_run, on_removal
        self._outcome, self._pause = PruneResult(), PAUSE_SECONDS
        self._batch: list[Closed] = []
        self._planned: set[str] = set()  # In a dry run, those that the log still has.

    async def run_with_reserve(self, log: Path) -> PruneResult:
        try:
            return await self.run(log)
        except LogFull:
            if not release_reserve(log):
                raise
        return await self.run(log)

    async def run(self, log: Log, is_shared: bool = True) -> PruneResult:
        """It may be run again after a failure, and its outcome is then that of both runs."""
        self._now, self._batch, self._pause = time.time(), [], PAUSE_SECONDS if is_shared else 0
        async with _open_remover(log, not self._in_earnest) as self._remover:
            if self._in_earnest and await self._remover.has_leftovers():
                await _remove(self._remover, [], self._pause)
            self._outcome.used = await self._remover.reader.used_bytes()
            if self._policy.keep_for is not None:
                await self._by_age(self._policy.keep_for)
            while self._policy.max_size and self._outcome.used > self._policy.max_size:
                before, self._now = self._outcome.workflows, time.time()
                await self._by_size(self._policy.max_size)
                if self._outcome.workflows == before:
                    break
        return self._outcome

    async def _by_age(self, keep_for: float) -> None:
        async with contextlib.aclosing(self._older_than(max(keep_for, GRACE_SECONDS), None)) as streams:
            async for closed in streams:
                await self._make_room_for(closed)
                await self._take(closed)
        await self._remove_batch()

    async def _by_size(self, max_size: int) -> None:
        """No more than the excess that it starts with. Who has caused any more is for the next round to see."""
        sizes, excess = await self._remover.sizes(), self._outcome.used - max_size
        queues = {namespace: self._older_than(GRACE_SECONDS, namespace) for namespace in sizes}
        largest = sorted((-size, namespace) for namespace, size in sizes.items())
        try:
            while largest and excess > 0:
                less, namespace = heapq.heappop(largest)
                if closed := await anext(queues[namespace], None):
                    await self._make_room_for(closed)
                    if self._outcome.used <= max_size:
                        await self._remove_batch()  # Which also puts a measure in place of the estimate.
                    if self._outcome.used <= max_size:
                        break
                    excess -= closed.size if await self._take(closed) else 0
                    heapq.heappush(largest, (less + closed.size, namespace))
        finally:
            for queue in queues.values():
                await queue.aclose()
        await self._remove_batch()

    async def _older_than(self, seconds: float, namespace: str | None) -> AsyncGenerator[Closed, None]:
        after = -1, 0
        while page := await self._remover.closed_after(*after, namespace):
            for closed in page:
                if self._now - closed.time / 1000 <= seconds:
                    return
                after = closed.time, closed.number
                yield closed

    async def _make_room_for(self, closed: Closed) -> None:
        """A stream that is larger than a batch is one by itself."""
        batch = [*self._batch, closed]
        if sum(c.info.version for c in batch) > EVENTS_A_BATCH or sum(c.size for c in batch) > BYTES_A_BATCH:
            await self._remove_batch()

    async def _take(self, closed: Closed) -> bool:
        if is_taken := closed.info.stream.key not in self._planned and await self._prepare(closed.info, closed.size):
            self._batch.append(closed)
            # Counting double brings the next measure forward, or a low estimate would remove too much.
            self._outcome.used -= closed.size * (2 if self._in_earnest else 1)
        return is_taken

    async def _prepare(self, info: StreamInfo, size: int) -> bool:
        """Check it and export it, with no lock held and off the event loop.

        An export's header names the format of all its events, so it takes a second reading. That one has no snapshot,
        which would keep the write-ahead log growing for as long as the compression takes.
        """
        reader, format, is_checked = self._remover.reader, 1, False
        try:
            async with reader.snapshot():
                if await reader.stream(info.stream.key) != info:
                    return False
                async for part in _checked_parts(reader, info, size):
                    format = max(format, format_for(record for record, _ in part))
            is_checked = True
            if self._in_earnest and self._policy.export_to:
                await archive(self._policy.export_to, info, format, _checked_parts(reader, info, size))
        except LogCorrupt as error:
            if not is_checked or await reader.stream(info.stream.key) == info:  # Or it was removed or retried since.
                self._outcome.damaged[info] = str(error)
            return False
        return True

    async def _remove_batch(self) -> None:
        batch, self._batch = [closed.info for closed in self._batch], []
        if not self._in_earnest:
            self._planned.update(info.stream.key for info in batch)
        elif batch:
            batch = await _remove(self._remover, batch, self._pause)
            self._outcome.used = await self._remover.reader.used_bytes()
        self._outcome.workflows += len(batch)
        for info in batch:
            self._on_removal(info)
