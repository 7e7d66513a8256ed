"""Reading a step's output files, within the limits and with the words that a pod's wrapper has."""

import stat
from collections.abc import Mapping
from pathlib import Path

from tiphys.controller.executor.protocol import MAX_TOTAL_OUTPUT_BYTES
from tiphys.controller.model.pods import MAX_OUTPUT_BYTES, CollectedOutputs


class _Unreadable(Exception):
    pass


def collect(stdout: bytes | None, paths: Mapping[str, Path]) -> CollectedOutputs:
    """`paths` gives the place of each path that the step declared."""
    files, unreadable, room = {}, {}, MAX_TOTAL_OUTPUT_BYTES
    for declared, path in paths.items():
        try:
            content = _read(path, room)
        except OSError as error:
            unreadable[declared] = str(error.strerror).lower()
        except _Unreadable as error:
            unreadable[declared] = str(error)
        else:
            files[declared] = content.decode(errors="replace")
            room -= len(content)
    return CollectedOutputs(None if stdout is None else stdout.decode(errors="replace"), files, unreadable)


def _read(path: Path, room: int) -> bytes:
    mode = path.stat().st_mode
    if not stat.S_ISREG(mode):  # Opening a pipe would wait for ever.
        raise _Unreadable("is a directory" if stat.S_ISDIR(mode) else "not a regular file")
    with path.open("rb") as file:
        content = file.read(MAX_OUTPUT_BYTES + 1)
    if len(content) > MAX_OUTPUT_BYTES:
        raise _Unreadable(f"larger than {MAX_OUTPUT_BYTES} bytes")
    if len(content) > room:
        raise _Unreadable(f"the step's output files are together larger than {MAX_TOTAL_OUTPUT_BYTES} bytes")
    return content
