"""The settings that Argo's controller takes from environment variables."""

from collections.abc import Mapping
from dataclasses import dataclass

from tiphys.controller.durations import UNITS, parse_nanoseconds
from tiphys.controller.kube.config.argo_settings import VARIABLES, refusal_of
from tiphys.controller.kube.config.tracing import (
    METRICS_ENDPOINT_VARIABLE,
    NO_METRICS,
    Tracing,
    metrics_variable_in,
    tracing_in,
)
from tiphys.controller.model import names
from tiphys.controller.model.events.values import Settings
from tiphys.controller.model.spec.workflow import Spec

ALLOWLIST_VARIABLE = "WORKFLOW_USER_OVERRIDE_ALLOWLIST"

_PROPAGATIONS = ("Background", "Foreground", "Orphan")
_UNLIMITED_DEPTH = 1 << 30


@dataclass(frozen=True)
class Environment:
    """The defaults are Argo's."""

    also_overridable: frozenset[str] = frozenset()
    deletion_propagation: str = "Background"
    removes_pvc_protection: bool = True
    estimates_durations: bool = True
    has_leader_election: bool = True
    stuck_seconds: float = 300
    max_workflow_bytes: int = 1 << 20
    always_offloads: bool = False
    offload_ttl_seconds: float = 300
    offload_gc_seconds: float = 300
    archive_gc_seconds: float = 24 * 3600
    tracing: Tracing | None = None


def environment_in(variables: Mapping[str, str]) -> Environment:
    """Raises ValueError for a variable that cannot be honoured."""
    for name in VARIABLES.keys() & variables.keys():
        if refusal := refusal_of(VARIABLES, name, variables[name]):
            raise ValueError(refusal)
    if metrics_variable_in(variables) == METRICS_ENDPOINT_VARIABLE:
        raise ValueError(f"{METRICS_ENDPOINT_VARIABLE} is not supported. {NO_METRICS}.")
    listed = frozenset(filter(None, (name.strip() for name in variables.get(ALLOWLIST_VARIABLE, "").split(","))))
    if unknown := listed - {*Spec.__struct_encode_fields__, "executorPlugins"}:
        raise ValueError(f"{ALLOWLIST_VARIABLE}: {min(unknown)!r} is not the name of a field of a Workflow's spec")
    if (propagation := variables.get("WF_DEL_PROPAGATION_POLICY") or "Background") not in _PROPAGATIONS:
        raise ValueError(f"WF_DEL_PROPAGATION_POLICY: {propagation!r} is not one of {', '.join(_PROPAGATIONS)}")
    if not (size := variables.get("MAX_WORKFLOW_SIZE") or "0").isdecimal():
        raise ValueError(f"MAX_WORKFLOW_SIZE: {size!r} is not a number of bytes")
    return Environment(
        also_overridable=listed,
        deletion_propagation=propagation,
        removes_pvc_protection=variables.get("ARGO_REMOVE_PVC_PROTECTION_FINALIZER") != "false",
        estimates_durations=variables.get("SKIP_WORKFLOW_DURATION_ESTIMATION") != "true",
        has_leader_election=variables.get("LEADER_ELECTION_DISABLE") != "true",
        stuck_seconds=_seconds(variables, "HEALTHZ_AGE", Environment.stuck_seconds),
        max_workflow_bytes=int(size) or Environment.max_workflow_bytes,
        always_offloads=variables.get("ALWAYS_OFFLOAD_NODE_STATUS") == "true",
        offload_ttl_seconds=_seconds(variables, "OFFLOAD_NODE_STATUS_TTL", Environment.offload_ttl_seconds),
        offload_gc_seconds=_seconds(variables, "WORKFLOW_GC_PERIOD", Environment.offload_gc_seconds),
        archive_gc_seconds=_seconds(variables, "ARCHIVED_WORKFLOW_GC_PERIOD", Environment.archive_gc_seconds),
        tracing=tracing_in(variables),
    )


def settings_in(variables: Mapping[str, str]) -> Settings:
    """Those that rules depend on. Raises ValueError."""
    default = Settings()
    if not names.is_label_key(host_label := variables.get("RETRY_HOST_NAME_LABEL_KEY") or default.host_label):
        raise ValueError(f"RETRY_HOST_NAME_LABEL_KEY: {host_label!r} is not the key of a label")
    return Settings(
        max_depth=_UNLIMITED_DEPTH if variables.get("DISABLE_MAX_RECURSION") == "true" else default.max_depth,
        pod_names="v1" if variables.get("POD_NAMES") == "v1" else default.pod_names,
        host_label=host_label,
    )


def _seconds(variables: Mapping[str, str], name: str, default: float) -> float:
    if not (text := variables.get(name)):
        return default
    try:
        seconds = parse_nanoseconds(text) / UNITS["s"]
    except ValueError:
        seconds = 0
    if seconds <= 0:
        raise ValueError(f"{name}: {text!r} is not a duration above 0")
    return seconds
