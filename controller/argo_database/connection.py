"""Transactions on a database that may be down, with credentials that may change."""

import asyncio
import logging
import os
import ssl
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import aiomysql
import asyncpg
from sqlalchemy import Connection
from sqlalchemy.exc import DataError, DBAPIError, SQLAlchemyError
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from tiphys.controller.argo_database.settings import DatabaseSettings, MySql, PostgreSql, SecretKey
from tiphys.controller.service.runtime import RetryableError, TerminalError
from tiphys.store.postgres.tls import verifying_context

CONNECTIONS = 4
CONNECT_SECONDS = 5
TRANSACTION_SECONDS = 60.0  # After this, the server counts as gone.

# The SQLSTATE classes for data that will never be accepted, and for a transaction that lost to another.
_BAD_DATA = ("22", "23", "54")
_CONFLICT = "40"
_MYSQL_BAD_DATA = (1153, 1292, 3140, 3157, 4025)
_MYSQL_CONFLICT = (1205, 1213)
_MYSQL_OFFERS_TLS = 1 << 11
_ERRORS = (SQLAlchemyError, OSError, asyncpg.PostgresError, asyncpg.InterfaceError, aiomysql.Error, RetryableError)

T = TypeVar("T")
ReadSecret = Callable[[SecretKey], Awaitable[str]]  # Raises `RetryableError`.

logger = logging.getLogger(__name__)


class Database:
    """A pool of connections to the database that one key of the ConfigMap names."""

    def __init__(
        self, key: str, settings: DatabaseSettings, read_secret: ReadSecret, prepare: Callable[[Connection], None]
    ) -> None:
        """`prepare` sees to the schema. It runs before the first transaction, and again after a failure."""
        self.fault = ""  # Of the latest attempt.
        self._key = key
        self._settings = settings
        self._read_secret = read_secret
        self._prepare = prepare
        self._is_prepared = False
        self._preparing = asyncio.Lock()
        self._engine = self._new_engine()
        self._running = set[asyncio.Task[Any]]()

    def _new_engine(self) -> AsyncEngine:
        pool = self._settings.connection_pool
        most = min(pool.max_open_conns or CONNECTIONS, CONNECTIONS)
        idle = min(pool.max_idle_conns or most, most)
        return create_async_engine(
            "postgresql+asyncpg://" if self._settings.postgresql else "mysql+aiomysql://",
            async_creator=self._connect,
            pool_size=idle,
            max_overflow=most - idle,
            pool_recycle=pool.lifetime_seconds or -1,
            pool_pre_ping=True,
            hide_parameters=True,
        )

    async def run(self, work: Callable[[Connection], T], serializable: bool = False) -> T:
        """In one transaction. Raises `TerminalError` for data that is refused, or `RetryableError`."""
        # A task of its own, since anyio would cancel the driver's clean-up too.
        task = asyncio.create_task(self._run(work, serializable))
        self._running.add(task)
        task.add_done_callback(self._forget)
        return await asyncio.shield(task)

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled():
            task.exception()

    async def is_reachable(self) -> bool:
        if self.fault or not self._is_prepared:
            try:
                await self.run(lambda _: None)
            except (RetryableError, TerminalError):
                return False
        return True

    async def close(self) -> None:
        for task in list(self._running):
            task.cancel()
        await self._engine.dispose()

    async def _run(self, work: Callable[[Connection], T], serializable: bool) -> T:
        try:
            async with asyncio.timeout(TRANSACTION_SECONDS), self._engine.connect() as connection:
                async with self._preparing:
                    if not self._is_prepared:
                        await connection.run_sync(self._prepare)
                        await connection.commit()
                        self._is_prepared = True
                if serializable:
                    await connection.execution_options(isolation_level="SERIALIZABLE")
                result = await connection.run_sync(work)
                await connection.commit()
        except _ERRORS as error:
            raise self._translated(error) from error
        if self.fault:
            logger.info("the database of %s is in use again", self._key)
        self.fault = ""
        return result

    def _translated(self, error: Exception) -> Exception:
        cause = error.orig if isinstance(error, DBAPIError) and error.orig else error
        # Later lines quote the data.
        text = (str(cause).partition("\n")[0] or "it did not answer in time")[:300]
        state = str(getattr(cause, "sqlstate", "") or "")[:2]
        number = cause.args[0] if cause.args else None
        if isinstance(error, DataError) or state in _BAD_DATA or number in _MYSQL_BAD_DATA:
            return TerminalError(f"the database of {self._key} refuses it: {text}")
        fault = f"the database of {self._key} cannot be used: {text}"
        if state != _CONFLICT and number not in _MYSQL_CONFLICT:
            if fault != self.fault:
                logger.warning("%s", fault)
            self.fault = fault
            self._is_prepared = False
        return RetryableError(fault)

    async def _connect(self) -> Any:
        """The Secrets are read each time, so a new password needs no restart."""
        settings, server = self._settings, self._settings.server
        assert server
        if settings.refusal:
            raise RetryableError(f"Tiphys does not support {settings.refusal}")
        user = await self._read_secret(server.user_name_secret)
        if isinstance(server, PostgreSql) and server.aws_rds_token.enabled:
            password = await asyncio.to_thread(_rds_token, server, user)
        else:
            password = await self._read_secret(server.password_secret)
        async with asyncio.timeout(settings.connection_timeout_seconds or CONNECT_SECONDS):
            if isinstance(server, PostgreSql):
                return await _connect_to_postgresql(server, user, password)
            return await _connect_to_mysql(server, user, password)


def _address(server: PostgreSql | MySql) -> tuple[str, int]:
    """Argo also takes the port as part of the host."""
    host, colon, port = server.host.rpartition(":")
    if colon and port.isdecimal() and not server.port and (":" not in host or host.endswith("]")):
        return host.strip("[]"), int(port)
    return server.host.strip("[]") or "localhost", server.port or (5432 if isinstance(server, PostgreSql) else 3306)


async def _connect_to_postgresql(server: PostgreSql, user: str, password: str) -> Any:
    host, port = _address(server)
    # Without `ssl`, Argo 4.1 disables TLS, but Argo 3 prefers it, and a server may insist on it.
    mode = (server.ssl and server.ssl_mode) or "prefer"
    # As with Argo's driver, the system's authorities stand in for a missing PGSSLROOTCERT.
    by_system = mode.startswith("verify") and os.environ.get("PGSSLROOTCERT", "system") == "system"
    tls: Any = verifying_context(os.environ, checks_name=mode == "verify-full") if by_system else mode
    return await asyncpg.connect(
        host=host, port=port, user=user, password=password, database=server.database, ssl=tls, statement_cache_size=0
    )


async def _connect_to_mysql(server: MySql, user: str, password: str) -> Any:
    host, port = _address(server)
    mode = server.options.get("tls", "false")
    tls = None if mode == "false" else ssl.create_default_context()
    if tls and mode != "true":
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    # As with Argo's driver, the operator writes each value as SQL.
    assignments = ", ".join(f"{name} = {value}" for name, value in server.variables.items())
    connection = (_TlsOnlyConnection if tls and mode != "preferred" else aiomysql.Connection)(
        host=host,
        port=port,
        user=user,
        password=password.encode().decode("latin-1"),  # The driver sends it as Latin-1.
        db=server.database,
        charset="utf8mb4",
        ssl=tls,
        init_command=f"SET {assignments}" if assignments else None,
    )
    await connection._connect()
    return connection


class _TlsOnlyConnection(aiomysql.Connection):  # type: ignore[misc]
    """The driver would log in without TLS if the server, or someone in between, does not offer it."""

    async def _request_authentication(self) -> None:
        if not self.server_capabilities & _MYSQL_OFFERS_TLS:
            raise ConnectionError("the server does not offer TLS")
        await super()._request_authentication()


def _rds_token(server: PostgreSql, user: str) -> str:
    import botocore.exceptions
    import botocore.session

    if not server.ssl:
        raise RetryableError("awsRDSToken needs ssl: true")
    try:
        client = botocore.session.get_session().create_client("rds", region_name=server.aws_rds_token.region or None)
        return str(client.generate_db_auth_token(*_address(server), user))
    except (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError) as error:
        raise RetryableError(f"awsRDSToken: {error}") from error
