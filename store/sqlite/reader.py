"""Reading a SQLite log, also while another process writes it."""

import contextlib
import itertools
import json
from collections.abc import AsyncIterator, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import aiosqlite
import msgspec

from tiphys.store import namespace_ages
from tiphys.store.errors import LogCorrupt
from tiphys.store.index.sql import SqlIndexReader
from tiphys.store.interface import Reader, Span, Usage
from tiphys.store.ledger import CLOSED, START, Ledger, LedgerEntry
from tiphys.store.namespace_ages import NamespaceAges
from tiphys.store.records import HashedRecord, Head, Record, StoredRow, Stream, StreamInfo
from tiphys.store.sqlite.connection import translate_errors, used_bytes
from tiphys.store.sqlite.index import SqliteDialect
from tiphys.store.sqlite.locks import is_unlocked

EVENT_OVERHEAD_BYTES = 110
HIDDEN = "origin IN ('damaged', 'removed')"

_STREAMS = "SELECT key, origin, namespace, name, version, head, closed, CAST(summary AS BLOB) FROM streams"
_SIZE = f"bytes + version * {EVENT_OVERHEAD_BYTES}"
_USAGE = f"""
    SELECT namespace, CAST(total(running) AS INTEGER), CAST(total(just_closed) AS INTEGER) FROM (
        SELECT namespace, {_SIZE} AS running, 0 AS just_closed FROM streams WHERE NOT closed
        UNION ALL SELECT namespace, 0, {_SIZE} FROM streams WHERE closed AND closed_at > ? AND NOT {HIDDEN}
    ) GROUP BY namespace
"""
_OF_STREAM = "FROM events WHERE stream = (SELECT id FROM streams WHERE key = ?) AND seq > ?"
# Text comes as bytes, so that a byte which is not UTF-8 breaks the chain at its event, and not the query.
_EVENTS = f"""
    SELECT seq, time, CAST(coalesce(kind, '') AS BLOB), format, CAST(coalesce(body, '') AS BLOB), hash
    {_OF_STREAM} ORDER BY seq
"""
# Each column costs time. `seq` is unique, so if a range of it has enough rows, each is in its place.
_RANGE = f"SELECT time, kind, format, body, hash {_OF_STREAM} AND seq <= ? ORDER BY seq"
# CROSS JOIN fixes the order of the loops, and so that of the rows, with no sorting.
_RANGES = """
    SELECT time, kind, format, body, hash FROM json_each(?) AS span CROSS JOIN streams CROSS JOIN events
    WHERE streams.key = json_extract(span.value, '$[0]') AND stream = streams.id
        AND seq > json_extract(span.value, '$[1]') AND seq <= json_extract(span.value, '$[2]')
"""
_LEDGER = "SELECT kind, key, origin, namespace, name, version, head, position, hash FROM ledger ORDER BY position"
_PROGRESS = """
    SELECT (SELECT position FROM ledger WHERE kind = ? ORDER BY position DESC LIMIT 1),
           (SELECT sum(version) FROM streams WHERE NOT closed)
"""
_NAMED_LIKE = """id IN (
    SELECT max(id) FROM streams WHERE name >= ?1 AND name < ?1 || char(1114111) AND origin NOT IN ('damaged', 'removed')
    UNION SELECT * FROM (SELECT id FROM streams WHERE name >= ?1 ORDER BY name LIMIT ?2)
    UNION SELECT * FROM (SELECT id FROM streams WHERE name < ?1 ORDER BY name DESC LIMIT ?2)
)"""
_HAS_AGES = "SELECT 1 FROM sqlite_schema WHERE name = 'namespace_ages'"
_ORPHANS = "SELECT count(*) FROM events WHERE stream NOT IN (SELECT id FROM streams)"
_LAST_REMOVAL = """
    SELECT key, origin, namespace, name, time FROM removals JOIN ledger USING (position)
    WHERE ? IN (key, name, namespace || '/' || name) ORDER BY position DESC LIMIT 1
"""

_Row = TypeVar("_Row")


class SqliteReader(Reader):
    can_grow = True
    address: Path

    def __init__(self, connection: aiosqlite.Connection, path: Path) -> None:
        self._connection = connection
        self.address = path
        self.index = SqlIndexReader(SqliteDialect(connection, path))
        self._snapshots = 0

    async def streams(self) -> list[StreamInfo]:
        return await self._select("true")

    async def open_streams(self, origin: str) -> list[StreamInfo]:
        return await self._select("origin = ? AND NOT closed", origin)

    async def named(self, name: str) -> list[StreamInfo]:
        return await self._select("name = ?", name)

    async def stream(self, key: str) -> StreamInfo | None:
        return next(iter(await self._select("key = ?", key)), None)

    async def named_like(self, name: str, count: int) -> list[StreamInfo]:
        return await self._select(_NAMED_LIKE, name, count)

    async def namespaces(self) -> list[str]:
        return sorted(name for (name,) in await self._query(namespace_ages.NAMES))

    async def namespace_ages(self) -> NamespaceAges:
        rows = await self._query(namespace_ages.SELECT) if await self._query(_HAS_AGES) else ()
        return next((NamespaceAges.from_row(*row) for row in rows), NamespaceAges())

    async def changed_since(self, mark: int | None) -> tuple[list[StreamInfo], int]:
        [(latest,)] = await self._query("SELECT coalesce(max(id), 0) FROM events")
        if mark is None:
            return await self.streams(), latest
        return await self._select("id IN (SELECT stream FROM events WHERE id > ?)", mark), latest

    async def progress(self) -> tuple[int, int]:
        [(closings, events)] = await self._query(_PROGRESS, CLOSED)
        return closings or 0, events or 0

    async def quarantined(self) -> list[StreamInfo]:
        return await self._infos(f"{_STREAMS} WHERE {HIDDEN} AND origin = 'damaged'")

    async def used_bytes(self) -> int:
        with translate_errors(self.address):
            return await used_bytes(self._connection)

    async def usage(self, since: int) -> dict[str, Usage]:
        return {namespace: Usage(*sizes) for namespace, *sizes in await self._query(_USAGE, since)}

    async def hashed_records(self, key: str, after: int = 0) -> list[HashedRecord]:
        return [
            (Record(seq, time, kind.decode("utf-8", "replace"), format, body.decode("utf-8", "replace")), hash)
            for seq, time, kind, format, body, hash in await self._query(_EVENTS, key, after)
        ]

    async def stored_rows(self, spans: Sequence[Span]) -> list[Iterable[StoredRow]]:
        if len(spans) == 1:
            return [await self._query(_RANGE, *spans[0])]
        rows = iter(await self._query(_RANGES, json.dumps(spans)))
        return [list(itertools.islice(rows, max(span.last - span.after, 0))) for span in spans]

    async def last_removal(self, reference: str) -> tuple[Stream, int] | None:
        rows = await self._query(_LAST_REMOVAL, reference)
        return next(((Stream(*identity), time) for *identity, time in rows), None)

    async def ledger(self) -> Ledger:
        rows = await self._typed(tuple[str, str, str, str, str, int, bytes, int, bytes], _LEDGER)
        heads = await self._typed(tuple[int, bytes], "SELECT position, hash FROM ledger_head")
        entries = [(LedgerEntry(row[0], Stream(*row[1:5]), Head(*row[5:7])), Head(*row[7:])) for row in rows]
        return Ledger(entries, Head(*heads[0]) if heads else START)

    async def is_unlocked(self, key: str) -> bool:
        return is_unlocked(self.address, key)

    async def integrity_errors(self) -> list[str]:
        found = [f"SQLite finds: {text}" for (text,) in await self._query("PRAGMA integrity_check(5)") if text != "ok"]
        [(orphans,)] = await self._query(_ORPHANS)
        return [*found, f"{orphans} events belong to no stream"] if orphans else found

    @contextlib.asynccontextmanager
    async def snapshot(self) -> AsyncIterator[None]:
        """There is one connection, so snapshots that overlap share the moment of the first."""
        self._snapshots += 1
        try:
            if self._snapshots == 1:
                await self._query("BEGIN")
            yield
        finally:
            self._snapshots -= 1
            if not self._snapshots:
                await self._connection.rollback()

    async def _select(self, where: str, *values: object) -> list[StreamInfo]:
        return await self._infos(f"{_STREAMS} WHERE {where} AND NOT {HIDDEN} ORDER BY id", *values)

    async def _infos(self, query: str, *values: object) -> list[StreamInfo]:
        rows = await self._typed(tuple[str, str, str, str, int, bytes, int, bytes], query, *values)
        return [StreamInfo(Stream(*row[:4]), *row[4:6], bool(row[6]), row[7].decode(errors="replace")) for row in rows]

    async def _typed(self, shape: type[_Row], query: str, *values: object) -> list[_Row]:
        """A damaged page can give a value of any type."""
        try:
            return [msgspec.convert(row, shape) for row in await self._query(query, *values)]
        except msgspec.ValidationError as error:
            raise LogCorrupt(f"the log {self.address} is corrupt: {error}") from error

    async def _query(self, query: str, *values: object) -> Iterable[Any]:
        with translate_errors(self.address):
            return await self._connection.execute_fetchall(query, values)
