"""Admission: validating a Workflow, joining it with its templates and defaults, and making its first event."""

from collections.abc import Collection, Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from tiphys.controller.documents.decoding import Decoded, decode, decode_spec, decode_template_spec
from tiphys.controller.documents.findings import Finding, Severity
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.engine.spec.compiled import INVALID_TEMPLATES
from tiphys.controller.engine.spec.early_variables import early_text, known_before_start
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.lint.analysis.template_refs import WorkflowTemplateName as WorkflowTemplateName
from tiphys.controller.lint.analysis.template_refs import WorkflowTemplates as WorkflowTemplates
from tiphys.controller.lint.analysis.template_refs import (
    reachable_templates,
    spec_or_reason,
    template_names,
    with_pod_metadata,
)
from tiphys.controller.lint.analysis.template_refs import workflow_template_ref_of as workflow_template_ref_of
from tiphys.controller.lint.check import (
    at_reference,
    check_workflow,
    check_workflow_template,
    is_overlooked_in_a_workflow_template,
    template_at,
)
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
        generate_name=metadata.get("generateName") or "",
    )
    if violation:
        return replace(admitted, errors=(violation,), forbidden=True)
    workflow, passed_over = decode(workflow, "Workflow")
    own = workflow.get("spec")
    if own is not written:
        admitted = replace(admitted, spec=own, written=written)
    templates = _with_pod_gc_strategy(templates or {}, metadata, own, defaults)
    read = {name: decode_template_spec(spec) for name, spec in templates.items()}
    specs = {name: each.value for name, each in read.items()}
    findings = list[Finding]()
    if name := workflow_template_ref_of(own):
        findings = _as_with_a_reference(check_workflow(workflow, settings))
        if isinstance(template := spec_or_reason(name, specs), str):
            findings.append(Finding(LintRule.UNDEFINED_TEMPLATE, ("spec", "workflowTemplateRef"), template))
    if not _refusals(findings):
        base = _base_spec(own, specs, defaults)
        if (base or name) and isinstance(own, dict):
            inherited = controls_of(base) or Controls()
            admitted = replace(admitted, spec=resolved_spec(base, own), written=written, inherited=inherited)
        findings = check_workflow(workflow | {"spec": admitted.spec}, settings, specs)
        if name:
            findings = _as_with_a_reference(findings)
            findings = _as_in_default_templates(findings, admitted.spec, template_names(specs.get(name)))
    reached = reachable_templates(admitted.spec, specs)
    passed_over += _passed_over_in(read, reached, name)
    if not _refusals(findings):
        usable = {e.key: _without_invalid(e, spec, findings) for e, spec in reached.items() if isinstance(spec, dict)}
        admitted = replace(admitted, workflow_templates=usable)
        findings += check_repository(admitted.repository, [admitted.spec, *usable.values()])
    errors = _refusals(findings)
    if errors:  # A misspelt field is often why another is missing.
        errors += summary_of(passed_over)
    warnings = (
        *summary_of([] if errors else passed_over),
        *summary_of([each for each in findings if each.severity is Severity.ERROR and not each.refuses]),
        *summary_of([each for each in findings if each.severity is Severity.WARNING]),
    )
    return replace(admitted, controls=controls_of(admitted.spec) or Controls(), errors=errors, warnings=warnings)


def templates_to_read(
    written: Any, templates: WorkflowTemplates, defaults: dict[str, Any] | None = None
) -> list[WorkflowTemplateName]:
    """What `admission` would miss in `templates`. Reading these may bring more to light."""
    own = decode_spec(written).value
    if (name := workflow_template_ref_of(own)) and name not in templates:
        return [name]
    if not isinstance(own, dict):
        return []
    spec = resolved_spec(_base_spec(own, templates, defaults), own)
    return [each for each in reachable_templates(spec, templates) if each not in templates]


def effective_spec(
    written: dict[str, Any], templates: WorkflowTemplates, defaults: dict[str, Any] | None
) -> dict[str, Any]:
    """The spec that a Workflow would run."""
    own = decode_spec(written).value
    return resolved_spec(_base_spec(own, templates, defaults), own)


def late_workflow_template(
    name: WorkflowTemplateName, read: dict[str, Any] | str, settings: Settings, spec: dict[str, Any]
) -> dict[str, Any]:
    """A WorkflowTemplate that only the running workflow could name. An invalid template in it fails when called.

    Raises `TerminalError`. The engine asks in turn for those that it refers to.
    """
    if isinstance(read, str):
        raise TerminalError(read)
    decoded = decode_spec(read).value
    templates = decoded.get("templates") or []
    if isinstance(templates, list):
        templates = [with_pod_metadata(each, decoded) for each in templates]
    workflow_template = {"templates": templates}
    as_run = workflow_template | {field: spec.get(field) for field in ("templateDefaults", "arguments")}
    findings = check_workflow_template(name, as_run, settings)
    if errors := _refusals(findings):
        raise TerminalError("; ".join(errors))
    return _without_invalid(name, workflow_template, findings)


def _with_pod_gc_strategy(
    templates: WorkflowTemplates, metadata: dict[str, Any], own: Any, defaults: dict[str, Any] | None
) -> WorkflowTemplates:
    """Argo does not validate the strategy in a `workflowTemplateRef`'s template, so there it may be a variable."""
    if name := workflow_template_ref_of(own):
        match templates.get(name):
            case dict({"podGC": {"strategy": str(word)} as gc}) as spec if OPEN in word:
                variables = known_before_start(metadata, effective_spec(own, templates, defaults))
                return {**templates, name: spec | {"podGC": {**gc, "strategy": early_text(word, variables)}}}
    return templates


def _as_with_a_reference(findings: list[Finding]) -> list[Finding]:
    return [each.admitted() if is_overlooked_in_a_workflow_template(each) else each for each in findings]


def _as_in_default_templates(findings: list[Finding], spec: Any, checked: Collection[str]) -> list[Finding]:
    """Beside a reference, Argo checks only the WorkflowTemplate's templates, and not those of `workflowDefaults`."""
    unknown = (each for each in findings if each.rule is LintRule.UNKNOWN_VARIABLE)
    unchecked = [each for each in unknown if template_at({"spec": spec}, each.where) not in (None, *checked)]
    return [each.admitted() if each in unchecked else each for each in findings]


def _without_invalid(name: WorkflowTemplateName, spec: dict[str, Any], findings: list[Finding]) -> dict[str, Any]:
    """The engine is given no template that failed validation, but only the reason."""
    barred = ((each.invalid_template, each.message) for each in reversed(findings) if each.invalid_template)
    if not (invalid := {template: message for (key, template), message in barred if key == name.key}):
        return spec
    valid = [each for each in spec["templates"] if (each.get("name") or "") not in invalid]
    return {"templates": valid, INVALID_TEMPLATES: invalid}


def _passed_over_in(
    read: dict[WorkflowTemplateName, Decoded], reached: WorkflowTemplates, base: WorkflowTemplateName | None
) -> Iterator[Finding]:
    """What decoding changed in the WorkflowTemplates, but only in the parts that the workflow uses."""
    for name, (spec, changes) in read.items():
        document, used = {"spec": spec}, template_names(reached.get(name))
        for change in changes:
            if name == base or template_at(document, change.where) in used:
                yield at_reference(name, document, change, ())


def _base_spec(written: Any, templates: WorkflowTemplates, defaults: dict[str, Any] | None) -> dict[str, Any]:
    """The spec that lies beneath the Workflow's own: its `workflowTemplateRef`'s, on top of the defaults."""
    name = workflow_template_ref_of(written)
    template = templates.get(name) if name else None
    return (
        joined_spec(defaults or {}, decode_template_spec(template).value)
        if isinstance(template, dict)
        else defaults or {}
    )


def _refusals(findings: list[Finding]) -> tuple[str, ...]:
    return summary_of([each for each in findings if each.is_refusal])


def summary_of(findings: list[Finding]) -> tuple[str, ...]:
    more = [f"and {len(findings) - FINDINGS_KEPT} more"] if len(findings) > FINDINGS_KEPT else []
    return (*map(str, findings[:FINDINGS_KEPT]), *more)


def controls_of(spec: Any, inherited: Controls | None = None) -> Controls | None:
    """None if they are malformed."""
    try:
        own = {name: spec.get(name) for name in Controls.__struct_encode_fields__}
        return parse(joined_spec(msgspec.to_builtins(inherited or {}), own), Controls)
    except (AttributeError, msgspec.ValidationError):
        return None
