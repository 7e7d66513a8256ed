"""Giving a step sole use of the paths of its outputs, its input artifacts and its emptyDir volumes.

Each pod has its own /tmp/out.txt, but processes share one. So steps that declare the same path, or one inside the
other's, run one at a time, across all of a user's runs. Each finds the path empty: what is there is renamed to a
backup, and restored afterwards.
"""

import contextlib
import fcntl
import hashlib
import os
import secrets
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from pathlib import Path
from weakref import WeakValueDictionary

import anyio

from tiphys.controller.local.processes import clean_up
from tiphys.controller.local.processes.reaper import Reaper
from tiphys.controller.local.steps.pod_fields import cannot_honour
from tiphys.controller.service.runtime import TerminalError

_POLL_SECONDS = 0.02
# Run as root, moving one of these aside for a while could break the machine.
_SYSTEM = ("/bin", "/boot", "/dev", "/etc", "/lib", "/lib64", "/proc", "/sbin", "/sys", "/usr")
_NOT_SYSTEM = ("/dev/shm", "/usr/src")

OnWait = Callable[[Path], None]


def shared_paths(files: Iterable[Path], trees: Iterable[Path]) -> dict[Path, bool]:
    """The absolute ones, each in one spelling, and whether it may be a folder. What is inside one goes with it."""
    whole = _absolute(trees, "path")
    shared = sorted(whole | _absolute(files, "output path"))
    return {path: path in whole for path in shared if whole.isdisjoint(path.parents)}


def _absolute(paths: Iterable[Path], what: str) -> set[Path]:
    found = set()
    for declared in paths:
        # An absolute path's parent is resolved below, so `..` may stand there.
        unresolved = declared.parts[-1:] if declared.is_absolute() else declared.parts
        if "\0" in str(declared) or ".." in unresolved:
            raise cannot_honour(f"the {what} {str(declared)!r}")
        if declared.is_absolute():
            found.add(Path(os.path.realpath(declared.parent), declared.name))
    for path in found:
        if _within(path, _SYSTEM) and not _within(path, _NOT_SYSTEM):
            raise cannot_honour(f"the {what} {path}, which is this machine's own")
    return found


def _within(path: Path, folders: Iterable[str]) -> bool:
    return any(path.is_relative_to(os.path.realpath(folder)) for folder in folders)


class OutputPaths:
    """Locks and empties paths for one run's steps. A step first queues within its run, and then reserves its paths."""

    def __init__(self, reaper: Reaper, in_use: Iterable[Path]) -> None:
        """No folder that holds one of `in_use` is ever moved."""
        self._reaper = reaper
        folders = [os.path.realpath(each) for each in ("/tmp", tempfile.gettempdir(), ".")]
        self._scratch_folders = [folder for folder in folders if folder != "/"]
        needed: list[Path | str] = [*in_use, *self._scratch_folders, sys.prefix, __file__, os.environ.get("HOME", "/")]
        self._in_use = [Path(os.path.realpath(each)) for each in needed]
        self._queues = WeakValueDictionary[Path, anyio.Lock]()

    @contextlib.asynccontextmanager
    async def queued_in_this_run(self, path: Path, on_wait: OnWait) -> AsyncIterator[None]:
        queue = self._queues.setdefault(path, anyio.Lock())
        if queue.locked():
            on_wait(path)
        async with queue:
            yield

    @contextlib.asynccontextmanager
    async def reserved(self, paths: dict[Path, bool], on_wait: OnWait) -> AsyncIterator[None]:
        """The folders above a path are locked too, but shared. Everyone locks in one order, so nobody deadlocks."""
        above = {folder for path in paths for folder in path.parents[:-1]}
        async with contextlib.AsyncExitStack() as stack:
            for path in sorted({*paths, *above}):
                await stack.enter_async_context(self._locked(path, path in paths, on_wait))
            for path, may_be_folder in paths.items():
                stack.enter_context(self._emptied(path, may_be_folder))
            yield

    @contextlib.asynccontextmanager
    async def _locked(self, path: Path, exclusive: bool, on_wait: OnWait) -> AsyncIterator[None]:
        name = _lock_folder() / hashlib.sha256(os.fsencode(path)).hexdigest()
        while (lock := _try_lock(name, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH)) is None:
            on_wait(path)
            await anyio.sleep(_POLL_SECONDS)
        try:
            with self._reaper.holding(lock):
                yield
        finally:
            with contextlib.suppress(BlockingIOError):  # Only its last holder removes it.
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.fstat(lock).st_nlink:
                    name.unlink()
            os.close(lock)

    @contextlib.contextmanager
    def _emptied(self, path: Path, may_be_folder: bool) -> Iterator[None]:
        if not os.path.lexists(path):
            with self._reaper.defer(clean_up.remove, str(path)):
                yield
        elif path.exists() and not path.is_file() and not may_be_folder:
            yield  # A folder or a device can be no parameter, so it need not be moved.
        else:
            if path.exists() and not path.is_file() and not self._may_move(path):
                raise cannot_honour(f"the path {path}, as what is there is not for moving aside")
            backup = path.with_name(f".{path.name[:50]}.tiphys-aside-{secrets.token_hex(6)}")
            with self._reaper.defer(clean_up.restore, str(path), str(backup)):
                try:
                    path.rename(backup)
                except OSError as error:
                    message = f"what is at the path {path} cannot be moved aside: {error.strerror}"
                    raise TerminalError(message) from error
                yield

    def _may_move(self, path: Path) -> bool:
        if not path.is_dir() or any(each.is_relative_to(os.path.realpath(path)) for each in self._in_use):
            return False
        return _within(path, self._scratch_folders) or not any(files for _, _, files in os.walk(path))


def _lock_folder() -> Path:
    """Not under TMPDIR, which may differ between runs that share a path."""
    folder = Path(f"/tmp/tiphys-locks-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise TerminalError(f"cannot lock output paths: {folder} belongs to another user")
    return folder


def _try_lock(name: Path, kind: int) -> int | None:
    lock = os.open(name, os.O_RDWR | os.O_CREAT, 0o600)
    with contextlib.suppress(BlockingIOError):
        fcntl.flock(lock, kind | fcntl.LOCK_NB)
        if os.fstat(lock).st_nlink:  # Otherwise its last holder removed it after it was opened here.
            return lock
    os.close(lock)
    return None
