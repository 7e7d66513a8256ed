"""`http` and `data` templates."""

import base64
from collections.abc import Iterator

from tiphys.controller.documents.findings import Finding, Location
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.wording import quoted
from tiphys.controller.expressions.errors import ExpressionError
from tiphys.controller.expressions.expr.expression import parse_expr
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.lint.analysis.spec_index import SpecIndex
from tiphys.controller.lint.checks.templates.artifacts import check_location, is_located
from tiphys.controller.model.spec.template_bodies import Data, Http


def check_tasks(spec_index: SpecIndex) -> Iterator[Finding]:
    for site in spec_index.sites:
        if http := site.template.http:
            yield from _http(spec_index, http, (*site.where, "http"))
        if data := site.template.data:
            yield from _data(spec_index, data, (*site.where, "data"))


def _http(spec_index: SpecIndex, http: Http, where: Location) -> Iterator[Finding]:
    if not http.url:
        yield spec_index.fault(LintRule.MISSING_FIELD, (*where, "url"), "a url is required", "add one")
    elif OPEN not in http.url and not http.url.lower().startswith(("http://", "https://")):
        message = f"{quoted(http.url)} is not an HTTP URL"
        yield spec_index.fault(LintRule.INVALID_VALUE, (*where, "url"), message, "start it with http:// or https://")
    for index, header in enumerate(http.headers):
        secret, place = header.value_from and header.value_from.secret_key_ref, (*where, "headers", index)
        if not header.name:
            yield spec_index.fault(LintRule.MISSING_FIELD, (*place, "name"), "a name is required", "give it a name")
        if secret and not (secret.name and secret.key):
            yield spec_index.fault(
                LintRule.MISSING_FIELD, (*place, "valueFrom"), "a Secret needs a name and a key", "add both"
            )
    try:
        base64.b64decode("".join(http.body_from.base64.splitlines()) if http.body_from else "", validate=True)
    except ValueError:
        yield Finding(LintRule.INVALID_VALUE, (*where, "bodyFrom", "bytes"), "it is not base64", "encode it, or use body")
    yield from _expression(spec_index, http.success_condition, ("request", "response"), (*where, "successCondition"))


def _data(spec_index: SpecIndex, data: Data, where: Location) -> Iterator[Finding]:
    place = (*where, "source", "artifactPaths")
    written = spec_index.mapping_at(place)
    yield from check_location(spec_index, written, place)
    if data.source.artifact_paths is None or (written and not is_located(written) and not _names_a_store(written)):
        yield spec_index.fault(LintRule.MISSING_FIELD, place, "there is nothing to list", "give it a location or a key")
    for index, step in enumerate(data.transformation):
        yield from _expression(spec_index, step.expression, ("data",), (*where, "transformation", index, "expression"))


def _names_a_store(written: dict[str, object]) -> bool:
    """With no key, all of it is listed."""
    return any(written.get(kind) is not None for kind in ("s3", "gcs", "azure"))


def _expression(spec_index: SpecIndex, source: str, roots: tuple[str, ...], where: Location) -> Iterator[Finding]:
    """These see only what was fetched. Argo's variables come in by tags."""
    if not source or OPEN in source:
        return
    try:
        paths = parse_expr(source).required_paths
    except ExpressionError as error:
        yield spec_index.fault(LintRule.INVALID_CONDITION, where, str(error), "correct it; docs/reference/conditions.md has the syntax")
        return
    if unknown := next((path[0] for path in paths if path[0] not in roots), None):
        message = f"unknown name {quoted(unknown)} in {quoted(source.strip())}"
        yield spec_index.fault(LintRule.UNKNOWN_VARIABLE, where, message, f"read {' or '.join(roots)}, or use a tag")
