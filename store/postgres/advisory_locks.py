"""Advisory locks that last as long as their process, on a connection of their own."""

import asyncio
import contextlib
import hashlib
from collections.abc import AsyncIterator, Sequence

import anyio

from tiphys.store.address import PostgresUrl
from tiphys.store.errors import LogError
from tiphys.store.postgres.connection import Pool, bare_pool, borrowed

CHECK_SECONDS = 1.0

# Locks are per database, and each schema may hold a log.
_NUMBER = "({} # ('x' || left(md5(current_schema()), 14))::bit(56)::bigint)"
_TAKE = f"SELECT coalesce(bool_and(pg_try_advisory_lock({_NUMBER.format('n')})), true) FROM unnest($1::bigint[]) AS n"
IS_HELD = f"""
    SELECT EXISTS (
        SELECT FROM pg_locks
        WHERE locktype = 'advisory' AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
            AND objsubid = 1 AND (classid::bigint << 32 | objid::bigint) = {_NUMBER.format("$1::bigint")}
    )
"""


def number_of(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:7])


@contextlib.asynccontextmanager
async def locked(database: PostgresUrl, names: Sequence[str]) -> AsyncIterator[bool]:
    """Whether they were free. A restart of the server drops them, so they are then taken again."""
    numbers = list(map(number_of, names))
    async with bare_pool(database) as pool:
        async with borrowed(pool, database, is_first=True) as connection:
            were_free = await connection.fetchval(_TAKE, numbers)
        keeping = asyncio.create_task(
            _keep_locked(pool, database, numbers)
        )  # A task group would wrap the caller's errors.
        try:
            yield were_free
        finally:
            keeping.cancel()


async def _keep_locked(pool: Pool, database: PostgresUrl, numbers: list[int]) -> None:
    """The pool lends the connection that was returned last, and a session may take its own lock again."""
    while True:
        await anyio.sleep(CHECK_SECONDS)
        with contextlib.suppress(LogError):
            async with borrowed(pool, database) as connection:
                await connection.fetchval(_TAKE, numbers)
