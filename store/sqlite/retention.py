"""Finding and deleting closed streams in SQLite."""

import json
from pathlib import Path

import aiosqlite
import anyio

from tiphys.store.errors import LogFull
from tiphys.store.index.sql import ENTRY_BYTES
from tiphys.store.interface import BYTES_PER_REMOVAL, EVENTS_PER_REMOVAL, ClosedStream, Remover
from tiphys.store.ledger import REMOVED, LedgerEntry
from tiphys.store.records import Head, Stream, StreamInfo
from tiphys.store.sqlite.connection import FIRST_WITH_SIZES, checkpoint, transaction, translate_errors
from tiphys.store.sqlite.reader import EVENT_OVERHEAD_BYTES, HIDDEN, SqliteReader
from tiphys.store.sqlite.writer import enter_in_ledger

_ROWS_PER_FETCH = 25
_CLOSED = f"""
    SELECT key, origin, namespace, name, version, head, CAST(summary AS BLOB), closed_at, id, {{size}}
    FROM streams WHERE closed AND (closed_at, id) > (?, ?) AND NOT {HIDDEN} {{only}}
    ORDER BY closed_at, id LIMIT 100
"""
_SIZES = f"SELECT namespace, CAST(total({{size}}) AS INTEGER) FROM streams WHERE NOT {HIDDEN} GROUP BY namespace"
_BYTES_AS_MIGRATED = "(SELECT coalesce(sum(length(CAST(body AS BLOB))), 0) FROM events WHERE stream = streams.id)"
_STILL_CLOSED = "SELECT key, head FROM streams WHERE closed AND key IN (SELECT value FROM json_each(?))"
_REMOVED = f"FROM streams WHERE {HIDDEN} AND origin = 'removed'"
_LEFTOVERS = f"SELECT id, length(body) FROM events WHERE stream IN (SELECT id {_REMOVED}) LIMIT ?"
_EMPTIED = f"DELETE {_REMOVED} AND NOT EXISTS (SELECT 1 FROM events WHERE stream = streams.id)"


class SqliteRemover(Remover):
    reader: SqliteReader

    def __init__(self, log: Path, reading: aiosqlite.Connection, writing: aiosqlite.Connection) -> None:
        self._reading = reading
        self._writing = writing
        self.reader = SqliteReader(reading, log)
        self._events_per_batch = EVENTS_PER_REMOVAL

    async def sizes(self) -> dict[str, int]:
        rows = await self._reading.execute_fetchall(_SIZES.format(size=await self._size_expression()))
        return {row[0]: row[1] for row in rows}

    async def closed_after(self, time: int, number: int, namespace: str | None) -> list[ClosedStream]:
        only = "" if namespace is None else "AND namespace = ?"
        values = () if namespace is None else (namespace,)
        query = _CLOSED.format(size=await self._size_expression(), only=only)
        rows = await self._reading.execute_fetchall(query, (time, number, *values))
        return [
            ClosedStream(
                StreamInfo(Stream(*identity), version, head, True, summary.decode(errors="replace")), at, id, size
            )
            for *identity, version, head, summary, at, id, size in rows
        ]

    async def remove(self, infos: list[StreamInfo]) -> list[StreamInfo]:
        """If the volume has no room for the commit, it makes smaller ones."""
        try:
            with translate_errors(self.reader.address):
                await checkpoint(self._writing)  # Or the write-ahead log could take the room that this needs.
                return await self._remove(infos)
        except LogFull:
            if self._events_per_batch == 1:
                raise
        self._events_per_batch = max(self._events_per_batch // 4, 1)
        half = len(infos) // 2
        removed = await self.remove(infos[:half]) if half else []
        return removed + await self.remove(infos[half:])

    async def _remove(self, infos: list[StreamInfo]) -> list[StreamInfo]:
        """The ledger entry hides each stream, by a trigger. Its events are then deleted a batch at a time."""
        keys = json.dumps([info.stream.key for info in infos])
        run = self._writing.execute_fetchall
        with anyio.CancelScope(shield=True):
            async with transaction(self._writing):
                heads = {row[0]: row[1] for row in await run(_STILL_CLOSED, (keys,))}
                infos = [info for info in infos if heads.get(info.stream.key) == info.head]
                await enter_in_ledger(
                    self._writing, [LedgerEntry(REMOVED, i.stream, Head(i.version, i.head)) for i in infos]
                )
                await run(
                    "DELETE FROM events WHERE id IN (SELECT value FROM json_each(?))", (await self._next_event_ids(),)
                )
                await run(_EMPTIED)
        return infos

    async def has_leftovers(self) -> bool:
        return bool(await self._reading.execute_fetchall(f"SELECT 1 {_REMOVED} LIMIT 1"))

    async def _next_event_ids(self) -> str:
        ids = []
        size = 0
        async with self._writing.execute(_LEFTOVERS, (self._events_per_batch,)) as rows:
            while size < BYTES_PER_REMOVAL and (some := await rows.fetchmany(_ROWS_PER_FETCH)):
                ids += [id for id, _ in some]
                size += sum(length or 0 for _, length in some)
        return json.dumps(ids)

    async def _size_expression(self) -> str:
        """SQL for the size of a row of `streams`. A dry run does not migrate."""
        [(schema,)] = await self._reading.execute_fetchall("PRAGMA user_version")
        bodies = "bytes" if schema >= FIRST_WITH_SIZES else _BYTES_AS_MIGRATED
        return f"{bodies} + version * {EVENT_OVERHEAD_BYTES} + {ENTRY_BYTES}"
