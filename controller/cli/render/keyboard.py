"""Reading standard input a line at a time, in a way that can be cancelled."""

import contextlib
import os
import sys
import termios

import anyio
import anyio.lowlevel


class Keyboard:
    """Standard input, read without blocking the event loop."""

    def __init__(self) -> None:
        self._unread = b""
        self._ended = sys.stdin is None

    async def line(self) -> str | None:
        """None at the end of the input."""
        while b"\n" not in self._unread and not self._ended:
            data = await _read(sys.stdin.fileno())
            self._unread = self._unread + data
            self._ended = not data
        if not self._unread:
            return None
        line, _, self._unread = self._unread.partition(b"\n")
        return line.decode(errors="replace").removesuffix("\r")

    def discard_typed_ahead(self) -> None:
        """A stray Enter must not approve a step before the question is asked. Piped lines are deliberate."""
        with contextlib.suppress(OSError, termios.error):
            if not self._ended and os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp():
                termios.tcflush(sys.stdin.fileno(), termios.TCIFLUSH)


async def _read(descriptor: int) -> bytes:
    try:
        await anyio.wait_readable(descriptor)
    except OSError:  # A file or /dev/null cannot be waited for, and need not be.
        await anyio.lowlevel.checkpoint()
    try:
        return os.read(descriptor, 1 << 16)
    except OSError:
        return b""
