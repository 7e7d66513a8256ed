"""Lending a step its output paths.

Each pod has its own /tmp/out.txt, but processes share one. So steps that declare the same path take turns, across
all of a user's runs, and each finds the path empty: a file already there is moved aside and afterwards put back.
"""

import contextlib
import fcntl
import hashlib
import os
import secrets
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from pathlib import Path
from weakref import WeakValueDictionary

import anyio

from controller.local import clean_up
from controller.local.guardian import Guardian
from controller.service.runtime import Refused

_POLL_SECONDS = 0.02
# Run as root, moving one of these aside for a while could break the machine.
_SYSTEM = ("/bin", "/boot", "/dev", "/etc", "/lib", "/lib64", "/proc", "/sbin", "/sys", "/usr")
_NOT_SYSTEM = ("/dev/shm", "/usr/src")

Waiting = Callable[[Path], None]


def shared_paths(paths: Iterable[Path]) -> list[Path]:
    """The absolute ones, each in one spelling, in the order that everyone locks them so that nobody deadlocks."""
    shared = set()
    for declared in paths:
        if "\0" in str(declared) or (not declared.is_absolute() and ".." in declared.parts):
            raise Refused(f"a local run cannot honour the output path {str(declared)!r}")
        if declared.is_absolute():
            shared.add(Path(os.path.realpath(declared.parent), declared.name))
    for path in shared:
        if _within(path, _SYSTEM) and not _within(path, _NOT_SYSTEM):
            raise Refused(f"a local run cannot honour the output path {path}, which is this machine's own")
    return sorted(shared)


def _within(path: Path, folders: Iterable[str]) -> bool:
    return any(path.is_relative_to(os.path.realpath(folder)) for folder in folders)


class OutputPaths:
    def __init__(self, guardian: Guardian) -> None:
        self._guardian = guardian
        self._queues = WeakValueDictionary[Path, anyio.Lock]()

    @contextlib.asynccontextmanager
    async def turn_in_this_run(self, path: Path, waiting: Waiting) -> AsyncIterator[None]:
        queue = self._queues.setdefault(path, anyio.Lock())
        if queue.locked():
            waiting(path)
        async with queue:
            yield

    @contextlib.asynccontextmanager
    async def borrowed(self, path: Path, waiting: Waiting) -> AsyncIterator[None]:
        name = _lock_folder() / hashlib.sha256(os.fsencode(path)).hexdigest()
        while (lock := _try_lock(name)) is None:
            waiting(path)
            await anyio.sleep(_POLL_SECONDS)
        try:
            with self._guardian.holding(lock), self._emptied(path):
                yield
        finally:
            name.unlink(missing_ok=True)
            os.close(lock)

    @contextlib.contextmanager
    def _emptied(self, path: Path) -> Iterator[None]:
        if not os.path.lexists(path):
            with self._guardian.afterwards(clean_up.remove, str(path)):
                yield
        elif path.exists() and not path.is_file():
            yield  # A folder or a device can be no output, so it need not be moved.
        else:
            aside = path.with_name(f".{path.name[:50]}.tiphys-aside-{secrets.token_hex(6)}")
            with self._guardian.afterwards(clean_up.put_back, str(path), str(aside)):
                try:
                    path.rename(aside)
                except OSError as error:
                    raise Refused(
                        f"the output path {path} holds a file that cannot be moved: {error.strerror}"
                    ) from error
                yield


def _lock_folder() -> Path:
    """Not under TMPDIR, which may differ between runs that share a path."""
    folder = Path(f"/tmp/tiphys-locks-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise Refused(f"cannot lock output paths: {folder} belongs to another user")
    return folder


def _try_lock(name: Path) -> int | None:
    lock = os.open(name, os.O_RDWR | os.O_CREAT, 0o600)
    with contextlib.suppress(BlockingIOError):
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.fstat(lock).st_nlink:  # Otherwise its last holder removed it after it was opened here.
            return lock
    os.close(lock)
    return None
