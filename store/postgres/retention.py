"""Finding and deleting closed streams in PostgreSQL."""

from tiphys.store.address import PostgresUrl
from tiphys.store.interface import ClosedStream, Remover
from tiphys.store.postgres import connection as postgres_connection
from tiphys.store.postgres.connection import Pool, borrowed, seconds_for
from tiphys.store.postgres.reader import SIZE, PostgresReader
from tiphys.store.records import Stream, StreamInfo

_CLOSED = f"""
    SELECT key, origin, namespace, name, version, head, summary, closed_at, id, {SIZE} FROM streams
    WHERE closed AND (closed_at, id) > ($1, $2) AND origin <> 'damaged' {{}} ORDER BY closed_at, id LIMIT 100
"""
_SIZES = f"SELECT namespace, sum({SIZE})::bigint FROM streams WHERE origin <> 'damaged' GROUP BY namespace"


class PostgresRemover(Remover):
    reader: PostgresReader

    def __init__(self, pool: Pool, database: PostgresUrl) -> None:
        self._pool = pool
        self._database = database
        self.reader = PostgresReader(pool, database)

    async def sizes(self) -> dict[str, int]:
        return dict(await self.reader.query(_SIZES, seconds=postgres_connection.WHOLE_LOG_SECONDS))

    async def closed_after(self, time: int, number: int, namespace: str | None) -> list[ClosedStream]:
        condition = "" if namespace is None else "AND namespace = $3"
        values = () if namespace is None else (namespace,)
        rows = await self.reader.query(_CLOSED.format(condition), time, number, *values)
        return [
            ClosedStream(StreamInfo(Stream(*identity), version, head, True, summary), closed_at, id, size)
            for *identity, version, head, summary, closed_at, id, size in rows
        ]

    async def remove(self, infos: list[StreamInfo]) -> list[StreamInfo]:
        keys = [info.stream.key for info in infos]
        heads = [info.head for info in infos]
        seconds = seconds_for(sum(info.version for info in infos))
        async with borrowed(self._pool, self._database) as connection:
            removed = await connection.fetchval("SELECT remove_streams($1, $2)", keys, heads, timeout=seconds)
        return [info for info in infos if info.stream.key in removed]
