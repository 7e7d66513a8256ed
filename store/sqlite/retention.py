"""What retention needs of a log, and how SQLite gives it."""

import contextlib
import json
from collections.abc import AsyncIterator
from pathlib import Path
from typing import NamedTuple, Protocol

import aiosqlite
import anyio

from tiphys.store.errors import LogFull
from tiphys.store.interface import Reader
from tiphys.store.ledger import REMOVED, Seal
from tiphys.store.records import Head, Stream, StreamInfo
from tiphys.store.sqlite.connection import (
    FIRST_WITH_SIZES,
    checkpoint,
    for_reading,
    for_writing,
    named_errors,
    transaction,
)
from tiphys.store.sqlite.inserts import enter_in_ledger
from tiphys.store.sqlite.reader import BYTES_BESIDE_A_BODY, HIDDEN, SqliteReader

# The write lock is held for one commit, and the write-ahead log needs room for it.
EVENTS_A_BATCH = 500
BYTES_A_BATCH = 4 << 20

_ROWS_A_FETCH = 25
_CLOSED = f"""
    SELECT key, origin, namespace, name, version, head, CAST(summary AS BLOB), closed_at, id, {{size}}
    FROM streams WHERE closed AND (closed_at, id) > (?, ?) AND NOT {HIDDEN} {{only}}
    ORDER BY closed_at, id LIMIT 100
"""
_SIZES = f"SELECT namespace, CAST(total({{size}}) AS INTEGER) FROM streams WHERE NOT {HIDDEN} GROUP BY namespace"
_BYTES_AS_MIGRATED = "(SELECT coalesce(sum(length(CAST(body AS BLOB))), 0) FROM events WHERE stream = streams.id)"
_STILL_CLOSED = "SELECT key, head FROM streams WHERE closed AND key IN (SELECT value FROM json_each(?))"
_REMOVED = f"FROM streams WHERE {HIDDEN} AND origin = 'removed'"
_LEFT = f"SELECT id, length(body) FROM events WHERE stream IN (SELECT id {_REMOVED}) LIMIT ?"
_EMPTIED = f"DELETE {_REMOVED} AND NOT EXISTS (SELECT 1 FROM events WHERE stream = streams.id)"


class Closed(NamedTuple):
    info: StreamInfo
    time: int
    number: int  # Orders those of one time.
    size: int  # An estimate, since streams share pages.


class Remover(Protocol):
    reader: Reader

    async def sizes(self) -> dict[str, int]:
        """An estimate for each namespace, with its open streams."""

    async def closed_after(self, time: int, number: int, namespace: str | None) -> list[Closed]:
        """The next few, oldest first. An open cursor would keep the database from reusing space."""

    async def remove(self, infos: list[StreamInfo]) -> list[StreamInfo]:
        """Those that nobody has opened again or removed meanwhile. The entry itself takes them, by a trigger."""

    async def has_leftovers(self) -> bool:
        """Whether removed streams still have events, of which each further `remove` deletes some."""
        return False


class SqliteRemover(Remover):
    reader: SqliteReader

    def __init__(self, log: Path, reading: aiosqlite.Connection, writing: aiosqlite.Connection) -> None:
        self._reading, self._writing, self.reader = reading, writing, SqliteReader(reading, log)
        self._events_a_batch = EVENTS_A_BATCH

    async def sizes(self) -> dict[str, int]:
        rows = await self._reading.execute_fetchall(_SIZES.format(size=await self._size()))
        return {row[0]: row[1] for row in rows}

    async def closed_after(self, time: int, number: int, namespace: str | None) -> list[Closed]:
        only, values = ("", ()) if namespace is None else ("AND namespace = ?", (namespace,))
        query = _CLOSED.format(size=await self._size(), only=only)
        rows = await self._reading.execute_fetchall(query, (time, number, *values))
        return [
            Closed(StreamInfo(Stream(*identity), version, head, True, summary.decode(errors="replace")), at, id, size)
            for *identity, version, head, summary, at, id, size in rows
        ]

    async def remove(self, infos: list[StreamInfo]) -> list[StreamInfo]:
        """If the volume has no room for the commit, it makes smaller ones."""
        try:
            with named_errors(self.reader.path):
                await checkpoint(self._writing)  # Or the write-ahead log could take the room that this needs.
                return await self._remove(infos)
        except LogFull:
            if self._events_a_batch == 1:
                raise
        self._events_a_batch = max(self._events_a_batch // 4, 1)
        half = len(infos) // 2
        return (await self.remove(infos[:half]) if half else []) + await self.remove(infos[half:])

    async def _remove(self, infos: list[StreamInfo]) -> list[StreamInfo]:
        keys, run = json.dumps([info.stream.key for info in infos]), self._writing.execute_fetchall
        with anyio.CancelScope(shield=True):
            async with transaction(self._writing):
                heads = {row[0]: row[1] for row in await run(_STILL_CLOSED, (keys,))}
                infos = [info for info in infos if heads.get(info.stream.key) == info.head]
                await enter_in_ledger(self._writing, [Seal(REMOVED, i.stream, Head(i.version, i.head)) for i in infos])
                await run("DELETE FROM events WHERE id IN (SELECT value FROM json_each(?))", (await self._batch(),))
                await run(_EMPTIED)
        return infos

    async def has_leftovers(self) -> bool:
        return bool(await self._reading.execute_fetchall(f"SELECT 1 {_REMOVED} LIMIT 1"))

    async def _batch(self) -> str:
        ids, size = [], 0
        async with self._writing.execute(_LEFT, (self._events_a_batch,)) as rows:
            while size < BYTES_A_BATCH and (some := await rows.fetchmany(_ROWS_A_FETCH)):
                ids += [id for id, _ in some]
                size += sum(length or 0 for _, length in some)
        return json.dumps(ids)

    async def _size(self) -> str:
        """SQL for the size of a row of `streams`. A dry run does not migrate."""
        [(schema,)] = await self._reading.execute_fetchall("PRAGMA user_version")
        return f"{'bytes' if schema >= FIRST_WITH_SIZES else _BYTES_AS_MIGRATED} + version * {BYTES_BESIDE_A_BODY}"


@contextlib.asynccontextmanager
async def open_sqlite_remover(log: Path, dry_run: bool) -> AsyncIterator[Remover]:
    async with contextlib.AsyncExitStack() as stack:
        reading = await stack.enter_async_context(for_reading(log))  # First, since a writer would create the log.
        writing = reading if dry_run else await stack.enter_async_context(for_writing(log))
        with named_errors(log):
            yield SqliteRemover(log, reading, writing)
