"""From a container that a step asks for to the command that stands in for it, or a refusal that names the field."""

import re
import socket
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from tiphys.controller.local.local_objects import Given
from tiphys.controller.local.steps.pod_fields import NO_COMMAND, OF_A_CONTAINER, cannot_honour, require_only
from tiphys.controller.local.steps.probes import HERE, Probe, probe_of
from tiphys.controller.model.pods import Job
from tiphys.controller.model.spec.workflow import parse
from tiphys.controller.service.runtime import Order, Refused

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
    name: str
    arguments: list[str]
    variables: dict[str, str]
    working_dir: str
    probe: Probe | None  # Only of a daemon.


def command_for(written: dict[str, Any], order: Order, job: Job, given: Given) -> Command:
    require_only(OF_A_CONTAINER, written)
    try:
        container = parse(written, _Container)
        probe = probe_of(written) if job.daemon else None
    except msgspec.ValidationError as error:
        raise Refused(f"invalid container: {error}") from error
    if not container.command:
        raise Refused(NO_COMMAND)
    variables: dict[str, str] = {}
    for variable in container.env:
        value = _looked_up(variable, order, job, given) if variable.value_from else expand(variable.value, variables)
        if value is not None:
            variables[variable.name] = value
    arguments = [expand(word, variables) for word in container.command + container.args]
    return Command(container.name, arguments, variables, container.working_dir, probe)


def expand(text: str, variables: Mapping[str, str]) -> str:
    """As the kubelet does: `$(NAME)` is a variable of the container's own or stays as it is, and `$$` is `$`."""
    return _REFERENCE.sub(lambda match: "$" if match[1] is None else variables.get(match[1], match[0]), text)


def pod_uid(order: Order) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, order.stamp))


def _looked_up(variable: _Variable, order: Order, job: Job, given: Given) -> str | None:
    if (source := variable.value_from.get("configMapKeyRef")) is not None:
        name, key = str(source.get("name")), str(source.get("key"))
        if (value := given.value(name, key)) is None and not source.get("optional"):
            raise Refused(f"configMapKeyRef in env {variable.name}: {given.lacks(name, key)}")
        return value
    if others := [field for field in variable.value_from if field != "fieldRef"]:
        raise cannot_honour(f"{others[0]} in env {variable.name}")
    path = str(variable.value_from["fieldRef"].get("fieldPath"))
    if keyed := re.fullmatch(r"metadata\.(labels|annotations)\['(.*)'\]", path):
        return (job.labels if keyed[1] == "labels" else job.annotations).get(keyed[2], "")
    fields = {
        "metadata.name": order.name,
        "metadata.namespace": order.workflow.namespace,
        "metadata.uid": pod_uid(order),
        "spec.nodeName": socket.gethostname(),
        "spec.serviceAccountName": job.spec.get("serviceAccountName", "default"),
        **dict.fromkeys(["status.podIP", "status.podIPs", "status.hostIP", "status.hostIPs"], HERE),
    }
    if path not in fields:
        raise cannot_honour(f"fieldRef {path} in env {variable.name}")
    return str(fields[path])
