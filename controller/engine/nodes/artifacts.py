"""Resolving artifact arguments, inputs and outputs, and where a pod loads and saves each."""

import posixpath
from typing import Any

import msgspec

from tiphys.controller.engine.errors import AUTHOR_ERRORS, SpecError
from tiphys.controller.engine.scope.conditions import expression_text
from tiphys.controller.engine.scope.scope import Scope, output_path
from tiphys.controller.expressions.tags import CLOSE, OPEN
from tiphys.controller.model import artifacts as a
from tiphys.controller.model.artifacts import Artifact
from tiphys.controller.model.events.codec import to_plain
from tiphys.controller.model.spec.artifacts import ArtifactSpec, Location
from tiphys.controller.model.spec.merge import merged
from tiphys.controller.model.spec.workflow import Template

_DEFAULT_KEY_FORMAT = "{{workflow.name}}/{{pod.name}}"
_INPUT_FIELDS = ("name", "path", "mode", "recurseMode", "optional")


def resolve_arguments(scope: Scope, node: str, declared: list[ArtifactSpec]) -> dict[str, Artifact | None]:
    """A call's arguments. One that refers to nothing is None, which only an optional input can take."""
    found: dict[str, Artifact | None] = {}
    for argument in declared:
        found[argument.name] = _resolve(scope, node, argument)
        if not found[argument.name] and argument.optional:
            del found[argument.name]
    return found


def _resolve(scope: Scope, node: str, written: ArtifactSpec) -> Artifact | None:
    """The artifact's location and archive settings. Empty if it comes from a skipped step of a steps template."""
    if not (written.source or written.from_expression):
        return _passed_on(scope.substitute(to_plain(written)))
    found = _referred_to(scope, node, written)
    if found is None:
        return None
    sub_path = scope.text(written.sub_path)
    if not a.kind_of(found):
        return None if found or sub_path else {}
    found = _passed_on(found)
    if sub_path and not a.key_of(found):
        if found.get("optional") or written.optional:
            return found if found.get("optional") else None
        raise SpecError(f"artifacts.{written.name}: a {a.kind_of(found)} artifact cannot have a subPath")
    return a.below(found, sub_path) if sub_path else found


def _referred_to(scope: Scope, node: str, written: ArtifactSpec) -> Artifact | None:
    """A variable that names an artifact holds it as JSON."""
    subject = f"artifacts.{written.name}"
    source = written.from_expression
    tag = written.source if "{" in written.source else OPEN + written.source + CLOSE  # Argo needs no braces here.
    try:
        text = expression_text(scope, node, subject, source) if source else scope.text(tag)
        return msgspec.json.decode(text, type=Artifact)
    except AUTHOR_ERRORS as error:
        if source and not written.optional:
            raise SpecError(f"{subject}.fromExpression: {error}") from error
        return None
    except (msgspec.DecodeError, RecursionError):
        return None


def _passed_on(artifact: Artifact) -> Artifact:
    fields = ("archive", "optional") if a.kind_of(artifact) else ()
    return a.location_of(artifact) | {field: artifact[field] for field in fields if field in artifact}


def substitute_leniently(scope: Scope, value: Any) -> Any:
    """Plain data with those variables substituted that can be."""
    if isinstance(value, dict):
        return {key: substitute_leniently(scope, item) for key, item in value.items()}
    if isinstance(value, list):
        return [substitute_leniently(scope, item) for item in value]
    return scope.lenient_text(value) if isinstance(value, str) else value


def bind_inputs(
    scope: Scope, template: Template, arguments: dict[str, Artifact | None], for_attempts: bool
) -> tuple[Artifact, ...]:
    """A template's input artifacts. A Retry node and an argument keep the variables that only an attempt knows."""
    scope = scope.plus(_paths_of(scope, template))
    inputs = []
    for each in template.inputs.artifacts:
        own: Artifact = (
            substitute_leniently(scope, to_plain(each)) if for_attempts else scope.substitute(to_plain(each))
        )
        if argument := arguments.get(each.name):
            own = {field: own[field] for field in _INPUT_FIELDS if field in own} | substitute_leniently(scope, argument)
        is_lost = each.name in arguments and argument is None and not each.optional  # Its own location is no stand-in.
        if (a.has_location(own) or a.key_of(own)) and not is_lost:
            inputs.append(own)
        elif each.optional:
            inputs.append(a.without_location(own))  # An empty key would name the whole bucket.
        else:
            why = ": its argument refers to no artifact" if each.name in arguments else " was not supplied"
            raise SpecError(f"inputs.artifacts.{each.name}{why}")
    return tuple(inputs)


def _paths_of(scope: Scope, template: Template) -> dict[str, str | None]:
    """The variables for the template's paths, which the text of an input artifact may hold."""
    paths = {f"inputs.artifacts.{each.name}.path": each.path for each in template.inputs.artifacts}
    paths |= {f"outputs.artifacts.{each.name}.path": each.path for each in template.outputs.artifacts}
    for output in template.outputs.parameters:
        paths[f"outputs.parameters.{output.name}.path"] = output.value_from.path if output.value_from else ""
    return {name: scope.lenient_text(path) for name, path in paths.items() if path}


def resolve_outputs(scope: Scope, node: str, declared: list[ArtifactSpec]) -> tuple[Artifact, ...]:
    """The output artifacts of a Steps or DAG template."""
    outputs = []
    for each in declared:
        if found := _resolve(scope, node, each):
            shared = {"globalName": scope.text(each.global_name)} if each.global_name else {}
            outputs.append({"name": each.name} | found | shared)
        elif not each.optional and (found is None or not (each.source or each.from_expression)):
            raise SpecError(f"unable to resolve outputs.artifacts.{each.name}")
    return tuple(outputs)


class ArtifactStorage:
    """Where one pod's artifacts are: at its template's `archiveLocation`, or in the workflow's repository."""

    def __init__(self, scope: Scope, template: Template) -> None:
        self._scope = scope
        self._template = template
        self._repository = scope.ctx.state.workflow.repository

    def to_load(self, artifact: Artifact) -> Artifact:
        return artifact if a.has_location(artifact) else a.located(artifact, self._folder())

    def to_save(self, written: ArtifactSpec) -> Artifact:
        artifact = self._with_gc_policy(self._scope.substitute(to_plain(written) | {"path": ""}))
        artifact["path"] = output_path(self._scope, "artifacts", written.name)
        if path := a.cleaned(artifact.get("path", "")):
            artifact["path"] = path
        if a.key_of(artifact):
            return self.to_load(artifact)
        if artifact.get("optional") and not (self._own_folder() or a.kind_of(self._repository)):
            return a.without_location(artifact)  # That is an error only if the step makes it.
        archive = artifact.get("archive")
        if "none" in (archive or {}) or (archive == {} and not self._is_in_volume(path)):
            file = posixpath.basename(path)
        else:
            file = artifact["name"] + (".zip" if "zip" in (archive or {}) else ".tgz")
        return a.without_location(artifact) | a.below(self._folder(), file)

    def _with_gc_policy(self, artifact: Artifact) -> Artifact:
        """Its whole policy goes with it, since the workflow's variables are gone by the time of its deletion."""
        if not (default := self._scope.ctx.compiled_spec.spec.artifact_gc):
            return artifact
        return artifact | {"artifactGC": merged(self._scope.substitute(to_plain(default)), artifact.get("artifactGC"))}

    def _is_in_volume(self, path: str) -> bool:
        template = self._template
        mounts = (template.container or template.script or {}).get("volumeMounts") or ()
        if template.container_set:
            mounts = template.container_set.volume_mounts
        folders = (a.cleaned(self._scope.text(str(each.get("mountPath")))) for each in mounts)
        return any(f"{path}/".startswith(f"{folder.rstrip('/')}/") for folder in folders)

    def logs_of(self, containers: tuple[str, ...]) -> dict[str, Artifact]:
        """As in Argo, a template with a whole `archiveLocation` has only its own `archiveLogs`."""
        wanted = (self._template.archive_location or Location()).archive_logs
        if not self._own_folder():
            default = self._scope.ctx.compiled_spec.spec.archive_logs
            wanted = self._repository.get("archiveLogs") or (default if wanted is None else wanted)
        if not wanted:
            return {}
        logs = {name: {"name": f"{name}-logs"} | a.below(self._folder(), f"{name}.log") for name in containers}
        return {name: self._with_gc_policy(each) for name, each in logs.items()}

    def _own_folder(self) -> Artifact:
        if not a.has_location(own := to_plain(self._template.archive_location or {})):
            return {}
        own = self._scope.substitute(own)
        return a.location_of(own) if a.has_location(own) else {}

    def _folder(self) -> Artifact:
        if own := self._own_folder():
            return own
        if not (kind := a.kind_of(self._repository)):
            raise SpecError(a.NO_REPOSITORY)
        formats = self._repository[kind]
        key = formats.get("keyFormat") or formats.get("blobNameFormat")
        key = key or a.joined(formats.get("keyPrefix", ""), _DEFAULT_KEY_FORMAT)
        return a.at_key(self._repository, self._scope.text(key))
