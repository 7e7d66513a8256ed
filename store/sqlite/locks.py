"""File locks beside a SQLite log: one for each kind of writer, and one for each stream of a local run.

A stream's lock is on one byte of a shared file, so it ends with its process, however that ends.
Such locks belong to the process: it cannot see its own, and closing the file anywhere drops them all.
"""

import contextlib
import fcntl
import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from tiphys.store.errors import LogError, writer_lock_taken


@contextlib.contextmanager
def sole_writer(path: Path, origin: str) -> Iterator[None]:
    """Keep out any other process that would resume `origin`'s streams. The lock ends with the process."""
    try:
        lock = Path(f"{path.resolve()}-{origin}.lock").open("a")  # noqa: SIM115
    except OSError as error:
        raise LogError(f"cannot lock the log {path}: {error.strerror}") from error
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise writer_lock_taken(path, origin) from None
        yield


@contextlib.contextmanager
def lock_streams(log: Path, keys: Iterable[str]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context(_stream_lock_file(log).open("a+b"))
            for key in keys:
                fcntl.lockf(file, fcntl.LOCK_EX, 1, _offset(key))
        except OSError as error:
            raise LogError(f"cannot lock the log {log}: {error.strerror}") from error
        yield


def is_unlocked(log: Path, key: str) -> bool:
    """False also if it cannot be found out."""
    try:
        with _stream_lock_file(log).open("rb") as file:
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, _offset(key), os.SEEK_SET)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return True


def _stream_lock_file(log: Path) -> Path:
    return Path(f"{log.resolve()}-claims.lock")


def _offset(key: str) -> int:
    return int.from_bytes(hashlib.sha256(key.encode()).digest()[:7])
