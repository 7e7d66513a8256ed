"""Unpacking an input artifact, whose archive is not trusted.

Each entry goes where its name leads once the links made so far are followed, and that must be inside the folder.
Modes are those of Argo's executor, less the umask.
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

from tiphys.controller.executor.artifacts.atomic_move import inside, make_folders, new_file
from tiphys.controller.executor.artifacts.errors import TransferError

_MAX_LINK_BYTES = 4096
_ARCHIVE_ERRORS = (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError)
_TAR_FOLDER_MODE = 0o755  # Whatever the archive says.
_ZIP_SYSTEMS_WITH_MODES = (3, 19)  # Unix and macOS.
_DOS_READ_ONLY = 1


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
    tree.check_links()
    entries = list(folder.iterdir())
    return entries[0] if len(entries) == 1 else folder


def _is_tgz(path: Path) -> bool:
    with contextlib.suppress(*_ARCHIVE_ERRORS), tarfile.open(path, "r:gz") as tar:
        return tar.next() is not None
    return False


class _Tree:
    """The folder that is unpacked into. `folder_mode` is for the folders above an entry that are not there yet."""

    def __init__(self, root: Path) -> None:
        root.mkdir()
        self._root = root
        self._links: dict[str, Path] = {}

    def folder(self, name: str, mode: int) -> None:
        make_folders(self._resolved(inside(self._root, name), name), mode)

    def file(self, name: str, content: IO[bytes], mode: int, folder_mode: int) -> Path:
        with new_file(path := self._cleared(name, folder_mode), mode) as file:
            shutil.copyfileobj(content, file)
        return path

    def hard_link(self, name: str, first: str, folder_mode: int) -> None:
        source = self._resolved(inside(self._root, first), first)
        if source != inside(self._root, name):  # tar writes a file that it was given twice as a link to itself.
            self._cleared(name, folder_mode).hardlink_to(source)

    def may_link(self, name: str, target: str) -> bool:
        return self._holds(inside(self._root, name).parent / target)

    def symlink(self, name: str, target: str, folder_mode: int) -> None:
        if not self.may_link(name, target):
            raise TransferError(f"illegal symlink target: {name} -> {target}")
        self._links[name] = self._cleared(name, folder_mode)
        self._links[name].symlink_to(target)

    def check_links(self) -> None:
        """A later link may have changed where an earlier one leads."""
        for name, path in self._links.items():
            if not self._holds(path):
                raise TransferError(f"illegal symlink target: {name} -> {path.readlink()}")

    def _holds(self, path: Path) -> bool:
        return self._real(path) is not None

    def _real(self, path: Path) -> Path | None:
        """None if it is outside. `realpath` gives up at a loop, and what it returns then may still hold links."""
        found = os.path.realpath(path)
        return Path(found) if Path(found).is_relative_to(self._root) and os.path.realpath(found) == found else None

    def _resolved(self, path: Path, name: str) -> Path:
        if found := self._real(path):
            return found
        raise TransferError(f"illegal file path: {name!r} leads out of its folder")

    def _cleared(self, name: str, folder_mode: int) -> Path:
        written = inside(self._root, name)
        path = self._resolved(written.parent, name) / written.name
        make_folders(path.parent, folder_mode)
        path.unlink(missing_ok=True)
        return path


def _untar(path: Path, tree: _Tree) -> None:
    with tarfile.open(path) as tar:
        while member := tar.next():
            tar.members.clear()  # type: ignore[attr-defined]  # It would remember every entry.
            if member.isdir():
                tree.folder(member.name, _TAR_FOLDER_MODE)
            elif member.issym():
                tree.symlink(member.name, member.linkname, _TAR_FOLDER_MODE)
            elif member.islnk():
                tree.hard_link(member.name, member.linkname, _TAR_FOLDER_MODE)
            elif member.isfile() and (content := tar.extractfile(member)):
                os.utime(tree.file(member.name, content, member.mode, _TAR_FOLDER_MODE), (member.mtime, member.mtime))


def _unzip(path: Path, tree: _Tree) -> None:
    """As in Argo, a folder with no entry has the mode of its first file. Unlike there, its readers may enter it."""
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            mode = _mode_of(member)
            folder_mode = mode | (mode & 0o444) >> 2 | 0o700
            if member.is_dir() or stat.S_ISDIR(mode):
                tree.folder(member.filename, folder_mode)
                continue
            if stat.S_ISLNK(mode):
                with archive.open(member) as content:
                    target = os.fsdecode(content.read(_MAX_LINK_BYTES))
                if target and tree.may_link(member.filename, target):  # Any other is a file, as all are in Argo.
                    tree.symlink(member.filename, target, folder_mode)
                    continue
            with archive.open(member) as content:
                tree.file(member.filename, content, mode, folder_mode)


def _mode_of(member: zipfile.ZipInfo) -> int:
    if member.create_system in _ZIP_SYSTEMS_WITH_MODES and member.external_attr >> 16:
        return member.external_attr >> 16
    return 0o444 if member.external_attr & _DOS_READ_ONLY else 0o666
