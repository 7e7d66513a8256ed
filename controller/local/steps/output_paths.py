"""Lending a step the paths of its outputs, its input artifacts and its empty volumes.

Each pod has its own /tmp/out.txt, but processes share one. So steps that declare the same path, or one inside the
other's, take turns, across all of a user's runs. Each finds the path empty: what is there is moved aside and
afterwards put back.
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
from tiphys.controller.local.processes.reaper import Guardian
from tiphys.controller.local.steps.pod_fields import cannot_honour
from tiphys.controller.service.runtime import TerminalError

_POLL_SECONDS = 0.02
# Run as root, moving one of these aside for a while could break the machine.
_SYSTEM = ("/bin", "/boot", "/dev", "/etc", "/lib", "/lib64", "/proc", "/sbin", "/sys", "/usr")
_NOT_SYSTEM = ("/dev/shm", "/usr/src")

Waiting = Callable[[Path], None]


def shared_paths(files: Iterable[Path], trees: Iterable[Path]) -> dict[Path, bool]:
    """The absolute ones, each in one spelling, and whether it may be a folder. What is inside one goes with it."""
    whole = _absolute(trees, "path")
    shared = sorted(whole | _absolute(files, "output path"))
    return {path: path in whole for path in shared if whole.isdisjoint(path.parents)}


def _absolute(paths: Iterable[Path], what: str) -> set[Path]:
    found = set()
    for declared in paths:
        if "\0" in str(declared) or ".." in (declared.parts[-1:] if declared.is_absolute() else declared.parts):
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
    def __init__(self, guardian: Guardian, in_use: Iterable[Path]) -> None:
        """No folder that holds one of `in_use` is ever moved."""
        self._guardian = guardian
        places = [os.path.realpath(each) for each in ("/tmp", tempfile.gettempdir(), ".")]
        self._workplaces = [place for place in places if place != "/"]
        needed: list[Path | str] = [*in_use, *self._workplaces, sys.prefix, __file__, os.environ.get("HOME", "/")]
        self._in_use = [Path(os.path.realpath(each)) for each in needed]
        self._queues = WeakValueDictionary[Path, anyio.Lock]()

    @contextlib.asynccontextmanager
    async def turn_in_this_run(self, path: Path, waiting: Waiting) -> AsyncIterator[None]:
        queue = self._queues.setdefault(path, anyio.Lock())
        if queue.locked():
            waiting(path)
        async with queue:
            yield

    @contextlib.asynccontextmanager
    async def borrowed(self, paths: dict[Path, bool], waiting: Waiting) -> AsyncIterator[None]:
        """The folders above a path are locked too, but shared. Everyone locks in one order, so nobody deadlocks."""
        above = {folder for path in paths for folder in path.parents[:-1]}
        async with contextlib.AsyncExitStack() as held:
            for path in sorted({*paths, *above}):
                await held.enter_async_context(self._locked(path, path in paths, waiting))
            for path, may_be_folder in paths.items():
                held.enter_context(self._emptied(path, may_be_folder))
            yield

    @contextlib.asynccontextmanager
    async def _locked(self, path: Path, alone: bool, waiting: Waiting) -> AsyncIterator[None]:
        name = _lock_folder() / hashlib.sha256(os.fsencode(path)).hexdigest()
        while (lock := _try_lock(name, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)) is None:
            waiting(path)
            await anyio.sleep(_POLL_SECONDS)
        try:
            with self._guardian.holding(lock):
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
            with self._guardian.afterwards(clean_up.remove, str(path)):
                yield
        elif path.exists() and not path.is_file() and not may_be_folder:
            yield  # A folder or a device can be no parameter, so it need not be moved.
        else:
            if path.exists() and not path.is_file() and not self._may_move(path):
                raise cannot_honour(f"the path {path}, as what is there is not for moving aside")
            aside = path.with_name(f".{path.name[:50]}.tiphys-aside-{secrets.token_hex(6)}")
            with self._guardian.afterwards(clean_up.put_back, str(path), str(aside)):
                try:
                    path.rename(aside)
                except OSError as error:
                    raise TerminalError(
                        f"what is at the path {path} cannot be moved aside: {error.strerror}"
                    ) from error
                yield

    def _may_move(self, path: Path) -> bool:
        if not path.is_dir() or any(each.is_relative_to(os.path.realpath(path)) for each in self._in_use):
            return False
        return _within(path, self._workplaces) or not any(files for _, _, files in os.walk(path))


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
