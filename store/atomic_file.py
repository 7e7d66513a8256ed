"""Making a file that is private, and is either whole and durable or not there."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path


@contextlib.contextmanager
def temporary_file_in(folder: Path | None) -> Iterator[Path]:
    """An empty file, in a folder of its own so that whatever SQLite puts beside it goes too."""
    with tempfile.TemporaryDirectory(prefix=".tiphys-", dir=folder) as drafts:
        draft = Path(drafts, "draft")
        draft.touch(mode=0o600)
        yield draft


@contextlib.contextmanager
def atomic_write(target: Path, put: Callable[[Path, Path], None]) -> Iterator[Path]:
    """Yield a draft to fill, which then becomes `target`.

    `put` is `os.link`, which refuses a target that exists, or `os.replace`.
    """
    with temporary_file_in(target.parent) as draft:
        yield draft
        sync(draft)
        put(draft, target)
    sync(target.parent)


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        sync(folder.parent)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
