"""The ledger's cursor in a SQLite log."""

import contextlib
from collections.abc import AsyncIterator, Iterable, Sequence
from pathlib import Path
from typing import Any

import aiosqlite
import anyio

from tiphys.store.cursor import LedgerCursor, Statement
from tiphys.store.sqlite.connection import for_writing, transaction, translate_errors


@contextlib.asynccontextmanager
async def open_sqlite_cursor(path: Path) -> AsyncIterator[LedgerCursor]:
    async with for_writing(path) as connection:
        with translate_errors(path):
            # No append then waits for our fsync. A move that a power cut undoes is only made again.
            await connection.execute("PRAGMA synchronous=NORMAL")
        yield _SqliteCursor(connection, path)


class _SqliteCursor(LedgerCursor):
    def __init__(self, connection: aiosqlite.Connection, path: Path) -> None:
        self._connection = connection
        self._path = path

    async def _query(self, query: str, *values: object) -> Iterable[Any]:
        with translate_errors(self._path):
            return await self._connection.execute_fetchall(query, {str(n): each for n, each in enumerate(values, 1)})

    async def _commit(self, statements: Sequence[Statement]) -> None:
        with anyio.CancelScope(shield=True), translate_errors(self._path):
            async with transaction(self._connection):
                for statement, values in statements:
                    await self._query(statement, *values)
