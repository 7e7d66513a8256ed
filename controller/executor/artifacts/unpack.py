"""Unpacking an input artifact, whose archive is not trusted.

No name may hold `..`, and links are made last, in folders that already exist. So nothing is ever written through one.
"""

import contextlib
import os
import shutil
import stat
import tarfile
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

from tiphys.controller.executor.artifacts.atomic_move import inside
from tiphys.controller.executor.artifacts.errors import TransferError

_MAX_LINK_BYTES = 4096
_ARCHIVE_ERRORS = (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError)


def unpacked(fetched: Path, archive: dict[str, Any], folder: Path) -> Path:
    """The path of the content. Without `archive`, only a gzipped tar is unpacked. A lone entry is the content."""
    declared = next((kind for kind in ("none", "tar", "zip") if archive.get(kind) is not None), "")
    if fetched.is_dir() or declared == "none" or not (declared or _is_tgz(fetched)):
        return fetched
    tree = _Tree(folder)
    try:
        extract = _unzip if declared == "zip" else _untar
        extract(fetched, tree)
    except _ARCHIVE_ERRORS as error:
        raise TransferError(
            f"not a whole {declared or 'tar'} archive: {str(error).splitlines()[0].rstrip(':')}"
        ) from error
    tree.finish()
    entries = list(folder.iterdir())
    return entries[0] if len(entries) == 1 else folder


def _is_tgz(path: Path) -> bool:
    with contextlib.suppress(*_ARCHIVE_ERRORS), tarfile.open(path, "r:gz") as tar:
        return tar.next() is not None
    return False


class _Tree:
    """The folder that is unpacked into. Symbolic links are held back until `finish`."""

    def __init__(self, root: Path) -> None:
        root.mkdir()
        self._root = root
        self._links: dict[str, str] = {}

    def folder(self, name: str) -> None:
        inside(self._root, name).mkdir(parents=True, exist_ok=True)

    def file(self, name: str, content: IO[bytes], mode: int) -> Path:
        path = self._cleared(name)
        with open(path, "xb", opener=lambda at, flags: os.open(at, flags, mode & 0o777)) as file:
            shutil.copyfileobj(content, file)
        return path

    def hard_link(self, name: str, first: str) -> None:
        self._cleared(name).hardlink_to(inside(self._root, first))

    def symlink(self, name: str, target: str) -> None:
        self._cleared(name)
        self._links[name] = target

    def finish(self) -> None:
        for name, target in self._links.items():
            if os.path.lexists(path := inside(self._root, name)):
                raise TransferError(f"illegal file path: {name!r} is a link, and also holds files")
            path.symlink_to(target)
        for name, target in self._links.items():
            if not Path(os.path.realpath(inside(self._root, name))).is_relative_to(self._root):
                raise TransferError(f"illegal symlink target: {name} -> {target}")

    def _cleared(self, name: str) -> Path:
        path = inside(self._root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        return path


def _untar(path: Path, tree: _Tree) -> None:
    with tarfile.open(path) as tar:
        while member := tar.next():
            tar.members.clear()  # type: ignore[attr-defined]  # It would remember every entry.
            if member.isdir():
                tree.folder(member.name)
            elif member.issym():
                tree.symlink(member.name, member.linkname)
            elif member.islnk():
                tree.hard_link(member.name, member.linkname)
            elif member.isfile() and (content := tar.extractfile(member)):
                os.utime(tree.file(member.name, content, member.mode), (member.mtime, member.mtime))


def _unzip(path: Path, tree: _Tree) -> None:
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            mode = member.external_attr >> 16
            with archive.open(member) as content:
                if member.is_dir():
                    tree.folder(member.filename)
                elif stat.S_ISLNK(mode):
                    tree.symlink(member.filename, os.fsdecode(content.read(_MAX_LINK_BYTES)))
                else:
                    tree.file(member.filename, content, mode & 0o777 or 0o666)
