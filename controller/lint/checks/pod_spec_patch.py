"""Checks that each `podSpecPatch` without variables is a part of a PodSpec."""

from collections.abc import Iterator

from tiphys.controller.documents.findings import FieldPath, Finding
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.schema import POD_SPEC
from tiphys.controller.documents.schema_check import SchemaCheck
from tiphys.controller.documents.yaml_files import UnreadableFile, read_values
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.lint.analysis.spec_index import SpecIndex, value_at


def check_pod_spec_patches(spec_index: SpecIndex) -> Iterator[Finding]:
    owners = [spec_index.where, (*spec_index.where, "templateDefaults"), (*spec_index.where, "artifactGC")]
    owners += [site.where for site in spec_index.sites]
    for owner in owners:
        where = (*owner, "podSpecPatch")
        patch = value_at(spec_index.document, where)
        if patch and OPEN not in patch:
            yield from _check_patch(spec_index, patch, where)


def _check_patch(spec_index: SpecIndex, text: str, where: FieldPath) -> Iterator[Finding]:
    fix = "write part of a pod's spec, in YAML or JSON"
    try:
        _, patch = next(iter(read_values(text.encode(), "podSpecPatch")), (1, {}))
    except UnreadableFile as error:
        message = f"on its line {error.line}: {error.cause}"
        yield spec_index.error_if_reachable(LintRule.INVALID_VALUE, where, message, fix)
        return
    if not isinstance(patch, dict):
        yield spec_index.error_if_reachable(LintRule.INVALID_VALUE, where, "the patch is not a mapping", fix)
        return
    for finding in SchemaCheck(patch, POD_SPEC).errors:
        if not str(finding.where[-1]).startswith("$"):  # A directive of the strategic merge, such as `$patch`.
            yield spec_index.error_if_reachable(finding.rule, where, f"in the patch, {finding}", finding.fix)
