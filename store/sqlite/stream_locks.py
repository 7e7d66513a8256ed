"""Telling whether a stream's writer is still alive.

A claim is a lock on one byte of a file beside the log, so it ends with its process, however that ends.
Such locks belong to the process: it cannot see its own, and closing the file anywhere drops them all.
"""

import contextlib
import fcntl
import hashlib
import os
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from pathlib import Path

from tiphys.store.address import Database, Log
from tiphys.store.errors import LogError


@contextlib.asynccontextmanager
async def claimed_in(log: Log, keys: Sequence[str]) -> AsyncIterator[None]:
    """As `claimed`, for either database. In PostgreSQL a claim is an advisory lock."""
    if isinstance(log, Database):
        from tiphys.store.postgres.advisory_locks import locked

        async with locked(log, keys):
            yield
    else:
        with claimed(log, keys):
            yield


@contextlib.contextmanager
def claimed(log: Path, keys: Iterable[str]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context(_claims(log).open("a+b"))
            for key in keys:
                fcntl.lockf(file, fcntl.LOCK_EX, 1, _offset(key))
        except OSError as error:
            raise LogError(f"cannot lock the log {log}: {error.strerror}") from error
        yield


def is_unclaimed(log: Path, key: str) -> bool:
    """False also where there is no telling."""
    try:
        with _claims(log).open("rb") as file:
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, _offset(key), os.SEEK_SET)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return True


def _claims(log: Path) -> Path:
    return Path(f"{log.resolve()}-claims.lock")


def _offset(key: str) -> int:
    return int.from_bytes(hashlib.sha256(key.encode()).digest()[:7])
