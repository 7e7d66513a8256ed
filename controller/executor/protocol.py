"""The controller's side of `tiphys-exec`: the command lines that it takes, and the report that it gives.

A report is lines of ASCII, because it travels in a termination message or a pod's log. Every field but the last
line's is base64. Both channels cut text short, at either end, so the last line counts the bytes before it:

    tiphys-report 1
    stdout CONTENT
    file PATH CONTENT
    unreadable PATH REASON
    end LENGTH
"""

from base64 import b64decode

from controller.model.pods import MAX_OUTPUT_BYTES, MAX_RESULT_BYTES, Collected, Job

SHARED_DIR = "/var/run/tiphys"
SCRIPT_DIR = "/argo/staging"
SCRIPT_PATH = f"{SCRIPT_DIR}/script"
PROGRAM = "/usr/local/bin/tiphys-exec"
TERMINATION_LOG = "/dev/termination-log"

# With the result, and a third more for base64, a report stays under 6 MiB. The kubelet rotates a log at 10.
MAX_TOTAL_OUTPUT_BYTES = 4 << 20

_HEADER = "tiphys-report 1"

# An argument holds at most 128 KiB, and a character takes at most four bytes, escaped or not.
_CHUNK_CHARACTERS = 30_000

# The kubelet would expand `$(NAME)` and `$$`, and an argument cannot hold NUL.
_ESCAPES = str.maketrans({"%": "%25", "$": "%24", "\0": "%00"})


def install_command(script: str | None) -> list[str]:
    """The command of the `init` container, which mounts SHARED_DIR and, given a script, SCRIPT_DIR."""
    command = [PROGRAM, "install", SHARED_DIR, TERMINATION_LOG]
    if script is None:
        return command
    chunks = (script[at : at + _CHUNK_CHARACTERS] for at in range(0, len(script), _CHUNK_CHARACTERS))
    return [*command, SCRIPT_PATH, *(chunk.translate(_ESCAPES) for chunk in chunks)]


def run_command(job: Job) -> list[str]:
    """What goes before the user's command and arguments in `main`, which mounts SHARED_DIR writable."""
    # One byte over the limit, so that a result of the full size survives the loss of its final newline.
    stdout_bytes = MAX_RESULT_BYTES + 1 if job.capture_result else 0
    paths = [path.translate(_ESCAPES) for path in dict.fromkeys(job.output_paths)]
    sizes = (stdout_bytes, MAX_OUTPUT_BYTES, MAX_TOTAL_OUTPUT_BYTES, len(paths))
    return [f"{SHARED_DIR}/tiphys-exec", "run", SHARED_DIR, TERMINATION_LOG, *map(str, sizes), *paths]


def report_command(inline_limit: int) -> list[str]:
    """The command of the `wait` container. A report above `inline_limit` bytes goes to its log instead."""
    return [PROGRAM, "report", SHARED_DIR, TERMINATION_LOG, str(inline_limit)]


def parse_report(text: str) -> Collected | None:
    """Read a termination message or a log, or return None unless it is one whole report."""
    body, _, trailer = text.removesuffix("\n").rpartition("\n")
    header, *records = body.split("\n")
    if header != _HEADER or trailer != f"end {len(body) + 1}":
        return None
    try:
        return _collect(records)
    except ValueError:
        return None


def _collect(records: list[str]) -> Collected:
    stdout = None
    files: dict[str, str] = {}
    unreadable: dict[str, str] = {}
    for record in records:
        kind, *fields = record.split(" ")
        match kind, [b64decode(field, validate=True).decode(errors="replace") for field in fields]:
            case "stdout", [content]:
                stdout = content
            case "file", [path, content]:
                files[path] = content
            case "unreadable", [path, reason]:
                unreadable[path] = reason
            case _:
                raise ValueError(f"not a record: {record[:40]!r}")
    return Collected(stdout, files, unreadable)
