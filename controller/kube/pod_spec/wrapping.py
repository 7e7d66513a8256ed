"""Whether a step could tell a plain pod from Argo's, where an executor starts every command.

The executor sets umask 0, signals the whole process group, passes the program's whole path as its name, and keeps
files in /var/run/argo. What an image does by itself cannot be seen from here: `--always-wrap` is for that.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tiphys.controller.model.pods import ARGO_DIR, INIT, PROGRESS_PATH, PROGRESS_VARIABLES, WAIT, PodRequest

_Object = dict[str, Any]

_TEXT_FIELDS = ("command", "args", "lifecycle", "livenessProbe", "readinessProbe", "startupProbe")
_READ_ONLY_VOLUMES = ("configMap", "secret", "downwardAPI", "projected", "image")
_ARGO_DIR = re.compile(re.escape(ARGO_DIR.removeprefix("/var")) + r"(?![\w-])")  # /var/run is often a link to /run.
_PROGRESS = re.compile("ARGO_PROGRESS_|" + re.escape(PROGRESS_PATH.removeprefix("/var")))
_OTHER_SIGNS = re.compile(
    r"""ARGO_DEBUG_PAUSE_
    | \b(umask|stat|ls\s+-\w*l\w*)\b          # It looks at the modes of files,
    | \b(su|sudo|gosu|runuser|setpriv)\b      # or has another user work on them.
    | \b(trap|PPID)\b | \$\{?0 | /proc/       # It looks at its signals or its processes.
    """,
    re.VERBOSE,
)


@dataclass(frozen=True, slots=True)
class ExecutorUse:
    """What a step shows that it wants of Argo's executor."""

    reports_progress: bool
    uses_argo_dir: bool
    could_tell: bool


def executor_use(pod_request: PodRequest, spec: _Object) -> ExecutorUse:
    """`spec` has its patches, and none of our mounts yet."""
    containers = [each for each in (*spec["containers"], *spec["initContainers"]) if each["name"] not in (INIT, WAIT)]
    raw_inputs = [each.get("raw") for each in pod_request.inputs]
    text = "\n".join(_strings([pod_request.script, raw_inputs, *map(_written_by_author, containers)]))
    reports_progress, uses_argo_dir = bool(_PROGRESS.search(text)), bool(_ARGO_DIR.search(text))
    could_tell = (
        reports_progress
        or uses_argo_dir
        # These have an `init` container anyway, which is all that the wrapper costs.
        or pod_request.script is not None
        or bool(pod_request.inputs)
        or bool(_OTHER_SIGNS.search(text))
        or _shares_files(pod_request, containers, spec.get("volumes") or [])
    )
    return ExecutorUse(reports_progress, uses_argo_dir, could_tell)


def _written_by_author(container: _Object) -> list[Any]:
    variables = [
        (each.get("name"), each.get("value"))
        for each in container.get("env") or ()
        if each.get("name") not in PROGRESS_VARIABLES or each.get("value") != PROGRESS_VARIABLES[each["name"]]
    ]
    return [variables, " ".join(_strings([container.get(field) for field in _TEXT_FIELDS]))]


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)


def _shares_files(pod_request: PodRequest, containers: list[_Object], volumes: list[_Object]) -> bool:
    """Whether the step can write to a volume that outlasts its pod, or that another of its containers mounts."""
    by_name = {volume.get("name"): volume for volume in volumes}
    users = Counter(name for each in containers for name in {mount.get("name") for mount in _mounts(each)})
    writable = (
        by_name.get(mount.get("name"), {})
        for each in containers
        for mount in _mounts(each)
        if each["name"] in pod_request.own and not mount.get("readOnly")
    )
    return any(
        users[volume.get("name")] > 1 if volume.get("emptyDir") is not None else not _is_read_only(volume)
        for volume in writable
    )


def _mounts(container: _Object) -> list[_Object]:
    return container.get("volumeMounts") or []


def _is_read_only(volume: _Object) -> bool:
    sources = {kind: source for kind, source in volume.items() if isinstance(source, dict)}
    return any(kind in _READ_ONLY_VOLUMES or source.get("readOnly") for kind, source in sources.items())
