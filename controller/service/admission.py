"""From a Workflow as its author wrote it to the first event of its stream."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from controller.lint.checking import check_workflow
from controller.lint.findings import Finding, Severity
from controller.model.events import Settings, WorkflowAdmitted
from controller.model.merging import joined_spec
from controller.model.spec import parse
from controller.model.spec_parts import Controls

FINDINGS_KEPT = 10


class SharedName(NamedTuple):
    kind: str  # WorkflowTemplate or ClusterWorkflowTemplate.
    name: str


# Each template's spec as it was read, or why it could not be.
Shared = Mapping[SharedName, dict[str, Any] | str]


def template_of(spec: Any) -> SharedName | None:
    match spec:
        case {"workflowTemplateRef": {"name": str(name), **rest}} if name:
            return SharedName("ClusterWorkflowTemplate" if rest.get("clusterScope") else "WorkflowTemplate", name)
    return None


def admission(
    workflow: dict[str, Any], settings: Settings, shared: Shared | None = None, defaults: dict[str, Any] | None = None
) -> WorkflowAdmitted:
    """`workflow` has the metadata that an API server gives: name, namespace, uid and creationTimestamp.

    `defaults` is the spec of the controller's `workflowDefaults`, which lies beneath that of any WorkflowTemplate.
    """
    metadata, written = workflow["metadata"], workflow.get("spec")
    admitted = WorkflowAdmitted(
        uid=metadata["uid"],
        namespace=metadata["namespace"],
        name=metadata["name"],
        created=metadata["creationTimestamp"],
        spec=written,
        settings=settings,
        labels=metadata.get("labels") or {},
        annotations=metadata.get("annotations") or {},
    )
    beneath, findings = defaults or {}, list[Finding]()
    if name := template_of(written):
        findings = check_workflow(workflow, settings)
        template = (shared or {}).get(name, f'{name.kind} "{name.name}" not found')
        if isinstance(template, str):
            findings.append(Finding("undefined-template", ("spec", "workflowTemplateRef"), template))
        else:
            beneath = joined_spec(beneath, template)
    if not _said(findings, Severity.ERROR):
        if (beneath or name) and isinstance(written, dict):
            spec = joined_spec(beneath, {key: value for key, value in written.items() if key != "workflowTemplateRef"})
            admitted = replace(admitted, spec=spec, written=written, inherited=controls_of(beneath) or Controls())
        findings = check_workflow(workflow | {"spec": admitted.spec}, settings)
    errors, warnings = _said(findings, Severity.ERROR), _said(findings, Severity.WARNING)
    return replace(admitted, controls=controls_of(admitted.spec) or Controls(), errors=errors, warnings=warnings)


def _said(findings: list[Finding], severity: Severity) -> tuple[str, ...]:
    return tuple(str(finding) for finding in findings if finding.severity is severity)[:FINDINGS_KEPT]


def controls_of(spec: Any, inherited: Controls | None = None) -> Controls | None:
    """None if they are malformed."""
    try:
        own = {name: spec.get(name) for name in Controls.__struct_encode_fields__}
        return parse(joined_spec(msgspec.to_builtins(inherited or {}), own), Controls)
    except (AttributeError, msgspec.ValidationError):
        return None
