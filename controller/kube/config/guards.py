"""The settings that restrict, protect or preserve something: those in Argo's ConfigMap, and its variables."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from tiphys.controller.model.spec.workflow import Spec

ALLOWLIST_VARIABLE = "WORKFLOW_USER_OVERRIDE_ALLOWLIST"

_PROPAGATIONS = ("Background", "Foreground", "Orphan")
_NAMESPACE = r"^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)?$"


class _Part(Struct, frozen=True, rename="camel"):
    pass


class Restrictions(_Part, frozen=True):
    """`workflowRestrictions`."""

    template_referencing: Literal["", "Strict", "Secure"] = ""


class _Requirement(_Part, frozen=True):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if bool(self.values) != (self.operator in ("In", "NotIn")):
            raise ValueError(f"the operator {self.operator} takes {'no' if self.values else 'one or more'} values")


class _Selector(_Part, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[_Requirement, ...] = ()


class Persistence(_Part, frozen=True):
    """The fields of `persistence` that say which Workflows are to be archived."""

    archive: bool = False
    archive_label_selector: _Selector = _Selector({})


class Guards(_Part, frozen=True):
    """The keys of the ConfigMap that count even when another of its keys is broken."""

    workflow_restrictions: Restrictions = Restrictions()
    persistence: Persistence = Persistence()
    namespace: Annotated[str, Meta(pattern=_NAMESPACE)] = ""
    disable_agent_pod_creation: bool = False
    kube_config: dict[str, Any] | None = None


# Fields of a guard that Argo knows and that guard nothing here. Any other unknown field may be a misspelling.
IGNORED_FIELDS = frozenset(
    f"persistence.{name}".lower()
    for name in (
        "postgresql",
        "mysql",
        "connectionPool",
        "reconnectionConfig",
        "connectionTimeoutSeconds",
        "nodeStatusOffLoad",
        "archiveTTL",
        "clusterName",
        "skipMigration",
    )
)


@dataclass(frozen=True)
class Environment:
    """The settings that Argo takes from environment variables."""

    also_overridable: frozenset[str] = frozenset()
    deletion_propagation: str = "Background"
    removes_pvc_protection: bool = True
    estimates_durations: bool = True


def environment_in(variables: Mapping[str, str]) -> Environment:
    """Raises ValueError for a variable that cannot be honoured."""
    listed = frozenset(filter(None, (name.strip() for name in variables.get(ALLOWLIST_VARIABLE, "").split(","))))
    if unknown := listed - {*Spec.__struct_encode_fields__, "executorPlugins"}:
        raise ValueError(f"{ALLOWLIST_VARIABLE}: {min(unknown)!r} is not the name of a field of a Workflow's spec")
    if (propagation := variables.get("WF_DEL_PROPAGATION_POLICY") or "Background") not in _PROPAGATIONS:
        raise ValueError(f"WF_DEL_PROPAGATION_POLICY: {propagation!r} is not one of {', '.join(_PROPAGATIONS)}")
    if variables.get("EXPRESSION_TEMPLATES") == "false":
        raise ValueError("EXPRESSION_TEMPLATES=false is not supported: Tiphys cannot turn off {{=…}} tags")
    removes_pvc_protection = variables.get("ARGO_REMOVE_PVC_PROTECTION_FINALIZER") != "false"
    estimates_durations = variables.get("SKIP_WORKFLOW_DURATION_ESTIMATION") != "true"
    return Environment(listed, propagation, removes_pvc_protection, estimates_durations)
