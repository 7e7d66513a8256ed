"""The ledger's cursor in a PostgreSQL log."""

import contextlib
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import Any

from tiphys.store.address import PostgresUrl
from tiphys.store.cursor import LedgerCursor, Statement
from tiphys.store.postgres.connection import Pool, borrowed, open_pool


@contextlib.asynccontextmanager
async def open_postgres_cursor(database: PostgresUrl) -> AsyncIterator[LedgerCursor]:
    async with open_pool(database) as pool:
        yield _PostgresCursor(pool, database)


class _PostgresCursor(LedgerCursor):
    def __init__(self, pool: Pool, database: PostgresUrl) -> None:
        self._pool = pool
        self._database = database

    async def _query(self, query: str, *values: object) -> Iterable[Any]:
        async with borrowed(self._pool, self._database) as connection:
            return await connection.fetch(query, *values)

    async def _commit(self, statements: Sequence[Statement]) -> None:
        async with borrowed(self._pool, self._database) as connection:  # A failure drops it, and the transaction.
            # The next leader must not wait for the row locks of one that is paused.
            await connection.execute("BEGIN; SET LOCAL idle_in_transaction_session_timeout = '5s'")
            for statement, values in statements:
                await connection.execute(statement, *values)
            await connection.execute("COMMIT")
