"""Turning a container into a command and its environment. An unsupported field is refused by name."""

import re
import socket
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from tiphys.controller.local.local_objects import LocalObjects
from tiphys.controller.local.steps.pod_fields import CONTAINER_FIELDS, NO_COMMAND, cannot_honour, require_only
from tiphys.controller.local.steps.probes import LOCALHOST, Probe, probe_of
from tiphys.controller.model.pods import DEBUG_PAUSE_VARIABLES, PodRequest, are_offloaded
from tiphys.controller.model.spec.workflow import parse
from tiphys.controller.service.runtime import EffectRequest, TerminalError

_REFERENCE = re.compile(r"\$\$|\$\(([^)]*)\)")


class _Variable(msgspec.Struct, rename="camel"):
    name: str
    value: str = ""
    value_from: dict[str, dict[str, Any]] = {}


class _Container(msgspec.Struct, rename="camel"):
    name: str = ""
    command: list[str] = []
    args: list[str] = []
    env: list[_Variable] = []
    working_dir: str = ""


@dataclass(frozen=True, slots=True)
class Command:
    """One container as a process, with `$(NAME)` references already expanded."""

    name: str
    arguments: list[str]
    variables: dict[str, str]
    working_dir: str
    probe: Probe | None  # Only of a daemon.


def command_for(
    written: dict[str, Any], effect_request: EffectRequest, pod_request: PodRequest, local_objects: LocalObjects
) -> Command:
    require_only(CONTAINER_FIELDS, written)
    try:
        container = parse(written, _Container)
        probe = probe_of(written) if pod_request.daemon else None
    except msgspec.ValidationError as error:
        raise TerminalError(f"invalid container: {error}") from error
    if not container.command:
        raise TerminalError(NO_COMMAND)
    variables: dict[str, str] = {}
    for variable in container.env:
        if not variable.value_from:
            variables[variable.name] = expand(variable.value, variables)
        elif (value := _value_from(variable, effect_request, pod_request, local_objects)) is not None:
            variables[variable.name] = value
    if pause := next((name for name in DEBUG_PAUSE_VARIABLES if variables.get(name) == "true"), None):
        raise cannot_honour(pause)
    # On a cluster, the kubelet never sees `args` that are offloaded.
    literal = container.args if are_offloaded(container.args) else []
    arguments = [expand(word, variables) for word in container.command + ([] if literal else container.args)] + literal
    return Command(container.name, arguments, variables, container.working_dir, probe)


def expand(text: str, variables: Mapping[str, str]) -> str:
    """As the kubelet does: `$(NAME)` is a variable of the container's own or stays as it is, and `$$` is `$`."""
    return _REFERENCE.sub(lambda match: "$" if match[1] is None else variables.get(match[1], match[0]), text)


def pod_uid(effect_request: EffectRequest) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, effect_request.stamp))


def _value_from(
    variable: _Variable, effect_request: EffectRequest, pod_request: PodRequest, local_objects: LocalObjects
) -> str | None:
    if (source := variable.value_from.get("configMapKeyRef")) is not None:
        name = str(source.get("name"))
        key = str(source.get("key"))
        if (value := local_objects.value(name, key)) is None and not source.get("optional"):
            raise TerminalError(
                f"configMapKeyRef in env {variable.name}: {local_objects.missing_key_message(name, key)}"
            )
        return value
    if others := [field for field in variable.value_from if field != "fieldRef"]:
        raise cannot_honour(f"{others[0]} in env {variable.name}")
    path = str(variable.value_from["fieldRef"].get("fieldPath"))
    if keyed := re.fullmatch(r"metadata\.(labels|annotations)\['(.*)'\]", path):
        return (pod_request.labels if keyed[1] == "labels" else pod_request.annotations).get(keyed[2], "")
    fields = {
        "metadata.name": effect_request.name,
        "metadata.namespace": effect_request.workflow.namespace,
        "metadata.uid": pod_uid(effect_request),
        "spec.nodeName": socket.gethostname(),
        "spec.serviceAccountName": pod_request.spec.get("serviceAccountName", "default"),
        **dict.fromkeys(["status.podIP", "status.podIPs", "status.hostIP", "status.hostIPs"], LOCALHOST),
    }
    if path not in fields:
        raise cannot_honour(f"fieldRef {path} in env {variable.name}")
    return str(fields[path])
