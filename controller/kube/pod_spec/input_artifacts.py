"""The volume that brings input artifacts to `main`. It has Argo's name and layout, since patches rely on both."""

from pathlib import PurePosixPath
from typing import Any

from tiphys.controller.kube.pod_spec import helper_containers
from tiphys.controller.model.artifacts import Artifact, cleaned, joined
from tiphys.controller.model.pods import MAIN, PodRequest

MOUNT = {"name": "input-artifacts", "mountPath": "/argo/inputs/artifacts"}

_Object = dict[str, Any]


def add_volume(spec: _Object, pod_request: PodRequest) -> None:
    """Called before the patches, which may change what it adds."""
    if not (inputs := [each for each in pod_request.inputs if each.get("path")]):
        return
    if all(each.get("name") != MOUNT["name"] for each in spec.get("volumes", ())):
        helper_containers.add(spec, "volumes", {"name": MOUNT["name"], "emptyDir": {}})
    mounts = [
        MOUNT | {"mountPath": cleaned(each["path"]), "subPath": each["name"]}
        for each in inputs
        if not is_in_own_volume(each, pod_request)
    ]
    helper_containers.add(_main_of(spec, pod_request), "volumeMounts", *mounts)


def is_in_own_volume(artifact: Artifact, pod_request: PodRequest) -> bool:
    """As in Argo, a volume that only a patch mounts does not count, nor one of a container set's member."""
    ignored = set(pod_request.member_mounts) - {cleaned(artifact["path"])} if MAIN in pod_request.own else set()
    mounts = [each for each in template_mounts(pod_request) if each.get("mountPath") not in ignored]
    return mount_holding(artifact["path"], mounts) is not None


def template_mounts(pod_request: PodRequest) -> list[_Object]:
    return list(_main_of(pod_request.spec, pod_request).get("volumeMounts") or ())


def mount_holding(path: str, mounts: list[_Object]) -> _Object | None:
    """The innermost. A relative path is in a volume only if that too is mounted at a relative path."""
    candidates = [each for each in mounts if path.startswith("/") or not str(each.get("mountPath")).startswith("/")]
    holding = (each for each in candidates if PurePosixPath(joined("/", path)).is_relative_to(mount_point(each)))
    return max(holding, key=lambda each: len(mount_point(each)), default=None)


def mount_point(mount: _Object) -> str:
    return joined("/", str(mount.get("mountPath")))


def _main_of(spec: _Object, pod_request: PodRequest) -> _Object:
    containers: list[_Object] = spec["containers"]
    return containers[pod_request.own.index(MAIN) if MAIN in pod_request.own else 0]
