"""A finished Workflow as a row of the archive.

Argo Server reads parts of every row to list them, so one row that it cannot parse would break the list for everyone.
"""

from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
from msgspec import Raw

from tiphys.controller.argo_database.rows import ArchivedWorkflow
from tiphys.controller.documents.decoding import decode_spec
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.schema_check import SchemaCheck
from tiphys.controller.kube.client.objects import WorkflowObject
from tiphys.controller.kube.status.parse import PARSE_ERRORS, ParsedStatus, depth_checked
from tiphys.controller.model import names

_PERSISTED = "Persisted"
_INT32 = msgspec.Meta(ge=-(2**31), lt=2**31)
_LISTED_STATUS_FIELDS: dict[str, Any] = {
    "progress": str,
    "message": str,
    "estimatedDuration": Annotated[int, _INT32],
    "resourcesDuration": dict[str, Annotated[int, msgspec.Meta(ge=-(2**63), lt=2**63)]],
}
# Argo Server makes a Workflow from the row again, for a retry.
_LEFT_OUT_OF_METADATA = ("managedFields", "deletionTimestamp", "deletionGracePeriodSeconds")


def archived_form(workflow: WorkflowObject, status: ParsedStatus, whole_nodes: object | None) -> ArchivedWorkflow:
    """`whole_nodes` take the place of those of an abridged status. Raises `PARSE_ERRORS`."""
    metadata = {key: value for key, value in workflow.metadata.items() if key not in _LEFT_OUT_OF_METADATA}
    metadata["labels"] = labels = metadata["labels"] | {names.ARCHIVING_LABEL: _PERSISTED}
    metadata["finalizers"] = [each for each in metadata.get("finalizers", ()) if each != names.ARCHIVE_FINALIZER]
    fields: dict[str, Any] = {
        name: value
        for name, value in msgspec.json.decode(workflow.status or b"{}", type=dict[str, Raw]).items()
        if name not in ("compressedNodes", "offloadNodeStatusVersion") and _has_its_type(name, value)
    }
    fields["nodes"] = whole_nodes or status.raw_nodes()
    if whole_nodes:
        fields["conditions"] = [each for each in status.conditions or () if each.get("type") != "StatusAbridged"]
    body = {"apiVersion": names.API_VERSION, "kind": "Workflow", "metadata": metadata}
    created = datetime.fromisoformat(metadata["creationTimestamp"])
    finished = _plausible(status.finished_at) or created
    return ArchivedWorkflow(
        uid=metadata["uid"],
        namespace=metadata["namespace"],
        name=metadata["name"],
        instance=labels.get(names.INSTANCE_LABEL, ""),
        phase=status.phase,
        created=created,
        started=_plausible(status.started_at) or finished,
        finished=finished,
        labels=labels,
        json=msgspec.json.encode(body | {"spec": _readable_spec(workflow.spec), "status": fields}).decode(),
    )


def _has_its_type(name: str, value: Raw) -> bool:
    try:
        msgspec.json.decode(value, type=_LISTED_STATUS_FIELDS.get(name, Raw))
    except PARSE_ERRORS:
        return False
    return True


def _plausible(time: datetime | None) -> datetime | None:
    """Go writes the year 1 for no time, which MySQL refuses."""
    return time.replace(tzinfo=time.tzinfo or UTC) if time and time.year > 1970 else None


def _readable_spec(raw: Raw) -> dict[str, Any]:
    """Without the fields that have the wrong type, for which the workflow has failed."""
    try:
        spec = decode_spec(depth_checked(msgspec.json.decode(raw, type=dict[str, Any]))).value
    except PARSE_ERRORS:
        return {}
    errors = {name: SchemaCheck({name: value}, "Spec").errors for name, value in spec.items()}
    return {name: spec[name] for name in spec if all(each.rule is LintRule.UNKNOWN_FIELD for each in errors[name])}
