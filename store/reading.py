"""Reading a log, also while another process writes it."""

import contextlib
from collections.abc import AsyncIterator, Iterable
from pathlib import Path
from typing import Any, TypeVar

import aiosqlite
import msgspec

from store.connecting import FIRST_WITH_LEDGER, for_reading, named_errors
from store.errors import IsAnExport, LogCorrupt
from store.exports import ExportReader
from store.interface import Reader
from store.ledger import CLOSED, START, Ledger, Seal
from store.records import Hashed, Head, Record, Stream, StreamInfo, genesis, sound_records

__all__ = ["Reader", "SqliteReader", "open_reader"]

_STREAMS = "SELECT key, origin, namespace, name, version, head, closed, summary FROM streams"
_OF_STREAM = "FROM events WHERE stream = (SELECT id FROM streams WHERE key = ?) AND seq > ?"
# Text comes as bytes, so that a byte which is not UTF-8 breaks the chain at its event, and not the query.
_EVENTS = f"""
    SELECT seq, time, CAST(coalesce(kind, '') AS BLOB), format, CAST(coalesce(body, '') AS BLOB), hash
    {_OF_STREAM} ORDER BY seq
"""
# Each column costs time. `seq` is unique, so if a range of it has enough rows, each is in its place.
_RANGE = f"SELECT time, kind, format, body, hash {_OF_STREAM} AND seq <= ? ORDER BY seq"
_LEDGER = "SELECT kind, key, origin, namespace, name, version, head, position, hash FROM ledger ORDER BY position"
_PROGRESS = """
    SELECT (SELECT position FROM ledger WHERE kind = ? ORDER BY position DESC LIMIT 1),
           (SELECT sum(version) FROM streams WHERE NOT closed)
"""
_STRAYS = "SELECT count(*) FROM events WHERE stream NOT IN (SELECT id FROM streams)"

_Row = TypeVar("_Row")


class SqliteReader(Reader):
    can_grow = True

    def __init__(self, connection: aiosqlite.Connection, path: Path) -> None:
        self._connection, self.path = connection, path

    async def streams(self) -> list[StreamInfo]:
        return await self._select("true")

    async def open_streams(self, origin: str) -> list[StreamInfo]:
        return await self._select("origin = ? AND NOT closed", origin)

    async def named(self, name: str) -> list[StreamInfo]:
        return await self._select("name = ?", name)

    async def stream(self, key: str) -> StreamInfo | None:
        return next(iter(await self._select("key = ?", key)), None)

    async def grown(self, mark: int | None) -> tuple[list[StreamInfo], int]:
        [(latest,)] = await self._query("SELECT coalesce(max(id), 0) FROM events")
        if mark is None:
            return await self.streams(), latest
        return await self._select("id IN (SELECT stream FROM events WHERE id > ?)", mark), latest

    async def progress(self) -> tuple[int, int]:
        """It rises with each append and with nothing else, so an older copy of a log has a lower one."""
        [(closings, events)] = await self._query(_PROGRESS, CLOSED)
        return closings or 0, events or 0

    async def hashed(self, key: str, after: int = 0) -> list[Hashed]:
        return [
            (Record(seq, time, kind.decode("utf-8", "replace"), format, body.decode("utf-8", "replace")), hash)
            for seq, time, kind, format, body, hash in await self._query(_EVENTS, key, after)
        ]

    async def read(self, info: StreamInfo, after: Head | None = None) -> list[Record]:
        start = after or Head(0, genesis(info.stream))
        with contextlib.suppress(LogCorrupt):  # The careful way says where.
            rows = await self._query(_RANGE, info.stream.key, start.position, info.version)
            if (records := sound_records(start, rows, Head(info.version, info.head))) is not None:
                return records
        return await super().read(info, after)

    async def ledger(self) -> Ledger | None:
        [(version,)] = await self._query("PRAGMA user_version")
        if version < FIRST_WITH_LEDGER and not await self._query("PRAGMA table_info(ledger)"):
            return None
        rows = await self._typed(tuple[str, str, str, str, str, int, bytes, int, bytes], _LEDGER)
        heads = await self._typed(tuple[int, bytes], "SELECT position, hash FROM ledger_head")
        entries = [(Seal(row[0], Stream(*row[1:5]), Head(*row[5:7])), Head(*row[7:])) for row in rows]
        return Ledger(entries, Head(*heads[0]) if heads else START)

    async def faults(self) -> list[str]:
        found = [f"SQLite finds: {text}" for (text,) in await self._query("PRAGMA integrity_check(5)") if text != "ok"]
        [(strays,)] = await self._query(_STRAYS)
        return [*found, f"{strays} events belong to no stream"] if strays else found

    @contextlib.asynccontextmanager
    async def snapshot(self) -> AsyncIterator[None]:
        await self._query("BEGIN")
        try:
            yield
        finally:
            await self._connection.rollback()

    async def _select(self, where: str, *values: object) -> list[StreamInfo]:
        query = f"{_STREAMS} WHERE {where} ORDER BY id"
        rows = await self._typed(tuple[str, str, str, str, int, bytes, int, str], query, *values)
        return [StreamInfo(Stream(*row[:4]), row[4], row[5], bool(row[6]), row[7]) for row in rows]

    async def _typed(self, shape: type[_Row], query: str, *values: object) -> list[_Row]:
        """A damaged page can give a value of any type."""
        try:
            return [msgspec.convert(row, shape) for row in await self._query(query, *values)]
        except msgspec.ValidationError as error:
            raise LogCorrupt(f"the log {self.path} is corrupt: {error}") from error

    async def _query(self, query: str, *values: object) -> Iterable[Any]:
        with named_errors(self.path):
            return await self._connection.execute_fetchall(query, values)


@contextlib.asynccontextmanager
async def open_reader(path: Path) -> AsyncIterator[Reader]:
    """A database or an export."""
    async with contextlib.AsyncExitStack() as stack:
        reader: Reader
        try:
            reader = SqliteReader(await stack.enter_async_context(for_reading(path)), path)
        except IsAnExport:
            reader = ExportReader(path)
        yield reader
