"""The folder that an archive is unpacked into, which the archive must not be able to leave.

Each entry goes where its name leads once the links made so far are followed, and that must be inside the folder.
"""

import contextlib
import functools
import os
import stat
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from tiphys.controller.executor.artifacts.archives.walk import walk
from tiphys.controller.executor.artifacts.atomic_move import inside, make_folders
from tiphys.controller.executor.artifacts.errors import TransferError
from tiphys.controller.executor.artifacts.streaming.content import Chunk

_Made = TypeVar("_Made")

_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL  # Never through a link.
_NOT_NAMES = ("", ".", "..")
_REMEMBERED_FOLDERS = 4096


class Tree:
    """`folder_mode` is for the folders above an entry that are not there yet. Modes are less the umask."""

    def __init__(self, root: Path) -> None:
        root.mkdir()
        self._root = root
        self._has_links = False
        # Names of folders, and their paths with no link in them. No folder is ever replaced, so these stay inside.
        self._folders: dict[str, str] = {}

    def folder(self, name: str, mode: int) -> None:
        above, _, last = name.rstrip("/").rpartition("/")
        if last not in _NOT_NAMES and above in self._folders:
            with contextlib.suppress(FileExistsError):
                os.mkdir(path := f"{self._folders[above]}/{last}", mode & 0o777)
                self._remember(name.rstrip("/"), path)
                return
        make_folders(resolved := self._resolved(inside(self._root, name), name), mode)
        self._remember(name.rstrip("/"), str(resolved))

    def file(self, name: str, content: Iterable[Chunk], mode: int, folder_mode: int, time: float | None = None) -> None:
        descriptor = self._replace(self._place(name, folder_mode), lambda path: os.open(path, _NEW_FILE, mode & 0o777))
        try:
            for chunk in content:
                while chunk := chunk[os.write(descriptor, chunk) :]:
                    pass
            if time is not None:
                os.utime(descriptor, (time, time))
        finally:
            os.close(descriptor)

    def hard_link(self, name: str, first: str, folder_mode: int) -> None:
        source = self._resolved(inside(self._root, first), first)
        if source != inside(self._root, name):  # tar writes a file that it was given twice as a link to itself.
            self._replace(self._place(name, folder_mode), functools.partial(os.link, source))

    def may_link(self, name: str, target: str) -> bool:
        return self._real(inside(self._root, name).parent / target) is not None

    def symlink(self, name: str, target: str, folder_mode: int) -> None:
        if not self.may_link(name, target):
            raise TransferError(f"illegal symlink target: {name} -> {target}")
        self._has_links = True
        self._replace(self._place(name, folder_mode), functools.partial(os.symlink, target))

    def check_links(self) -> None:
        """A later link may have changed where an earlier one leads."""
        for path, name, status in walk(self._root, ".") if self._has_links else ():
            if stat.S_ISLNK(status.st_mode) and not self._real(path):
                raise TransferError(f"illegal symlink target: {name[2:]} -> {os.readlink(path)}")

    def _real(self, path: Path | str) -> Path | None:
        """None if it is outside. `realpath` gives up at a loop, and what it returns then may still hold links."""
        found = os.path.realpath(path)
        return Path(found) if Path(found).is_relative_to(self._root) and os.path.realpath(found) == found else None

    def _resolved(self, path: Path, name: str) -> Path:
        if found := self._real(path):
            return found
        raise TransferError(f"illegal file path: {name!r} leads out of its folder")

    def _place(self, name: str, folder_mode: int) -> str:
        above, _, last = name.rpartition("/")
        if last not in _NOT_NAMES and above in self._folders:
            return f"{self._folders[above]}/{last}"
        written = inside(self._root, name)
        make_folders(folder := self._resolved(written.parent, name), folder_mode)
        if last not in _NOT_NAMES:
            self._remember(above, str(folder))
        return str(folder / written.name)

    def _remember(self, name: str, path: str) -> None:
        if len(self._folders) == _REMEMBERED_FOLDERS:
            self._folders.clear()
        self._folders[name] = path

    def _replace(self, path: str, make: Callable[[str], _Made]) -> _Made:
        try:
            return make(path)
        except FileExistsError:
            os.unlink(path)
            self._folders.clear()  # It may have been a link to one of them.
            return make(path)
