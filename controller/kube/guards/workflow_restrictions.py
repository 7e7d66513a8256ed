"""`workflowRestrictions`: what a Workflow may set over its WorkflowTemplate, and whether that template has changed.

The messages are Argo's, since people match on them.
"""

import contextlib
from collections.abc import Collection, Iterable
from typing import Any

from tiphys.controller.documents.decoding import decode_spec
from tiphys.controller.kube.pods.resources_duration import amount_of
from tiphys.controller.lint.analysis.template_refs import workflow_template_ref_of
from tiphys.controller.model.spec.workflow import as_text

NO_REFERENCE = "workflows must use workflowTemplateRef to be executed when the controller is in reference mode"
CHANGED = "WorkflowSpec may not change during execution when the controller is set `templateReferencing: Secure`"

OVERRIDABLE = frozenset(
    {
        "workflowTemplateRef",
        "entrypoint",
        "arguments",
        "priority",
        "workflowMetadata",
        "metrics",
        "archiveLogs",
        "suspend",
        "shutdown",
        "activeDeadlineSeconds",
        "ttlStrategy",
        "podGC",
        "volumeClaimGC",
        "artifactGC",
    }
)
# They shape the pod that deletes artifacts, so no allow-list frees them.
ARTIFACT_GC_POD = ("podMetadata", "podSpecPatch", "serviceAccountName")

_FIELDS_NAMED = 50
_QUANTITIES = ("limits", "requests", "sizeLimit")


def violation_in(written: Any, also: Collection[str]) -> str:
    """Why Strict and Secure forbid this spec, if they do."""
    written = decode_spec(written).value
    if not workflow_template_ref_of(written):
        return NO_REFERENCE
    policy = given if isinstance(given := written.get("artifactGC"), dict) else {}
    nested = [f"artifactGC.{name}" for name in ARTIFACT_GC_POD if policy.get(name) not in (None, "")]
    return violation_by([*(name for name, value in written.items() if value not in (None, "")), *nested], also)


def violation_by(fields: Iterable[str], also: Collection[str]) -> str:
    if forbidden := sorted(_go_name(name[:100]) for name in fields if name not in OVERRIDABLE and name not in also):
        named = " ".join(forbidden[:_FIELDS_NAMED])
        return f"fields [{named}] are not permitted when using workflowTemplateRef with templateReferencing restriction"
    return ""


def _go_name(path: str) -> str:
    return ".".join(part[:1].upper() + part[1:] for part in path.split(".")).replace("Dns", "DNS")


def has_changed(before: dict[str, Any], now: dict[str, Any], written: dict[str, Any] | None = None) -> bool:
    """Whether two joined specs differ, but for the fields of `written`. `before` may be as Argo stored it."""
    # Edits come and go in the first three, and `workflowDefaults` adds to the last only what a Workflow still lacks.
    own = {"suspend", "shutdown", "activeDeadlineSeconds", "workflowTemplateRef", "workflowMetadata"}
    own |= {name for name, value in (written or {}).items() if _normalized(value)}
    differing = (name for name in (before.keys() | now.keys()) - own if before.get(name) != now.get(name))
    return any(_unordered(before.get(name)) != _unordered(now.get(name)) for name in differing)


def _unordered(field: Any) -> Any:
    """Argo orders the lists that it merges otherwise than we do."""
    normalized = _normalized(field)
    return sorted(normalized, key=repr) if isinstance(normalized, list) else normalized


def _normalized(value: Any, is_quantity: bool = False) -> Any:
    """Go adds empty fields and drops false ones, and respells numbers and quantities."""
    if isinstance(value, dict):
        items = ((key, _normalized(value[key], is_quantity or key in _QUANTITIES)) for key in sorted(value))
        return {key: item for key, item in items if item} or None
    if isinstance(value, list):
        return [_normalized(item) for item in value] or None
    if value is None or value is False or value == "":
        return None
    with contextlib.suppress(ArithmeticError, KeyError):
        if is_quantity and (amount := amount_of(as_text(value))):
            return amount.normalize()
    return as_text(value)
