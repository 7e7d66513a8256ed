"""Opening a SQLite log: recognising it, migrating it, and translating its errors."""

import contextlib
import os
import sqlite3
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any

import aiosqlite
import anyio

from tiphys.migrations import migration_scripts
from tiphys.store.errors import IsAnExport, LogCorrupt, LogError, LogFull, LogUnavailable, NotALog, unsupported_schema
from tiphys.store.export import looks_like_export
from tiphys.store.sqlite.volume import is_full

APPLICATION_ID = 0x54495048  # "TIPH"
LOCK_WAIT_SECONDS = 5.0
READER_CACHE_KIB = 16 << 10
# The write-ahead log outgrows this only during a long read or a large commit, and is then cut back.
WAL_LIMIT_BYTES = 8 << 20
FIRST_WITH_SIZES = 4
FIRST_WITH_INDEX = 5

_DEFINITIONS = "SELECT sql FROM sqlite_schema WHERE name NOT GLOB 'sqlite_*'"
_TRANSIENT = {sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_PROTOCOL}
_MAY_MEAN_FULL = {sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN}
_CALLERS_FAULT = {sqlite3.SQLITE_TOOBIG, sqlite3.SQLITE_INTERRUPT}
_INACCESSIBLE = {sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_PERM}


class _Cursor(sqlite3.Cursor):
    def fetchall(self) -> list[Any]:
        """A query that fails part way stays open otherwise, and its connection then never sees another commit."""
        try:
            return super().fetchall()
        except Exception:
            self.close()
            raise


class _Connection(sqlite3.Connection):
    def execute(self, statement: str, values: Any = (), /) -> sqlite3.Cursor:
        return self.cursor(_Cursor).execute(statement, values)


@contextlib.contextmanager
def translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_FULL or (code in _MAY_MEAN_FULL and is_full(path)):
            raise LogFull(f"cannot use the log {path}: database or disk is full") from error
        if code in _CALLERS_FAULT or isinstance(error, sqlite3.ProgrammingError):
            raise LogError(f"cannot use the log {path}: {error}") from error
        if code in _TRANSIENT:
            raise LogUnavailable(f"cannot use the log {path}: {error}") from error
        if code in _INACCESSIBLE:
            raise LogError(f"cannot open the log {path}: {error}") from error
        if code == sqlite3.SQLITE_NOTADB:
            raise _not_a_database(path) from error
        raise LogCorrupt(f"the log {path} is corrupt: {str(error)[:200]!r}") from error
    except UnicodeDecodeError as error:  # SQLite's complaint quotes the damage.
        raise LogCorrupt(f"the log {path} is corrupt: {error.object[:200]!r}") from error
    except OSError as error:
        raise LogError(f"cannot open the log {path}: {error.strerror}") from error


def _not_a_database(path: Path) -> LogError:
    """Only now may we look inside: closing a database's file would drop the locks that SQLite holds on it."""
    if path.is_fifo() or looks_like_export(path):
        return IsAnExport(f"{path} is not a database. If it is an export, it can only be read")
    return LogCorrupt(f"{path} is corrupt, or is not a Tiphys log: it is not a database")


def migrations() -> dict[int, str]:
    return migration_scripts("sqlite")


@contextlib.asynccontextmanager
async def for_reading(path: Path) -> AsyncIterator[aiosqlite.Connection]:
    async with _read_only(path) as connection:
        with translate_errors(path):
            if await _schema_version(connection, path) == 0:
                raise LogError(f"the log {path} is empty")
            # Workflows that ran together share pages, which a pass over the log would otherwise read once for each.
            await connection.execute(f"PRAGMA cache_size=-{READER_CACHE_KIB}")
        yield connection


@contextlib.asynccontextmanager
async def for_writing(path: Path) -> AsyncIterator[aiosqlite.Connection]:
    with translate_errors(path):
        _refuse_while_compacting(path)
        if path.exists():
            # Merely closing a writable connection can checkpoint, and a refused file must stay untouched.
            async with _read_only(path) as connection:
                await _schema_version(connection, path)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(mode=0o600)  # It holds specs, parameters and outputs.
    async with connect(path, "mode=rw") as connection:
        with translate_errors(path):
            await _use_wal(connection)
            await connection.execute("PRAGMA synchronous=FULL")
            await connection.execute_fetchall(f"PRAGMA journal_size_limit={WAL_LIMIT_BYTES}")
            # Some builds zero each freed page, which would make a removal write as much as it frees.
            await connection.execute_fetchall("PRAGMA secure_delete=FAST")
            await _migrate(connection, path)
        yield connection


@contextlib.asynccontextmanager
async def transaction(connection: aiosqlite.Connection) -> AsyncIterator[None]:
    """It holds the write lock from the start. The caller shields it from cancellation."""
    await connection.execute_fetchall("BEGIN IMMEDIATE")
    try:
        yield
        await connection.execute_fetchall("COMMIT")
    finally:
        if connection.in_transaction:
            await connection.execute_fetchall("ROLLBACK")


async def checkpoint(connection: aiosqlite.Connection) -> None:
    """So that the next commit can use the write-ahead log from its start. SQLite does this only after a success."""
    with contextlib.suppress(sqlite3.OperationalError):
        await connection.execute_fetchall("PRAGMA wal_checkpoint(PASSIVE)")


async def used_bytes(connection: aiosqlite.Connection) -> int:
    """The database's size, less the pages that are free to be used again."""
    [(pages, free, size)] = await connection.execute_fetchall(
        "SELECT * FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
    )
    return int((pages - free) * size)


def link_to_copy(path: Path) -> Path:
    """It exists only while a compacted copy is being put in the log's place."""
    return Path(f"{path.resolve()}-compacted")


def _refuse_while_compacting(path: Path) -> None:
    if link_to_copy(path).is_symlink():
        raise LogFull(f"the log {path} is being compacted; if that was interrupted, `tiphys prune` finishes it")


def _read_only(path: Path) -> contextlib.AbstractAsyncContextManager[aiosqlite.Connection]:
    with translate_errors(path):
        if path.is_dir():
            raise LogError(f"{path} is a folder, and a log is a file, such as {path / 'tiphys.db'}")
        if path.is_fifo():
            raise _not_a_database(path)
        _refuse_while_compacting(path)
        if not path.is_file():
            raise LogError(f"there is no log at {path}")
        if path.stat().st_size == 1:  # SQLite would take it for an empty database, and write over it.
            raise _not_a_database(path)
    # Reading a WAL database makes files beside it, which a copy on read-only storage does not allow.
    frozen = not os.access(path.parent, os.W_OK) and not Path(f"{path}-wal").exists()
    return connect(path, "immutable=1" if frozen else "mode=ro")


@contextlib.asynccontextmanager
async def connect(path: Path, options: str) -> AsyncIterator[aiosqlite.Connection]:
    with translate_errors(path):
        uri = f"{path.resolve().as_uri()}?{options}"
        connection = await aiosqlite.connect(
            uri, uri=True, isolation_level=None, timeout=LOCK_WAIT_SECONDS, factory=_Connection
        )
    try:
        yield connection
    finally:
        with anyio.CancelScope(shield=True):
            await connection.close()


async def _use_wal(connection: aiosqlite.Connection) -> None:
    """SQLite does not wait for this statement's lock, which two writers that create a log together both want."""
    deadline = anyio.current_time() + LOCK_WAIT_SECONDS
    while True:
        try:
            await connection.execute_fetchall("PRAGMA journal_mode=WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or anyio.current_time() > deadline:
                raise
        await anyio.sleep(0.01)


async def _schema_version(connection: aiosqlite.Connection, path: Path) -> int:
    query = "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version"
    [(application, version, tables)] = await connection.execute_fetchall(query)
    if tables and application != APPLICATION_ID:
        raise NotALog(f"{path} is a database, but not a Tiphys log")
    supported = migrations()
    if version > max(supported) or 0 < version < min(supported):
        if _is_flipped(version, frozenset(map(tuple, await connection.execute_fetchall(_DEFINITIONS)))):
            raise LogCorrupt(f"the log {path} is corrupt: a bit of its schema's number is flipped")
        raise unsupported_schema(path, version, supported)
    return int(version)


def _is_flipped(version: int, definitions: frozenset[tuple[str]]) -> bool:
    """Each migration must change a definition, so a newer release's log never has those of a schema that we know."""
    known = zip(migrations(), definitions_of_each_schema(), strict=True)
    return any(each == definitions and (number ^ version).bit_count() == 1 for number, each in known)


def definitions_of_each_schema() -> Iterator[frozenset[tuple[str]]]:
    with contextlib.closing(sqlite3.connect(":memory:")) as empty:
        for script in migrations().values():
            empty.executescript(script)
            yield frozenset(empty.execute(_DEFINITIONS))


async def _migrate(connection: aiosqlite.Connection, path: Path) -> None:
    """All in one transaction, so that two writers starting together migrate once."""
    await connection.execute("BEGIN IMMEDIATE")
    applied = await _schema_version(connection, path)
    for number, script in migrations().items():
        if number <= applied:
            continue
        for statement in _statements(script):
            await connection.execute(statement)
        await connection.execute(f"PRAGMA application_id={APPLICATION_ID}")
        await connection.execute(f"PRAGMA user_version={number}")
    await connection.execute("COMMIT")


def _statements(script: str) -> Iterator[str]:
    """`executescript` would commit the surrounding transaction."""
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
