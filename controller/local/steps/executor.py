"""What Argo's executor does for a step, where it has a meaning on this machine."""

import errno
from pathlib import Path

from tiphys.controller.model.pods import EXECUTOR_ERROR_CODE, MAX_ARGUMENT_BYTES, Exit, parse_progress

_MAX_PROGRESS_BYTES = 4096


def not_started(program: str, folder: Path, error: OSError) -> Exit:
    """In the words of Argo's executor, so that a retry expression reads the same here."""
    reason = (error.strerror or "").lower()
    path = folder / program
    if error.errno not in (errno.ENOENT, errno.EACCES) or (
        "/" in program and error.errno == errno.ENOENT and path.exists()
    ):
        return Exit(EXECUTOR_ERROR_CODE, "Error", f"failed to start command: fork/exec {program}: {reason}")
    if "/" not in program:
        reason = "executable file not found in $PATH"
    elif error.errno == errno.ENOENT:
        reason = f"stat {program}: {reason}"
    return Exit(EXECUTOR_ERROR_CODE, "Error", f'failed to find name in PATH: exec: "{program}": {reason}')


def with_long_arguments_in_files(command: list[str], folder: Path) -> list[str]:
    """One that the kernel would refuse becomes `@PATH`."""
    program, *arguments = command
    for index, argument in enumerate(arguments):
        if len(content := argument.encode()) >= MAX_ARGUMENT_BYTES:
            folder.mkdir(exist_ok=True)
            (file := folder / f"argo_arg_{index}.txt").write_bytes(content)
            arguments[index] = f"@{file}"
    return [program, *arguments]


def read_progress(file: Path) -> str:
    """The file's last line that is `N/M`, if any."""
    try:
        if not file.is_file():
            return ""
        with file.open("rb") as opened:
            opened.seek(max(file.stat().st_size - _MAX_PROGRESS_BYTES, 0))
            lines = opened.read(_MAX_PROGRESS_BYTES).decode(errors="replace").splitlines()
    except OSError:
        return ""
    return next(filter(parse_progress, map(str.strip, reversed(lines))), "")
