"""Packing and unpacking zip files. A zip has its index at its end, so it goes through a file, as in Argo."""

import functools
import os
import pickle
import stat
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tiphys.controller.executor.artifacts.archives.tree import Tree
from tiphys.controller.executor.artifacts.archives.walk import walk
from tiphys.controller.executor.artifacts.errors import TransferError
from tiphys.controller.executor.artifacts.streaming.content import CHUNK_BYTES

_MS_DOS = 0
_SYSTEMS_WITH_MODES = (3, 19)  # Unix and macOS.
_DOS_READ_ONLY = 1
_MAX_LINK_BYTES = 4096
_ENTRIES_PER_BATCH = 2000


class _Index:
    """Stands in for a `ZipFile`'s list of entries, which would take 600 bytes for each. It keeps them compressed."""

    def __init__(self) -> None:
        self._batches: list[bytes] = []
        self.latest: list[zipfile.ZipInfo] = []

    def append(self, entry: zipfile.ZipInfo) -> None:
        if len(self.latest) == _ENTRIES_PER_BATCH:
            self._batches.append(zlib.compress(pickle.dumps(self.latest), 1))
            self.latest = []
        self.latest.append(entry)

    def __len__(self) -> int:
        return len(self._batches) * _ENTRIES_PER_BATCH + len(self.latest)

    def __iter__(self) -> Iterator[zipfile.ZipInfo]:
        for batch in self._batches:
            yield from pickle.loads(zlib.decompress(batch))
        yield from self.latest


class _Reader(zipfile.ZipFile):
    """It hands each entry to `index` as it reads it, and keeps none."""

    index: _Index

    def _RealGetContents(self) -> None:
        index = self.index = _Index()
        by_name = self.NameToInfo

        class Entries(list[zipfile.ZipInfo]):
            def append(self, entry: zipfile.ZipInfo) -> None:
                index.append(entry)
                by_name.clear()

        self.filelist = Entries()
        super()._RealGetContents()  # type: ignore[misc]


def pack(source: Path, name: str, target: Path) -> None:
    """Like Argo's, it records no modes, so every user may read and write what comes out of it."""
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        index: Any = _Index()
        archive.filelist = index
        for path, inner, status in walk(source, name):
            if stat.S_ISLNK(status.st_mode):
                link = zipfile.ZipInfo(inner)
                link.external_attr = status.st_mode << 16
                archive.writestr(link, os.fsencode(os.readlink(path)))
            elif path != os.fspath(target) and not (stat.S_ISDIR(status.st_mode) and os.listdir(path)):
                archive.write(path, inner)
                entry = index.latest[-1]  # These are only in the index, which is written last.
                entry.create_system = _MS_DOS
                entry.external_attr &= 0xFF
            archive.NameToInfo.clear()


def unpack(path: Path, tree: Tree) -> None:
    try:
        with _Reader(path) as archive:
            for member in archive.index:
                _extract(archive, member, tree)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise TransferError(f"not a whole zip archive: {error}") from error


def _extract(archive: zipfile.ZipFile, member: zipfile.ZipInfo, tree: Tree) -> None:
    """As in Argo, a folder with no entry has the mode of its first file. Unlike there, its readers may enter it."""
    mode = _mode_of(member)
    folder_mode = mode | (mode & 0o444) >> 2 | 0o700
    if member.is_dir() or stat.S_ISDIR(mode):
        tree.folder(member.filename, folder_mode)
        return
    if stat.S_ISLNK(mode):
        with archive.open(member) as content:
            target = os.fsdecode(content.read(_MAX_LINK_BYTES))
        if target and tree.may_link(member.filename, target):  # Any other is a file, as all are in Argo.
            tree.symlink(member.filename, target, folder_mode)
            return
    with archive.open(member) as content:
        tree.file(member.filename, iter(functools.partial(content.read, CHUNK_BYTES), b""), mode, folder_mode)


def _mode_of(member: zipfile.ZipInfo) -> int:
    if member.create_system in _SYSTEMS_WITH_MODES and member.external_attr >> 16:
        return member.external_attr >> 16
    return 0o444 if member.external_attr & _DOS_READ_ONLY else 0o666
