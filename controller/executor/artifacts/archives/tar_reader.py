"""Reading a tar as a stream.

`tarfile` takes longer over a header than the kernel does over creating a small file. So the plain headers that Argo and
Tiphys write for nearly every file are read here, and `tarfile` reads all others.
"""

import functools
import itertools
import os
import struct
import tarfile
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from tiphys.controller.executor.artifacts.streaming.content import CHUNK_BYTES, Chunk

_BLOCK = tarfile.BLOCKSIZE
_FIELDS = struct.Struct("100s 8s 16x 12s 12s 8s c 100x 8s 80x 155s")
_CHECKSUM_AS_SPACES = 8 * ord(" ")


class Entry(NamedTuple):
    """`kind` is one of `tarfile`'s types. `content` can be read until the next entry is."""

    kind: bytes
    name: str
    mode: int
    time: float
    link: str
    content: Iterable[Chunk]


class Stream:
    """A file that can only move forwards, over chunks of which none is empty."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._buffer = b""
        self._start = 0  # The position of the buffer.
        self._at = 0  # In the buffer.

    def peek(self, size: int) -> bytes:
        while len(self._buffer) - self._at < size and (chunk := next(self._chunks, b"")):
            self._start += self._at
            self._buffer, self._at = self._buffer[self._at :] + chunk, 0
        return self._buffer[self._at : self._at + size]

    def read(self, size: int) -> bytes:
        content = self.peek(size)
        self._at += len(content)
        return content

    def pieces(self, size: int) -> Iterator[memoryview]:
        """Exactly that many bytes, without copying them."""
        while size > 0:
            if self._at == len(self._buffer) and not self.peek(1):
                raise EOFError("unexpected end of data")
            piece = memoryview(self._buffer)[self._at : self._at + size]
            self._at += len(piece)
            size -= len(piece)
            yield piece

    def rest(self) -> Iterator[bytes]:
        return itertools.chain([self._buffer[self._at :]], self._chunks)

    def tell(self) -> int:
        return self._start + self._at

    def seek(self, position: int) -> None:
        if position < self.tell():
            raise tarfile.ReadError("an entry points backwards")
        if position <= self._start + len(self._buffer):
            self._at = position - self._start
        else:
            for _ in self.pieces(position - self.tell()):
                pass

    def seekable(self) -> bool:
        return True


def is_header(block: bytes) -> bool:
    try:
        tarfile.TarInfo.frombuf(block, "utf-8", "surrogateescape")
    except tarfile.HeaderError:
        return False
    return True


def entries(stream: Stream) -> Iterator[Entry]:
    """Raises `TarError` or `EOFError`. As in Go, the two empty blocks at the end may be missing."""
    while (header := stream.peek(_BLOCK)).rstrip(b"\0"):
        if plain := _plain_file(header):
            name, mode, time, size = plain
            stream.seek(start := stream.tell() + _BLOCK)
            yield Entry(tarfile.REGTYPE, name, mode, time, "", stream.pieces(size))
            stream.seek(start + size + -size % _BLOCK)
        else:
            file: Any = stream
            tar = tarfile.TarFile(fileobj=file)
            if not tar.members:  # type: ignore[attr-defined]  # Past the first entry, it takes any damage for the end.
                raise tarfile.ReadError("a header is damaged")
            yield _entry(tar, tar.members[0])  # type: ignore[attr-defined]
            stream.seek(tar.offset)


def _plain_file(header: bytes) -> tuple[str, int, int, int] | None:
    """The name, mode, time and size of a regular file, if the header holds nothing unusual."""
    if len(header) < _BLOCK:
        return None
    name, mode, size, time, checksum, kind, magic, prefix = _FIELDS.unpack_from(header)
    if kind != tarfile.REGTYPE or magic not in (tarfile.POSIX_MAGIC, tarfile.GNU_MAGIC):
        return None
    try:
        mode, size, time, expected = [int(each.strip(b" \0"), 8) for each in (mode, size, time, checksum)]
    except ValueError:
        return None
    if size < 0 or expected != sum(header) - sum(checksum) + _CHECKSUM_AS_SPACES:
        return None
    name = name.partition(b"\0")[0]
    if prefix[0] and magic == tarfile.POSIX_MAGIC:
        name = b"%s/%s" % (prefix.partition(b"\0")[0], name)
    return os.fsdecode(name), mode, time, size


def _entry(tar: tarfile.TarFile, member: tarfile.TarInfo) -> Entry:
    if member.isfile() and (file := tar.extractfile(member)):
        content = iter(functools.partial(file.read, min(member.size, CHUNK_BYTES)), b"")
        return Entry(tarfile.REGTYPE, member.name, member.mode, member.mtime, "", content)
    return Entry(member.type, member.name, member.mode, member.mtime, member.linkname, ())
