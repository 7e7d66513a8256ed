"""The reaper: a process that cleans up after a run that is killed.

The run registers each clean-up with it, and withdraws each that it has done itself. When the socket between them
closes, the reaper does the rest. It holds a copy of every lock, so no other run sees the files before then.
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


class Reaper:
    """The run's connection to the reaper process. Get one from `open_reaper`."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self._numbers = itertools.count()

    @contextlib.contextmanager
    def defer(self, function: Callable[..., None], *arguments: str | int) -> Iterator[None]:
        """Call a function of `clean_up` when the block ends, or this process does."""
        with self._registered([function.__name__, *arguments], []):
            try:
                yield
            finally:
                _attempt(function, *arguments)

    def holding(self, lock: int) -> contextlib.AbstractContextManager[None]:
        """Have the reaper hold the file lock too, until the block ends."""
        return self._registered([_HOLD], [lock])

    @contextlib.contextmanager
    def _registered(self, entry: list[str | int], descriptors: list[int]) -> Iterator[None]:
        number = next(self._numbers)
        self._send([number, *entry], descriptors)
        try:
            yield
        finally:
            self._send([number], [])

    def _send(self, message: list[str | int], descriptors: list[int]) -> None:
        data = f"{json.dumps(message)}\n".encode()
        with contextlib.suppress(ConnectionError):  # A run needs no reaper unless it too is killed.
            sent = socket.send_fds(self._socket, [data[:1]], descriptors) if descriptors else 0
            self._socket.sendall(data[sent:])


@contextlib.contextmanager
def open_reaper() -> Iterator[Reaper]:
    ours, theirs = socket.socketpair()
    with theirs:  # -P keeps a `tiphys` package in the working folder from being taken for ours.
        command = [sys.executable, "-P", "-m", __name__]
        process = subprocess.Popen(command, stdin=theirs.fileno(), stdout=subprocess.DEVNULL, start_new_session=True)
    with process, ours:
        yield Reaper(ours)


def _attempt(function: Callable[..., None], *arguments: str | int) -> None:
    try:
        function(*arguments)
    except OSError as error:
        logger.warning("could not clean up %s: %s", ", ".join(map(repr, arguments)), error.strerror)


def _messages(connection: socket.socket, descriptors: deque[int]) -> Iterator[list[Any]]:
    unfinished = b""
    while True:
        data, received, _, _ = socket.recv_fds(connection, 1 << 16, 64)
        if not data:
            return
        descriptors.extend(received)
        *whole, unfinished = (unfinished + data).split(b"\n")
        yield from map(json.loads, whole)


def _serve(connection: socket.socket) -> None:
    """A message is `[number, function, *arguments]` or `[number, "hold"]`. A bare `[number]` withdraws one."""
    pending: dict[int, list[Any]] = {}
    locks: dict[int, int] = {}
    descriptors = deque[int]()
    for number, *entry in _messages(connection, descriptors):
        if entry == [_HOLD]:
            locks[number] = descriptors.popleft()
        elif entry:
            pending[number] = entry
        elif number in locks:
            os.close(locks.pop(number))
        else:
            del pending[number]
    for function, *arguments in reversed(pending.values()):
        _attempt(getattr(clean_up, function), *arguments)


if __name__ == "__main__":
    _serve(socket.socket(fileno=sys.stdin.fileno()))
