"""Artifacts, wherever they are declared or passed."""

import posixpath
from collections.abc import Iterator
from typing import Any

from tiphys.controller.documents.findings import Finding, Location, warning
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.schema import REFUSED_STORES
from tiphys.controller.documents.wording import quoted
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.lint.analysis.spec_index import SpecIndex, TemplateSite, at
from tiphys.controller.lint.checks.names import PARAMETER_NAME, check_global_name, check_names
from tiphys.controller.model.artifacts import has_location, key_of
from tiphys.controller.model.spec.artifacts import Location as Whereabouts

Written = dict[str, Any]

_KINDS = (*(field for field in Whereabouts.__struct_encode_fields__ if field != "archiveLogs"), *REFUSED_STORES)
_COMPRESSION_LEVELS = range(-2, 10)


def is_located(artifact: Written) -> bool:
    """A key alone is enough: the repository gives the rest."""
    return bool(has_location(artifact) or key_of(artifact) or any(map(artifact.get, REFUSED_STORES)))


def check_artifacts(spec_index: SpecIndex) -> Iterator[Finding]:
    if not spec_index.written.get("workflowTemplateRef"):  # Else the template may complete them.
        yield from _arguments(spec_index, spec_index.where)
    for site in spec_index.sites:
        for side, check in (("inputs", _input), ("outputs", _output)):
            listed = _listed(spec_index, (*site.where, side))
            yield from _each(spec_index, listed, tags_allowed=side == "outputs" and site.is_leaf)
            for where, artifact in listed if site.body else ():
                yield from _path(site, artifact, (*where, "path"))
                yield from check(spec_index, site, artifact, where)
        if location := site.written.get("archiveLocation"):
            yield from check_location(spec_index, location, (*site.where, "archiveLocation"))
        for use in site.uses:
            yield from _arguments(spec_index, use.where)


def check_location(spec_index: SpecIndex, artifact: Written, where: Location) -> Iterator[Finding]:
    kinds = [kind for kind in _KINDS if artifact.get(kind) is not None]
    if len(kinds) > 1:
        yield spec_index.fault(
            LintRule.CONFLICTING_FIELDS, where, f"an artifact cannot be in {' and '.join(kinds)}", "keep one"
        )
    if "git" in kinds and not artifact["git"].get("repo"):
        yield Finding(LintRule.MISSING_FIELD, (*where, "git", "repo"), "a repo is required", "add its URL")


def _listed(spec_index: SpecIndex, owner: Location) -> list[tuple[Location, Written]]:
    """As written: Argo does not look at those that come from the defaults."""
    artifacts = at(spec_index.document, (*owner, "artifacts")) or ()
    return [((*owner, "artifacts", index), artifact) for index, artifact in enumerate(artifacts)]


def _each(
    spec_index: SpecIndex, listed: list[tuple[Location, Written]], tags_allowed: bool = False
) -> Iterator[Finding]:
    names = ((where, artifact.get("name") or "") for where, artifact in listed)
    yield from check_names(names, PARAMETER_NAME, tags_allowed)
    for where, artifact in listed:
        yield from check_location(spec_index, artifact, where)
        if not 0 <= (mode := artifact.get("mode") or 0) <= 0o777:
            message = f"{mode} is read as a decimal number, and is not between 0 and 0777"
            yield warning(LintRule.INVALID_VALUE, (*where, "mode"), message, "write octal with a leading 0, as in 0755")


def _arguments(spec_index: SpecIndex, owner: Location) -> Iterator[Finding]:
    listed = _listed(spec_index, (*owner, "arguments"))
    yield from _each(spec_index, listed)
    for where, artifact in listed:
        yield from _source(artifact, where)
        if not (_refers(artifact) or is_located(artifact)):
            message = f"the artifact {quoted(artifact.get('name'))} comes from nowhere"
            yield Finding(LintRule.MISSING_FIELD, where, message, "give it from, a location or a key")


def _refers(artifact: Written) -> bool:
    return bool(artifact.get("from") or artifact.get("fromExpression"))


def _source(artifact: Written, where: Location) -> Iterator[Finding]:
    source = artifact.get("from")
    if source and artifact.get("fromExpression"):
        yield Finding(LintRule.CONFLICTING_FIELDS, where, "only one of from and fromExpression can be given", "remove one")
    elif source and OPEN not in source:
        message = f"{quoted(source)} is not a tag, so it names no artifact"
        yield warning(LintRule.INVALID_VALUE, (*where, "from"), message, 'write "{{steps.NAME.outputs.artifacts.NAME}}"')
    elif artifact.get("subPath") and not _refers(artifact):
        yield warning(LintRule.NO_EFFECT, (*where, "subPath"), "subPath applies only beside from", "add it to the key")


def _path(site: TemplateSite, artifact: Written, where: Location) -> Iterator[Finding]:
    path = artifact.get("path")
    if not site.is_leaf:
        if path:
            yield Finding(LintRule.MISPLACED_FIELD, where, f"a {site.body} template's artifact has no path", "remove it")
    elif not path:
        yield Finding(LintRule.MISSING_FIELD, where, "a path is required", "say where the artifact is in the container")
    elif _climbs_out(path):
        yield Finding(LintRule.INVALID_VALUE, where, f"{quoted(path)} uses '..' to leave its folder", "write the path in full")


def _climbs_out(path: str) -> bool:
    folder, climbs, _ = f"{path}/".partition("/../")
    return bool(folder and climbs) and not posixpath.normpath(path).startswith(f"{folder}/")


def _input(spec_index: SpecIndex, site: TemplateSite, artifact: Written, where: Location) -> Iterator[Finding]:
    fix = "move it to the caller's arguments"
    if artifact.get("from"):
        yield Finding(LintRule.MISPLACED_FIELD, (*where, "from"), "from is not valid in inputs", fix)
    for field in filter(artifact.get, ("fromExpression", "subPath")):
        yield warning(LintRule.NO_EFFECT, (*where, field), f"{field} does nothing in inputs", fix)


def _output(spec_index: SpecIndex, site: TemplateSite, artifact: Written, where: Location) -> Iterator[Finding]:
    yield from check_global_name(artifact.get("globalName") or "", where)
    level = at(artifact, ("archive", "tar", "compressionLevel"))
    if level is not None and level not in _COMPRESSION_LEVELS:
        place = (*where, "archive", "tar", "compressionLevel")
        yield spec_index.fault(LintRule.INVALID_VALUE, place, f"{level} is not a gzip level", "write 0 to 9")
    if site.uses:
        yield from _source(artifact, where)
        if not (_refers(artifact) or is_located(artifact) or artifact.get("optional")):
            message = f"a {site.body} template's output artifact needs from or fromExpression"
            yield spec_index.fault(LintRule.OUTPUT_SOURCE, where, message, "name a member's artifact")
