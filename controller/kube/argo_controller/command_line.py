"""What a pod's spec says of the Argo controller in it."""

import re
from dataclasses import dataclass
from typing import Any

from tiphys.controller.kube.config.argo_settings import FLAGS, SWITCHES, variable_of
from tiphys.controller.kube.config.options import DEFAULT_CONFIGMAP

LABEL_SELECTOR = "app=workflow-controller"  # Argo's manifests and its Helm chart both give its pods this label.

# Of a program or an image. Kubeflow's scheduled-workflow-controller is another thing.
_PROGRAM = re.compile(r"(^|/)(argo[^/]*-)?workflow-?controller(-fips)?([:@][^/]*)?$")
_REFERENCE = re.compile(r"\$\((\w+)\)")
_TRUE = ("1", "t", "T", "true", "True", "TRUE")


@dataclass(frozen=True)
class ArgoCommandLine:
    """`flags` include those that are given as `ARGO_*` variables."""

    container: dict[str, Any]
    variables: dict[str, str]
    flags: dict[str, str]
    namespace: str  # Of its ConfigMap and its Lease.

    def is_on(self, flag: str) -> bool:
        return self.flags.get(flag) in _TRUE

    @property
    def configmap(self) -> str:
        return self.flags.get("--configmap") or DEFAULT_CONFIGMAP

    @property
    def watched(self) -> str:
        """Empty for every namespace."""
        return (self.flags.get("--managed-namespace") or self.namespace) if self.is_on("--namespaced") else ""

    @property
    def has_leader_election(self) -> bool:
        return self.variables.get("LEADER_ELECTION_DISABLE") != "true"


def argo_container(pod_spec: dict[str, Any]) -> dict[str, Any] | None:
    def runs_it(container: dict[str, Any]) -> bool:
        return any(map(_PROGRAM.search, [container.get("image", ""), *(container.get("command") or ())[:1]]))

    return next(filter(runs_it, pod_spec.get("containers") or ()), None)


def command_line_of(container: dict[str, Any], namespace: str, known: dict[str, str] | None = None) -> ArgoCommandLine:
    """`known` are the variables that come from ConfigMaps, as far as they have been read."""
    variables = dict(known or {})

    def expanded(text: str) -> str:
        return _REFERENCE.sub(lambda found: variables.get(found[1], found[0]), text)

    for variable in container.get("env") or ():
        source = variable.get("valueFrom")
        if not source:
            variables[variable["name"]] = expanded(variable.get("value", ""))
        elif (source.get("fieldRef") or {}).get("fieldPath") == "metadata.namespace":
            variables[variable["name"]] = namespace
    flags = {flag: variables[name] for flag in FLAGS if variables.get(name := variable_of(flag))}
    words = iter(map(expanded, [*(container.get("command") or ())[1:], *(container.get("args") or ())]))
    for word in words:
        flag, equals, value = word.partition("=")
        if flag.startswith("-"):
            flag = "--namespace" if flag == "-n" else flag
            flags[flag] = value if equals else "true" if flag in SWITCHES else next(words, "")
    return ArgoCommandLine(container, variables, flags, flags.get("--namespace") or namespace)
