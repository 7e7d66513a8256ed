"""Moving a downloaded artifact to its path, only once it is complete."""

import contextlib
import os
import posixpath
import tempfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from tiphys.controller.executor.artifacts.errors import TransferError


def inside(folder: Path, name: str) -> Path:
    """Where a name from an archive or a listing goes. An absolute one is taken as relative."""
    parts = PurePosixPath(posixpath.normpath(name).lstrip("/")).parts
    if ".." in parts:
        raise TransferError(f"illegal file path: {name!r} leads out of its folder")
    return folder.joinpath(*parts)


def make_folders(path: Path, mode: int) -> None:
    """Each that is missing gets the mode, less the umask. `mkdir(parents=True)` gives it only to the last."""
    if not path.is_dir():
        for folder in (*reversed(path.parents), path):
            if not folder.is_dir():
                folder.mkdir(mode & 0o777, exist_ok=True)


def new_file(path: Path, mode: int) -> IO[bytes]:
    return open(path, "wb", opener=lambda at, flags: os.open(at, flags | os.O_NOFOLLOW, mode & 0o777))


@contextlib.contextmanager
def scratch_for(destination: Path) -> Iterator[Path]:
    """On the same file system, even if the destination is where a volume is mounted."""
    near = destination if _is_folder(destination) else destination.parent
    with tempfile.TemporaryDirectory(prefix=".tiphys-", dir=near) as scratch:
        yield Path(scratch).resolve()


def set_mode(top: Path, mode: int, recurse: bool) -> None:
    """Never through a link, and from the bottom up, as the mode may close a folder."""
    if top.is_symlink():
        return
    if recurse:
        for folder, folders, files in os.walk(top, topdown=False):
            for path in (Path(folder, name) for name in folders + files):
                if not path.is_symlink():
                    path.chmod(mode & 0o777)
    top.chmod(mode & 0o777)


def move(content: Path, destination: Path) -> None:
    """A folder is merged into a folder that is already there. Anything else is replaced."""
    if not _is_folder(destination):
        if _is_folder(content):
            destination.unlink(missing_ok=True)
        content.replace(destination)
    elif _is_folder(content):
        for name in os.listdir(content):
            move(content / name, destination / name)
    else:
        raise TransferError(f"{destination} is a directory, so a file cannot be put there")


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
