"""The artifact repository that a workflow is admitted with."""

from collections.abc import Iterator
from typing import Any

from tiphys.controller.documents.findings import Finding
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.schema import REFUSED_STORES
from tiphys.controller.engine.spec.template_defaults import with_defaults
from tiphys.controller.lint.analysis.spec_index import at
from tiphys.controller.model.artifacts import has_location, key_of
from tiphys.controller.model.events.codec import to_plain
from tiphys.controller.model.phases import NodeType
from tiphys.controller.model.spec.workflow import Spec, Template, parse

_REFUSED = [*((store,) for store in REFUSED_STORES), ("s3", "encryptionOptions", "kmsEncryptionContext")]


def check_repository(repository: dict[str, Any], specs: list[dict[str, Any]]) -> Iterator[Finding]:
    """The specs are valid. A workflow that does not use the repository runs whatever it is."""
    path = next((path for path in _REFUSED if at(repository, path)), None)
    if path and (repository.get("archiveLogs") or any(_needs_it(parse(with_defaults(each), Spec)) for each in specs)):
        message = f"the artifact repository has {'.'.join(path)}, which is not supported by Tiphys"
        yield Finding(LintRule.UNSUPPORTED, (), message, "change the repository")


def _needs_it(spec: Spec) -> bool:
    return bool(spec.archive_logs) or _has_bare_key(spec.arguments.artifacts) or any(map(_stores, spec.templates))


def _stores(template: Template) -> bool:
    if template.node_type is not NodeType.POD:
        steps = template.all_steps
        return any(_has_bare_key(each.arguments.artifacts) or (each.inline and _stores(each.inline)) for each in steps)
    if has_location(own := to_plain(template.archive_location or {})):
        return False
    listed = template.data.source.artifact_paths if template.data else None
    homeless = any(not has_location(to_plain(output)) for output in template.outputs.artifacts)
    return homeless or bool(own.get("archiveLogs")) or _has_bare_key([*template.inputs.artifacts, listed or {}])


def _has_bare_key(artifacts: list[Any]) -> bool:
    return any(key_of(each) and not has_location(each) for each in map(to_plain, artifacts))
