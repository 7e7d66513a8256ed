"""Who holds each shard. A row here is the fence that appends, and writes to the board, are checked against.

Each change is one statement, so a process that is paused holds no lock.
"""

from collections.abc import Collection
from typing import NamedTuple

from tiphys.store.address import Database
from tiphys.store.postgres.connection import Pool, borrowed

_TAKE = "UPDATE shards SET holder = $2, serial = 0 WHERE number = $1 AND holder = ''"
_FREE = "UPDATE shards SET holder = '' WHERE number = $1 AND holder = $2"
_IDENTITY = """
    SELECT name, CASE WHEN EXISTS (SELECT FROM shards WHERE era IS NOT NULL) THEN '' ELSE predecessor END FROM identity
"""
_SIZE = "SELECT pg_total_relation_size('events') + pg_total_relation_size('streams') + pg_total_relation_size('ledger')"


class Identity(NamedTuple):
    name: str
    predecessor: str  # That of the SQLite log which it was migrated from, until it has been served itself.


class Shard(NamedTuple):
    holder: str  # Empty if it is free.
    era: str | None  # In which it was last served.
    has_posted: bool  # Whether its latest holder has written to the board.


class Sharing:
    def __init__(self, pool: Pool, database: Database) -> None:
        self._pool, self._database = pool, database

    async def identity(self) -> Identity:
        async with borrowed(self._pool, self._database) as connection:
            [row] = await connection.fetch(_IDENTITY)
        return Identity(*row)

    async def ensure(self, count: int) -> None:
        await self._run("INSERT INTO shards (number) SELECT generate_series(0, $1 - 1) ON CONFLICT DO NOTHING", count)

    async def shards(self) -> dict[int, Shard]:
        async with borrowed(self._pool, self._database) as connection:
            rows = await connection.fetch("SELECT number, holder, era, serial > 0 FROM shards")
        return {number: Shard(*rest) for number, *rest in rows}

    async def take(self, numbers: Collection[int], holder: str) -> None:
        """Those that are still free. One at a time, since a commit locks many rows, in an order of its own."""
        for number in numbers:
            await self._run(_TAKE, number, holder)

    async def free(self, numbers: Collection[int], holder: str) -> None:
        for number in numbers:
            await self._run(_FREE, number, holder)

    async def begin_era(self, number: int, holder: str, era: str) -> None:
        await self._run("UPDATE shards SET era = $3 WHERE number = $1 AND holder = $2", number, holder, era)

    async def size(self) -> int:
        async with borrowed(self._pool, self._database) as connection:
            return int(await connection.fetchval(_SIZE))

    async def _run(self, statement: str, *values: object) -> None:
        async with borrowed(self._pool, self._database) as connection:
            await connection.execute(statement, *values)
