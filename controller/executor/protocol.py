"""The controller's side of `tiphys-exec`: the command lines that it takes, and the report that it gives."""

import json
import re
from base64 import b64decode
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tiphys.controller.executor.paths import TERMINATION_LOG
from tiphys.controller.executor.report import HEADER, MAX_TOTAL_OUTPUT_BYTES, Record, Route
from tiphys.controller.model.pods import (
    ARGO_DIR,
    MAIN,
    MAX_OUTPUT_BYTES,
    MAX_RESULT_BYTES,
    PEER_FAILURE_SECONDS,
    PROGRESS_PATH,
    CollectedOutputs,
    PodRequest,
)

SHARED_DIR = ARGO_DIR
WRAPPER = f"{SHARED_DIR}/tiphys-exec"
SCRIPT_DIR = "/argo/staging"
SCRIPT_PATH = f"{SCRIPT_DIR}/script"
VOLUMES_DIR = "/mainctrfs"
PROGRAM = "/usr/local/bin/tiphys-exec"
PYTHON = "/usr/local/bin/python3"
POD_TOKEN_DIR = "/var/run/secrets/kubernetes.io/serviceaccount"
EXECUTOR_TOKEN_DIR = "/var/run/tiphys-token"

# Otherwise each of a helper's threads keeps the buffers that it has freed, which can treble its memory.
HELPER_VARIABLES = {"MALLOC_ARENA_MAX": "1"}

# An argument holds at most 128 KiB, and a character takes at most four bytes, escaped or not.
_CHUNK_CHARACTERS = 30_000

# The kubelet would expand `$(NAME)` and `$$`, and an argument cannot hold NUL.
_ESCAPES = str.maketrans({"%": "%25", "$": "%24", "\0": "%00"})


_MAX_NUMBER = 1 << 30  # The largest that the wrapper takes as an option's value.
_FILE_LIMITS = {"file-bytes": [MAX_OUTPUT_BYTES], "total-bytes": [MAX_TOTAL_OUTPUT_BYTES]}
_FIELDS = dict.fromkeys(("stdout", "saved", "status", "progress", "saving"), 1)
_FIELDS |= dict.fromkeys(("file", "unreadable", "unsaved", "header"), 2)
_PROGRESS_LINE = re.compile(r"^progress ([0-9]+/[0-9]+)$", re.MULTILINE)


class Wrapping(NamedTuple):
    """What the wrapper of any container is told about its pod."""

    grace_seconds: int = 30
    arguments_file: str = ""  # Holds the container's `args`, if they are too long for its command line.
    uses_argo_dir: bool = False  # The step names ARGO_DIR, so the files there that cost time or space are kept too.


def folder_of(container: str) -> str:
    """The container's own folder on the shared volume."""
    return f"{SHARED_DIR}/ctr/{container}"


def install_command(wrapped: Sequence[str], files: Mapping[str, str]) -> list[str]:
    """The command of the `init` container, which mounts SHARED_DIR and the folders of the `files` that it writes."""
    folders = [folder_of(name).translate(_ESCAPES) for name in wrapped]
    command = [PROGRAM, "install", SHARED_DIR, TERMINATION_LOG, str(len(folders)), *folders]
    return [*command, *(word for path, text in files.items() for word in (path, *_chunks(text), "%"))]


def run_command(
    pod_request: PodRequest,
    name: str,
    copies: Sequence[str] = (),
    open_copies: bool = False,
    outlast: bool = False,
    wrapping: Wrapping | None = None,
    tars: Sequence[str] = (),
) -> list[str]:
    """What goes before the user's command in one of the step's own containers, which mounts SHARED_DIR writable.

    `main` copies the output artifacts at `copies` to the shared volume, and streams those at `tars` through it;
    `open_copies` lets any user read them. With `outlast`, it collects its outputs only once the other containers of its
    containerSet have ended too.
    """
    wrapping = wrapping or Wrapping()
    options: dict[str, Iterable[object]] = {
        "after": map(folder_of, pod_request.members.get(name, ())),
        "tries": [min(pod_request.member_tries, _MAX_NUMBER)],
        "pause-ms": [min(max(pod_request.member_pause, 0), _MAX_NUMBER)],
        "keep-log": [int(name in pod_request.logs)],
    }
    if peers := [folder_of(other) for other in pod_request.own if other != name]:
        options |= {"peer": peers, "peer-seconds": [PEER_FAILURE_SECONDS], "grace-seconds": [_grace(wrapping)]}
    if name == MAIN:
        options |= {
            # One byte over the limit, so that a result of the full size survives the loss of its final newline.
            "stdout-bytes": [MAX_RESULT_BYTES + 1 if pod_request.capture_result else 0],
            **_FILE_LIMITS,
            "file": dict.fromkeys(pod_request.output_paths),
            "copy": copies,
            "tar": tars,
            "open-copies": [int(open_copies)],
            "outlast": [folder_of(other) for other in pod_request.own if outlast and other != MAIN],
        }
    return _wrapper(pod_request, name, wrapping, options)


def sidecar_command(pod_request: PodRequest, name: str, wrapping: Wrapping) -> list[str]:
    """What goes before a sidecar's command, to stop it once the step's own containers have ended."""
    options: dict[str, Iterable[object]] = {
        "until": map(folder_of, pod_request.own),
        "grace-seconds": [_grace(wrapping)],
    }
    return _wrapper(pod_request, name, wrapping, options)


def _grace(wrapping: Wrapping) -> int:
    return min(max(wrapping.grace_seconds, 0), _MAX_NUMBER)


def report_command(
    pod_request: PodRequest,
    sidecars: Sequence[str],
    route: Route | None,
    live_progress: bool = False,
    reads_spool: bool = False,
    in_volumes: Sequence[str] = (),
) -> list[str]:
    """The command of the `wait` container. With no `route` it prints the report, for helper.py to add to.

    It has the output parameters `in_volumes` under VOLUMES_DIR, and reads them itself if `main` is killed.
    """
    message = route["message"].replace("$", "$$") if route else "/dev/null"
    options: dict[str, Iterable[object]] = {
        "sure-bytes": [route["sure_bytes"] if route else 0],
        "after": map(folder_of, pod_request.own),
        "sidecar": map(folder_of, sidecars),
        "progress": [PROGRESS_PATH],
        "live-progress": [int(live_progress)],
        "reads-spool": [int(reads_spool)],
    }
    if in_volumes:
        options |= {"volumes": [VOLUMES_DIR], "file": in_volumes, **_FILE_LIMITS}
    if_large = _python("send_outputs", plan=route) if route else []
    return [PROGRAM, "report", folder_of(MAIN), message, *_flags(options), *if_large]


def helper_command(mode: str, plan: dict[str, Any]) -> list[str]:
    """The command of a container that runs helper.py."""
    return _python("helper", mode, plan=plan)


def _python(module: str, *arguments: str, plan: object) -> list[str]:
    return [PYTHON, "-I", "-m", f"tiphys.controller.executor.{module}", *arguments, *_chunks(json.dumps(plan))]


def _wrapper(pod_request: PodRequest, name: str, wrapping: Wrapping, options: dict[str, Iterable[object]]) -> list[str]:
    common = {
        "args": [wrapping.arguments_file],
        "obey-signals": [int(wrapping.uses_argo_dir)],
        "keep-streams": [int(wrapping.uses_argo_dir and bool(pod_request.capture_result or pod_request.logs))],
    }
    return [WRAPPER, "run", folder_of(name), TERMINATION_LOG, *_flags(options | common)]


def _flags(options: dict[str, Any]) -> list[str]:
    """A flag for each value. Zeros and empty values are left out."""
    flags = []
    for name, values in options.items():
        for value in filter(None, values):
            flags += [f"--{name}", str(value).translate(_ESCAPES)]
    return [*flags, "--"]


def _chunks(text: str) -> list[str]:
    return [text[at : at + _CHUNK_CHARACTERS].translate(_ESCAPES) for at in range(0, len(text), _CHUNK_CHARACTERS)]


def parse_report(text: str) -> CollectedOutputs | None:
    """The first whole report in a termination message or a log, whatever other lines are around or within it."""
    records: list[Record] | None = None
    length = 0
    for line in text.splitlines():
        if line.endswith(HEADER):
            records = []
            length = len(HEADER) + 1
        elif records is None:
            continue
        elif line == f"end {length}":
            return _collect(records)
        elif record := _record(line):
            records.append(record)
            length += len(line) + 1
    return None


def progress_in(log: str) -> str:
    """The latest that `wait` has printed, if any."""
    return next(reversed(_PROGRESS_LINE.findall(log)), "")


def _record(line: str) -> Record | None:
    kind, *fields = line.split(" ", 3)
    if _FIELDS.get(kind) != len(fields):
        return None
    try:
        decoded = [b64decode(field, validate=True) for field in fields]
        if kind in ("status", "saving"):
            int(decoded[0])
        elif kind in ("saved", "unsaved"):  # Many a plain word is base64 too, but not of text.
            decoded[0].decode()
    except ValueError:
        return None
    return kind, *(each.decode(errors="replace") for each in decoded)


def _collect(records: list[Record]) -> CollectedOutputs:
    stdout = None
    status = saving = 0
    progress = ""
    saved = []
    pairs: dict[str, dict[str, str]] = {"file": {}, "unreadable": {}, "unsaved": {}}
    headers: dict[str, list[str]] = {}
    for kind, *fields in records:
        match kind, fields:
            case "stdout", [content]:
                stdout = content
            case "progress", [fraction]:
                progress = fraction
            case "saved", [name]:
                saved.append(name)
            case "status", [code]:
                status = int(code)
            case "saving", [seconds]:
                saving = int(seconds)
            case "header", [name, value]:
                headers.setdefault(name, []).append(value)
            case _, [key, value]:
                pairs[kind][key] = value
    files, unreadable, unsaved = pairs.values()
    return CollectedOutputs(
        stdout,
        files,
        unreadable,
        saved=tuple(saved),
        unsaved=unsaved,
        status_code=status,
        headers=headers,
        progress=progress,
        saving_seconds=saving,
    )
