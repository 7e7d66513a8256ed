"""Reading a step's output parameters from files, with the same limits and messages as the wrapper in a pod."""

import stat
from collections.abc import Mapping
from pathlib import Path

from tiphys.controller.executor.report import MAX_TOTAL_OUTPUT_BYTES
from tiphys.controller.model.pods import MAX_OUTPUT_BYTES, CollectedOutputs


class _Unreadable(Exception):
    pass


def collect(stdout: bytes | None, paths: Mapping[str, Path]) -> CollectedOutputs:
    """`paths` maps each path that the step declared to where it is on this machine."""
    files = {}
    unreadable = {}
    bytes_left = MAX_TOTAL_OUTPUT_BYTES
    for declared, path in paths.items():
        try:
            content = _read(path, bytes_left)
        except OSError as error:
            unreadable[declared] = str(error.strerror).lower()
        except _Unreadable as error:
            unreadable[declared] = str(error)
        else:
            files[declared] = content.decode(errors="replace")
            bytes_left -= len(content)
    return CollectedOutputs(None if stdout is None else stdout.decode(errors="replace"), files, unreadable)


def _read(path: Path, bytes_left: int) -> bytes:
    mode = path.stat().st_mode
    if not stat.S_ISREG(mode):  # Opening a pipe would wait for ever.
        raise _Unreadable("is a directory" if stat.S_ISDIR(mode) else "not a regular file")
    with path.open("rb") as file:
        content = file.read(MAX_OUTPUT_BYTES + 1)
    if len(content) > MAX_OUTPUT_BYTES:
        raise _Unreadable(f"larger than {MAX_OUTPUT_BYTES} bytes")
    if len(content) > bytes_left:
        raise _Unreadable(f"the step's output files are together larger than {MAX_TOTAL_OUTPUT_BYTES} bytes")
    return content
