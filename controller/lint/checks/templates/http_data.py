"""Checks `http` and `data` templates."""

import base64
from collections.abc import Iterator

from tiphys.controller.documents.findings import FieldPath, Finding
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.messages import quoted
from tiphys.controller.expressions.errors import ExpressionError
from tiphys.controller.expressions.expr.expression import parse_expr
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.lint.analysis.spec_index import SpecIndex
from tiphys.controller.lint.checks.expressions import invalid_expression
from tiphys.controller.lint.checks.templates.artifacts import check_location, has_location_or_key
from tiphys.controller.model.spec.template_bodies import Data, Http


def check_http_and_data(spec_index: SpecIndex) -> Iterator[Finding]:
    for site in spec_index.sites:
        if http := site.template.http:
            yield from _check_http(spec_index, http, (*site.where, "http"))
        if data := site.template.data:
            yield from _check_data(spec_index, data, (*site.where, "data"))


def _check_http(spec_index: SpecIndex, http: Http, where: FieldPath) -> Iterator[Finding]:
    if not http.url:
        yield spec_index.error_if_reachable(LintRule.MISSING_FIELD, (*where, "url"), "a url is required", "add one")
    elif OPEN not in http.url and not http.url.lower().startswith(("http://", "https://")):
        message = f"{quoted(http.url)} is not an HTTP URL"
        fix = "start it with http:// or https://"
        yield spec_index.error_if_reachable(LintRule.INVALID_VALUE, (*where, "url"), message, fix)
    for index, header in enumerate(http.headers):
        secret = header.value_from and header.value_from.secret_key_ref
        field_path = (*where, "headers", index)
        if not header.name:
            message = "a name is required"
            fix = "give it a name"
            yield spec_index.error_if_reachable(LintRule.MISSING_FIELD, (*field_path, "name"), message, fix)
        if secret and not (secret.name and secret.key):
            message = "a Secret needs a name and a key"
            yield spec_index.error_if_reachable(LintRule.MISSING_FIELD, (*field_path, "valueFrom"), message, "add both")
    try:
        base64.b64decode("".join(http.body_from.base64.splitlines()) if http.body_from else "", validate=True)
    except ValueError:
        fix = "encode it, or use body"
        yield Finding(LintRule.INVALID_VALUE, (*where, "bodyFrom", "bytes"), "it is not base64", fix)
    yield from _check_expression(
        spec_index, http.success_condition, ("request", "response"), (*where, "successCondition")
    )


def _check_data(spec_index: SpecIndex, data: Data, where: FieldPath) -> Iterator[Finding]:
    field_path = (*where, "source", "artifactPaths")
    written = spec_index.mapping_at(field_path)
    yield from check_location(spec_index, written, field_path)
    if data.source.artifact_paths is None or (
        written and not has_location_or_key(written) and not _names_a_store(written)
    ):
        fix = "give it a location or a key"
        yield spec_index.error_if_reachable(LintRule.MISSING_FIELD, field_path, "there is nothing to list", fix)
    for index, step in enumerate(data.transformation):
        yield from _check_expression(
            spec_index, step.expression, ("data",), (*where, "transformation", index, "expression")
        )


def _names_a_store(written: dict[str, object]) -> bool:
    """With no key, the whole bucket is listed."""
    return any(written.get(kind) is not None for kind in ("s3", "gcs", "azure"))


def _check_expression(
    spec_index: SpecIndex, source: str, roots: tuple[str, ...], where: FieldPath
) -> Iterator[Finding]:
    """These see only what was fetched. Argo's variables come in through `{{...}}`."""
    if not source or OPEN in source:
        return
    try:
        paths = parse_expr(source).required_paths
    except ExpressionError as error:
        yield invalid_expression(spec_index, error, where)
        return
    if unknown := next((path[0] for path in paths if path[0] not in roots), None):
        message = f"unknown name {quoted(unknown)} in {quoted(source.strip())}"
        fix = f"read {' or '.join(roots)}, or use a tag"
        yield spec_index.error_if_reachable(LintRule.UNKNOWN_VARIABLE, where, message, fix)
