"""What retention needs of a PostgreSQL log."""

import contextlib
from collections.abc import AsyncIterator

from store.address import Database
from store.postgres import connecting
from store.postgres.connecting import Pool, borrowed, open_pool, open_reading_pool, seconds_for
from store.postgres.reading import PostgresReader
from store.records import Stream, StreamInfo
from store.removing import Closed, Remover

# With their indexes. A table's own size would not do: it falls only after a vacuum, and then only at its end.
_SIZE = "bytes + version * 130 + 500"
_USED = f"SELECT coalesce(sum({_SIZE}), 0) + (SELECT coalesce(max(position), 0) * 250 FROM ledger) FROM streams"
_CLOSED = f"""
    SELECT key, origin, namespace, name, version, head, summary, closed_at, id, {_SIZE}
    FROM streams WHERE closed AND (closed_at, id) > ($1, $2) ORDER BY closed_at, id LIMIT 100
"""


class PostgresRemover(Remover):
    reader: PostgresReader

    def __init__(self, pool: Pool, database: Database) -> None:
        self._pool, self._database, self.reader = pool, database, PostgresReader(pool, database)

    async def used_bytes(self) -> int:
        [(used,)] = await self.reader.query(_USED, seconds=connecting.WHOLE_LOG_SECONDS)
        return int(used)

    async def closed_after(self, time: int, number: int) -> list[Closed]:
        return [
            Closed(StreamInfo(Stream(*identity), version, head, True, summary), closed_at, id, size)
            for *identity, version, head, summary, closed_at, id, size in await self.reader.query(_CLOSED, time, number)
        ]

    async def remove(self, infos: list[StreamInfo]) -> list[StreamInfo]:
        keys, heads = [info.stream.key for info in infos], [info.head for info in infos]
        seconds = seconds_for(sum(info.version for info in infos))
        async with borrowed(self._pool, self._database) as connection:
            removed = await connection.fetchval("SELECT remove_streams($1, $2)", keys, heads, timeout=seconds)
        return [info for info in infos if info.stream.key in removed]


@contextlib.asynccontextmanager
async def open_postgres_remover(database: Database, dry_run: bool) -> AsyncIterator[Remover]:
    async with contextlib.AsyncExitStack() as stack:
        pool = await stack.enter_async_context(open_reading_pool(database))  # First: a writer would create the log.
        if not dry_run:
            await stack.aclose()
            pool = await stack.enter_async_context(open_pool(database))
        yield PostgresRemover(pool, database)
