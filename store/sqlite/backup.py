"""Copying a log as of one moment, also while another process writes it."""

import contextlib
import os
import shutil
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import anyio

from tiphys.store.atomic_file import atomic_write, temporary_file_in
from tiphys.store.errors import LogError
from tiphys.store.sqlite.connection import for_reading, translate_errors, used_bytes

_COMPANIONS = "-wal", "-shm", "-journal"


async def copy_to_file(log: Path, target: Path) -> None:
    with _failing_as(f"cannot back up to {target}"):
        _check_target(log, target)
        with atomic_write(target, os.link) as draft:
            await _copy(log, draft)


async def temporary_copy(log: Path) -> IO[bytes]:
    """An open file with no name. A slow receiver of it does not hold the log's snapshot."""
    with _failing_as("cannot back up"), temporary_file_in(None) as draft:
        await _copy(log, draft)
        return draft.open("rb")


def _check_target(log: Path, target: Path) -> None:
    if os.path.realpath(target) in (os.path.realpath(log) + suffix for suffix in ("", *_COMPANIONS)):
        raise LogError(f"{target} is one of the log's own files")
    # SQLite would apply another database's write-ahead log to the copy.
    for suffix in ("", *_COMPANIONS):
        if os.path.lexists(f"{target}{suffix}"):
            raise LogError(f"{target}{suffix} exists; remove it, or choose another name")


async def _copy(log: Path, draft: Path) -> None:
    async with for_reading(log) as connection:
        with translate_errors(log):
            needed = await used_bytes(connection)
        if needed > (free := shutil.disk_usage(draft).free):  # Filling the log's own volume would stop its writer.
            raise LogError(f"the copy needs {needed:,} bytes, and {draft.parent.parent} has {free:,} free")
        try:
            await connection.execute_fetchall("VACUUM INTO CAST(? AS TEXT)", (os.fsencode(draft.absolute()),))
        except anyio.get_cancelled_exc_class():
            await connection.interrupt()
            raise


@contextlib.contextmanager
def _failing_as(failure: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LogError(f"{failure}: {error.strerror}") from error
    except sqlite3.DatabaseError as error:
        raise LogError(f"{failure}: {error}") from error
