"""Removing the streams that were closed longest ago, a few at a time, while others write the log."""

import contextlib
import json
import time
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import aiosqlite
import anyio
import anyio.to_thread

from store.archiving import archive
from store.connecting import FIRST_WITH_REMOVALS, for_reading, for_writing, named_errors, transaction, used_bytes
from store.errors import LogCorrupt
from store.inserting import enter_in_ledger
from store.ledger import REMOVED, Seal
from store.reading import SqliteReader
from store.records import Head, Stream, StreamInfo, genesis, verified

# A watch may still echo a workflow that has just finished, and only its stream tells that from a new one.
GRACE_SECONDS = 60
# The write lock is held for one batch. A larger stream is a batch by itself.
EVENTS_A_BATCH = 500
# A writer that found the log locked tries again within this, even if it has waited for long.
PAUSE_SECONDS = 0.1

_BYTES_BESIDE_A_BODY = 110
_CLOSED = """
    SELECT key, origin, namespace, name, version, head, summary, {closed_at} AS closed_then, id,
        (SELECT total(length(CAST(body AS BLOB))) FROM events WHERE stream = streams.id)
    FROM streams WHERE closed AND (closed_then, id) > (?, ?) ORDER BY closed_then, id LIMIT 100
"""
_AS_MIGRATED = "coalesce((SELECT time FROM events WHERE stream = streams.id AND seq = version), 0)"
_STILL_CLOSED = "SELECT key, head FROM streams WHERE closed AND key IN (SELECT value FROM json_each(?))"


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


class _Closed(NamedTuple):
    info: StreamInfo
    time: int
    size: int  # An estimate, since streams share pages.


async def prune(
    log: Path, policy: Policy, dry_run: bool = False, on_removal: Callable[[StreamInfo], object] = lambda _: None
) -> Outcome:
    async with contextlib.AsyncExitStack() as stack:
        reading = await stack.enter_async_context(for_reading(log))  # First, since a writer would create the log.
        writing = None if dry_run else await stack.enter_async_context(for_writing(log))
        with named_errors(log):
            return await _Pruner(log, policy, reading, writing, on_removal).run()


class _Pruner:
    def __init__(
        self,
        log: Path,
        policy: Policy,
        reading: aiosqlite.Connection,
        writing: aiosqlite.Connection | None,
        on_removal: Callable[[StreamInfo], object],
    ) -> None:
        self._policy, self._reading, self._writing, self._on_removal = policy, reading, writing, on_removal
        self._reader, self._outcome, self._now = SqliteReader(reading, log), Outcome(), time.time()
        self._batch: list[StreamInfo] = []

    async def run(self) -> Outcome:
        self._outcome.used = await used_bytes(self._reading)
        async with contextlib.aclosing(_oldest_first(self._reading)) as streams:
            async for closed in streams:
                events = closed.info.version + sum(info.version for info in self._batch)
                if events > EVENTS_A_BATCH or not self._is_due(closed):
                    await self._remove_batch()  # Which also puts a measure in place of the estimate.
                if not self._is_due(closed):
                    break
                if await self._prepare(closed.info):
                    self._batch.append(closed.info)
                    # Counting double brings the next measure forward, or a low estimate would remove too much.
                    self._outcome.used -= closed.size * (2 if self._writing else 1)
        await self._remove_batch()
        return self._outcome

    def _is_due(self, closed: _Closed) -> bool:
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
        if self._writing and self._policy.export_to:
            await anyio.to_thread.run_sync(archive, self._policy.export_to, info, records)
        return True

    async def _remove_batch(self) -> None:
        batch, self._batch = self._batch, []
        if batch and self._writing:
            await anyio.sleep(PAUSE_SECONDS)
            batch = await _remove(self._writing, batch)
            self._outcome.used = await used_bytes(self._reading)
        self._outcome.workflows += len(batch)
        for info in batch:
            self._on_removal(info)


async def _oldest_first(connection: aiosqlite.Connection) -> AsyncGenerator[_Closed, None]:
    """A page at a time, since an open cursor would keep the write-ahead log from being reused."""
    [(schema,)] = await connection.execute_fetchall("PRAGMA user_version")
    query = _CLOSED.format(closed_at="closed_at" if schema >= FIRST_WITH_REMOVALS else _AS_MIGRATED)
    after = -1, 0
    while rows := await connection.execute_fetchall(query, after):
        for *identity, version, head, summary, closed_at, number, bodies in rows:
            after, info = (closed_at, number), StreamInfo(Stream(*identity), version, head, True, summary)
            yield _Closed(info, closed_at, int(bodies) + version * _BYTES_BESIDE_A_BODY)


async def _remove(connection: aiosqlite.Connection, infos: list[StreamInfo]) -> list[StreamInfo]:
    """Those that nobody has opened again or removed meanwhile. The entry itself deletes them, by a trigger."""
    with anyio.CancelScope(shield=True):
        async with transaction(connection):
            rows = await connection.execute_fetchall(_STILL_CLOSED, (json.dumps([each.stream.key for each in infos]),))
            heads = {row[0]: row[1] for row in rows}
            infos = [info for info in infos if heads.get(info.stream.key) == info.head]
            await enter_in_ledger(connection, [Seal(REMOVED, i.stream, Head(i.version, i.head)) for i in infos])
    return infos
