"""Removing the streams that were closed longest ago, a few at a time, while others write the log."""

import contextlib
import time
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass, field
from pathlib import Path

import anyio
import anyio.to_thread

from store.address import Database, Log
from store.archiving import archive
from store.errors import LogCorrupt
from store.records import Head, StreamInfo, genesis, verified
from store.removing import Closed, Remover, open_sqlite_remover

# A watch may still echo a workflow that has just finished, and only its stream tells that from a new one.
GRACE_SECONDS = 60
# The write lock is held for one batch. A larger stream is a batch by itself.
EVENTS_A_BATCH = 500
# A writer that found the log locked tries again within this, even if it has waited for long.
PAUSE_SECONDS = 0.1


@dataclass(frozen=True, slots=True)
class Policy:
    keep_for: float | None = None  # Seconds.
    max_size: int | None = None  # Bytes.
    export_to: Path | None = None

    @property
    def removes(self) -> bool:
        return self.keep_for is not None or self.max_size is not None


@dataclass(slots=True)
class Outcome:
    workflows: int = 0
    used: int = 0  # Bytes, afterwards. In a dry run it is an estimate.
    damaged: list[str] = field(default_factory=list)  # These stay, or their removal would hide the damage.


async def prune(
    log: Log, policy: Policy, dry_run: bool = False, on_removal: Callable[[StreamInfo], object] = lambda _: None
) -> Outcome:
    async with _open_remover(log, dry_run) as remover:
        return await _Pruner(remover, policy, dry_run, on_removal).run()


def _open_remover(log: Log, dry_run: bool) -> contextlib.AbstractAsyncContextManager[Remover]:
    if isinstance(log, Database):
        from store.postgres.pruning import open_postgres_remover

        return open_postgres_remover(log, dry_run)
    return open_sqlite_remover(log, dry_run)


class _Pruner:
    def __init__(
        self, remover: Remover, policy: Policy, dry_run: bool, on_removal: Callable[[StreamInfo], object]
    ) -> None:
        self._remover, self._policy, self._in_earnest, self._on_removal = remover, policy, not dry_run, on_removal
        self._reader, self._outcome, self._now = remover.reader, Outcome(), time.time()
        self._batch: list[StreamInfo] = []

    async def run(self) -> Outcome:
        self._outcome.used = await self._remover.used_bytes()
        async with contextlib.aclosing(_oldest_first(self._remover)) as streams:
            async for closed in streams:
                events = closed.info.version + sum(info.version for info in self._batch)
                if events > EVENTS_A_BATCH or not self._is_due(closed):
                    await self._remove_batch()  # Which also puts a measure in place of the estimate.
                if not self._is_due(closed):
                    break
                if await self._prepare(closed.info):
                    self._batch.append(closed.info)
                    # Counting double brings the next measure forward, or a low estimate would remove too much.
                    self._outcome.used -= closed.size * (2 if self._in_earnest else 1)
        await self._remove_batch()
        return self._outcome

    def _is_due(self, closed: Closed) -> bool:
        age, keep_for, max_size = self._now - closed.time / 1000, self._policy.keep_for, self._policy.max_size
        too_old, too_large = keep_for is not None and age > keep_for, max_size and self._outcome.used > max_size
        return age > GRACE_SECONDS and bool(too_old or too_large)

    async def _prepare(self, info: StreamInfo) -> bool:
        """Check it and export it, with no lock held and off the event loop."""
        async with self._reader.snapshot():
            if await self._reader.stream(info.stream.key) != info:
                return False
            hashed = await self._reader.hashed(info.stream.key)
        try:
            records = await anyio.to_thread.run_sync(verified, info, hashed, Head(0, genesis(info.stream)))
        except LogCorrupt as error:
            self._outcome.damaged.append(str(error))
            return False
        if self._in_earnest and self._policy.export_to:
            await anyio.to_thread.run_sync(archive, self._policy.export_to, info, records)
        return True

    async def _remove_batch(self) -> None:
        batch, self._batch = self._batch, []
        if batch and self._in_earnest:
            await anyio.sleep(PAUSE_SECONDS)
            batch = await self._remover.remove(batch)
            self._outcome.used = await self._remover.used_bytes()
        self._outcome.workflows += len(batch)
        for info in batch:
            self._on_removal(info)


async def _oldest_first(remover: Remover) -> AsyncGenerator[Closed, None]:
    after = -1, 0
    while page := await remover.closed_after(*after):
        for closed in page:
            after = closed.time, closed.number
            yield closed
