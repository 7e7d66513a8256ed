"""Which workflow the process was working on when it was killed, so that none can have it killed again and again.

A killed process can say nothing, so it says beforehand, in a small file that outlasts a container's restart. The log
would do too, but at the cost of a commit before each piece of work.
"""

import contextlib
import fcntl
import hashlib
import itertools
import logging
import os
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

MAX_CRASHES = 3  # Fewer may be chance, as when a node is short of memory.
CRASH_LOOP_MESSAGE = (
    f"the controller was killed {MAX_CRASHES} times while it worked on this workflow, probably for lack of memory"
)

_WIDTH = 80  # Of a line. The first says what is being worked on, and each of the others stands for a crash.
_CRASHES_KEPT = 50

logger = logging.getLogger(__name__)


def work_key(uid: str, logged_version: int | None = None) -> str:
    """Names a workflow at one point of its log, so that progress clears it. With no version, it is being admitted."""
    return f"{uid}:{logged_version}"[1 - _WIDTH :]


class CrashCounter:
    """Counts, for each `work_key`, the times that the process was killed `during` it."""

    def __init__(self, descriptor: int | None = None) -> None:
        """Without a file it records nothing."""
        self._descriptor = descriptor
        self._under_way = dict[str, None]()
        data = b"" if descriptor is None else os.pread(descriptor, _WIDTH * _CRASHES_KEPT, 0)
        blamed = data.decode("ascii", "ignore").split()
        self._counts = Counter(blamed)
        self._write("", *blamed)

    def count(self, work: str) -> int:
        return self._counts[work]

    @contextlib.contextmanager
    def during(self, work: str) -> Iterator[None]:
        """Of all the work that is under way, a crash is put down to the last to have begun or gone on."""
        self._begin(work)
        try:
            yield
        finally:
            self._end(work)

    @contextlib.contextmanager
    def paused(self, work: str) -> Iterator[None]:
        was_under_way = work in self._under_way
        self._end(work)
        try:
            yield
        finally:
            if was_under_way:
                self._begin(work)

    def _begin(self, work: str) -> None:
        self._under_way[work] = None
        self._write(work)

    def _end(self, work: str) -> None:
        self._under_way.pop(work, None)
        self._write(next(reversed(self._under_way), ""))

    def _write(self, *lines: str) -> None:
        if self._descriptor is not None:
            with contextlib.suppress(OSError):  # A full disk must stop no workflow.
                os.pwrite(self._descriptor, b"".join(line.encode().ljust(_WIDTH) for line in lines), 0)


@contextlib.contextmanager
def open_crash_counter(log: str) -> Iterator[CrashCounter]:
    """`log` tells this controller from others on the machine. Replicas that share both each take a file."""
    stem = f"tiphys-{os.getuid()}-{hashlib.sha256(log.encode()).hexdigest()[:16]}"
    try:
        path, descriptor = _first_free(Path(tempfile.gettempdir(), stem))
    except OSError as error:
        logger.warning("a workflow that gets the controller killed cannot be recognised: %s", error)
        yield CrashCounter()
        return
    try:
        yield CrashCounter(descriptor)
    finally:
        path.unlink(missing_ok=True)
        os.close(descriptor)


def _first_free(stem: Path) -> tuple[Path, int]:
    for number in itertools.count():
        path = stem.with_suffix(f".{number}")
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.fstat(descriptor).st_uid == os.getuid():
                break
        os.close(descriptor)
    return path, descriptor
