"""Packing an output artifact as tar or zip. The archive holds one file or folder, under the step's name for it."""

import functools
import stat
import tarfile
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tiphys.controller.executor.artifacts.errors import TransferError

# Go's gzip has two more: -1 for its default, and -2 for its fastest.
_LEVELS = {None: 6, -1: 6, -2: 1} | {level: level for level in range(10)}
_MS_DOS = 0


def packed(source: Path, name: str, archive: dict[str, Any], target: Path, modes: Mapping[Path, int]) -> Path:
    """The path to upload: `target`, or `source` if it is not archived. `modes` override those of a tar's entries."""
    if archive.get("none") is not None:
        return source
    if archive.get("zip") is not None:
        _zip(source, name, target)
    else:
        _tar(source, name, target, (archive.get("tar") or {}).get("compressionLevel"), modes)
    return target


def walk(path: Path, name: str) -> Iterator[tuple[Path, str]]:
    """Files, folders and links, each with its name under `name`. Links are not followed."""
    pending = [(path, name)]
    while pending:
        path, name = pending.pop()
        mode = path.lstat().st_mode
        if stat.S_ISREG(mode) or stat.S_ISDIR(mode) or stat.S_ISLNK(mode):
            yield path, name
        if stat.S_ISDIR(mode):
            pending += [(each, f"{name}/{each.name}") for each in sorted(path.iterdir(), reverse=True)]


def _tar(source: Path, name: str, target: Path, level: int | None, modes: Mapping[Path, int]) -> None:
    if level not in _LEVELS:
        raise TransferError(f"archive.tar.compressionLevel must be from -2 to 9, not {level}")
    with tarfile.open(target, "w:gz", compresslevel=_LEVELS[level]) as tar:
        for path, inner in walk(source, name):
            if path != target:
                tar.add(path, inner, recursive=False, filter=functools.partial(_with_mode, modes.get(path)))
            # It would remember every entry, and write a second name of a file as a hard link, which Argo drops.
            tar.members.clear()  # type: ignore[attr-defined]
            tar.inodes.clear()  # type: ignore[attr-defined]


def _with_mode(mode: int | None, entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.mode = entry.mode if mode is None else mode
    return entry


def _zip(source: Path, name: str, target: Path) -> None:
    """Like Argo's, it records no modes, so every user may read and write what comes out of it."""
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for path, inner in walk(source, name):
            if path.is_symlink():
                link = zipfile.ZipInfo(inner)
                link.external_attr = path.lstat().st_mode << 16
                archive.writestr(link, bytes(path.readlink()))
            elif path != target and not (path.is_dir() and any(path.iterdir())):
                archive.write(path, inner)
                entry = archive.filelist[-1]  # These are only in the index, which is written last.
                entry.create_system = _MS_DOS
                entry.external_attr &= 0xFF
