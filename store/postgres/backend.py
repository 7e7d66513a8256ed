"""The `Backend` of a PostgreSQL log, and the `LogServer` capability that comes with it."""

import contextlib
from collections.abc import AsyncIterator, Iterable, Sequence

from tiphys.store.address import PostgresUrl
from tiphys.store.capabilities import Coordinator, LockTable, LogFile, LogIdentity, LogServer, MigrationResult
from tiphys.store.cursor import LedgerCursor
from tiphys.store.errors import writer_lock_taken
from tiphys.store.index.interface import IndexWriter
from tiphys.store.interface import Backend, Reader, Remover, Writer
from tiphys.store.postgres.advisory_locks import locked
from tiphys.store.postgres.config_copy import PostgresConfigCopy
from tiphys.store.postgres.connection import WHOLE_LOG_SECONDS, borrowed, open_pool, open_reading_pool
from tiphys.store.postgres.cursor import open_postgres_cursor
from tiphys.store.postgres.lock_table import PostgresLockTable
from tiphys.store.postgres.migrate import migrate_log
from tiphys.store.postgres.reader import open_postgres_reader
from tiphys.store.postgres.retention import PostgresRemover
from tiphys.store.postgres.shards import PostgresShardTable
from tiphys.store.postgres.writer import PostgresWriter

_HAS_STREAMS_OF = "SELECT 1 FROM streams WHERE origin = $1 LIMIT 1"
_IDENTITY = """
    SELECT name, CASE WHEN EXISTS (SELECT FROM shards WHERE era IS NOT NULL) THEN '' ELSE predecessor END FROM identity
"""
_SIZE = (
    "SELECT sum(pg_total_relation_size(name)) FROM unnest('{events,streams,ledger,index_entries}'::regclass[]) AS name"
)


class PostgresBackend(Backend):
    def __init__(self, database: PostgresUrl) -> None:
        self.address = self._database = database
        self.server = PostgresServer(database)

    def canonical_name(self) -> str:
        return str(self._database)

    def open_reader(self, patient: bool = False) -> contextlib.AbstractAsyncContextManager[Reader]:
        return open_postgres_reader(self._database, patient)

    @contextlib.asynccontextmanager
    async def open_writer(self) -> AsyncIterator[Writer]:
        async with open_pool(self._database) as pool:
            yield PostgresWriter(pool, self._database)

    @contextlib.asynccontextmanager
    async def open_index_writer(self) -> AsyncIterator[IndexWriter]:
        async with open_reading_pool(self._database):  # A writer alone would create the log.
            pass
        async with open_pool(self._database) as pool:
            yield PostgresWriter(pool, self._database)

    @contextlib.asynccontextmanager
    async def open_remover(self, dry_run: bool) -> AsyncIterator[Remover]:
        async with contextlib.AsyncExitStack() as stack:
            # First: a writer would create the log.
            pool = await stack.enter_async_context(open_reading_pool(self._database))
            if not dry_run:
                await stack.aclose()
                pool = await stack.enter_async_context(open_pool(self._database))
            yield PostgresRemover(pool, self._database)

    def open_cursor(self) -> contextlib.AbstractAsyncContextManager[LedgerCursor]:
        return open_postgres_cursor(self._database)

    @contextlib.asynccontextmanager
    async def sole_writer(self, origin: str) -> AsyncIterator[None]:
        async with locked(self._database, [f"the {origin} writer"]) as was_free:
            if not was_free:
                raise writer_lock_taken(self, origin)
            yield

    @contextlib.asynccontextmanager
    async def lock_streams(self, keys: Sequence[str]) -> AsyncIterator[None]:
        async with locked(self._database, keys):
            yield

    async def has_streams_of(self, origin: str) -> bool:
        async with open_postgres_reader(self._database) as reader:
            return bool(await reader.query(_HAS_STREAMS_OF, origin, seconds=WHOLE_LOG_SECONDS))


class PostgresServer(LogServer):
    def __init__(self, database: PostgresUrl) -> None:
        self._database = database

    def coordinator(self, writer: Writer) -> Coordinator:
        assert isinstance(writer, PostgresWriter)
        return PostgresCoordinator(writer, self._database)

    async def migrate_from(self, source: LogFile, origins: Iterable[str], allow_damage: bool) -> MigrationResult:
        return await migrate_log(source.path, self._database, origins, allow_damage)


class PostgresCoordinator(Coordinator):
    def __init__(self, writer: PostgresWriter, database: PostgresUrl) -> None:
        self._writer = writer
        self._database = database
        self.shard_table = PostgresShardTable(writer.pool, database)
        self.config_copy = PostgresConfigCopy(writer.pool, database)

    def lock_table(self, holder: str, era: str) -> LockTable:
        return PostgresLockTable(self._writer.pool, self._database, holder, era)

    def fenced_writer(self, shard: int, holder: str) -> Writer:
        return self._writer.fenced(shard, holder)

    async def identity(self) -> LogIdentity:
        async with borrowed(self._writer.pool, self._database) as connection:
            [row] = await connection.fetch(_IDENTITY)
        return LogIdentity(*row)

    async def size_on_disk(self) -> int:
        async with borrowed(self._writer.pool, self._database) as connection:
            return int(await connection.fetchval(_SIZE))
