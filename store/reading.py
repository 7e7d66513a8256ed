"""Reading a log, also while another process writes it."""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

import aiosqlite

from store.connecting import for_reading, named_errors
from store.records import Record, Stream, StreamInfo, verified

_STREAMS = "SELECT key, origin, namespace, name, version, head, closed, summary FROM streams"
_EVENTS = """
    SELECT seq, time, kind, format, body, hash FROM events
    WHERE stream = (SELECT id FROM streams WHERE key = ?) AND seq <= ? ORDER BY seq
"""


class Reader:
    def __init__(self, connection: aiosqlite.Connection, path: Path) -> None:
        self._connection, self.path = connection, path

    async def streams(self) -> list[StreamInfo]:
        """Oldest first, as in every listing here."""
        return await self._select("true")

    async def open_streams(self, origin: str) -> list[StreamInfo]:
        return await self._select("origin = ? AND NOT closed", origin)

    async def named(self, name: str) -> list[StreamInfo]:
        return await self._select("name = ?", name)

    async def stream(self, key: str) -> StreamInfo | None:
        return next(iter(await self._select("key = ?", key)), None)

    async def read(self, info: StreamInfo) -> list[Record]:
        """The stream as of `info`, checked against its hash chain."""
        with named_errors(self.path):
            rows = await self._connection.execute_fetchall(_EVENTS, (info.stream.key, info.version))
        return verified(info, ((Record(*row[:5]), row[5]) for row in rows))

    async def _select(self, where: str, *values: str) -> list[StreamInfo]:
        with named_errors(self.path):
            rows = await self._connection.execute_fetchall(f"{_STREAMS} WHERE {where} ORDER BY id", values)
        return [StreamInfo(Stream(*row[:4]), row[4], row[5], bool(row[6]), row[7]) for row in rows]


@contextlib.asynccontextmanager
async def open_reader(path: Path) -> AsyncIterator[Reader]:
    async with for_reading(path) as connection:
        yield Reader(connection, path)
