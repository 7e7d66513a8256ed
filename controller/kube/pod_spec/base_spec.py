"""A pod as its author and the operator want it, patches included, before it has our commands and volumes.

A patch may name `init` and `wait`, which every pod of Argo's has. So a draft has both, until it is finished.
"""

import copy
from dataclasses import dataclass, field
from typing import Any

from tiphys.controller.executor import protocol
from tiphys.controller.kube.config.options import Options
from tiphys.controller.kube.config.schema import Config
from tiphys.controller.kube.pod_spec import helper_containers, input_artifacts
from tiphys.controller.kube.pod_spec.long_arguments import has_long_arguments
from tiphys.controller.kube.pod_spec.pod_spec_patch import patched
from tiphys.controller.kube.pod_spec.wrapping import ExecutorUse, executor_use
from tiphys.controller.model import windows
from tiphys.controller.model.pods import INIT, MAIN, WAIT, HelperAction, PodRequest
from tiphys.controller.model.spec.merge import merged
from tiphys.controller.service.runtime import TerminalError

_Object = dict[str, Any]
_HELPERS = {"initContainers": INIT, "containers": WAIT}
# Argo's pods may have these, so a patch may mount or change them.
_ARGO_VOLUMES = ("var-run-argo", "tmp-dir-argo", "argo-staging", "input-artifacts")


@dataclass(slots=True)
class Draft:
    """A pod's spec while it is being built. `finished` drops the helper containers that nothing has asked for."""

    pod_request: PodRequest
    spec: _Object
    use: ExecutorUse
    always_wrap: bool
    prefers_wrapper: bool  # It can do without, if its image's command cannot be looked up.
    mirrors: set[str]  # The containers with `mirrorVolumeMounts`.
    used_helpers: set[str] = field(default_factory=set)
    executor_token: str = ""  # The name of the Secret that holds it.

    def container(self, name: str) -> _Object:
        if found := next((each for each in _containers(self.spec) if each["name"] == name), None):
            return found
        raise TerminalError(f"invalid podSpecPatch: it removes the container {name}")

    def use_helper(self, helper: str) -> _Object:
        self.used_helpers.add(helper)
        return self.container(helper)

    @property
    def main(self) -> _Object:
        """In a set that has none, its first member."""
        return self.container(MAIN if MAIN in self.pod_request.own else self.pod_request.own[0])

    @property
    def sidecars(self) -> list[str]:
        return [each["name"] for each in self.spec["containers"] if each["name"] not in (*self.pod_request.own, WAIT)]

    @property
    def mirroring(self) -> list[_Object]:
        return [each for each in _containers(self.spec) if each["name"] in self.mirrors]

    @property
    def needs_wrapper(self) -> bool:
        return self.always_wrap or self.pod_request.has_outputs or bool(self.pod_request.members or self.sidecars)

    @property
    def wrapped(self) -> list[str]:
        is_plain = not (self.needs_wrapper or self.prefers_wrapper)
        return [] if is_plain or self.pod_request.helper_action else [*self.pod_request.own, *self.sidecars]

    @property
    def without_command(self) -> list[_Object]:
        names = () if self.pod_request.helper_action else (*self.pod_request.own, *self.sidecars)
        return [container for container in map(self.container, names) if not container.get("command")]

    def finished(self) -> _Object:
        for kind, helper in _HELPERS.items():
            self.spec[kind] = [
                each for each in self.spec[kind] if each["name"] != helper or helper in self.used_helpers
            ]
        # The kubelet starts them in order, and `wait` waits only for the sidecars that started before it.
        self.spec["containers"].sort(key=lambda each: each["name"] == WAIT)
        self.spec["volumes"] = self._volumes()
        return {key: value for key, value in self.spec.items() if value != []}

    def _volumes(self) -> list[_Object]:
        """What a patch says of one of Argo's volumes comes before what we have added, and stands."""
        mounts = (mount for each in _containers(self.spec) for mount in each.get("volumeMounts") or ())
        mounted = [{"name": mount["name"], "emptyDir": {}} for mount in mounts if mount.get("name") in _ARGO_VOLUMES]
        volumes: dict[object, _Object] = {}
        for index, volume in enumerate([*(self.spec.get("volumes") or ()), *mounted]):
            volumes.setdefault(volume["name"] if volume.get("name") in _ARGO_VOLUMES else index, volume)
        return list(volumes.values())


def draft_of(pod_request: PodRequest, config: Config, options: Options) -> Draft:
    """Raises `TerminalError`."""
    spec = copy.deepcopy(pod_request.spec)
    for container in _containers(spec):
        if container.setdefault("name", "") in _HELPERS.values():
            raise TerminalError(f"the container name {container['name']} is reserved")
    mirrors = {each["name"] for each in _containers(spec) if each.pop("mirrorVolumeMounts", False)}
    base = config.main_container
    if pod_request.helper_action:
        base = helper_containers.new_container(MAIN, options, config.executor)
    own = [merged(copy.deepcopy(base), each) for each in spec["containers"][: len(pod_request.own)]]
    if pod_request.script is not None:
        own[0]["args"] = [*(own[0].get("args") or ()), protocol.SCRIPT_PATH]
    init, wait = (helper_containers.new_container(name, options, config.executor) for name in (INIT, WAIT))
    spec["containers"] = [*own, *spec["containers"][len(own) :], wait]
    spec["initContainers"] = [init, *spec.get("initContainers", ())]
    input_artifacts.add_volume(spec, pod_request)
    spec = {kind: [] for kind in _HELPERS} | patched(spec, pod_request.patches)
    _keep_our_helpers(spec, init["image"])
    use = executor_use(pod_request, spec)
    is_for_linux = not windows.may_be_for_windows(spec)
    prefers_wrapper = is_for_linux and (use.could_tell or any(map(has_long_arguments, spec["containers"])))
    draft = Draft(pod_request, spec, use, options.always_wrap and is_for_linux, prefers_wrapper, mirrors)
    if not is_for_linux and windows.is_for_windows(spec):
        _refuse_helpers(draft)
        if pod_request.helper_action:  # It is only a dry run, which `os` would fail over our securityContext.
            spec.pop("os", None)
    return draft


def _keep_our_helpers(spec: _Object, image: str) -> None:
    """A patch that was written for Argo may choose a build of its executor, or give that flags."""
    for helper in (each for each in _containers(spec) if each.get("name") in _HELPERS.values()):
        helper.pop("args", None)
        if "argoexec" in str(helper.get("image")):
            helper["image"] = image


def _refuse_helpers(draft: Draft) -> None:
    pod_request = draft.pod_request
    needs = {
        "`script`": pod_request.script is not None,
        "`containerSet`": pod_request.members,
        "`sidecars`": draft.sidecars,
        "input artifacts": pod_request.inputs,
        "output artifacts": pod_request.artifacts,
        "output parameters": pod_request.output_paths,
        "a `result` that is read": pod_request.capture_result,
        "`archiveLogs`": pod_request.logs,
        "ARGO_TEMPLATE": pod_request.template,
        "`http`, `data` or `manifestFrom`": pod_request.helper_action and pod_request.helper_action != HelperAction(),
    }
    if refusal := windows.refusal_of(needs):
        raise TerminalError(refusal)


def _containers(spec: _Object) -> list[_Object]:
    return [*spec["containers"], *spec.get("initContainers", ())]
