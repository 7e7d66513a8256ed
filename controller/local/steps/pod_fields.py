"""Which fields of a pod a local run honours, which it ignores, and which it refuses."""

from collections.abc import Iterable
from typing import Any

import yaml

from tiphys.controller.service.runtime import TerminalError

_IMAGE_FIELDS = frozenset({"image", "imagePullPolicy", "imagePullSecrets"})
# These say where a pod runs and with what permissions, not what it does, so a step can run without them.
CLUSTER_ONLY_FIELDS = frozenset(
    {
        "resources",
        "resourceClaims",
        "resizePolicy",
        "ports",
        "readinessProbe",
        "securityContext",
        "nodeSelector",
        "affinity",
        "tolerations",
        "schedulerName",
        "priorityClassName",
        "topologySpreadConstraints",
        "runtimeClassName",
        "terminationGracePeriodSeconds",
        "serviceAccountName",
        "automountServiceAccountToken",
        "hostNetwork",
        "dnsPolicy",
        "terminationMessagePath",
        "terminationMessagePolicy",
    }
)
_IGNORED_FIELDS = _IMAGE_FIELDS | CLUSTER_ONLY_FIELDS
_CONTAINER_LISTS = ("containers", "initContainers")
CONTAINER_FIELDS = _IGNORED_FIELDS | {
    "name",
    "command",
    "args",
    "env",
    "workingDir",
    "volumeMounts",
    "mirrorVolumeMounts",
}
POD_FIELDS = _IGNORED_FIELDS | {*_CONTAINER_LISTS, "restartPolicy", "activeDeadlineSeconds", "volumes"}

NO_COMMAND = "a local run needs the step's command: images are not used, so there is no entrypoint"


def cannot_honour(what: str) -> TerminalError:
    return TerminalError(f"a local run cannot honour {what}")


def require_only(known: frozenset[str], part: dict[str, Any]) -> None:
    if refused := [field for field, value in part.items() if value and field not in known]:
        raise cannot_honour(", ".join(refused))


def require_ignorable_patch(patch: str) -> None:
    """A patch may only set what has no effect here anyway."""
    try:
        pod = dict((yaml.safe_load(patch) or {}).items())
        containers = [dict(each.items()) for field in _CONTAINER_LISTS for each in pod.pop(field, None) or ()]
    except (yaml.YAMLError, AttributeError, TypeError, ValueError, RecursionError) as error:
        raise TerminalError("podSpecPatch is not a part of a pod's spec, in YAML or JSON") from error
    fields = [*pod, *(field for container in containers for field in container if field != "name")]
    if changing := [str(field) for field in fields if field not in _IGNORED_FIELDS or field == "readinessProbe"]:
        raise cannot_honour(f"podSpecPatch, which sets {', '.join(dict.fromkeys(changing))}")


def empty_dir_paths(mounts: Iterable[dict[str, Any]], volumes: Iterable[dict[str, Any]]) -> list[str]:
    """Where `emptyDir` volumes are mounted. One folder of this machine stands for each."""
    empty = {volume.get("name") for volume in volumes if "emptyDir" in volume}
    mounted = set[tuple[str, str]]()
    for mount in mounts:
        name = str(mount.get("name"))
        if name not in empty:
            raise cannot_honour(f"volumeMounts of '{name}', which is not an emptyDir")
        require_only(frozenset({"name", "mountPath", "readOnly"}), mount)
        mounted.add((name, str(mount.get("mountPath", "")).rstrip("/") or "/"))
    names = {name for name, _ in mounted}
    paths = {path for _, path in mounted}
    if not len(names) == len(paths) == len(mounted):
        raise cannot_honour("volumeMounts that put one volume at two paths, or two volumes at one")
    return sorted(paths)
