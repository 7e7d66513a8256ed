"""What a workflow says about its pods and volumes as a whole: patches, claims, the budget and `podGC`."""

from collections.abc import Iterator

from tiphys.controller.documents.findings import Finding, Location
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.schema import POD_SPEC
from tiphys.controller.documents.schema_check import SchemaCheck
from tiphys.controller.documents.wording import nearest, quoted
from tiphys.controller.documents.yaml_files import UnreadableFile, read_values
from tiphys.controller.engine.spec.quantities import duration
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.lint.analysis.spec_index import SpecIndex, at
from tiphys.controller.lint.checks.templates.common import check_quantity
from tiphys.controller.model.spec.workflow import PodGc

_TAKES_VALUES = {"In": True, "NotIn": True, "Exists": False, "DoesNotExist": False}


def check_housekeeping(spec_index: SpecIndex) -> Iterator[Finding]:
    spec, where = spec_index.spec, spec_index.where
    yield from _claims(spec_index)
    if spec.pod_gc:
        yield from _pod_gc(spec_index, spec.pod_gc, (*where, "podGC"))
    if {"minAvailable", "maxUnavailable"} <= set(spec.pod_disruption_budget or ()):
        message = "only one of minAvailable and maxUnavailable can be given"
        yield Finding(LintRule.CONFLICTING_FIELDS, (*where, "podDisruptionBudget"), message, "remove one")
    owners = where, (*where, "templateDefaults"), (*where, "artifactGC"), *(site.where for site in spec_index.sites)
    for owner in owners:
        if (patch := at(spec_index.document, (*owner, "podSpecPatch"))) and OPEN not in patch:
            yield from _patch(spec_index, patch, (*owner, "podSpecPatch"))


def _claims(spec_index: SpecIndex) -> Iterator[Finding]:
    seen = set[str]()
    for index, claim in enumerate(spec_index.spec.volume_claim_templates):
        where, name = (
            (*spec_index.where, "volumeClaimTemplates", index, "metadata", "name"),
            at(claim, ("metadata", "name")),
        )
        if not name:
            yield Finding(LintRule.MISSING_FIELD, where, "a name is required", "give it the name that containers mount")
        elif name in seen:
            yield Finding(LintRule.DUPLICATE_NAME, where, f"the name {quoted(name)} is not unique", "rename one")
        seen.add(name)


def _pod_gc(spec_index: SpecIndex, gc: PodGc, where: Location) -> Iterator[Finding]:
    if OPEN in f"{gc.delete_delay_duration} {gc.label_selector}":
        yield Finding(LintRule.UNSUPPORTED, where, "a tag in podGC is not supported by Tiphys", "write the value")
    if not gc.delete_delay_duration.startswith("-"):  # That asks for the controller's.
        yield from check_quantity(spec_index, duration, gc.delete_delay_duration, (*where, "deleteDelayDuration"))
    for index, term in enumerate((gc.label_selector or {}).get("matchExpressions") or ()):
        place, operator = (*where, "labelSelector", "matchExpressions", index), term.get("operator", "")
        if not term.get("key"):
            yield Finding(LintRule.MISSING_FIELD, (*place, "key"), "a key is required", "name a label")
        elif operator not in _TAKES_VALUES:
            fix = nearest(operator, _TAKES_VALUES, f"use one of {', '.join(_TAKES_VALUES)}")
            yield Finding(LintRule.INVALID_VALUE, (*place, "operator"), f"{quoted(operator)} is not an operator", fix)
        elif bool(term.get("values")) != (wanted := _TAKES_VALUES[operator]):
            message = f"{operator} {'needs' if wanted else 'takes no'} values"
            yield Finding(LintRule.INVALID_VALUE, (*place, "values"), message, "add some" if wanted else "remove them")


def _patch(spec_index: SpecIndex, text: str, where: Location) -> Iterator[Finding]:
    fix = "write part of a pod's spec, in YAML or JSON"
    try:
        _, patch = next(iter(read_values(text.encode(), "podSpecPatch")), (1, {}))
    except UnreadableFile as error:
        yield spec_index.fault(LintRule.INVALID_VALUE, where, f"on its line {error.line}: {error.cause}", fix)
        return
    if not isinstance(patch, dict):
        yield spec_index.fault(LintRule.INVALID_VALUE, where, "the patch is not a mapping", fix)
        return
    for fault in SchemaCheck(patch, POD_SPEC).faults:
        if not str(fault.where[-1]).startswith("$"):  # A directive to the merge.
            yield spec_index.fault(fault.rule, where, f"in the patch, {fault}", fault.fix)
