"""Quick questions about a log as a whole, for a process that is to write it."""

import contextlib
import sqlite3
from pathlib import Path

from tiphys.store.address import Database, Log
from tiphys.store.errors import LogError, LogUnavailable
from tiphys.store.sqlite.connection import LOCK_WAIT_SECONDS, for_reading, named_errors
from tiphys.store.sqlite.volume import is_full


async def refuse_streams_of(log: Log, origin: str) -> None:
    """The controller and the recorder both key a stream by its workflow's UID, so they cannot share a log."""
    if await _has_streams_of(log, origin):
        raise LogError(f"the log {log} holds a {origin}'s streams: give this command a log of its own")


async def _has_streams_of(log: Log, origin: str) -> bool:
    query = "SELECT 1 FROM streams WHERE origin = {} LIMIT 1"
    if isinstance(log, Database):
        from tiphys.store.postgres.connection import WHOLE_LOG_SECONDS
        from tiphys.store.postgres.reader import open_postgres_reader

        async with open_postgres_reader(log) as reader:
            return bool(await reader.query(query.format("$1"), origin, seconds=WHOLE_LOG_SECONDS))
    async with for_reading(log) as connection:
        with named_errors(log):
            return bool(await connection.execute_fetchall(query.format("?"), (origin,)))


def check_writable(path: Path) -> None:
    """It blocks, and writes nothing. In one call, the write lock is held too briefly to delay a commit."""
    with named_errors(path):
        if is_full(path):  # First, since SQLite may only call it an I/O error.
            raise LogUnavailable(f"the disk of the log {path} is full")
        uri = f"{path.resolve().as_uri()}?mode=rw"
        with contextlib.closing(sqlite3.connect(uri, uri=True, timeout=LOCK_WAIT_SECONDS)) as connection:
            connection.execute("BEGIN IMMEDIATE")
