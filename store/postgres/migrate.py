"""Copying a SQLite log into an empty PostgreSQL one, in one transaction, with its hashes as they are."""

import contextlib
from collections.abc import AsyncIterator, Iterable
from pathlib import Path
from typing import Any

import aiosqlite
from msgspec.structs import astuple

from tiphys.store.address import PostgresUrl
from tiphys.store.capabilities import MigrationResult
from tiphys.store.errors import LogCorrupt, LogError, LogUnavailable
from tiphys.store.index.sql import ENTRY_COLUMNS
from tiphys.store.ledger import START
from tiphys.store.postgres.config_copy import SAVE
from tiphys.store.postgres.connection import Connection, borrowed, open_pool
from tiphys.store.postgres.verify import first_damage
from tiphys.store.records import Head
from tiphys.store.sqlite import connection as sqlite
from tiphys.store.sqlite.config_copy import FileConfigCopy
from tiphys.store.sqlite.identity import known_identity
from tiphys.store.sqlite.locks import is_unlocked, sole_writer
from tiphys.store.sqlite.reader import SqliteReader

_ROWS_PER_FETCH = 256
_STATEMENT_SECONDS = 24 * 3600.0

_STREAMS = """
    SELECT id, key, origin, namespace, name, version, head, summary, closed_at,
        (SELECT coalesce(sum(length(CAST(body AS BLOB))), 0) FROM events WHERE stream = streams.id), closed
    FROM streams WHERE origin <> 'removed' ORDER BY id
"""
_COLUMNS = {
    "streams": "id, key, origin, namespace, name, version, head, summary, closed_at, bytes, closed",
    "events": "stream, seq, time, kind, format, body, hash",
    "ledger": "position, kind, key, origin, namespace, name, version, head, hash",
    "removals": "position, time",
    "ledger_cursor": "position",
    "postponed_closings": "position, done, failures, due",
    "index_entries": f"stream, origin, namespace, {ENTRY_COLUMNS}, closed",
}
_NOT_REMOVED = "stream NOT IN (SELECT id FROM streams WHERE origin = 'removed')"
_INDEXED = "DELETE FROM index_backlog WHERE stream IN (SELECT stream FROM index_entries)"
_NEXT_ID = "SELECT setval('streams_id_seq', greatest(1, max(id), (SELECT max(stream) FROM events))) FROM streams"

_Rows = AsyncIterator[tuple[Any, ...]]


async def migrate_log(
    source: Path, target: PostgresUrl, origins: Iterable[str], allow_damage: bool = False
) -> MigrationResult:
    """`origins` are the kinds of writer that must not be at work on the source."""
    async with contextlib.AsyncExitStack() as stack:
        old = await stack.enter_async_context(sqlite.for_reading(source))
        for origin in origins:
            stack.enter_context(sole_writer(source, origin))
        await stack.enter_async_context(SqliteReader(old, source).snapshot())
        copier = _Copier(source, old)
        await copier.refuse_if_in_use()
        pool = await stack.enter_async_context(open_pool(target))
        async with borrowed(pool, target) as new:  # A failure drops the connection, and with it the transaction.
            await new.execute("BEGIN; LOCK TABLE streams, events, ledger_head, ledger IN EXCLUSIVE MODE")
            if await new.fetchval("SELECT EXISTS (SELECT FROM streams) OR EXISTS (SELECT FROM ledger)"):
                raise LogError(f"the log {target} is not empty: migrate into a new database")
            streams, events, head = await copier.copy_to(new)
            if (damage := await first_damage(new, _STATEMENT_SECONDS)) and not allow_damage:
                raise LogCorrupt(f"the log {source} is corrupt, so nothing was copied: {damage}")
            await new.execute("COMMIT", timeout=_STATEMENT_SECONDS)
        return MigrationResult(streams, events, head, damage)


class _Copier:
    def __init__(self, source: Path, old: aiosqlite.Connection) -> None:
        self._source = source
        self._old = old
        self._ledger_head = START

    async def refuse_if_in_use(self) -> None:
        async for key, name in self._rows("SELECT key, namespace || '/' || name FROM streams WHERE NOT closed"):
            if not is_unlocked(self._source, key):
                raise LogUnavailable(f"the log {self._source} is in use: another process is running {name}")

    async def copy_to(self, new: Connection) -> tuple[int, int, Head]:
        streams = await _copy(new, "streams", self._ending_in_flag(self._rows(_STREAMS)))
        events = await _copy(new, "events", self._table("events", "stream, seq", _NOT_REMOVED))
        # The streams that these entries removed are gone already.
        await new.execute("ALTER TABLE ledger DISABLE TRIGGER a_removal_takes_its_stream")
        await _copy(new, "ledger", self._ledger())
        await new.execute("ALTER TABLE ledger ENABLE TRIGGER a_removal_takes_its_stream")
        await _copy(new, "removals", self._table("removals", "position"))
        await self._copy_index(new)
        await self._copy_cursor(new)
        await new.execute("UPDATE ledger_head SET position = $1, hash = $2", *astuple(self._ledger_head))
        await new.execute("UPDATE identity SET predecessor = $1", known_identity(self._source))
        if saved := await FileConfigCopy(self._source).load():
            await new.execute(SAVE, *saved, saved.version)
        await new.execute(f"{_NEXT_ID}; ANALYZE streams, events, ledger, index_entries", timeout=_STATEMENT_SECONDS)
        return streams, events, self._ledger_head

    async def _copy_index(self, new: Connection) -> None:
        """Triggers have put every closed stream in the backlog."""
        [(schema,)] = [row async for row in self._rows("PRAGMA user_version")]
        if schema >= sqlite.FIRST_WITH_INDEX:
            await _copy(new, "index_entries", self._ending_in_flag(self._table("index_entries", "stream")))
            await new.execute(_INDEXED, timeout=_STATEMENT_SECONDS)

    async def _copy_cursor(self, new: Connection) -> None:
        """A log of an earlier schema has none."""
        await new.execute("DELETE FROM ledger_cursor")
        if [row async for row in self._rows("SELECT 1 FROM sqlite_schema WHERE name = 'ledger_cursor'")]:
            for table in "ledger_cursor", "postponed_closings":
                await _copy(new, table, self._table(table, "position"))

    async def _ending_in_flag(self, rows: _Rows) -> _Rows:
        async for *columns, closed in rows:
            yield *columns, bool(closed)

    async def _ledger(self) -> _Rows:
        async for head in self._rows("SELECT position, hash FROM ledger_head"):
            self._ledger_head = Head(*head)
        async for row in self._table("ledger", "position"):
            yield row

    def _table(self, name: str, order: str, where: str = "true") -> _Rows:
        return self._rows(f"SELECT {_COLUMNS[name]} FROM {name} WHERE {where} ORDER BY {order}")

    async def _rows(self, query: str) -> _Rows:
        with sqlite.translate_errors(self._source):
            cursor = await self._old.execute(query)
            while rows := await cursor.fetchmany(_ROWS_PER_FETCH):
                for row in rows:
                    yield tuple(row)


async def _copy(new: Connection, table: str, rows: _Rows) -> int:
    columns = _COLUMNS[table].split(", ")
    status = await new.copy_records_to_table(table, records=rows, columns=columns, timeout=_STATEMENT_SECONDS)
    return int(status.removeprefix("COPY "))
