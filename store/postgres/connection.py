"""Opening a PostgreSQL log: recognising it, migrating it, and borrowing connections that may break at any moment."""

import contextlib
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Any

import asyncpg
from asyncpg.pool import PoolConnectionProxy

from tiphys.migrations import migration_scripts
from tiphys.store.address import PostgresUrl
from tiphys.store.errors import LogError, LogUnavailable, unsupported_schema
from tiphys.store.postgres.errors import translate_errors
from tiphys.store.postgres.tls import with_system_authorities

if TYPE_CHECKING:
    Pool = asyncpg.Pool[asyncpg.Record]
    Connection = PoolConnectionProxy[asyncpg.Record]
else:
    Pool = asyncpg.Pool
    Connection = PoolConnectionProxy

CONNECTIONS = 4
MIN_SERVER_VERSION = 13
LOCK_WAIT_SECONDS = 5.0
TIMEOUT_SECONDS = 10.0  # After this, a server counts as gone.
WHOLE_LOG_SECONDS = 600.0  # The same, for a statement whose work grows with the log.

_RECORDS_PER_SECOND = 2000
_MIGRATION_LOCK = 0x54495048  # "TIPH"
# Whatever the server's defaults are. The keepalives end the locks of a client whose machine has died.
_SESSION = """
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') <> 'remote_apply';
    SET default_transaction_isolation = 'read committed';
    SET lock_timeout = {lock_wait};
    SET tiphys.schema = {schema};
    SET jit = off;
    SET tcp_keepalives_idle = 10;
    SET tcp_keepalives_interval = 5;
    SET tcp_keepalives_count = 3;
"""
# What an extension has put there does not make a schema another program's.
_TABLES = """
    SELECT relname FROM pg_class
    WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = current_schema())
        AND relkind IN ('r', 'p', 'v', 'm', 'f')
        AND NOT EXISTS (
            SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = pg_class.oid AND deptype = 'e'
        )
"""


def migrations() -> dict[int, str]:
    return migration_scripts("postgresql")


def seconds_for(records: int) -> float:
    return TIMEOUT_SECONDS + records / _RECORDS_PER_SECOND


@contextlib.asynccontextmanager
async def open_pool(database: PostgresUrl) -> AsyncIterator[Pool]:
    """Create the log if the database is empty, and migrate it if it is old."""
    async with bare_pool(database) as pool:
        async with borrowed(pool, database, is_first=True) as connection:
            if await _schema_version(connection, database) < max(migrations()):
                await _migrate(connection, database)
        yield pool


@contextlib.asynccontextmanager
async def open_reading_pool(database: PostgresUrl) -> AsyncIterator[Pool]:
    """It needs no privilege but SELECT."""
    async with bare_pool(database) as pool:
        async with borrowed(pool, database, is_first=True) as connection:
            if not await _schema_version(connection, database):
                raise LogError(f"the log {database} is empty")
        yield pool


@contextlib.asynccontextmanager
async def bare_pool(database: PostgresUrl) -> AsyncIterator[Pool]:
    """It connects only when it is asked for a connection."""
    if not database.is_well_formed:
        raise LogError(
            "the log's URL is not of the form postgresql://USER:PASSWORD@HOST:PORT/DATABASE?NAME=VALUE; "
            "percent-encode any of @ / ? # & [ ] or a space in a password"
        )
    pool = await asyncpg.create_pool(
        database.url,
        min_size=0,
        max_size=CONNECTIONS,
        connect=_connect,
        init=_set_up,
        reset=_skip_reset,
        timeout=TIMEOUT_SECONDS,
        command_timeout=TIMEOUT_SECONDS,
    )
    try:
        yield pool
    finally:
        pool.terminate()  # Closing would wait for a server that may be silent.


@contextlib.asynccontextmanager
async def borrowed(pool: Pool, database: PostgresUrl, is_first: bool = False) -> AsyncIterator[Connection]:
    """After any failure the connection is dropped: its server may be silent, or no longer the primary."""
    try:
        with translate_errors(database):
            connection = await pool.acquire()
    except LogError as error:
        if is_first or isinstance(error, LogUnavailable):
            raise
        raise LogUnavailable(str(error)) from error  # It let us in before, so someone may be changing a password.
    with translate_errors(database):
        try:
            yield connection
        except BaseException:
            with contextlib.suppress(asyncpg.InterfaceError):  # One that has broken is back in the pool already.
                connection.terminate()
            raise
        await pool.release(connection)


async def _connect(*arguments: Any, **options: Any) -> "asyncpg.Connection[asyncpg.Record]":
    try:
        url, tls = with_system_authorities(*arguments)
        connection: asyncpg.Connection[asyncpg.Record] = await asyncpg.connect(url, **options, **tls)
    except (ValueError, OverflowError, IndexError) as error:
        if isinstance(error, asyncpg.InterfaceError | OSError):
            raise
        # Such a message may quote any part of the URL.
        raise LogError("the log's URL has a host, a port or a parameter that is not valid") from None
    return connection


async def _set_up(connection: "asyncpg.Connection[asyncpg.Record]") -> None:
    try:
        await connection.execute(_SESSION.format(lock_wait=int(LOCK_WAIT_SECONDS * 1000), schema=max(migrations())))
    except BaseException:
        connection.terminate()  # The pool would close it politely, and wait for a silent server.
        raise


async def _skip_reset(_: object) -> None:
    """The pool's own reset would cost a round trip for each statement, and undo the session's settings."""


async def _schema_version(connection: Connection, database: PostgresUrl) -> int:
    settings = connection.get_settings()
    if (release := connection.get_server_version().major) < MIN_SERVER_VERSION:
        raise LogError(f"{database} runs PostgreSQL {release}, and a log needs {MIN_SERVER_VERSION} or later")
    if settings.server_encoding != "UTF8":
        raise LogError(f"{database} has the encoding {settings.server_encoding}, and a log needs UTF8")
    if not (tables := {name for (name,) in await connection.fetch(_TABLES)}):
        return 0
    if "tiphys_migrations" not in tables:
        raise LogError(f"{database} is a database, but not a Tiphys log: it has the table {min(tables)!r}")
    version = int(await connection.fetchval("SELECT coalesce(max(number), 0) FROM tiphys_migrations"))
    if version and version not in (supported := migrations()):
        raise unsupported_schema(database, version, supported)
    return version


async def _migrate(connection: Connection, database: PostgresUrl) -> None:
    """All in one transaction, so that writers starting together migrate once. The server ends it if we are paused."""
    await connection.execute(f"""
        BEGIN;
        SET LOCAL idle_in_transaction_session_timeout = {int(LOCK_WAIT_SECONDS * 1000)};
        SELECT pg_advisory_xact_lock({_MIGRATION_LOCK}, 0)
    """)
    applied = await _schema_version(connection, database)
    await connection.execute("CREATE TABLE IF NOT EXISTS tiphys_migrations (number integer PRIMARY KEY)")
    for number, script in migrations().items():
        if number <= applied:
            continue
        await connection.execute(script, timeout=WHOLE_LOG_SECONDS)
        await connection.execute("INSERT INTO tiphys_migrations VALUES ($1)", number)
    await connection.execute("COMMIT")
