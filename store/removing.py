"""What retention needs of a log, and how SQLite gives it."""

import contextlib
import json
from collections.abc import AsyncIterator
from pathlib import Path
from typing import NamedTuple, Protocol

import aiosqlite
import anyio

from store.connecting import FIRST_WITH_REMOVALS, for_reading, for_writing, named_errors, transaction, used_bytes
from store.inserting import enter_in_ledger
from store.interface import Reader
from store.ledger import REMOVED, Seal
from store.reading import SqliteReader
from store.records import Head, Stream, StreamInfo

_BYTES_BESIDE_A_BODY = 110
_CLOSED = """
    SELECT key, origin, namespace, name, version, head, summary, {closed_at} AS closed_then, id,
        (SELECT total(length(CAST(body AS BLOB))) FROM events WHERE stream = streams.id)
    FROM streams WHERE closed AND (closed_then, id) > (?, ?) ORDER BY closed_then, id LIMIT 100
"""
_AS_MIGRATED = "closed * coalesce((SELECT time FROM events WHERE stream = streams.id AND seq = version), 0)"
_STILL_CLOSED = "SELECT key, head FROM streams WHERE closed AND key IN (SELECT value FROM json_each(?))"


class Closed(NamedTuple):
    info: StreamInfo
    time: int
    number: int  # Orders those of one time.
    size: int  # An estimate, since streams share pages.


class Remover(Protocol):
    reader: Reader

    async def used_bytes(self) -> int:
        """It falls when streams are removed."""

    async def closed_after(self, time: int, number: int) -> list[Closed]:
        """The next few, oldest first. An open cursor would keep the database from reusing space."""

    async def remove(self, infos: list[StreamInfo]) -> list[StreamInfo]:
        """Those that nobody has opened again or removed meanwhile. The entry itself deletes them, by a trigger."""


class SqliteRemover(Remover):
    def __init__(self, log: Path, reading: aiosqlite.Connection, writing: aiosqlite.Connection) -> None:
        self._reading, self._writing, self.reader = reading, writing, SqliteReader(reading, log)

    async def used_bytes(self) -> int:
        return await used_bytes(self._reading)

    async def closed_after(self, time: int, number: int) -> list[Closed]:
        query = _CLOSED.format(closed_at=await closing_time(self._reading))
        rows = await self._reading.execute_fetchall(query, (time, number))
        return [
            Closed(StreamInfo(Stream(*identity), version, head, True, summary), closed_at, id, _size(version, bodies))
            for *identity, version, head, summary, closed_at, id, bodies in rows
        ]

    async def remove(self, infos: list[StreamInfo]) -> list[StreamInfo]:
        keys = json.dumps([info.stream.key for info in infos])
        with anyio.CancelScope(shield=True):
            async with transaction(self._writing):
                heads = {row[0]: row[1] for row in await self._writing.execute_fetchall(_STILL_CLOSED, (keys,))}
                infos = [info for info in infos if heads.get(info.stream.key) == info.head]
                await enter_in_ledger(self._writing, [Seal(REMOVED, i.stream, Head(i.version, i.head)) for i in infos])
        return infos


def _size(events: int, bodies: float) -> int:
    return int(bodies) + events * _BYTES_BESIDE_A_BODY


async def closing_time(connection: aiosqlite.Connection) -> str:
    """SQL for when a row of `streams` was closed, under any schema."""
    [(schema,)] = await connection.execute_fetchall("PRAGMA user_version")
    return "closed_at" if schema >= FIRST_WITH_REMOVALS else _AS_MIGRATED


@contextlib.asynccontextmanager
async def open_sqlite_remover(log: Path, dry_run: bool) -> AsyncIterator[Remover]:
    async with contextlib.AsyncExitStack() as stack:
        reading = await stack.enter_async_context(for_reading(log))  # First, since a writer would create the log.
        writing = reading if dry_run else await stack.enter_async_context(for_writing(log))
        with named_errors(log):
            yield SqliteRemover(log, reading, writing)
