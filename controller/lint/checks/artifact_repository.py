"""Checks that a workflow does not need an artifact repository which Tiphys does not support."""

from collections.abc import Iterator
from typing import Any

from tiphys.controller.documents.findings import Finding
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.schema import UNSUPPORTED_STORES
from tiphys.controller.engine.spec.template_defaults import with_defaults
from tiphys.controller.lint.analysis.spec_index import value_at
from tiphys.controller.model.artifacts import has_location, key_of
from tiphys.controller.model.events.codec import to_plain
from tiphys.controller.model.phases import NodeType
from tiphys.controller.model.spec.workflow import Spec, Template, parse

_UNSUPPORTED_PATHS = [*((store,) for store in UNSUPPORTED_STORES), ("s3", "encryptionOptions", "kmsEncryptionContext")]


def check_repository(repository: dict[str, Any], specs: list[dict[str, Any]]) -> Iterator[Finding]:
    """The specs must be valid. A workflow that does not use the repository runs, whatever kind that is."""
    path = next((path for path in _UNSUPPORTED_PATHS if value_at(repository, path)), None)
    if path and (
        repository.get("archiveLogs") or any(_spec_uses_repository(parse(with_defaults(each), Spec)) for each in specs)
    ):
        message = f"the artifact repository has {'.'.join(path)}, which is not supported by Tiphys"
        yield Finding(LintRule.UNSUPPORTED, (), message, "change the repository")


def _spec_uses_repository(spec: Spec) -> bool:
    return (
        bool(spec.archive_logs)
        or _has_key_only_artifact(spec.arguments.artifacts)
        or any(map(_template_uses_repository, spec.templates))
    )


def _template_uses_repository(template: Template) -> bool:
    if template.node_type is not NodeType.POD:
        steps = template.all_steps
        return any(
            _has_key_only_artifact(each.arguments.artifacts) or (each.inline and _template_uses_repository(each.inline))
            for each in steps
        )
    if has_location(own := to_plain(template.archive_location or {})):
        return False
    listed = template.data.source.artifact_paths if template.data else None
    lacks_location = any(not has_location(to_plain(output)) for output in template.outputs.artifacts)
    return (
        lacks_location
        or bool(own.get("archiveLogs"))
        or _has_key_only_artifact([*template.inputs.artifacts, listed or {}])
    )


def _has_key_only_artifact(artifacts: list[Any]) -> bool:
    """Whether one is a key-only artifact, which takes the rest of its location from the repository."""
    return any(key_of(each) and not has_location(each) for each in map(to_plain, artifacts))
