"""Packing a tar as a stream, from a volume or a local folder. wrapper/tar.c does it for a container's own files."""

import os
import stat
import tarfile
from collections.abc import Iterator
from pathlib import Path

from tiphys.controller.executor.artifacts.archives.walk import Found, walk
from tiphys.controller.executor.artifacts.errors import TransferError
from tiphys.controller.executor.artifacts.streaming.content import CHUNK_BYTES, Content

_END = bytes(2 * tarfile.BLOCKSIZE)
_TYPES = {stat.S_IFREG: tarfile.REGTYPE, stat.S_IFDIR: tarfile.DIRTYPE, stat.S_IFLNK: tarfile.SYMTYPE}


def tar_of(source: Path, name: str) -> Content:
    """A second name of a file is written as a file too, since Argo drops hard links."""

    def chunks() -> Iterator[bytes]:
        for each in walk(source, name):
            yield _header(each)
            if stat.S_ISREG(each.status.st_mode):
                yield from _content(each)
        yield _END

    size = sum(len(_END) + len(each.name) + each.status.st_size for each in walk(source, name))
    return Content(chunks(), size + len(_END))


def _header(found: Found) -> bytes:
    status = found.status
    entry = tarfile.TarInfo(found.name)
    entry.type = _TYPES[stat.S_IFMT(status.st_mode)]
    entry.mode, entry.uid, entry.gid, entry.mtime = status.st_mode, status.st_uid, status.st_gid, int(status.st_mtime)
    entry.size = status.st_size if entry.isreg() else 0
    entry.linkname = os.readlink(found.path) if entry.issym() else ""
    return entry.tobuf(tarfile.GNU_FORMAT)


def _content(found: Found) -> Iterator[bytes]:
    """Of a file that has grown meanwhile, only the size in its header."""
    left = found.status.st_size
    descriptor = os.open(found.path, os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        while left:
            if not (chunk := os.read(descriptor, min(left, CHUNK_BYTES))):
                raise TransferError(f"{found.name}: it shrank while it was read")
            left -= len(chunk)
            yield chunk
    finally:
        os.close(descriptor)
    yield _END[: -found.status.st_size % tarfile.BLOCKSIZE]
