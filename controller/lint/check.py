"""Every check of a workflow, for admission and for `tiphys lint` alike.

An error is what Argo's validation rejects, a field that Tiphys does not support, or what is sure to fail when it is
reached. Only the first two refuse the workflow. A warning marks a trap, or a difference from Argo.
"""

import collections
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import msgspec

from tiphys.controller.documents.findings import FieldPath, Finding, Severity
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.schema_check import SchemaCheck
from tiphys.controller.lint.analysis.spec_index import ReferencedSpec, SpecIndex, value_at
from tiphys.controller.lint.analysis.template_refs import (
    WorkflowTemplateName,
    WorkflowTemplates,
    reachable_templates,
    template_names,
)
from tiphys.controller.lint.analysis.variable_scopes import VariableScopes
from tiphys.controller.lint.checks.config_maps_and_locks import check_config_maps_and_locks
from tiphys.controller.lint.checks.cron import check_cron
from tiphys.controller.lint.checks.metrics import check_metrics
from tiphys.controller.lint.checks.pod_gc_pvc_and_pdb import check_pdb, check_pod_gc, check_pvcs
from tiphys.controller.lint.checks.pod_spec_patch import check_pod_spec_patches
from tiphys.controller.lint.checks.size_limit import check_defaults_size, check_node_count
from tiphys.controller.lint.checks.templates.artifacts import check_artifacts
from tiphys.controller.lint.checks.templates.calls import check_calls
from tiphys.controller.lint.checks.templates.common import check_templates
from tiphys.controller.lint.checks.templates.containers import check_containers
from tiphys.controller.lint.checks.templates.dag import DagCheck
from tiphys.controller.lint.checks.templates.hooks import check_hooks
from tiphys.controller.lint.checks.templates.http_data import check_http_and_data
from tiphys.controller.lint.checks.templates.resource import check_resources
from tiphys.controller.lint.checks.templates.resource_outputs import check_resource_outputs
from tiphys.controller.lint.checks.templates.retry import check_retries
from tiphys.controller.lint.checks.templates.windows import check_windows_steps
from tiphys.controller.lint.checks.variables import check_variables
from tiphys.controller.lint.checks.when import check_when_conditions
from tiphys.controller.model.events.values import Settings

KINDS = ("Workflow", "WorkflowTemplate", "ClusterWorkflowTemplate", "CronWorkflow")
MAX_FINDINGS_PER_RULE = 100

# In a template whose body Argo does not validate: the errors that the engine copes with, and what Argo checks anyway.
_SAFE_TO_RUN = (
    LintRule.CONFLICTING_FIELDS,
    LintRule.DUPLICATE_MOUNT,
    LintRule.INVALID_VALUE,
    LintRule.MISPLACED_FIELD,
    LintRule.MISSING_FIELD,
    LintRule.MISSING_INPUT,
    LintRule.OUTPUT_SOURCE,
    LintRule.UNKNOWN_TEMPLATE,
)
_ALWAYS_VALIDATED = {
    "inputs",
    "initContainers",
    "pendingTimeout",
    "podResources",
    "resourceClaims",
    "retryStrategy",
    "timeout",
}


def check_workflow(
    workflow: dict[str, Any], settings: Settings, workflow_templates: WorkflowTemplates | None = None
) -> list[Finding]:
    """Never raises. With no refusal among the findings, the spec is safe for the engine."""
    return check_document(workflow, "Workflow", settings, workflow_templates)


def check_document(
    document: dict[str, Any], kind: str, settings: Settings, workflow_templates: WorkflowTemplates | None = None
) -> list[Finding]:
    """`kind` is one of `KINDS`. Without `workflow_templates`, no `templateRef` is followed."""
    return _collect(_check_document(document, kind, settings, workflow_templates))


def check_workflow_template(name: WorkflowTemplateName, spec: dict[str, Any], settings: Settings) -> list[Finding]:
    """The refusals in templates that a running workflow may call. Where possible, each bars only its template."""
    document = {"spec": spec}
    if errors := SchemaCheck(document, "Workflow").errors:
        return [at_reference(name, document, each, ()) for each in errors]
    return [
        _barring(name, template_at(document, each.where), at_reference(name, document, each, ()))
        for each in _collect(_check_document(document, name.kind, settings, None))
        if each.is_refusal and each.where[:2] != ("spec", "arguments")
    ]


def at_reference(name: WorkflowTemplateName, document: dict[str, Any], finding: Finding, where: FieldPath) -> Finding:
    """Restates a finding in a WorkflowTemplate's `document` as one at `where`, the field that refers to it."""
    path = finding.where[1:]
    if template := template_at(document, finding.where):
        path = ("templates", template[:128], *path[2:])
    return replace(finding, where=where, message=f"in {name}, {replace(finding, where=path)}")


def template_at(document: dict[str, Any], where: FieldPath) -> str | None:
    """The name of the template that a field of a WorkflowTemplate is in."""
    is_in_one = where[1:2] == ("templates",) and where[2:]
    return str(value_at(document, (*where[:3], "name")) or "") if is_in_one else None


def _barring(name: WorkflowTemplateName, template: str | None, refusal: Finding) -> Finding:
    if template is not None and refusal.rule in (LintRule.UNKNOWN_VARIABLE, LintRule.EARLY_REFERENCE):
        return refusal.admitted()  # Argo never validates this template, and the engine can run it.
    return refusal if template is None else replace(refusal, refuses=False, invalid_template=(name.key, template))


def spec_path(kind: str) -> FieldPath:
    return ("spec", "workflowSpec") if kind == "CronWorkflow" else ("spec",)


def _collect(source: Iterator[Finding]) -> list[Finding]:
    """Runs the checks. Keeps a limited number of findings for each rule, and turns an exception into a finding."""
    findings: list[Finding] = []
    counts = collections.Counter[object]()
    try:
        for finding in source:
            kind = finding.rule, finding.severity, finding.refuses, finding.invalid_template
            counts[kind] += 1
            if counts[kind] <= MAX_FINDINGS_PER_RULE:
                findings.append(finding)
    except msgspec.ValidationError as error:
        findings.append(Finding(LintRule.WRONG_TYPE, ("spec",), str(error), "correct the field named"))
    except Exception as error:  # One workflow must not stop the controller, whatever is in it.
        message = f"the spec could not be checked: {type(error).__name__}: {str(error)[:200]}"
        findings.append(Finding(LintRule.INTERNAL_ERROR, (), message, "report this as a bug in Tiphys"))
    return findings


def _check_document(
    document: dict[str, Any], kind: str, settings: Settings, workflow_templates: WorkflowTemplates | None
) -> Iterator[Finding]:
    is_cron = kind == "CronWorkflow"
    where = spec_path(kind)
    schema_check = SchemaCheck(document, kind if is_cron else "Workflow")
    if schema_check.errors:  # Anything else found would probably follow from these.
        yield from schema_check.errors
        return
    # The names of a CronWorkflow's workflows end in a timestamp.
    max_length = 52 if is_cron else 63
    if len(value_at(document, ("metadata", "name")) or "") > max_length:
        message = f"the name of a {kind} must not be more than {max_length} characters long"
        yield Finding(LintRule.INVALID_NAME, ("metadata", "name"), message, "shorten it")
    if is_cron:
        yield from check_cron(document.get("spec") or {})
    if value_at(document, where) is None:
        yield Finding(LintRule.MISSING_FIELD, where, "a spec is required", "add one, with an entrypoint and templates")
        return
    if too_large := list(check_defaults_size(value_at(document, where), where, workflow_templates)):
        yield from too_large
        return
    spec_index = SpecIndex(document, where, settings, is_workflow_template=kind.endswith("Template"))
    referenced = spec_index.follow_references(workflow_templates) if workflow_templates is not None else {}
    yield from _check_spec(spec_index, schema_check)
    yield from check_node_count(spec_index)
    # What the templates that a WorkflowTemplate calls may read depends on the workflow, which is not known yet.
    if referenced and not spec_index.is_workflow_template:
        yield from _check_referenced(spec_index, referenced)


def _check_referenced(
    spec_index: SpecIndex, referenced: dict[WorkflowTemplateName, ReferencedSpec]
) -> Iterator[Finding]:
    """A template that Argo does not validate may never be called, so an error in it fails only the call."""
    specs = {name: spec.document["spec"] for name, spec in referenced.items()}
    named = reachable_templates(spec_index.written, specs, variables=False)
    validated = reachable_templates(spec_index.written, specs, variables=False, hooks=False)
    for name, spec in referenced.items():
        named_here, validated_here = template_names(named.get(name)), template_names(validated.get(name))
        for error in _errors_in(spec):
            finding = at_reference(name, spec.document, error, spec_index.first_reference_to(name))
            template = template_at(spec.document, error.where)
            must_be_valid = named_here if error.rule is LintRule.UNSUPPORTED else validated_here
            if error.refuses and spec.spec_index and template not in must_be_valid:
                finding = _barring(name, template, finding)
            yield finding


def _errors_in(spec: ReferencedSpec) -> Iterator[Finding]:
    """Warnings are left out: they are for the WorkflowTemplate's own authors."""
    findings = _check_spec(spec.spec_index, spec.schema_check) if spec.spec_index else spec.schema_check.errors
    return (finding for finding in findings if finding.severity is Severity.ERROR)


def _check_spec(spec_index: SpecIndex, schema_check: SchemaCheck) -> Iterator[Finding]:
    for finding in _run_checks(spec_index, schema_check):
        yield finding.admitted() if _is_overlooked_by_argo(spec_index, finding) else finding


def _is_overlooked_by_argo(spec_index: SpecIndex, finding: Finding) -> bool:
    if is_overlooked_in_a_workflow_template(finding) and spec_index.is_workflow_template:
        return True
    site, _ = spec_index.enclosing_sites(finding.where)
    if site is None or site.is_validated_by_argo or finding.rule not in _SAFE_TO_RUN:
        return False
    if finding.where[-1] in ("tasks", "containers"):  # The engine needs at least one of each.
        return False
    return _ALWAYS_VALIDATED.isdisjoint(finding.where[len(site.where) :][:1])


def is_overlooked_in_a_workflow_template(finding: Finding) -> bool:
    """Argo's controller checks the names of a Workflow's templates and arguments more than a WorkflowTemplate's."""
    if finding.where[:2] == ("spec", "arguments"):
        return finding.rule is LintRule.DUPLICATE_NAME
    is_a_name = finding.where[:2] == ("spec", "templates") and finding.where[3:] == ("name",)
    return is_a_name and finding.rule in (LintRule.INVALID_NAME, LintRule.DUPLICATE_NAME)


def _run_checks(spec_index: SpecIndex, schema_check: SchemaCheck) -> Iterator[Finding]:
    for field in schema_check.unsupported:
        message = f"{field[-1]} is not supported by Tiphys"
        fix = "remove it, or keep this workflow on Argo"
        yield spec_index.refusal_if_reachable(LintRule.UNSUPPORTED, field, message, fix)
    yield from check_templates(spec_index)
    yield from check_containers(spec_index)
    yield from check_calls(spec_index)
    yield from check_artifacts(spec_index)
    task_orders = {}
    for site in spec_index.sites:
        if site.body == "dag":
            dag_check = DagCheck(spec_index, site)
            yield from dag_check.findings
            if dag_check.task_order:
                task_orders[site] = dag_check.task_order
    yield from check_variables(spec_index, schema_check, VariableScopes(spec_index, task_orders))
    yield from check_when_conditions(spec_index)
    yield from check_resources(spec_index)
    yield from check_resource_outputs(spec_index)
    yield from check_retries(spec_index)
    yield from check_hooks(spec_index)
    yield from check_windows_steps(spec_index)
    yield from check_http_and_data(spec_index)
    yield from check_config_maps_and_locks(spec_index)
    yield from check_metrics(spec_index)
    yield from check_pvcs(spec_index)
    yield from check_pod_gc(spec_index)
    yield from check_pdb(spec_index)
    yield from check_pod_spec_patches(spec_index)
