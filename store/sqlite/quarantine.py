"""Recognising a SQLite log that is damaged as a whole, and quarantining its file under another name."""

import contextlib
import glob
import sqlite3
import time
from pathlib import Path

from tiphys.store.atomic_file import sync
from tiphys.store.sqlite.connection import APPLICATION_ID, translate_errors

_MAGIC = b"SQLite format 3\0"
_APPLICATION_ID_AT = slice(68, 72)
_WRITE_VERSION_AT = 18
_HIGH_BYTES_OF_SCHEMA_AT = slice(60, 63)


def was_a_log(path: Path) -> bool:
    """Whether a file that cannot be used is a damaged log, and not some other file. No connection may be open."""
    with translate_errors(path), path.open("rb") as file:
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
    if not is_ours:
        return False
    return header[_WRITE_VERSION_AT] > 2 or int.from_bytes(header[_HIGH_BYTES_OF_SCHEMA_AT]).bit_count() == 1


def move_to_quarantine(path: Path) -> Path:
    """No connection may be open. The write-ahead log goes first, or a crash could leave it to a new database."""
    path = path.resolve()
    with translate_errors(path):
        seconds = int(time.time())
        while (quarantined := Path(f"{path}-damaged-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(seconds))}")).exists():
            seconds += 1
        Path(f"{path}-shm").unlink(missing_ok=True)
        with contextlib.suppress(FileNotFoundError):
            Path(f"{path}-wal").rename(f"{quarantined}-wal")
        path.rename(quarantined)
        sync(path.parent)
    return quarantined


def quarantined_files(path: Path) -> list[Path]:
    path = path.resolve()
    return sorted(path.parent.glob(f"{glob.escape(path.name)}-damaged-*Z"))


def delete_quarantined_file(quarantined: Path) -> None:
    with translate_errors(quarantined):
        for suffix in "-shm", "-wal", "":
            Path(f"{quarantined}{suffix}").unlink(missing_ok=True)
