"""Checks artifacts, wherever they are declared or passed."""

import posixpath
from collections.abc import Iterator
from typing import Any

from tiphys.controller.documents.findings import FieldPath, Finding, FindingFactory, warning
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.messages import quoted
from tiphys.controller.documents.schema import UNSUPPORTED_STORES
from tiphys.controller.engine.spec.early_variables import early_text
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.lint.analysis.spec_index import SpecIndex, TemplateSite, value_at
from tiphys.controller.lint.checks.names import PARAMETER_NAME, check_global_name, check_names
from tiphys.controller.model.artifacts import has_location, key_of
from tiphys.controller.model.spec.artifacts import Location as ArtifactLocation

RawArtifact = dict[str, Any]

_VARIABLES = ("steps.", "tasks.", "inputs.", "workflow.outputs.", "=")  # `from` needs no braces around these.
_KINDS = (
    *(field for field in ArtifactLocation.__struct_encode_fields__ if field != "archiveLogs"),
    *UNSUPPORTED_STORES,
)
_COMPRESSION_LEVELS = range(-2, 10)


def has_location_or_key(artifact: RawArtifact) -> bool:
    """A key alone is enough: the repository gives the rest."""
    return bool(has_location(artifact) or key_of(artifact) or any(map(artifact.get, UNSUPPORTED_STORES)))


def check_artifacts(spec_index: SpecIndex) -> Iterator[Finding]:
    if not spec_index.written.get("workflowTemplateRef"):  # Otherwise the WorkflowTemplate may complete them.
        yield from _check_arguments(spec_index, spec_index.where)
    for site in spec_index.sites:
        for side, check in (("inputs", _check_input), ("outputs", _check_output)):
            listed = _artifacts_of(spec_index, (*site.where, side))
            yield from _check_list(spec_index, listed, variables_allowed=side == "outputs" and site.is_leaf)
            for where, artifact in listed if site.body else ():
                yield from _check_path(site, artifact, (*where, "path"))
                yield from check(spec_index, site, artifact, where)
        if location := site.written.get("archiveLocation"):
            yield from check_location(spec_index, location, (*site.where, "archiveLocation"))
        for call in site.calls:
            yield from _check_arguments(spec_index, call.where)


def check_location(spec_index: SpecIndex, artifact: RawArtifact, where: FieldPath) -> Iterator[Finding]:
    kinds = [kind for kind in _KINDS if artifact.get(kind) is not None]
    if len(kinds) > 1:
        message = f"an artifact cannot be in {' and '.join(kinds)}"
        yield spec_index.error_if_reachable(LintRule.CONFLICTING_FIELDS, where, message, "keep one")
    if "git" in kinds and not artifact["git"].get("repo"):
        is_validated = where[-1] == "archiveLocation" or where[-3] == "inputs"
        report = Finding if is_validated else spec_index.error_if_reachable
        yield report(LintRule.MISSING_FIELD, (*where, "git", "repo"), "a repo is required", "add its URL")


def _artifacts_of(spec_index: SpecIndex, owner: FieldPath) -> list[tuple[FieldPath, RawArtifact]]:
    """As written: Argo does not look at those that come from the defaults."""
    artifacts = value_at(spec_index.document, (*owner, "artifacts")) or ()
    return [((*owner, "artifacts", index), artifact) for index, artifact in enumerate(artifacts)]


def _check_list(
    spec_index: SpecIndex, listed: list[tuple[FieldPath, RawArtifact]], variables_allowed: bool = False
) -> Iterator[Finding]:
    names = (
        (
            where,
            early_text(artifact.get("name") or "", {} if _is_declared(spec_index, where) else spec_index.parameters),
        )
        for where, artifact in listed
    )
    yield from check_names(names, PARAMETER_NAME, variables_allowed)
    for where, artifact in listed:
        yield from check_location(spec_index, artifact, where)
        if not 0 <= (mode := artifact.get("mode") or 0) <= 0o777:
            message = f"{mode} is read as a decimal number, and is not between 0 and 0777"
            yield warning(LintRule.INVALID_VALUE, (*where, "mode"), message, "write octal with a leading 0, as in 0755")


def _is_declared(spec_index: SpecIndex, where: FieldPath) -> bool:
    """Whether it is a template's input or the workflow's argument, whose name can have no variable."""
    return where[-3] == "inputs" or where[:-3] == spec_index.where


def _check_arguments(spec_index: SpecIndex, owner: FieldPath) -> Iterator[Finding]:
    listed = _artifacts_of(spec_index, (*owner, "arguments"))
    yield from _check_list(spec_index, listed)
    for where, artifact in listed:
        yield from _check_from(Finding, artifact, where)
        if not (_has_from(artifact) or has_location_or_key(artifact)):
            message = f"the artifact {quoted(artifact.get('name'))} comes from nowhere"
            yield Finding(LintRule.MISSING_FIELD, where, message, "give it from, a location or a key")


def _has_from(artifact: RawArtifact) -> bool:
    return bool(artifact.get("from") or artifact.get("fromExpression"))


def _check_from(report: FindingFactory, artifact: RawArtifact, where: FieldPath) -> Iterator[Finding]:
    source = artifact.get("from")
    if source and artifact.get("fromExpression"):
        message = "only one of from and fromExpression can be given"
        yield report(LintRule.CONFLICTING_FIELDS, where, message, "remove one")
    elif source and OPEN not in source and not source.strip().startswith(_VARIABLES):
        message = f"{quoted(source)} is not a tag, so it names no artifact"
        fix = 'write "{{steps.NAME.outputs.artifacts.NAME}}"'
        yield warning(LintRule.INVALID_VALUE, (*where, "from"), message, fix)
    elif artifact.get("subPath") and not _has_from(artifact):
        yield warning(LintRule.NO_EFFECT, (*where, "subPath"), "subPath applies only beside from", "add it to the key")


def _check_path(site: TemplateSite, artifact: RawArtifact, where: FieldPath) -> Iterator[Finding]:
    path = artifact.get("path")
    if not site.is_leaf:
        if path:
            message = f"a {site.body} template's artifact has no path"
            yield Finding(LintRule.MISPLACED_FIELD, where, message, "remove it")
    elif not path:
        yield Finding(LintRule.MISSING_FIELD, where, "a path is required", "say where the artifact is in the container")
    elif _climbs_out(path):
        message = f"{quoted(path)} uses '..' to leave its folder"
        yield Finding(LintRule.INVALID_VALUE, where, message, "write the path in full")


def _climbs_out(path: str) -> bool:
    folder, climbs, _ = f"{path}/".partition("/../")
    return bool(folder and climbs) and not posixpath.normpath(path).startswith(f"{folder}/")


def _check_input(
    spec_index: SpecIndex, site: TemplateSite, artifact: RawArtifact, where: FieldPath
) -> Iterator[Finding]:
    fix = "move it to the caller's arguments"
    if artifact.get("from"):
        yield Finding(LintRule.MISPLACED_FIELD, (*where, "from"), "from is not valid in inputs", fix)
    for field in filter(artifact.get, ("fromExpression", "subPath")):
        yield warning(LintRule.NO_EFFECT, (*where, field), f"{field} does nothing in inputs", fix)


def _check_output(
    spec_index: SpecIndex, site: TemplateSite, artifact: RawArtifact, where: FieldPath
) -> Iterator[Finding]:
    yield from check_global_name(artifact.get("globalName") or "", where)
    level = value_at(artifact, ("archive", "tar", "compressionLevel"))
    if level is not None and level not in _COMPRESSION_LEVELS:
        field_path = (*where, "archive", "tar", "compressionLevel")
        message = f"{level} is not a gzip level"
        yield spec_index.error_if_reachable(LintRule.INVALID_VALUE, field_path, message, "write 0 to 9")
    if site.calls:
        yield from _check_from(spec_index.error_if_reachable, artifact, where)
        if not (_has_from(artifact) or has_location_or_key(artifact) or artifact.get("optional")):
            message = f"a {site.body} template's output artifact needs from or fromExpression"
            yield spec_index.error_if_reachable(LintRule.OUTPUT_SOURCE, where, message, "name a member's artifact")
