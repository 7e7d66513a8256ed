"""Where a pod's helpers put and find its artifacts.

A path inside one of the author's volumes is reached by mounting that volume. Any other input is mounted into `main`
from a volume of ours, and any other output is copied out by the wrapper.
"""

import posixpath
from pathlib import PurePosixPath
from typing import Any

from tiphys.controller.executor import protocol
from tiphys.controller.kube.pod_spec import helper_containers
from tiphys.controller.kube.pod_spec.base_spec import Draft
from tiphys.controller.model.artifacts import Artifact

_INPUTS = {"name": "input-artifacts", "mountPath": "/argo/inputs/artifacts"}
_MIRROR = "/mainctrfs"

_Object = dict[str, Any]


class ArtifactPaths:
    """Plans where each artifact is loaded to and saved from, and adds the mounts for that to the draft."""

    def __init__(self, draft: Draft) -> None:
        """Made before `main` has any mount of ours."""
        self._draft = draft
        self._mounts = list(draft.main.get("volumeMounts") or ())
        self._outputs = [(each, _clean(each.get("path", ""))) for each in draft.pod_request.artifacts]
        self.copies = list(dict.fromkeys(path for _, path in self._outputs if not self._is_shared(path)))

    def mount_of(self, path: str) -> _Object | None:
        containing = (each for each in self._mounts if PurePosixPath(_clean(path)).is_relative_to(_mount_point(each)))
        return max(containing, key=lambda each: len(_mount_point(each)), default=None)

    def _is_shared(self, path: str) -> bool:
        return self.mount_of(path) is not None

    def to_load(self, init: _Object) -> list[_Object]:
        """For each input, the artifact and its destination. Adds the mounts that they need."""
        inputs = [each for each in self._draft.pod_request.inputs if each.get("path")]
        if not all(self._is_shared(each["path"]) for each in inputs):
            helper_containers.add(self._draft.spec, "volumes", {"name": _INPUTS["name"], "emptyDir": {}})
            helper_containers.mount(init, [_INPUTS])
        return [{"artifact": each, "path": self._destination(each, index, init)} for index, each in enumerate(inputs)]

    def _destination(self, artifact: Artifact, index: int, init: _Object) -> str:
        if self._is_shared(path := _clean(artifact["path"])):
            return self._mirrored(path, init, writable=True)
        helper_containers.add(self._draft.main, "volumeMounts", _INPUTS | {"mountPath": path, "subPath": str(index)})
        return f"{_INPUTS['mountPath']}/{index}"

    def to_save(self, wait: _Object) -> list[_Object]:
        """For each output and log, the artifact, its source, and the folder that the source must not lead out of."""
        logs = [
            {"artifact": each | {"archive": {"none": {}}}, "within": protocol.folder_of(name), "path": "log"}
            for name, each in self._draft.pod_request.logs.items()
        ]
        return [*({"artifact": each} | self._source(path, wait) for each, path in self._outputs), *logs]

    def _source(self, path: str, wait: _Object) -> _Object:
        if self._is_shared(path):
            return {"within": _MIRROR, "path": self._mirrored(path, wait, writable=False)}
        copy = f"{protocol.folder_of(self._draft.main['name'])}/copy-{self.copies.index(path)}"
        notes = {"error": f"{copy}.error", "modes": f"{copy}.modes"}
        return {"within": protocol.SHARED_DIR, "path": f"{copy}/{posixpath.basename(path)}"} | notes

    def _mirrored(self, path: str, helper: _Object, writable: bool) -> str:
        innermost = self.mount_of(path)
        for each in self._mounts:
            if each is innermost or PurePosixPath(_mount_point(each)).is_relative_to(path):
                where = {key: each[key] for key in ("name", "subPath", "subPathExpr") if key in each}
                read_only = not writable and bool(each.get("readOnly"))
                helper_containers.mount(
                    helper, [where | {"mountPath": _MIRROR + _mount_point(each), "readOnly": read_only}]
                )
                variables = self._draft.main.get("env") or ()
                sub_path = each.get("subPathExpr", "")
                used = [variable for variable in variables if f"$({variable.get('name')})" in sub_path]
                helper_containers.add(helper, "env", *used)
        return _MIRROR + path


def _clean(path: str) -> str:
    return posixpath.normpath(path) if path else ""


def _mount_point(mount: _Object) -> str:
    return posixpath.normpath(posixpath.join("/", str(mount.get("mountPath"))))
