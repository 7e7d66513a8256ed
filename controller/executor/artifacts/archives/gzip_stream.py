"""Compressing and decompressing gzip as streams.

Blocks are compressed side by side, each with the end of the one before as its dictionary, and are joined into one
ordinary gzip member. Unless the author names a level, samples decide how hard each block is worth trying.
"""

import itertools
import struct
import zlib
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType
from typing import NamedTuple

from isal import isal_zlib
from zlib_ng import zlib_ng

from tiphys.controller.executor.artifacts.errors import TransferError
from tiphys.controller.executor.artifacts.streaming.concurrency import map_ahead
from tiphys.controller.executor.artifacts.streaming.container_limits import allowed_cores
from tiphys.controller.executor.artifacts.streaming.content import CHUNK_BYTES, Chunk, regrouped

MAGIC = b"\x1f\x8b"
ERRORS: tuple[type[Exception], ...] = (isal_zlib.error, EOFError)  # type: ignore[assignment]  # Its stub is wrong.

_HEADER = MAGIC + b"\x08\0\0\0\0\0\0\xff"
_FINAL_BLOCK = b"\x03\0"
_BLOCK_BYTES = 1 << 20
_WINDOW_BYTES = 32 << 10
_GZIP = 31  # As a value of `wbits`.
# Each block's sample is one stretch, which shows repeats, and spots from all over, since it may hold many files.
_STRETCH_BYTES, _SPOT_BYTES = 24 << 10, 1 << 10
_SPOTS = 17  # A prime, so that they do not fall on the same part of each page.
_COMPARED_BYTES = 128 << 10  # The stretch on which methods are compared.
_TOLERANCE = 1.15  # Over Argo's size. A sample may mislead, and the promise is 1.25.
_BLOCKS_PER_COMPARISON = 32


class _Method(NamedTuple):
    library: ModuleType
    level: int
    strategy: int = zlib.Z_DEFAULT_STRATEGY
    window_bits: int = 15

    def deflate(self, block: bytes, history: bytes = b"") -> bytes:
        dictionary = {"zdict": history} if history else {}
        compressor = self.library.compressobj(self.level, wbits=-self.window_bits, strategy=self.strategy, **dictionary)
        deflated: bytes = compressor.compress(block) + compressor.flush(zlib.Z_SYNC_FLUSH)
        return deflated


_STORED = _Method(zlib_ng, 0)
_SAMPLER = _Method(isal_zlib, 3)  # The lower levels miss repeats in what looks like noise.
_AS_ARGO = _Method(zlib_ng, 7)  # Below 7, zlib-ng can give twice the size that Go gives at the same level.
# Hashes and measurements have only chance repeats. A small window finds few, which makes both directions faster.
_FASTER = (_Method(isal_zlib, 1, window_bits=9), _Method(isal_zlib, 1), _SAMPLER, _Method(zlib_ng, 4))
_LEVELS = {level: _Method(zlib if level < 7 else zlib_ng, level) for level in range(10)}
# Go has two more: -1 for its default, which is 6, and -2 for no matching.
_LEVELS |= {6: _AS_ARGO, -1: _AS_ARGO, -2: _Method(zlib_ng, 1, zlib.Z_HUFFMAN_ONLY)}

_pool = ThreadPoolExecutor(allowed_cores())


def compressed(chunks: Iterable[Chunk], level: int | None) -> Generator[bytes, None, None]:
    if level is not None and level not in _LEVELS:
        raise TransferError(f"archive.tar.compressionLevel must be from -2 to 9, not {level}")
    return _member(regrouped(chunks, _BLOCK_BYTES), None if level is None else _LEVELS[level])


def _member(blocks: Iterable[bytes], method: _Method | None) -> Generator[bytes, None, None]:
    checksum = size = 0

    def work() -> Iterator[tuple[_Method, bytes, bytes]]:
        nonlocal checksum, size
        chooser = _Chooser()
        history = b""
        for block in blocks:
            checksum = isal_zlib.crc32(block, checksum)
            size += len(block)
            yield method or chooser.method_for(block), block, history
            history = block[-_WINDOW_BYTES:]

    yield _HEADER
    yield from map_ahead(_pool, lambda each: _Method.deflate(*each), work(), allowed_cores() + 2)
    yield _FINAL_BLOCK + struct.pack("<II", checksum, size & 0xFFFFFFFF)


class _Chooser:
    """Finds the fastest method that comes near Argo's size. That is slow, so it looks again only now and then."""

    def __init__(self) -> None:
        self._method = _AS_ARGO
        self._sampled_size = 0
        self._blocks_left = 0

    def method_for(self, block: bytes) -> _Method:
        if len(block) < _WINDOW_BYTES + _COMPARED_BYTES:
            return _AS_ARGO
        start = _WINDOW_BYTES + (len(block) - _WINDOW_BYTES - _COMPARED_BYTES) // 2
        history = block[start - _WINDOW_BYTES : start]
        places = range(0, len(block) - _SPOT_BYTES, len(block) // _SPOTS)
        spots = (block[at : at + _SPOT_BYTES] for at in places if abs(at - start) > _WINDOW_BYTES + _SPOT_BYTES)
        sample = b"".join([block[start : start + _STRETCH_BYTES], *spots])
        if (size := len(_SAMPLER.deflate(sample, history))) > 0.99 * len(sample):
            return _STORED
        self._blocks_left -= 1
        if self._blocks_left <= 0 or abs(size - self._sampled_size) > 0.15 * size:
            stretch = block[start : start + _COMPARED_BYTES]
            allowed = _TOLERANCE * len(_AS_ARGO.deflate(stretch, history))
            self._method = next((each for each in _FASTER if len(each.deflate(stretch, history)) <= allowed), _AS_ARGO)
            self._sampled_size, self._blocks_left = size, _BLOCKS_PER_COMPARISON
        return self._method


def decompressed(chunks: Iterator[bytes], chunk_bytes: int = CHUNK_BYTES) -> Iterator[bytes]:
    """Of all members. As with `tar`, anything else after them is ignored. Raises one of `ERRORS`."""
    rest = b""
    while (rest := _at_least(len(MAGIC), rest, chunks)).startswith(MAGIC):
        member = isal_zlib.decompressobj(_GZIP)
        while not member.eof:
            if output := member.decompress(rest, chunk_bytes):
                yield output
            rest = member.unconsumed_tail
            if not (rest or output or member.eof or (rest := next(chunks, b""))):
                raise EOFError("unexpected end of data")
        rest = member.unused_data


def _at_least(size: int, start: bytes, chunks: Iterator[bytes]) -> bytes:
    return next((each for each in itertools.accumulate(chunks, initial=start) if len(each) >= size), b"")
