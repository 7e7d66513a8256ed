"""The copy of the last good ConfigMap, as one row that every replica writes."""

from tiphys.store.address import PostgresUrl
from tiphys.store.capabilities import ConfigCopy, SavedConfig
from tiphys.store.postgres.connection import Pool, borrowed

SAVE = """
    INSERT INTO config_copy (data, version) VALUES ($1, $2)
    ON CONFLICT (is_the_one) DO UPDATE SET data = $1, version = $2 WHERE config_copy.version <= $3
"""


class PostgresConfigCopy(ConfigCopy):
    def __init__(self, pool: Pool, database: PostgresUrl) -> None:
        self._pool = pool
        self._database = database

    async def load(self) -> SavedConfig | None:
        async with borrowed(self._pool, self._database) as connection:
            row = await connection.fetchrow("SELECT data, version FROM config_copy")
        return SavedConfig(*row) if row else None

    async def save(self, saved: SavedConfig, newest_known: int) -> None:
        async with borrowed(self._pool, self._database) as connection:
            await connection.execute(SAVE, *saved, newest_known)
