"""Unpacking an input artifact as it arrives. Modes are those of Argo's executor, less the umask."""

import bz2
import contextlib
import functools
import itertools
import lzma
import os
import tarfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from tiphys.controller.executor.artifacts.archives import gzip_stream, tar_reader
from tiphys.controller.executor.artifacts.archives.tree import Tree
from tiphys.controller.executor.artifacts.atomic_move import new_file
from tiphys.controller.executor.artifacts.errors import TransferError
from tiphys.controller.executor.artifacts.streaming.concurrency import read_ahead, reserved_memory, until_abandoned
from tiphys.controller.executor.artifacts.streaming.content import CHUNK_BYTES, Content

_TAR_FOLDER_MODE = 0o755  # Whatever the archive says.
_ARCHIVE_ERRORS: tuple[type[Exception], ...] = (tarfile.TarError, lzma.LZMAError, *gzip_stream.ERRORS)
_OTHER_FORMATS: dict[bytes, Callable[[Any], Any]] = {b"BZh": bz2.BZ2File, b"\xfd7z": lzma.LZMAFile}
_CHUNKS_AHEAD = 4
_MAX_RATIO = 1032  # Of gzip.
_BUFFER_BYTES = (_CHUNKS_AHEAD + 6) * CHUNK_BYTES
_MAX_START_BYTES = 4 << 20  # No gzip needs more for the first header of its tar.


def unpacked(content: Content, mode: int, declared: str, scratch: Path) -> Path:
    """The path of the content. With no strategy `declared`, only a gzipped tar is unpacked. Other files get `mode`."""
    with reserved_memory(min(_BUFFER_BYTES, _MAX_RATIO * content.size)):
        return _unpacked(until_abandoned(filter(None, content.chunks)), mode, declared, scratch)


def _unpacked(chunks: Iterator[bytes], mode: int, declared: str, scratch: Path) -> Path:
    is_tgz = False
    if declared in ("", "tar"):
        is_tgz, chunks = _starts_as_tgz(chunks)
    folder = scratch / "unpacked"
    if is_tgz or declared == "tar":
        _untar(chunks, tree := Tree(folder))
    else:
        with new_file(scratch / "fetched", mode) as file:
            file.writelines(chunks)
        if declared != "zip":
            return scratch / "fetched"
        from tiphys.controller.executor.artifacts.archives import zips

        zips.unpack(scratch / "fetched", tree := Tree(folder))
    tree.check_links()
    with os.scandir(folder) as listing:
        first = list(itertools.islice(listing, 2))
    return Path(first[0]) if len(first) == 1 else folder  # A lone entry is the content.


def _starts_as_tgz(chunks: Iterator[bytes]) -> tuple[bool, Iterator[bytes]]:
    """Also gives the chunks again, from their start."""
    seen: list[bytes] = []

    def start() -> Iterator[bytes]:
        size = 0
        for chunk in chunks:
            seen.append(chunk)
            yield chunk
            if (size := size + len(chunk)) > _MAX_START_BYTES:
                return

    header = b""
    with contextlib.suppress(*gzip_stream.ERRORS):
        header = tar_reader.Stream(gzip_stream.decompressed(start(), tarfile.BLOCKSIZE)).peek(tarfile.BLOCKSIZE)
    return tar_reader.is_header(header), itertools.chain(seen, chunks)


def _untar(chunks: Iterator[bytes], tree: Tree) -> None:
    try:
        with contextlib.closing(read_ahead(_decompressed(chunks), _CHUNKS_AHEAD)) as tar:
            if not (stream := tar_reader.Stream(until_abandoned(tar))).peek(1):
                raise EOFError("it is empty")
            _extract(tar_reader.entries(stream), tree)
            for _ in tar:  # The checksum is at the very end.
                pass
    except _ARCHIVE_ERRORS as error:
        raise TransferError(f"not a whole tar archive: {str(error).splitlines()[0].rstrip(':')}") from error


def _decompressed(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """A tar that is declared as one may also have bzip2, xz or no compression."""
    stream: Any = tar_reader.Stream(chunks)
    start = stream.peek(tarfile.BLOCKSIZE)
    if start.startswith(gzip_stream.MAGIC):
        return gzip_stream.decompressed(stream.rest())
    if not tar_reader.is_header(start) and (opener := _OTHER_FORMATS.get(start[:3])):
        stream = opener(stream)
    return iter(functools.partial(stream.read, CHUNK_BYTES), b"")


def _extract(entries: Iterable[tar_reader.Entry], tree: Tree) -> None:
    for kind, name, mode, time, link, content in entries:
        if kind == tarfile.REGTYPE:
            tree.file(name, content, mode, _TAR_FOLDER_MODE, time)
        elif kind == tarfile.DIRTYPE:
            tree.folder(name, _TAR_FOLDER_MODE)
        elif kind == tarfile.SYMTYPE:
            tree.symlink(name, link, _TAR_FOLDER_MODE)
        elif kind == tarfile.LNKTYPE:
            tree.hard_link(name, link, _TAR_FOLDER_MODE)
