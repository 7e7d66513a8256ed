"""What retention needs of a PostgreSQL log."""

import contextlib
from collections.abc import AsyncIterator

from tiphys.store.address import Database
from tiphys.store.postgres import connection as postgres_connection
from tiphys.store.postgres.connection import Pool, borrowed, open_pool, open_reading_pool, seconds_for
from tiphys.store.postgres.reader import SIZE, PostgresReader
from tiphys.store.records import Stream, StreamInfo
from tiphys.store.sqlite.retention import Closed, Remover

_CLOSED = f"""
    SELECT key, origin, namespace, name, version, head, summary, closed_at, id, {SIZE} FROM streams
    WHERE closed AND (closed_at, id) > ($1, $2) AND origin <> 'damaged' {{}} ORDER BY closed_at, id LIMIT 100
"""
_SIZES = f"SELECT namespace, sum({SIZE})::bigint FROM streams WHERE origin <> 'damaged' GROUP BY namespace"


class PostgresRemover(Remover):
    reader: PostgresReader

    def __init__(self, pool: Pool, database: Database) -> None:
        self._pool, self._database, self.reader = pool, database, PostgresReader(pool, database)

    async def sizes(self) -> dict[str, int]:
        return dict(await self.reader.query(_SIZES, seconds=postgres_connection.WHOLE_LOG_SECONDS))

    async def closed_after(self, time: int, number: int, namespace: str | None) -> list[Closed]:
        condition, values = ("", ()) if namespace is None else ("AND namespace = $3", (namespace,))
        rows = await self.reader.query(_CLOSED.format(condition), time, number, *values)
        return [
            Closed(StreamInfo(Stream(*identity), version, head, True, summary), closed_at, id, size)
            for *identity, version, head, summary, closed_at, id, size in rows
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
