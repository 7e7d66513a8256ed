"""A resource template's `jsonPath` and `jqFilter`. They run only after the action, which cannot be taken back."""

import functools
import json
import subprocess
from collections.abc import Iterator

from tiphys.controller.documents.findings import Finding, Location, warning
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.wording import quoted
from tiphys.controller.expressions.resource import query_process
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.lint.analysis.spec_index import SpecIndex

_LONGEST_EXAMINED = 10_000


def check_queries(spec_index: SpecIndex) -> Iterator[Finding]:
    filters: dict[Location, str] = {}
    for site in spec_index.sites:
        for index, output in enumerate(site.template.outputs.parameters if site.template.resource else ()):
            where, source = (*site.where, "outputs", "parameters", index, "valueFrom"), output.value_from
            if source and _is_examined(source.jq_filter):
                filters[*where, "jqFilter"] = source.jq_filter
            if source and _is_examined(source.json_path):
                yield from _check_path(spec_index, source.json_path, (*where, "jsonPath"))
    causes = _filter_errors(frozenset(filters.values())) if filters else {}
    for where, text in filters.items():
        if cause := causes.get(text):
            yield spec_index.fault(
                LintRule.INVALID_QUERY, where, f"{quoted(text)}: {cause}", "write jq, such as .metadata.name"
            )


def _is_examined(source: str) -> bool:
    return 0 < len(source) <= _LONGEST_EXAMINED and OPEN not in source


def _check_path(spec_index: SpecIndex, source: str, where: Location) -> Iterator[Finding]:
    from tiphys.controller.expressions.resource.jsonpath import check

    if "{" not in source:
        message = f"{quoted(source)} has no braces, so the output is this very text"
        yield warning(LintRule.PATH_WITHOUT_BRACES, where, message, f"write '{{.{source[:200].lstrip('$.')}}}'")
    try:
        check(source)
    except ValueError as error:
        yield spec_index.fault(LintRule.INVALID_QUERY, where, str(error)[:300], "write a path such as '{.metadata.name}'")


@functools.lru_cache(16)
def _filter_errors(filters: frozenset[str]) -> dict[str, str]:
    """Even compiling a filter can read files and exhaust memory. Past the limits, the run will say so."""
    request = json.dumps({"compile": sorted(filters)}).encode()
    ended = subprocess.run(query_process.COMMAND, input=request, capture_output=True, check=False)
    return {} if ended.returncode else dict(json.loads(ended.stdout))
