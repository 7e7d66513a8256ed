"""Checks the metrics that a workflow or a template declares."""

import re
from collections.abc import Iterator

from tiphys.controller.documents.findings import FieldPath, Finding, FindingFactory, warning
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.messages import quoted
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.lint.analysis.spec_index import SpecIndex
from tiphys.controller.model.spec.metrics import Metric

_NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_]*")
_KINDS = ("gauge", "counter", "histogram")


def check_metrics(spec_index: SpecIndex) -> Iterator[Finding]:
    """Argo validates only those that a template has of its own. A bad one elsewhere is merely not emitted."""
    owners: list[tuple[FindingFactory, FieldPath, list[Metric]]] = [
        (Finding if site.written.get("metrics") else warning, site.where, site.template.metrics.prometheus)
        for site in spec_index.sites
        if site.template.metrics
    ]
    if spec_index.spec.metrics:
        owners.append((warning, spec_index.where, spec_index.spec.metrics.prometheus))
    for report, owner, metrics in owners:
        for index, metric in enumerate(metrics):
            yield from _check_metric(spec_index, report, metric, (*owner, "metrics", "prometheus", index))


def _check_metric(spec_index: SpecIndex, report: FindingFactory, metric: Metric, where: FieldPath) -> Iterator[Finding]:
    names: dict[FieldPath, str] = {("labels", index, "key"): label.key for index, label in enumerate(metric.labels)}
    for path, name in {("name",): metric.name, **names}.items():
        if OPEN not in name and not _NAME.fullmatch(name):
            fix = "use letters, digits and '_', not starting with a digit"
            yield report(LintRule.INVALID_NAME, (*where, *path), f"the name {quoted(name)} is invalid", fix)
    if not metric.help:
        yield report(LintRule.MISSING_FIELD, (*where, "help"), "a metric needs help", "describe it")
    kinds = [kind for kind in _KINDS if getattr(metric, kind)]
    if not kinds:
        fix = f"add one of {', '.join(_KINDS)}"
        yield spec_index.error_if_reachable(LintRule.MISSING_FIELD, where, "a metric needs a kind", fix)
    for kind in kinds:
        if not getattr(metric, kind).value:
            yield report(LintRule.MISSING_FIELD, (*where, kind, "value"), "a value is required", "add one")
    if metric.gauge and metric.gauge.realtime and "resourcesDuration." in metric.gauge.value:
        message = "resourcesDuration is not known in real time"
        yield report(LintRule.CONFLICTING_FIELDS, (*where, "gauge", "realtime"), message, "remove realtime")
