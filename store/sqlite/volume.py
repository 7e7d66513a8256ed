"""The volume that a SQLite log is on, and the space that is reserved there for recovery.

Removing a stream is itself a write. So a file beside the log holds some space, and gives it up when nothing else is
left, whoever has taken the rest.
"""

import contextlib
import os
import shutil
from pathlib import Path

from tiphys.store.capabilities import MIN_FREE_BYTES

MAX_RESERVE = 32 << 20


def free_bytes(log: Path) -> int:
    return shutil.disk_usage(log.resolve().parent).free


def size_of(log: Path, *suffixes: str) -> int:
    """Of those among the log's files that exist. The database's own suffix is empty."""
    size = 0
    for suffix in suffixes:
        with contextlib.suppress(FileNotFoundError):
            size += Path(f"{log.resolve()}{suffix}").stat().st_size
    return size


def capacity(log: Path) -> int:
    """What the log has of its volume, and what it could still take."""
    return size_of(log, "", "-wal", "-reserve") + free_bytes(log)


def volume_size(log: Path) -> int:
    return shutil.disk_usage(log.resolve().parent).total


def is_full(log: Path) -> bool:
    with contextlib.suppress(OSError):
        return free_bytes(log) < MIN_FREE_BYTES
    return False


def keep_reserve(log: Path) -> None:
    """Only while as much again is free. A log works without it, so no failure counts."""
    reserve = _reserve_of(log)
    try:
        size = min(capacity(log) // 20, MAX_RESERVE)
        if not reserve.exists() and free_bytes(log) > 2 * size + MIN_FREE_BYTES and hasattr(os, "posix_fallocate"):
            with reserve.open("wb") as file:
                os.posix_fallocate(file.fileno(), 0, size)
    except OSError:
        release_reserve(log)


def release_reserve(log: Path) -> bool:
    try:
        _reserve_of(log).unlink()
    except OSError:
        return False
    return True


def _reserve_of(log: Path) -> Path:
    return Path(f"{log.resolve()}-reserve")
