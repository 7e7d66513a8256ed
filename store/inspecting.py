"""Quick questions about a log as a whole, for a process that is to write it."""

import contextlib
import shutil
import sqlite3
from pathlib import Path

from store.connecting import LOCK_WAIT_SECONDS, for_reading, named_errors
from store.errors import LogError, LogUnavailable

LEAST_FREE_BYTES = 1 << 20


async def refuse_streams_of(path: Path, origin: str) -> None:
    """The controller and the recorder both key a stream by its workflow's UID, so they cannot share a log."""
    async with for_reading(path) as connection:
        with named_errors(path):
            found = await connection.execute_fetchall("SELECT 1 FROM streams WHERE origin = ? LIMIT 1", (origin,))
    if found:
        raise LogError(f"the log {path} holds a {origin}'s streams: give this command a log of its own")


def check_writable(path: Path) -> None:
    """It blocks, and writes nothing. In one call, the write lock is held too briefly to delay a commit."""
    with named_errors(path):
        if shutil.disk_usage(path).free < LEAST_FREE_BYTES:  # First, since SQLite may only call it an I/O error.
            raise LogUnavailable(f"the disk of the log {path} is full")
        uri = f"{path.resolve().as_uri()}?mode=rw"
        with contextlib.closing(sqlite3.connect(uri, uri=True, timeout=LOCK_WAIT_SECONDS)) as connection:
            connection.execute("BEGIN IMMEDIATE")
