"""Content on its way to or from a store, a chunk at a time."""

import functools
import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

CHUNK_BYTES = 512 << 10

Chunk = bytes | memoryview


class Content(NamedTuple):
    """It can be read once. `size` may be a rough upper bound, which is enough to plan an upload."""

    chunks: Iterator[bytes]
    size: int


def content_of(path: str | os.PathLike[str]) -> Content:
    def chunks() -> Iterator[bytes]:
        with open(path, "rb") as file:
            yield from iter(functools.partial(file.read, CHUNK_BYTES), b"")

    return Content(chunks(), os.stat(path).st_size)


def regrouped(chunks: Iterable[Chunk], size: int) -> Iterator[bytes]:
    """In chunks of exactly that size, but for the last."""
    pieces: list[Chunk] = []
    room = size
    for chunk in chunks:
        while len(chunk) >= room:
            chunk = memoryview(chunk)
            whole = b"".join([*pieces, chunk[:room]])
            pieces, chunk, room = [], chunk[room:], size
            yield whole
        if chunk:
            pieces.append(chunk)
            room -= len(chunk)
    if pieces:
        yield b"".join(pieces)
