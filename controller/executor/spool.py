"""Reading the tar of an output artifact as the wrapper writes it. wrapper/spool.c describes the files."""

import contextlib
import itertools
import os
import threading
from collections.abc import Iterator
from pathlib import Path

from tiphys.controller.executor.artifacts.errors import ArtifactNotFound, TransferError
from tiphys.controller.executor.artifacts.streaming.content import Content

_SIZE, _LAST, _ERROR = b"S", b"L", b"E"
_MAX_CONTENT_BYTES = 512 << 10
_MIN_PAUSE_SECONDS = 0.00025
_MAX_PAUSE_SECONDS = 0.02


@contextlib.contextmanager
def spooled_tar(within: Path, spool: str, declared: str, wrapper_ended: threading.Event) -> Iterator[Content]:
    """The stream at `spool` in the folder `within`, of the artifact whose path is `declared`.

    The step can write there too, so no link is followed: one could lead to what only this container has.
    """
    *folders, prefix = spool.split("/")
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, folder := os.open(within, os.O_DIRECTORY))
        for name in folders:
            stack.callback(os.close, folder := os.open(name, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder))
        try:
            files = _files(folder, prefix, wrapper_ended)
            kind, text = next(files, (b"", b""))
            if kind != _SIZE or not text.isdigit():
                raise ArtifactNotFound(f"{declared}: no such file or directory")
            yield Content(_chunks(files, declared), int(text))
        except Exception:
            with contextlib.suppress(OSError):  # The first error says more.
                os.mkdir(f"{prefix}.unwanted", dir_fd=folder)
            raise


def _chunks(files: Iterator[tuple[bytes, bytes]], declared: str) -> Iterator[bytes]:
    for kind, content in files:
        yield content
        if kind == _LAST:
            return
    raise TransferError(f"{declared}: the container ended before all of it was saved")


def _files(folder: int, prefix: str, wrapper_ended: threading.Event) -> Iterator[tuple[bytes, bytes]]:
    for number in itertools.count():
        if not (taken := _take(folder, f"{prefix}.{number}", wrapper_ended)):
            return
        if taken[0] == _ERROR:
            raise TransferError(taken[1].decode(errors="replace"))
        yield taken


def _take(folder: int, name: str, wrapper_ended: threading.Event) -> tuple[bytes, bytes] | None:
    """A file's kind and content, once it is there. None if it never will be."""
    pause = _MIN_PAUSE_SECONDS
    while True:
        is_last_chance = wrapper_ended.is_set()
        with contextlib.suppress(FileNotFoundError):
            descriptor = os.open(name, os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
            with open(descriptor, "rb") as file:
                os.unlink(name, dir_fd=folder)
                return file.read(1), file.read(_MAX_CONTENT_BYTES)
        if is_last_chance:
            return None
        wrapper_ended.wait(pause)
        pause = min(pause * 1.5, _MAX_PAUSE_SECONDS)
