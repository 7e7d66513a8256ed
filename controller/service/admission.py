"""Admission: validating a Workflow, joining it with its templates and defaults, and making its first event."""

from typing import Any

import msgspec
from msgspec.structs import replace

from tiphys.controller.documents.findings import Finding, Severity
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.lint.analysis.template_refs import WorkflowTemplateName as WorkflowTemplateName
from tiphys.controller.lint.analysis.template_refs import WorkflowTemplates as WorkflowTemplates
from tiphys.controller.lint.analysis.template_refs import reachable_templates, spec_or_reason, with_pod_metadata
from tiphys.controller.lint.analysis.template_refs import workflow_template_ref_of as workflow_template_ref_of
from tiphys.controller.lint.check import check_workflow, check_workflow_template
from tiphys.controller.lint.checks.artifact_repository import check_repository
from tiphys.controller.model.events.values import Settings
from tiphys.controller.model.events.workflow import WorkflowAdmitted
from tiphys.controller.model.spec.base import Controls
from tiphys.controller.model.spec.merge import joined_spec, resolved_spec
from tiphys.controller.model.spec.workflow import parse
from tiphys.controller.model.status.workflow import STATUS_VERSION
from tiphys.controller.service.runtime import TerminalError

FINDINGS_KEPT = 10


def admission(
    workflow: dict[str, Any],
    settings: Settings,
    templates: WorkflowTemplates | None = None,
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
    metadata = workflow["metadata"]
    written = workflow.get("spec")
    templates = templates or {}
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
        status_version=STATUS_VERSION,
    )
    if violation:
        return replace(admitted, errors=(violation,), forbidden=True)
    findings = list[Finding]()
    if name := workflow_template_ref_of(written):
        findings = check_workflow(workflow, settings)
        if isinstance(template := spec_or_reason(name, templates), str):
            findings.append(Finding(LintRule.UNDEFINED_TEMPLATE, ("spec", "workflowTemplateRef"), template))
    if not _messages(findings, Severity.ERROR):
        base = _base_spec(written, templates, defaults)
        if (base or name) and isinstance(written, dict):
            inherited = controls_of(base) or Controls()
            admitted = replace(admitted, spec=resolved_spec(base, written), written=written, inherited=inherited)
        findings = check_workflow(workflow | {"spec": admitted.spec}, settings, templates)
    if not _messages(findings, Severity.ERROR):
        reached = reachable_templates(admitted.spec, templates).items()
        admitted = replace(
            admitted,
            workflow_templates={each.key: spec for each, spec in reached if isinstance(spec, dict)},
        )
        findings += check_repository(admitted.repository, [admitted.spec, *admitted.workflow_templates.values()])
    errors = _messages(findings, Severity.ERROR)
    warnings = _messages(findings, Severity.WARNING)
    return replace(admitted, controls=controls_of(admitted.spec) or Controls(), errors=errors, warnings=warnings)


def templates_to_read(
    written: Any, templates: WorkflowTemplates, defaults: dict[str, Any] | None = None
) -> list[WorkflowTemplateName]:
    """What `admission` would miss in `templates`. Reading these may bring more to light."""
    if (name := workflow_template_ref_of(written)) and name not in templates:
        return [name]
    if not isinstance(written, dict):
        return []
    return [
        each
        for each in reachable_templates(effective_spec(written, templates, defaults), templates)
        if each not in templates
    ]


def effective_spec(
    written: dict[str, Any], templates: WorkflowTemplates, defaults: dict[str, Any] | None
) -> dict[str, Any]:
    """The spec that a Workflow would run."""
    return resolved_spec(_base_spec(written, templates, defaults), written)


def late_workflow_template(
    name: WorkflowTemplateName, read: dict[str, Any] | str, settings: Settings, spec: dict[str, Any]
) -> dict[str, Any]:
    """A WorkflowTemplate that only the running workflow could name, so all its templates must be valid.

    Raises `TerminalError`. The engine asks in turn for those that it refers to.
    """
    if isinstance(read, str):
        raise TerminalError(read)
    templates = read.get("templates") or []
    if isinstance(templates, list):
        templates = [with_pod_metadata(each, read) for each in templates]
    workflow_template = {"templates": templates}
    with_defaults = workflow_template | {"templateDefaults": spec.get("templateDefaults")}
    if errors := check_workflow_template(name, with_defaults, settings):
        raise TerminalError("; ".join(_messages(errors, Severity.ERROR)))
    return workflow_template


def _base_spec(written: Any, templates: WorkflowTemplates, defaults: dict[str, Any] | None) -> dict[str, Any]:
    """The spec that lies beneath the Workflow's own: its `workflowTemplateRef`'s, on top of the defaults."""
    name = workflow_template_ref_of(written)
    template = templates.get(name) if name else None
    return joined_spec(defaults or {}, template) if isinstance(template, dict) else defaults or {}


def _messages(findings: list[Finding], severity: Severity) -> tuple[str, ...]:
    return tuple(str(finding) for finding in findings if finding.severity is severity)[:FINDINGS_KEPT]


def controls_of(spec: Any, inherited: Controls | None = None) -> Controls | None:
    """None if they are malformed."""
    try:
        own = {name: spec.get(name) for name in Controls.__struct_encode_fields__}
        return parse(joined_spec(msgspec.to_builtins(inherited or {}), own), Controls)
    except (AttributeError, msgspec.ValidationError):
        return None
