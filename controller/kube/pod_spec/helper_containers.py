"""The containers that run our own image: who they run as, and the Secret keys that they are given."""

import copy
from collections.abc import Iterable
from typing import Any

from tiphys.controller.executor import protocol
from tiphys.controller.executor.artifacts.secret_refs import secrets_needed
from tiphys.controller.executor.paths import SECRETS_DIR
from tiphys.controller.kube.config.options import Options
from tiphys.controller.kube.config.schema import ExecutorConfig
from tiphys.controller.version import IMAGE

_HELPER_USER = 8737
# What root needs to read and replace the files of other users. The `baseline` Pod Security level allows both.
_FILE_CAPABILITIES = ["DAC_OVERRIDE", "FOWNER"]

_Object = dict[str, Any]


class HelperContext(_Object):
    """A helper's securityContext, with `fallbacks` for a cluster that chooses each pod's user, as OpenShift does."""

    fallbacks: tuple[_Object, ...] = ()


def new_container(name: str, options: Options, executor: ExecutorConfig) -> _Object:
    given = {"resources": executor.resources, "env": executor.env, "securityContext": executor.security_context}
    return {
        "name": name,
        "image": options.executor_image or executor.image or IMAGE,
        "imagePullPolicy": options.executor_image_pull_policy or executor.image_pull_policy or "IfNotPresent",
    } | {key: copy.deepcopy(value) for key, value in given.items() if value}


def set_security_context(helper: _Object, pod: _Object, executor: ExecutorConfig, like: _Object | None = None) -> None:
    """Admitted under the `restricted` Pod Security level, unless the operator gives it another context.

    One that handles a container's files runs `like` it. With no user named that means root, since the step's
    image may be root's, but only where the step itself may be root.
    """
    if executor.security_context:
        return
    own = helper.get("securityContext") or {}
    identity = _identity(pod, like or {}, helper)
    may_be_root = like is not None and not identity.get("runAsNonRoot")
    user = identity.get("runAsUser", 0 if may_be_root else _HELPER_USER)
    if not (user or may_be_root or "runAsUser" in own):
        user = _HELPER_USER
    least = identity | {
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"]},
    }
    confined = least | {"runAsNonRoot": identity.get("runAsUser") != 0, "seccompProfile": {"type": "RuntimeDefault"}}
    capabilities = {} if user else {"capabilities": {"drop": ["ALL"], "add": _FILE_CAPABILITIES}}
    context = HelperContext(confined | {"runAsNonRoot": user != 0, "runAsUser": user} | capabilities | own)
    # The least comes first: OpenShift's `anyuid` allows no seccomp profile, so one would cost the step that constraint.
    context.fallbacks = least | own, confined | own
    helper["securityContext"] = context


def can_read_for(container: _Object, helper: _Object, pod: _Object) -> bool:
    """Whether the helper is sure to read even the container's private files."""
    user = _identity(pod, helper).get("runAsUser")
    return user is not None and user in (0, _identity(pod, container).get("runAsUser"))


def _identity(*layers: _Object) -> _Object:
    given = (each for layer in layers for each in (layer.get("securityContext") or {}).items())
    return {key: value for key, value in given if key.startswith("runAs") and value is not None}


def run_python(helper: _Object, pod: _Object, mode: str, plan: _Object, locations: Iterable[_Object]) -> None:
    """It gets the Secret keys that `locations` name, and a temporary folder that no other container sees."""
    helper["command"] = protocol.helper_command(mode, plan)
    helper["args"] = []
    given = {each.get("name") for each in helper.get("env") or ()}
    variables = protocol.HELPER_VARIABLES.items()
    add(helper, "env", *({"name": name, "value": value} for name, value in variables if name not in given))
    add_private_volume(helper, pod, "scratch", {"emptyDir": {}}, "/tmp")
    if keys := sorted({needed for location in locations for needed in secrets_needed(location)}):
        # Were they not optional, a missing one would leave the pod Pending for ever.
        sources = [
            {"secret": {"name": name, "optional": True, "items": [{"key": key, "path": f"{name}/{key}"}]}}
            for name, key in keys
        ]
        add_private_volume(helper, pod, "secrets", {"projected": {"sources": sources}}, SECRETS_DIR)


def add_private_volume(helper: _Object, pod: _Object, purpose: str, source: _Object, path: str) -> None:
    name = f"tiphys-{helper['name']}-{purpose}"
    add(pod, "volumes", {"name": name} | source)
    mount(helper, [{"name": name, "mountPath": path}])


def add(holder: _Object, field: str, *items: _Object) -> None:
    if items:
        holder[field] = [*(holder.get(field) or ()), *items]


def mount(container: _Object, mounts: Iterable[_Object]) -> None:
    """What it already has at a path stays."""
    taken = {each.get("mountPath") for each in container.get("volumeMounts") or ()}
    add(container, "volumeMounts", *(each for each in mounts if each.get("mountPath") not in taken))
