"""Every check of a workflow, for admission and for `tiphys lint` alike.

An error refuses the workflow. It is what Argo's validation rejects, a field that Tiphys does not support, or what is
sure to fail when it is reached. A warning marks a trap, or a difference from Argo.
"""

import collections
from collections.abc import Iterator
from typing import Any

import msgspec

from controller.lint.calls import check_calls
from controller.lint.cron import check_cron
from controller.lint.dags import Dependencies
from controller.lint.findings import Finding, Location
from controller.lint.hooks import check_hooks
from controller.lint.outline import Outline, at
from controller.lint.queries import check_queries
from controller.lint.references import check_references
from controller.lint.resources import check_resources
from controller.lint.retries import check_retries
from controller.lint.scopes import Scopes
from controller.lint.shapes import UNSUPPORTED, Survey
from controller.lint.templates import check_templates
from controller.lint.whens import check_whens
from controller.model.events import Settings

KINDS = ("Workflow", "WorkflowTemplate", "ClusterWorkflowTemplate", "CronWorkflow")
MOST_FOR_ONE_RULE = 100


def check_workflow(workflow: dict[str, Any], settings: Settings) -> list[Finding]:
    """Never raises. With no error among the findings, the spec is safe for the engine."""
    return check_document(workflow, "Workflow", settings)


def check_document(document: dict[str, Any], kind: str, settings: Settings) -> list[Finding]:
    """`kind` is one of `KINDS`."""
    findings: list[Finding] = []
    counts = collections.Counter[tuple[str, str]]()
    try:
        for finding in _findings(document, kind, settings):
            counts[finding.rule, finding.severity] += 1
            if counts[finding.rule, finding.severity] <= MOST_FOR_ONE_RULE:
                findings.append(finding)
    except msgspec.ValidationError as error:
        findings.append(Finding("wrong-type", ("spec",), str(error), "correct the field named"))
    except Exception as error:  # One workflow must not stop the controller, whatever is in it.
        message = f"the spec could not be checked: {type(error).__name__}: {str(error)[:200]}"
        findings.append(Finding("internal-error", (), message, "report this as a bug in Tiphys"))
    return findings


def _findings(document: dict[str, Any], kind: str, settings: Settings) -> Iterator[Finding]:
    is_cron = kind == "CronWorkflow"
    where: Location = ("spec", "workflowSpec") if is_cron else ("spec",)
    survey = Survey(document, kind if is_cron else "Workflow")
    if survey.faults:  # Anything else found would probably follow from these.
        yield from survey.faults
        return
    # The names of a CronWorkflow's workflows end in a timestamp.
    if len(at(document, ("metadata", "name")) or "") > (most := 52 if is_cron else 63):
        message = f"the name of a {kind} must not be more than {most} characters long"
        yield Finding("invalid-name", ("metadata", "name"), message, "shorten it")
    if is_cron:
        yield from check_cron(document.get("spec") or {})
    if at(document, where) is None:
        yield Finding("missing-field", where, "a spec is required", "add one, with an entrypoint and templates")
        return
    outline = Outline(document, where, settings, is_library=kind.endswith("Template"))
    for field in survey.unsupported:
        message = f"{field[-1]} is not supported by Tiphys"
        yield outline.fault(UNSUPPORTED, field, message, "remove it, or keep this workflow on Argo")
    yield from check_templates(outline)
    yield from check_calls(outline)
    graphs = {site: Dependencies(outline, site) for site in outline.sites if site.body == "dag"}
    for graph in graphs.values():
        yield from graph.findings
    yield from check_references(outline, survey, Scopes(outline, graphs))
    yield from check_whens(outline)
    yield from check_resources(outline)
    yield from check_queries(outline)
    yield from check_retries(outline)
    yield from check_hooks(outline)
