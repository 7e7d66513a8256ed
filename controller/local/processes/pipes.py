"""Reading a process's stdout or stderr as it is written."""

import codecs
import contextlib
import os
from collections.abc import Callable
from typing import IO

import anyio

_CHUNK_BYTES = 1 << 16
_MAX_LINE_LENGTH = 1 << 16
# More than any pipe holds. Only a daemon that still writes would keep a drain going for longer.
_MAX_DRAINED_CHUNKS = 32


class Pipe:
    """Shows whole lines as they come, keeps the last `keep` bytes, and hands all to `copy`."""

    def __init__(
        self,
        file: IO[bytes],
        show: Callable[[list[str]], None],
        keep: int = 0,
        copy: Callable[[bytes], None] | None = None,
    ) -> None:
        self.tail = bytearray()
        self._descriptor = file.fileno()
        self._show = show
        self._keep = keep
        self._copy = copy
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._unfinished = ""
        os.set_blocking(self._descriptor, False)

    async def follow(self) -> None:
        while True:
            await anyio.wait_readable(self._descriptor)
            with contextlib.suppress(BlockingIOError):
                if not self._read():
                    return

    def drain(self) -> None:
        """Take what is there, without waiting for the end of the file, which a daemon could hold off."""
        with contextlib.suppress(BlockingIOError):
            for _ in range(_MAX_DRAINED_CHUNKS):
                if not self._read():
                    break
        if rest := self._unfinished + self._decoder.decode(b"", final=True):
            self._show([rest])

    def _read(self) -> bool:
        data = os.read(self._descriptor, _CHUNK_BYTES)
        if self._copy:
            self._copy(data)
        self.tail += data
        del self.tail[: max(len(self.tail) - self._keep, 0)]
        *lines, self._unfinished = (self._unfinished + self._decoder.decode(data)).split("\n")
        if len(self._unfinished) > _MAX_LINE_LENGTH:
            lines.append(self._unfinished)
            self._unfinished = ""
        if lines:
            self._show([line.removesuffix("\r") for line in lines])
        return bool(data)
