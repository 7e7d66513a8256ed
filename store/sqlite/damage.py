"""Keeping damaged data aside in a SQLite log: one stream under another key, or the whole file under another name."""

import contextlib
import glob
import sqlite3
import time
from pathlib import Path

import aiosqlite

from tiphys.store.atomic_file import sync
from tiphys.store.ledger import CLOSED, DAMAGED, Seal
from tiphys.store.records import Head, StreamInfo
from tiphys.store.sqlite.connection import APPLICATION_ID, named_errors
from tiphys.store.sqlite.inserts import enter_in_ledger

_HIDE = """
    UPDATE streams
    SET key = key || '.damaged.' || id, origin = 'damaged', closed = 1, closed_at = strftime('%s') * 1000, summary = ?
    WHERE key = ? AND head = ? RETURNING id
"""
_MAGIC = b"SQLite format 3\0"
_APPLICATION_ID_AT = slice(68, 72)
_WRITE_VERSION_AT = 18
_HIGH_BYTES_OF_SCHEMA_AT = slice(60, 63)


async def quarantine_in(connection: aiosqlite.Connection, info: StreamInfo, reason: str) -> bool:
    """Inside the caller's transaction. False if the stream is no longer as `info` says.

    It touches no event, since their pages may be what is damaged. The close keeps the log's progress from falling.
    """
    if not await connection.execute_fetchall(_HIDE, (reason, info.stream.key, info.head)):
        return False
    end = Head(info.version, info.head)
    await enter_in_ledger(connection, [Seal(CLOSED, info.stream, end), Seal(DAMAGED, info.stream, end)])
    return True


def was_a_log(path: Path) -> bool:
    """Whether a file that cannot be used is a damaged log, and not some other file. No connection may be open."""
    with named_errors(path), path.open("rb") as file:
        header = file.read(100)
    if header[_APPLICATION_ID_AT] == APPLICATION_ID.to_bytes(4):
        return True
    if header.startswith(_MAGIC):
        uri = f"{path.resolve().as_uri()}?immutable=1"
        with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(uri, uri=True)) as connection:
            return bool(connection.execute("SELECT 1 FROM sqlite_schema WHERE name = 'ledger_head'").fetchall())
    return Path(f"{path.resolve()}-identity").exists()


def has_damaged_header(path: Path) -> bool:
    """Such damage makes a log pass for a read-only one, or for a newer release's. No connection may be open."""
    try:
        with path.open("rb") as file:
            header = file.read(100)
    except OSError:
        return False
    is_ours = header[_APPLICATION_ID_AT] == APPLICATION_ID.to_bytes(4)
    return is_ours and (
        header[_WRITE_VERSION_AT] > 2 or int.from_bytes(header[_HIGH_BYTES_OF_SCHEMA_AT]).bit_count() == 1
    )


def move_to_quarantine(path: Path) -> Path:
    """No connection may be open. The write-ahead log goes first, or a crash could leave it to a new database."""
    path = path.resolve()
    with named_errors(path):
        seconds = int(time.time())
        while (aside := Path(f"{path}-damaged-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(seconds))}")).exists():
            seconds += 1
        Path(f"{path}-shm").unlink(missing_ok=True)
        with contextlib.suppress(FileNotFoundError):
            Path(f"{path}-wal").rename(f"{aside}-wal")
        path.rename(aside)
        sync(path.parent)
    return aside


def quarantined_files(path: Path) -> list[Path]:
    path = path.resolve()
    return sorted(path.parent.glob(f"{glob.escape(path.name)}-damaged-*Z"))


def delete_quarantined_file(aside: Path) -> None:
    with named_errors(aside):
        for suffix in "-shm", "-wal", "":
            Path(f"{aside}{suffix}").unlink(missing_ok=True)
