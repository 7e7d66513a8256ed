"""From the pod that a step asks for to the command that stands in for it, or a refusal that names the field."""

import re
import socket
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from controller.local.output_paths import shared_paths
from controller.model.pods import Job
from controller.model.spec import parse
from controller.service.runtime import Order, Refused

_HONOURED = frozenset(
    {"name", "command", "args", "env", "workingDir", "containers", "restartPolicy", "activeDeadlineSeconds"}
)
_OF_THE_IMAGE = frozenset({"image", "imagePullPolicy", "imagePullSecrets"})
# These say where a pod runs and with what rights, not what it does, so a step can run without them.
_OF_THE_CLUSTER = frozenset(
    {
        *("resources", "resourceClaims", "resizePolicy", "ports", "readinessProbe", "securityContext"),
        *("nodeSelector", "affinity", "tolerations", "schedulerName", "priorityClassName"),
        *("serviceAccountName", "automountServiceAccountToken", "hostNetwork", "dnsPolicy"),
        *("terminationMessagePath", "terminationMessagePolicy"),
    }
)

_REFERENCE = re.compile(r"\$\$|\$\(([^)]*)\)")


class _Variable(msgspec.Struct, rename="camel"):
    name: str
    value: str = ""
    value_from: dict[str, dict[str, Any]] = {}


class _Container(msgspec.Struct, rename="camel"):
    command: list[str] = []
    args: list[str] = []
    env: list[_Variable] = []
    working_dir: str = ""


@dataclass(frozen=True, slots=True)
class Command:
    arguments: list[str]
    variables: dict[str, str]
    working_dir: str
    shared_paths: list[Path]  # Output paths outside the step's own folder.
    deadline_seconds: int | None
    unapplied: list[str]  # Fields that have a meaning only on a cluster.


def command_for(order: Order, job: Job) -> Command:
    main, *others = job.spec["containers"]
    # Volumes are in the pod only because the container mounts them, and that is the field to name.
    fields = [field for part in (main, job.spec) for field, value in part.items() if value and field != "volumes"]
    known = _HONOURED | _OF_THE_IMAGE | _OF_THE_CLUSTER
    if refused := [field for field in fields if field not in known] + ["sidecars"] * bool(others):
        raise Refused(f"a local run cannot honour {', '.join(refused)}")
    try:
        container = parse(main, _Container)
    except msgspec.ValidationError as error:
        raise Refused(f"invalid container: {error}") from error
    if not container.command:
        raise Refused("a local run needs the step's command: images are not used, so there is no entrypoint")
    variables: dict[str, str] = {}
    for variable in container.env:
        value = _looked_up(variable, order, job) if variable.value_from else expand(variable.value, variables)
        variables[variable.name] = value
    return Command(
        arguments=[expand(word, variables) for word in container.command + container.args],
        variables=variables,
        working_dir=container.working_dir,
        shared_paths=shared_paths(Path(container.working_dir, name) for name in job.output_paths),
        deadline_seconds=job.spec.get("activeDeadlineSeconds"),
        unapplied=[field for field in fields if field in _OF_THE_CLUSTER],
    )


def expand(text: str, variables: Mapping[str, str]) -> str:
    """As the kubelet does: `$(NAME)` is a variable of the container's own or stays as it is, and `$$` is `$`."""
    return _REFERENCE.sub(lambda match: "$" if match[1] is None else variables.get(match[1], match[0]), text)


def pod_uid(order: Order) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, order.stamp))


def _looked_up(variable: _Variable, order: Order, job: Job) -> str:
    if others := [source for source in variable.value_from if source != "fieldRef"]:
        raise Refused(f"a local run cannot honour {others[0]} in env {variable.name}")
    path = str(variable.value_from["fieldRef"].get("fieldPath"))
    if keyed := re.fullmatch(r"metadata\.(labels|annotations)\['(.*)'\]", path):
        return (job.labels if keyed[1] == "labels" else job.annotations).get(keyed[2], "")
    fields = {
        "metadata.name": order.name,
        "metadata.namespace": order.workflow.namespace,
        "metadata.uid": pod_uid(order),
        "spec.nodeName": socket.gethostname(),
        "spec.serviceAccountName": job.spec.get("serviceAccountName", "default"),
        **dict.fromkeys(["status.podIP", "status.podIPs", "status.hostIP", "status.hostIPs"], "127.0.0.1"),
    }
    if path not in fields:
        raise Refused(f"a local run cannot honour fieldRef {path} in env {variable.name}")
    return str(fields[path])
