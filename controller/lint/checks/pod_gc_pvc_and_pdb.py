"""Checks `volumeClaimTemplates`, `podDisruptionBudget` and `podGC`."""

from collections.abc import Iterator

from tiphys.controller.documents.findings import Finding, admitted_error
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.messages import did_you_mean, quoted
from tiphys.controller.engine.spec.quantities import duration
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.lint.analysis.spec_index import SpecIndex, value_at
from tiphys.controller.lint.checks.quantities import check_quantity

_CLAIM_STRATEGIES = ("OnWorkflowCompletion", "OnWorkflowSuccess")
_TAKES_VALUES = {"In": True, "NotIn": True, "Exists": False, "DoesNotExist": False}


def check_pdb(spec_index: SpecIndex) -> Iterator[Finding]:
    if {"minAvailable", "maxUnavailable"} <= set(spec_index.spec.pod_disruption_budget or ()):
        message = "only one of minAvailable and maxUnavailable can be given"
        yield Finding(LintRule.CONFLICTING_FIELDS, (*spec_index.where, "podDisruptionBudget"), message, "remove one")


def check_pvcs(spec_index: SpecIndex) -> Iterator[Finding]:
    strategy = spec_index.spec.volume_claim_gc.strategy
    if strategy and strategy not in _CLAIM_STRATEGIES and OPEN not in strategy:
        message = f"{quoted(strategy)} is not a strategy, so the claims are kept until the workflow is deleted"
        fix = f"use {' or '.join(_CLAIM_STRATEGIES)}"
        yield admitted_error(LintRule.INVALID_VALUE, (*spec_index.where, "volumeClaimGC", "strategy"), message, fix)
    seen = set[str]()
    for index, pvc in enumerate(spec_index.spec.volume_claim_templates):
        where = (*spec_index.where, "volumeClaimTemplates", index, "metadata", "name")
        name = value_at(pvc, ("metadata", "name"))
        if not name:
            yield Finding(LintRule.MISSING_FIELD, where, "a name is required", "give it the name that containers mount")
        elif name in seen:
            yield admitted_error(LintRule.DUPLICATE_NAME, where, f"the name {quoted(name)} is not unique", "rename one")
        seen.add(name)


def check_pod_gc(spec_index: SpecIndex) -> Iterator[Finding]:
    gc = spec_index.spec.pod_gc
    if not gc:
        return
    where = (*spec_index.where, "podGC")
    if OPEN in f"{gc.delete_delay_duration} {gc.label_selector}":
        yield Finding(LintRule.UNSUPPORTED, where, "this tag in podGC is not supported by Tiphys", "write the value")
    if not gc.delete_delay_duration.startswith("-"):  # A negative delay means the controller's default.
        yield from check_quantity(spec_index, duration, gc.delete_delay_duration, (*where, "deleteDelayDuration"))
    for index, term in enumerate((gc.label_selector or {}).get("matchExpressions") or ()):
        field_path = (*where, "labelSelector", "matchExpressions", index)
        operator = term.get("operator", "")
        if not term.get("key"):
            yield Finding(LintRule.MISSING_FIELD, (*field_path, "key"), "a key is required", "name a label")
        elif operator not in _TAKES_VALUES:
            fix = did_you_mean(operator, _TAKES_VALUES, f"use one of {', '.join(_TAKES_VALUES)}")
            message = f"{quoted(operator)} is not an operator"
            yield Finding(LintRule.INVALID_VALUE, (*field_path, "operator"), message, fix)
        elif bool(term.get("values")) != (wanted := _TAKES_VALUES[operator]):
            message = f"{operator} {'needs' if wanted else 'takes no'} values"
            fix = "add some" if wanted else "remove them"
            yield Finding(LintRule.INVALID_VALUE, (*field_path, "values"), message, fix)
