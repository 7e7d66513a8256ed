"""The table of who holds each shard.

Each change is one statement, so a process that is paused holds no lock.
"""

from collections.abc import Collection

from tiphys.store.address import PostgresUrl
from tiphys.store.capabilities import ShardRow, ShardTable
from tiphys.store.postgres.connection import Pool, borrowed

_TAKE = "UPDATE shards SET holder = $2, serial = 0 WHERE number = $1 AND holder = ''"
_FREE = "UPDATE shards SET holder = '' WHERE number = $1 AND holder = $2"


class PostgresShardTable(ShardTable):
    def __init__(self, pool: Pool, database: PostgresUrl) -> None:
        self._pool = pool
        self._database = database

    async def ensure(self, count: int) -> None:
        await self._run("INSERT INTO shards (number) SELECT generate_series(0, $1 - 1) ON CONFLICT DO NOTHING", count)

    async def shards(self) -> dict[int, ShardRow]:
        async with borrowed(self._pool, self._database) as connection:
            rows = await connection.fetch("SELECT number, holder, era, serial > 0 FROM shards")
        return {number: ShardRow(*rest) for number, *rest in rows}

    async def take(self, numbers: Collection[int], holder: str) -> None:
        """One at a time, since a commit locks many rows, in an order of its own."""
        for number in numbers:
            await self._run(_TAKE, number, holder)

    async def free(self, numbers: Collection[int], holder: str) -> None:
        for number in numbers:
            await self._run(_FREE, number, holder)

    async def begin_era(self, number: int, holder: str, era: str) -> None:
        await self._run("UPDATE shards SET era = $3 WHERE number = $1 AND holder = $2", number, holder, era)

    async def _run(self, statement: str, *values: object) -> None:
        async with borrowed(self._pool, self._database) as connection:
            await connection.execute(statement, *values)
