"""Checks a resource template's `jsonPath` and `jqFilter`, which run only after an action that cannot be undone."""

import functools
import json
import subprocess
from collections.abc import Iterator

from tiphys.controller.documents.findings import FieldPath, Finding, warning
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.messages import quoted
from tiphys.controller.expressions.resource import query_process
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.lint.analysis.spec_index import SpecIndex

_MAX_CHECKED_LENGTH = 10_000


def check_resource_outputs(spec_index: SpecIndex) -> Iterator[Finding]:
    filters: dict[FieldPath, str] = {}
    for site in spec_index.sites:
        for index, output in enumerate(site.template.outputs.parameters if site.template.resource else ()):
            where = (*site.where, "outputs", "parameters", index, "valueFrom")
            source = output.value_from
            if source and _can_be_checked(source.jq_filter):
                filters[*where, "jqFilter"] = source.jq_filter
            if source and _can_be_checked(source.json_path):
                yield from _check_path(spec_index, source.json_path, (*where, "jsonPath"))
    causes = _filter_errors(frozenset(filters.values())) if filters else {}
    for where, text in filters.items():
        if cause := causes.get(text):
            fix = "write jq, such as .metadata.name"
            yield spec_index.error_if_reachable(LintRule.INVALID_QUERY, where, f"{quoted(text)}: {cause}", fix)


def _can_be_checked(source: str) -> bool:
    return 0 < len(source) <= _MAX_CHECKED_LENGTH and OPEN not in source


def _check_path(spec_index: SpecIndex, source: str, where: FieldPath) -> Iterator[Finding]:
    from tiphys.controller.expressions.resource.jsonpath import check  # Here, to keep start-up short.

    if "{" not in source:
        message = f"{quoted(source)} has no braces, so the output is this very text"
        yield warning(LintRule.PATH_WITHOUT_BRACES, where, message, f"write '{{.{source[:200].lstrip('$.')}}}'")
    try:
        check(source)
    except ValueError as error:
        fix = "write a path such as '{.metadata.name}'"
        yield spec_index.error_if_reachable(LintRule.INVALID_QUERY, where, str(error)[:300], fix)


@functools.lru_cache(16)
def _filter_errors(filters: frozenset[str]) -> dict[str, str]:
    """Compiled in a child process, since even that can read files and exhaust memory.

    If the child hits a limit nothing is reported here, and the step will report it when it runs.
    """
    request = json.dumps({"compile": sorted(filters)}).encode()
    process = subprocess.run(query_process.COMMAND, input=request, capture_output=True, check=False)
    return {} if process.returncode else dict(json.loads(process.stdout))
