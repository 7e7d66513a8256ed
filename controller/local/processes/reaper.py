"""A process that cleans up after a run which is killed.

The run tells it of each clean-up that it owes, and of each that it has done. When the socket between them
closes, the guardian does the rest. It holds a copy of every lock, so no other run sees the files before then.
"""

import contextlib
import itertools
import json
import logging
import os
import socket
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from tiphys.controller.local.processes import clean_up

_HOLD = "hold"

logger = logging.getLogger(__name__)


class Guardian:
    def __init__(self, line: socket.socket) -> None:
        self._line, self._numbers = line, itertools.count()

    @contextlib.contextmanager
    def afterwards(self, act: Callable[..., None], *arguments: str | int) -> Iterator[None]:
        """Call a function of `clean_up` when the block ends, or this process does."""
        with self._owing([act.__name__, *arguments], []):
            try:
                yield
            finally:
                _attempt(act, *arguments)

    def holding(self, lock: int) -> contextlib.AbstractContextManager[None]:
        return self._owing([_HOLD], [lock])

    @contextlib.contextmanager
    def _owing(self, debt: list[str | int], descriptors: list[int]) -> Iterator[None]:
        number = next(self._numbers)
        self._send([number, *debt], descriptors)
        try:
            yield
        finally:
            self._send([number], [])

    def _send(self, message: list[str | int], descriptors: list[int]) -> None:
        data = f"{json.dumps(message)}\n".encode()
        with contextlib.suppress(ConnectionError):  # A run needs no guardian unless it too is killed.
            sent = socket.send_fds(self._line, [data[:1]], descriptors) if descriptors else 0
            self._line.sendall(data[sent:])


@contextlib.contextmanager
def open_guardian() -> Iterator[Guardian]:
    ours, theirs = socket.socketpair()
    with theirs:  # -P keeps a `controller` package in the working folder from being taken for ours.
        command = [sys.executable, "-P", "-m", __name__]
        process = subprocess.Popen(command, stdin=theirs.fileno(), stdout=subprocess.DEVNULL, start_new_session=True)
    with process, ours:
        yield Guardian(ours)


def _attempt(act: Callable[..., None], *arguments: str | int) -> None:
    try:
        act(*arguments)
    except OSError as error:
        logger.warning("could not clean up %s: %s", ", ".join(map(repr, arguments)), error.strerror)


def _messages(line: socket.socket, descriptors: deque[int]) -> Iterator[list[Any]]:
    unfinished = b""
    while True:
        data, received, _, _ = socket.recv_fds(line, 1 << 16, 64)
        if not data:
            return
        descriptors.extend(received)
        *whole, unfinished = (unfinished + data).split(b"\n")
        yield from map(json.loads, whole)


def _guard(line: socket.socket) -> None:
    owed: dict[int, list[Any]] = {}
    locks: dict[int, int] = {}
    descriptors = deque[int]()
    for number, *debt in _messages(line, descriptors):
        if debt == [_HOLD]:
            locks[number] = descriptors.popleft()
        elif debt:
            owed[number] = debt
        elif number in locks:
            os.close(locks.pop(number))
        else:
            del owed[number]
    for act, *arguments in reversed(owed.values()):
        _attempt(getattr(clean_up, act), *arguments)


if __name__ == "__main__":
    _guard(socket.socket(fileno=sys.stdin.fileno()))
