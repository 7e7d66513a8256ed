"""Where a pod's helpers put and find its artifacts.

A path inside one of the author's volumes is reached by mounting that volume. Any other input is mounted into `main`
from the volume `input-artifacts`, and any other output is streamed as a tar, or copied out, by the wrapper.
"""

import itertools
import posixpath
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from tiphys.controller.executor import protocol
from tiphys.controller.kube.pod_spec import helper_containers, input_artifacts
from tiphys.controller.kube.pod_spec.base_spec import Draft
from tiphys.controller.kube.pod_spec.input_artifacts import mount_holding, mount_point
from tiphys.controller.model.artifacts import Artifact, archive_of, cleaned, joined, names_no_file
from tiphys.controller.model.pods import MAIN

_MIRROR = protocol.VOLUMES_DIR
_MAIN_FOLDER = posixpath.relpath(protocol.folder_of(MAIN), protocol.SHARED_DIR)
_TEMPORARY = {"name": "tmp-dir-argo", "mountPath": "/tmp", "subPath": "0"}

_Object = dict[str, Any]


class ArtifactPaths:
    """Plans where each artifact is loaded to and saved from, and adds the mounts for that to the draft."""

    def __init__(self, draft: Draft) -> None:
        """Made before `main` has any mount of ours but those of its inputs."""
        self._draft = draft
        self._mounts = list(draft.main.get("volumeMounts") or ())
        self._template_mounts = input_artifacts.template_mounts(draft.pod_request)
        self._outputs = [(each, cleaned(each.get("path", ""))) for each in draft.pod_request.artifacts]
        own = [(each, path) for each, path in self._outputs if not self._is_shared(path)]
        self.tars = [path for each, path in own if self._is_streamed(each)]
        self.copies = list(dict.fromkeys(path for each, path in own if not self._is_streamed(each)))

    def mount_of(self, path: str) -> _Object | None:
        """The author's own mount that holds the path."""
        return mount_holding(path, self._mounts) if mount_holding(path, self._template_mounts) else None

    def _is_shared(self, path: str) -> bool:
        return self.mount_of(path) is not None

    def _is_loaded_to_volume(self, artifact: Artifact) -> bool:
        return input_artifacts.is_in_own_volume(artifact, self._draft.pod_request) and self._is_shared(artifact["path"])

    def _is_streamed(self, artifact: Artifact) -> bool:
        is_tar = artifact.get("archive") != {} and archive_of(artifact) in ("", "tar")
        return is_tar and MAIN in self._draft.pod_request.own

    def to_load(self, init: _Object) -> list[_Object]:
        """For each input, the artifact and its destination. Adds the mounts that they need."""
        inputs = [each for each in self._draft.pod_request.inputs if each.get("path")]
        if not all(map(self._is_loaded_to_volume, inputs)):
            helper_containers.mount(init, [input_artifacts.MOUNT])
        extra = {"readableByAll": True} if self._hides_files_from_main(init) else {}
        return [{"artifact": each | extra, "path": self._destination(each, init)} for each in inputs]

    def _hides_files_from_main(self, init: _Object) -> bool:
        """With only `runAsNonRoot`, neither is root, and the image chooses a user that `init` cannot share."""
        main = (self._draft.spec.get("securityContext") or {}) | (self._draft.main.get("securityContext") or {})
        is_root = (init.get("securityContext") or {}).get("runAsUser") == 0
        return bool(main.get("runAsNonRoot")) and main.get("runAsUser") is None and not is_root

    def _destination(self, artifact: Artifact, init: _Object) -> str:
        path = artifact["path"]
        if not self._is_loaded_to_volume(artifact):
            return f"{input_artifacts.MOUNT['mountPath']}/{artifact['name']}"
        own = [each for each in self._mounts if each.get("name") != input_artifacts.MOUNT["name"]]
        below = [each for each in own if PurePosixPath(mount_point(each)).is_relative_to(joined("/", path))]
        self._mirror([*filter(None, [mount_holding(path, own)]), *below], init, writable=True)
        return _MIRROR + joined("/", path)

    def parameters_in_volumes(self, wait: _Object) -> list[str]:
        """The paths of those output parameters that outlive `main`. Adds the mounts that they need."""
        paths = []
        for path in filter(self._is_shared, self._draft.pod_request.output_paths):
            around = [each for each in self._mounts if mount_holding(path, [each])]
            if not any(each.get("subPathExpr") for each in around):  # It may need variables that `wait` lacks.
                self._mirror(around, wait, writable=False)
                paths.append(path)
        return paths

    def to_save(self, wait: _Object) -> list[_Object]:
        """For each output and log, the artifact, its source, and the folder that the source must not lead out of."""
        if any(each.get("name") == _TEMPORARY["name"] for each in self._draft.spec.get("volumes", ())):
            helper_containers.mount(wait, [_TEMPORARY])  # A patch has given archives a place of their own.
        if any(self._is_shared(path) for _, path in self._outputs):
            self._mirror(self._mounts, wait, writable=False)  # All, as a link may lead from one volume to another.
        logs = [
            {"artifact": each | {"archive": {"none": {}}}, "within": protocol.folder_of(name), "path": "log"}
            for name, each in self._draft.pod_request.logs.items()
        ]
        spools = (f"{_MAIN_FOLDER}/tar-{index}" for index in itertools.count())
        return [*(self._output(each, path, spools) for each, path in self._outputs), *logs]

    def _output(self, artifact: Artifact, path: str, spools: Iterator[str]) -> _Object:
        if self._is_shared(path):
            return {"artifact": artifact, "within": _MIRROR, "path": _MIRROR + joined("/", path)}
        if self._is_streamed(artifact):
            return {"artifact": artifact, "within": protocol.SHARED_DIR, "spool": next(spools)}
        # Outside volumes, Argo names a zip's folder after the artifact, and takes an empty `archive` for `none`.
        if artifact.get("archive") == {}:
            artifact = artifact | {"archive": {"none": {}}}
        elif "zip" in artifact.get("archive", {}):
            artifact = artifact | {"nameInArchive": artifact["name"]}
        copy = f"{protocol.folder_of(self._draft.main['name'])}/copy-{self.copies.index(path)}"
        source = f"{copy}.link" if names_no_file(path) else f"{copy}/{posixpath.basename(path)}"
        return {"artifact": artifact, "within": protocol.SHARED_DIR, "path": source, "error": f"{copy}.error"}

    def _mirror(self, mounts: list[_Object], helper: _Object, writable: bool) -> None:
        for each in mounts:
            where: _Object = {key: each[key] for key in ("name", "subPath", "subPathExpr") if key in each}
            if each.get("mountPropagation") in ("HostToContainer", "Bidirectional"):  # A sidecar may mount a bucket.
                where["mountPropagation"] = "HostToContainer"
            read_only = not writable and bool(each.get("readOnly"))
            helper_containers.mount(helper, [where | {"mountPath": _MIRROR + mount_point(each), "readOnly": read_only}])
            variables = self._draft.main.get("env") or ()
            sub_path = each.get("subPathExpr", "")
            used = [variable for variable in variables if f"$({variable.get('name')})" in sub_path]
            helper_containers.add(helper, "env", *(each for each in used if each not in helper.get("env", ())))
