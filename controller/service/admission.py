"""From a Workflow as its author wrote it to the first event of its stream."""

from typing import Any

import msgspec

from controller.lint.checking import check_workflow
from controller.lint.findings import Severity
from controller.model.events import Settings, WorkflowAdmitted
from controller.model.spec import Controls, parse

FINDINGS_KEPT = 10


def admission(workflow: dict[str, Any], settings: Settings) -> WorkflowAdmitted:
    """`workflow` has the metadata that an API server gives: name, namespace, uid and creationTimestamp."""
    metadata, spec = workflow["metadata"], workflow.get("spec")
    findings = check_workflow(workflow, settings)
    errors, warnings = (
        tuple(str(finding) for finding in findings if finding.severity is severity)[:FINDINGS_KEPT]
        for severity in (Severity.ERROR, Severity.WARNING)
    )
    return WorkflowAdmitted(
        uid=metadata["uid"],
        namespace=metadata["namespace"],
        name=metadata["name"],
        created=metadata["creationTimestamp"],
        spec=spec,
        settings=settings,
        labels=metadata.get("labels") or {},
        annotations=metadata.get("annotations") or {},
        controls=controls_of(spec) or Controls(),
        errors=errors,
        warnings=warnings,
    )


def controls_of(spec: Any) -> Controls | None:
    """None if they are malformed."""
    try:
        return parse({name: spec.get(name) for name in Controls.__struct_encode_fields__}, Controls)
    except (AttributeError, msgspec.ValidationError):
        return None
