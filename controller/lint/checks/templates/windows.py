"""Checks that a step for Windows needs none of Tiphys's helpers, as far as its template shows."""

from collections.abc import Iterator

from tiphys.controller.documents.findings import Finding
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.lint.analysis.spec_index import SpecIndex
from tiphys.controller.model import windows

_BODIES = ("script", "containerSet", "http", "data")


def check_windows_steps(spec_index: SpecIndex) -> Iterator[Finding]:
    spec = spec_index.root.spec
    for site in (each for each in spec_index.sites if each.body in ("container", *_BODIES)):
        template = site.template
        placement = {
            "nodeSelector": template.node_selector or spec.node_selector,
            "affinity": spec.affinity if template.affinity is None else template.affinity,
        }
        needs = {
            f"`{site.body}`": site.body in _BODIES,
            "`sidecars`": template.sidecars,
            "input artifacts": template.inputs.artifacts,
            "output artifacts": template.outputs.artifacts,
            "output parameters": any(each.value_from for each in template.outputs.parameters),
            "`archiveLogs`": spec.archive_logs,
        }
        if windows.is_for_windows(placement) and (refusal := windows.refusal_of(needs)):
            fix = "leave only a container, and pass files through a volume"
            yield spec_index.error_if_reachable(LintRule.UNSUPPORTED, site.where, refusal, fix)
