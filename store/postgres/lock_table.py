"""The lock table through which replicas share semaphores and mutexes. Its name in the schema is `board`."""

import itertools
from collections.abc import Mapping

from tiphys.store.address import PostgresUrl
from tiphys.store.capabilities import LockRow, LockTable
from tiphys.store.errors import Fenced
from tiphys.store.postgres.connection import Pool, borrowed

_POSTED = "SELECT key, body, answer, posted FROM board WHERE posted > $1 ORDER BY arrival"
_ANSWERED = "SELECT key, body, answer, answered FROM board WHERE answered > $1 AND answer != ''"


class PostgresLockTable(LockTable):
    """As one holder writes it, in one era."""

    def __init__(self, pool: Pool, database: PostgresUrl, holder: str, era: str) -> None:
        self._pool = pool
        self._database = database
        self._holder = holder
        self._era = era
        self._serials = itertools.count(1)

    async def post(self, shard: int, bodies: Mapping[str, str | None], whole: bool) -> None:
        await self._write("board_post", shard, bodies, whole)

    async def answer(self, shard: int, answers: Mapping[str, str], seen: int) -> None:
        await self._write("board_answer", shard, answers, seen)

    async def posted_since(self, mark: int) -> list[LockRow]:
        return await self._read(_POSTED, mark)

    async def answered_since(self, mark: int) -> list[LockRow]:
        return await self._read(_ANSWERED, mark)

    async def _write(self, function: str, shard: int, texts: Mapping[str, str | None], last: object) -> None:
        values = shard, self._holder, next(self._serials), self._era, list(texts), list(texts.values()), last
        async with borrowed(self._pool, self._database) as connection:
            is_written = await connection.fetchval(f"SELECT {function}($1, $2, $3, $4, $5, $6, $7)", *values)
        if not is_written:
            raise Fenced(f"{self._holder} no longer holds shard {shard} of the log {self._database}")

    async def _read(self, query: str, mark: int) -> list[LockRow]:
        async with borrowed(self._pool, self._database) as connection:
            return [LockRow(*row) for row in await connection.fetch(query, mark)]
