"""The copy of the last good ConfigMap, as one row that every replica writes."""

from tiphys.store.address import Database
from tiphys.store.config_copy import Kept
from tiphys.store.postgres.connection import Pool, borrowed

SAVE = """
    INSERT INTO config_copy (data, version) VALUES ($1, $2)
    ON CONFLICT (is_the_one) DO UPDATE SET data = $1, version = $2 WHERE config_copy.version <= $3
"""


class PostgresConfigCopy:
    def __init__(self, pool: Pool, database: Database) -> None:
        self._pool, self._database = pool, database

    async def load(self) -> Kept | None:
        async with borrowed(self._pool, self._database) as connection:
            row = await connection.fetchrow("SELECT data, version FROM config_copy")
        return Kept(*row) if row else None

    async def save(self, kept: Kept, newest_known: int) -> None:
        async with borrowed(self._pool, self._database) as connection:
            await connection.execute(SAVE, *kept, newest_known)
