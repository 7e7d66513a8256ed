"""Compaction: changing a SQLite log whose volume is too full for any commit, through a copy in the temporary folder.

The original goes only once the copy is synced, and a link beside the log then names the copy. Whoever finds that link
after a crash finishes the job.
"""

import contextlib
import fcntl
import os
import shutil
import sqlite3
import tempfile
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from tiphys.store.atomic_file import sync
from tiphys.store.errors import LogFull
from tiphys.store.sqlite.connection import connect, for_reading, link_to_copy, translate_errors, used_bytes
from tiphys.store.sqlite.volume import capacity, release_reserve

_VACUUM_INTO = "VACUUM INTO CAST(? AS TEXT)"
_WORKING_SPACE = 16 << 20  # For the copy's write-ahead log.


@contextlib.asynccontextmanager
async def compacted(log: Path) -> AsyncIterator[Path]:
    """A copy to change, which then takes the log's place without its free pages. Nobody else may have the log open."""
    with _compaction_lock(log):
        folder = _temporary_folder(log)
        try:
            async with connect(log, "mode=rw") as original:
                with translate_errors(log):
                    # In this mode SQLite needs no file beside the log, and keeps every other connection out.
                    await original.execute_fetchall("PRAGMA locking_mode=EXCLUSIVE")
                    _check_space(log, folder, await used_bytes(original))
                    await original.execute_fetchall(_VACUUM_INTO, (os.fsencode(copy := folder / "log"),))
                yield copy
                async with for_reading(copy) as changed:
                    if (needed := await used_bytes(changed)) > capacity(log):
                        raise LogFull(f"the log {log} would still need {needed:,} bytes, more than its volume has")
                with anyio.CancelScope(shield=True):
                    await run_sync(_delete_original, log, copy)
        except BaseException:
            if not link_to_copy(log).is_symlink():
                shutil.rmtree(folder)
            raise
        with anyio.CancelScope(shield=True):
            await run_sync(_install_copy, log)


async def finish_compacting(log: Path) -> None:
    """If a crash interrupted it."""
    if link_to_copy(log).is_symlink():
        with _compaction_lock(log):
            if link_to_copy(log).is_symlink():
                await run_sync(_install_copy, log)


@contextlib.contextmanager
def _compaction_lock(log: Path) -> Iterator[None]:
    """The lock is on the folder, since the log's file is replaced and there may be no room for another."""
    with translate_errors(log):
        folder = os.open(log.resolve().parent, os.O_RDONLY)
    try:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise LogFull(f"another process is compacting the log {log}") from None
        yield
    finally:
        os.close(folder)


def _temporary_folder(log: Path) -> Path:
    try:
        return Path(tempfile.mkdtemp(prefix=".tiphys-"))
    except OSError as error:
        raise LogFull(f"the disk of the log {log} is full, and TMPDIR cannot be used: {error.strerror}") from error


def _check_space(log: Path, folder: Path, used: int) -> None:
    if (needed := used + _WORKING_SPACE) > (free := shutil.disk_usage(folder).free):
        raise LogFull(
            f"the disk of the log {log} is full. Compacting it needs {needed:,} bytes in {folder.parent}, "
            f"which has {free:,}: set TMPDIR to a folder with more room, or enlarge the volume"
        )


def _delete_original(log: Path, copy: Path) -> None:
    with translate_errors(log):
        for synced in (*copy.parent.iterdir(), copy.parent, copy.parent.parent):
            sync(synced)
        _copy_ownership(copy, log)
        release_reserve(log)
        link_to_copy(log).symlink_to(copy)
        sync(log.resolve().parent)
        log.resolve().unlink()


def _install_copy(log: Path) -> None:
    """If the log's file exists, it is either the original, which was never deleted, or the finished copy."""
    link = link_to_copy(log)
    log = log.resolve()
    with translate_errors(log):
        copy = link.readlink()
        draft = Path(f"{log}-draft")
        if not log.exists():
            for leftover in Path(f"{log}-wal"), Path(f"{log}-shm"), draft, Path(f"{draft}-journal"):
                leftover.unlink(missing_ok=True)
            if copy.exists():  # Otherwise the temporary folder did not outlast the crash, and the log is lost.
                draft.touch(mode=0o600)
                with contextlib.closing(sqlite3.connect(copy)) as connection:
                    connection.execute(_VACUUM_INTO, (os.fsencode(draft),))
                _copy_ownership(draft, copy)
                sync(draft)
                draft.rename(log)
                sync(log.parent)
        link.unlink()
        sync(log.parent)
    with contextlib.suppress(OSError):
        for suffix in "", "-wal", "-shm":
            Path(f"{copy}{suffix}").unlink(missing_ok=True)
        copy.parent.rmdir()


def _copy_ownership(file: Path, model: Path) -> None:
    """Root may be doing this for a controller that runs as someone else."""
    shutil.copymode(model, file)
    with contextlib.suppress(PermissionError):
        os.chown(file, model.stat().st_uid, model.stat().st_gid)
