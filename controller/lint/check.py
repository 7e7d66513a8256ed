"""Every check of a workflow, for admission and for `tiphys lint` alike.

An error refuses the workflow. It is what Argo's validation rejects, a field that Tiphys does not support, or what is
sure to fail when it is reached. A warning marks a trap, or a difference from Argo.
"""

import collections
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import msgspec

from tiphys.controller.documents.findings import Finding, Location, Severity
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.schema_check import SchemaCheck
from tiphys.controller.lint.analysis.referenced_templates import Shelves
from tiphys.controller.lint.analysis.spec_index import SpecIndex, at
from tiphys.controller.lint.analysis.template_refs import WorkflowTemplateName, WorkflowTemplates
from tiphys.controller.lint.analysis.variable_scopes import Scopes
from tiphys.controller.lint.checks.config_maps_and_locks import check_lookups
from tiphys.controller.lint.checks.cron import check_cron
from tiphys.controller.lint.checks.gc_and_volumes import check_housekeeping
from tiphys.controller.lint.checks.metrics import check_metrics
from tiphys.controller.lint.checks.size_limit import check_defaults, check_growth
from tiphys.controller.lint.checks.templates.artifacts import check_artifacts
from tiphys.controller.lint.checks.templates.calls import check_calls
from tiphys.controller.lint.checks.templates.common import check_templates
from tiphys.controller.lint.checks.templates.containers import check_containers
from tiphys.controller.lint.checks.templates.dag import Dependencies
from tiphys.controller.lint.checks.templates.hooks import check_hooks
from tiphys.controller.lint.checks.templates.http_data import check_tasks
from tiphys.controller.lint.checks.templates.resource import check_resources
from tiphys.controller.lint.checks.templates.resource_outputs import check_queries
from tiphys.controller.lint.checks.templates.retry import check_retries
from tiphys.controller.lint.checks.variables import check_references
from tiphys.controller.lint.checks.when import check_whens
from tiphys.controller.model.events.values import Settings

KINDS = ("Workflow", "WorkflowTemplate", "ClusterWorkflowTemplate", "CronWorkflow")
MOST_FOR_ONE_RULE = 100


def check_workflow(
    workflow: dict[str, Any], settings: Settings, shared: WorkflowTemplates | None = None
) -> list[Finding]:
    """Never raises. With no error among the findings, the spec is safe for the engine."""
    return check_document(workflow, "Workflow", settings, shared)


def check_document(
    document: dict[str, Any], kind: str, settings: Settings, shared: WorkflowTemplates | None = None
) -> list[Finding]:
    """`kind` is one of `KINDS`. Without `shared`, no `templateRef` is followed."""
    return _guarded(_findings(document, kind, settings, shared))


def check_workflow_template(name: WorkflowTemplateName, spec: dict[str, Any], settings: Settings) -> list[Finding]:
    """The errors of templates that a running workflow is about to call."""
    document = {"spec": spec}
    findings = check_document(document, name.kind, settings)
    return [told_of(name, document, each, ()) for each in findings if each.severity is Severity.ERROR]


def told_of(name: WorkflowTemplateName, document: dict[str, Any], finding: Finding, where: Location) -> Finding:
    """A finding in another document, as the one that refers to it at `where` says it."""
    path = finding.where[1:]
    if path[:1] == ("templates",) and path[1:] and (template := at(document, (*finding.where[:3], "name"))):
        path = ("templates", str(template)[:128], *path[2:])
    return replace(finding, where=where, message=f"in {name}, {replace(finding, where=path)}")


def spec_place(kind: str) -> Location:
    return ("spec", "workflowSpec") if kind == "CronWorkflow" else ("spec",)


def _guarded(source: Iterator[Finding]) -> list[Finding]:
    findings: list[Finding] = []
    counts = collections.Counter[tuple[str, str]]()
    try:
        for finding in source:
            counts[finding.rule, finding.severity] += 1
            if counts[finding.rule, finding.severity] <= MOST_FOR_ONE_RULE:
                findings.append(finding)
    except msgspec.ValidationError as error:
        findings.append(Finding(LintRule.WRONG_TYPE, ("spec",), str(error), "correct the field named"))
    except Exception as error:  # One workflow must not stop the controller, whatever is in it.
        message = f"the spec could not be checked: {type(error).__name__}: {str(error)[:200]}"
        findings.append(Finding(LintRule.INTERNAL_ERROR, (), message, "report this as a bug in Tiphys"))
    return findings


def _findings(
    document: dict[str, Any], kind: str, settings: Settings, shared: WorkflowTemplates | None
) -> Iterator[Finding]:
    is_cron, where = kind == "CronWorkflow", spec_place(kind)
    survey = SchemaCheck(document, kind if is_cron else "Workflow")
    if survey.faults:  # Anything else found would probably follow from these.
        yield from survey.faults
        return
    # The names of a CronWorkflow's workflows end in a timestamp.
    if len(at(document, ("metadata", "name")) or "") > (most := 52 if is_cron else 63):
        message = f"the name of a {kind} must not be more than {most} characters long"
        yield Finding(LintRule.INVALID_NAME, ("metadata", "name"), message, "shorten it")
    if is_cron:
        yield from check_cron(document.get("spec") or {})
    if at(document, where) is None:
        yield Finding(LintRule.MISSING_FIELD, where, "a spec is required", "add one, with an entrypoint and templates")
        return
    if too_large := list(check_defaults(at(document, where), where, shared)):
        yield from too_large
        return
    spec_index = SpecIndex(document, where, settings, is_workflow_template=kind.endswith("Template"))
    shelves = Shelves(spec_index, shared) if shared is not None else None
    yield from _of_spec(spec_index, survey)
    yield from check_growth(spec_index)
    if (
        shelves and not spec_index.is_workflow_template
    ):  # What a library's templates may read depends on who calls them.
        yield from _of_shelves(spec_index, shelves)


def _of_shelves(spec_index: SpecIndex, shelves: Shelves) -> Iterator[Finding]:
    """Warnings are for a library's own authors."""
    for name, (document, survey) in shelves.surveyed.items():
        shelf = spec_index.shelves.get(name)
        for finding in _of_spec(shelf, survey) if isinstance(shelf, SpecIndex) else survey.faults:
            if finding.severity is Severity.ERROR:
                yield told_of(name, document, finding, shelves.named_at(name))


def _of_spec(spec_index: SpecIndex, survey: SchemaCheck) -> Iterator[Finding]:
    for field in survey.unsupported:
        message = f"{field[-1]} is not supported by Tiphys"
        yield spec_index.fault(LintRule.UNSUPPORTED, field, message, "remove it, or keep this workflow on Argo")
    yield from check_templates(spec_index)
    yield from check_containers(spec_index)
    yield from check_calls(spec_index)
    yield from check_artifacts(spec_index)
    graphs = {site: Dependencies(spec_index, site) for site in spec_index.sites if site.body == "dag"}
    for graph in graphs.values():
        yield from graph.findings
    yield from check_references(spec_index, survey, Scopes(spec_index, graphs))
    yield from check_whens(spec_index)
    yield from check_resources(spec_index)
    yield from check_queries(spec_index)
    yield from check_retries(spec_index)
    yield from check_hooks(spec_index)
    yield from check_tasks(spec_index)
    yield from check_lookups(spec_index)
    yield from check_metrics(spec_index)
    yield from check_housekeeping(spec_index)
