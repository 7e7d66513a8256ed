"""From a Workflow as its author wrote it to the first event of its stream."""

from typing import Any

import msgspec
from msgspec.structs import replace

from tiphys.controller.documents.findings import Finding, Severity
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.lint.analysis.template_refs import WorkflowTemplateName as WorkflowTemplateName
from tiphys.controller.lint.analysis.template_refs import WorkflowTemplates as WorkflowTemplates
from tiphys.controller.lint.analysis.template_refs import reachable_templates, spec_or_reason
from tiphys.controller.lint.analysis.template_refs import workflow_template_ref_of as workflow_template_ref_of
from tiphys.controller.lint.check import check_workflow, check_workflow_template
from tiphys.controller.lint.checks.artifact_repository import check_repository
from tiphys.controller.model.events.values import Settings
from tiphys.controller.model.events.workflow import WorkflowAdmitted
from tiphys.controller.model.spec.base import Controls
from tiphys.controller.model.spec.merge import joined_spec, resolved_spec
from tiphys.controller.model.spec.workflow import parse
from tiphys.controller.service.runtime import TerminalError

FINDINGS_KEPT = 10


def admission(
    workflow: dict[str, Any],
    settings: Settings,
    shared: WorkflowTemplates | None = None,
    defaults: dict[str, Any] | None = None,
    *,
    repository: dict[str, Any] | None = None,
    repository_ref: dict[str, Any] | None = None,
    violation: str = "",
) -> WorkflowAdmitted:
    """`workflow` has the metadata that an API server gives: name, namespace, uid and creationTimestamp.

    `defaults` is the spec of the controller's `workflowDefaults`, which lies beneath that of any WorkflowTemplate.
    With a `violation` of the controller's restrictions, the spec is not even checked.
    """
    metadata, written, shared = workflow["metadata"], workflow.get("spec"), shared or {}
    admitted = WorkflowAdmitted(
        uid=metadata["uid"],
        namespace=metadata["namespace"],
        name=metadata["name"],
        created=metadata["creationTimestamp"],
        spec=written,
        settings=settings,
        labels=metadata.get("labels") or {},
        annotations=metadata.get("annotations") or {},
        repository=repository or {},
        repository_ref=repository_ref or {},
    )
    if violation:
        return replace(admitted, errors=(violation,), forbidden=True)
    findings = list[Finding]()
    if name := workflow_template_ref_of(written):
        findings = check_workflow(workflow, settings)
        if isinstance(template := spec_or_reason(name, shared), str):
            findings.append(Finding(LintRule.UNDEFINED_TEMPLATE, ("spec", "workflowTemplateRef"), template))
    if not _said(findings, Severity.ERROR):
        beneath = _beneath(written, shared, defaults)
        if (beneath or name) and isinstance(written, dict):
            inherited = controls_of(beneath) or Controls()
            admitted = replace(admitted, spec=resolved_spec(beneath, written), written=written, inherited=inherited)
        findings = check_workflow(workflow | {"spec": admitted.spec}, settings, shared)
    if not _said(findings, Severity.ERROR):
        reached = reachable_templates(admitted.spec, shared).items()
        admitted = replace(
            admitted,
            workflow_templates={each.key: spec for each, spec in reached if isinstance(spec, dict)},
        )
        findings += check_repository(admitted.repository, [admitted.spec, *admitted.workflow_templates.values()])
    errors, warnings = _said(findings, Severity.ERROR), _said(findings, Severity.WARNING)
    return replace(admitted, controls=controls_of(admitted.spec) or Controls(), errors=errors, warnings=warnings)


def still_to_read(
    written: Any, shared: WorkflowTemplates, defaults: dict[str, Any] | None = None
) -> list[WorkflowTemplateName]:
    """What `admission` would miss in `shared`. Reading these may bring more to light."""
    if (name := workflow_template_ref_of(written)) and name not in shared:
        return [name]
    if not isinstance(written, dict):
        return []
    return [each for each in reachable_templates(joined(written, shared, defaults), shared) if each not in shared]


def joined(written: dict[str, Any], shared: WorkflowTemplates, defaults: dict[str, Any] | None) -> dict[str, Any]:
    """The spec that a Workflow would run."""
    return resolved_spec(_beneath(written, shared, defaults), written)


def late_workflow_template(
    name: WorkflowTemplateName, read: dict[str, Any] | str, settings: Settings, spec: dict[str, Any]
) -> dict[str, Any]:
    """A library that only the running workflow could name, so all its templates must be valid. Raises Refused.

    The engine asks in turn for those that it refers to.
    """
    if isinstance(read, str):
        raise TerminalError(read)
    workflow_template = {"templates": read.get("templates") or []}
    if errors := check_workflow_template(
        name, workflow_template | {"templateDefaults": spec.get("templateDefaults")}, settings
    ):
        raise TerminalError("; ".join(_said(errors, Severity.ERROR)))
    return workflow_template


def _beneath(written: Any, shared: WorkflowTemplates, defaults: dict[str, Any] | None) -> dict[str, Any]:
    template = shared.get(name) if (name := workflow_template_ref_of(written)) else None
    return joined_spec(defaults or {}, template) if isinstance(template, dict) else defaults or {}


def _said(findings: list[Finding], severity: Severity) -> tuple[str, ...]:
    return tuple(str(finding) for finding in findings if finding.severity is severity)[:FINDINGS_KEPT]


def controls_of(spec: Any, inherited: Controls | None = None) -> Controls | None:
    """None if they are malformed."""
    try:
        own = {name: spec.get(name) for name in Controls.__struct_encode_fields__}
        return parse(joined_spec(msgspec.to_builtins(inherited or {}), own), Controls)
    except (AttributeError, msgspec.ValidationError):
        return None
