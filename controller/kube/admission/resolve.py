"""Gathering all that a Workflow is admitted with. It is read once, so that later edits do not change the run."""

from datetime import datetime
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from tiphys.controller.documents.decoding import decode_spec
from tiphys.controller.engine.spec.early_variables import early_value, known_before_start
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.kube.client.api import MERGE_PATCH, Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import workflow_path
from tiphys.controller.kube.config.parallelism import Parallelism
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.kube.guards.workflow_restrictions import CHANGED, has_changed, violation_in
from tiphys.controller.kube.references.artifact_repository import ArtifactRepositories, ArtifactRepository, NoRepository
from tiphys.controller.kube.references.workflow_templates import read_referenced_templates
from tiphys.controller.kube.status.parse import PARSE_ERRORS, ParsedStatus, depth_checked
from tiphys.controller.lint.analysis.template_refs import WorkflowTemplateName, WorkflowTemplates
from tiphys.controller.model import names
from tiphys.controller.model.events.codec import to_plain
from tiphys.controller.model.events.values import Settings
from tiphys.controller.model.events.workflow import WorkflowAdmitted
from tiphys.controller.model.times import SECOND, time_of
from tiphys.controller.service.admission import admission, workflow_template_ref_of
from tiphys.controller.service.workers.pool import wall_clock


class AdmissionResolver:
    """Builds a Workflow's `WorkflowAdmitted` event, from its templates, the defaults and its artifact repository."""

    def __init__(
        self, api: Api, own_namespace: str, settings: Settings, config_watcher: ConfigWatcher, parallelism: Parallelism
    ) -> None:
        self._api = api
        self._settings = settings
        self._config_watcher = config_watcher
        self._parallelism = parallelism
        self._repositories = ArtifactRepositories(api, own_namespace, config_watcher)

    async def resolve(self, metadata: dict[str, Any], raw_spec: Raw, status: ParsedStatus) -> WorkflowAdmitted:
        """Raises only a transient `ApiError`."""
        spec = _decoded(raw_spec)
        if reason := self._reason_to_wait(metadata, spec):
            raise ApiError(429, reason)
        if not self._config_watcher.now.workflow_restrictions.template_referencing:
            await self._add_default_finalizers(metadata, spec)
        return await self._restricted(metadata, spec, status)

    async def preview(self, metadata: dict[str, Any], raw_spec: Raw, status: ParsedStatus) -> WorkflowAdmitted:
        """As `resolve`, but it writes nothing and waits for nothing."""
        return await self._restricted(metadata, _decoded(raw_spec), status)

    async def _restricted(self, metadata: dict[str, Any], spec: Any, status: ParsedStatus) -> WorkflowAdmitted:
        if not (mode := self._config_watcher.now.workflow_restrictions.template_referencing):
            return await self._gather(metadata, spec, status)
        if not (violation := violation_in(spec, self._config_watcher.environment.also_overridable)):
            # Whoever may write a Workflow may write its status, so nothing that is stored there was approved.
            admitted = await self._gather(metadata, spec, ParsedStatus())
            stored = status.stored_workflow_template_spec if mode == "Secure" and not admitted.errors else None
            if not (stored and has_changed(depth_checked(stored), admitted.spec, spec)):
                return admitted
        return admission({"metadata": metadata, "spec": spec}, self._settings, violation=violation or CHANGED)

    def _reason_to_wait(self, metadata: dict[str, Any], spec: Any) -> str:
        config_watcher = self._config_watcher
        config = config_watcher.now
        unreadable = set(config_watcher.unreadable) - {"persistence"}
        mode = config.workflow_restrictions.template_referencing
        if unreadable and (mode or not violation_in(spec, config_watcher.environment.also_overridable)):
            unreadable.discard("workflowRestrictions")
        if unreadable:
            return f"it waits, because the ConfigMap's {min(unreadable)} cannot be read"
        if not config_watcher.serves(metadata["namespace"]):
            return f"the ConfigMap confines the controller to the namespace {config.namespace}"
        if isinstance(spec, dict) and spec.get("shutdown") == "Terminate":  # Nothing of it will run.
            return ""
        if config.workflow_defaults.spec.get("suspend") and not mode and not workflow_template_ref_of(spec):
            return "it waits, because the ConfigMap's workflowDefaults suspend it"
        if (delay := config.initial_delay_seconds * SECOND) > 0:
            created = time_of(datetime.fromisoformat(metadata["creationTimestamp"]))
            return "it waits for the ConfigMap's initialDelay" if wall_clock() < created + delay else ""
        return ""

    async def _add_default_finalizers(self, metadata: dict[str, Any], spec: Any) -> None:
        """As in Argo, a Workflow that refers to a template gets only the default labels and annotations."""
        own = metadata.get("finalizers") or []
        defaults = self._config_watcher.now.workflow_defaults.metadata.finalizers
        if (lacking := [each for each in defaults if each not in own]) and not workflow_template_ref_of(spec):
            path = workflow_path(metadata["namespace"], metadata["name"])
            patch = {"metadata": {"resourceVersion": metadata["resourceVersion"], "finalizers": [*own, *lacking]}}
            try:
                await self._api.call("PATCH", path, patch, content_type=MERGE_PATCH)
            except ApiError as error:
                if error.status != 404:
                    raise ApiError(429, f"cannot add the finalizers of workflowDefaults: {error}") from error

    async def _gather(self, metadata: dict[str, Any], spec: Any, status: ParsedStatus) -> WorkflowAdmitted:
        """What an earlier run stored in the status stands."""
        namespace = metadata["namespace"]
        config = self._config_watcher.now
        defaults = config.workflow_defaults.beneath(metadata)
        own = decode_spec(spec).value
        name = workflow_template_ref_of(own)
        stored = dict(depth_checked(status.stored_workflow_template_spec or {}))
        stored.pop("workflowTemplateRef", None)
        known: WorkflowTemplates = {name: stored} if name and stored else {}
        templates = await read_referenced_templates(self._api, namespace, spec, known=known, defaults=defaults)
        if status.stored_templates:
            known = _as_stored(templates, depth_checked(status.stored_templates))
            templates = await read_referenced_templates(self._api, namespace, spec, known=known, defaults=defaults)
        base = decode_spec(templates.get(name)).value if name else None
        layers = [each for each in (own, base, defaults) if isinstance(each, dict)]
        reference = next((each["artifactRepositoryRef"] for each in layers if "artifactRepositoryRef" in each), None)
        if isinstance(reference, dict) and OPEN in repr(reference):
            draft = admission({"metadata": metadata, "spec": spec}, self._settings, templates, defaults)
            known_now = {"labels": draft.labels, "annotations": draft.annotations}
            reference = early_value(reference, known_before_start(metadata | known_now, draft.spec))
        try:
            repository = await self._repository(namespace, reference, layers, status)
            errors = list[str]()
        except NoRepository as error:
            repository = ArtifactRepository({}, {})
            errors = [f"spec.artifactRepositoryRef: {error}"]
        settings = replace(config.applied_to(self._settings), limits_workflows=self._parallelism.limits(namespace))
        if status.phase and (version := metadata.get("annotations", {}).get(names.POD_NAME_FORMAT_ANNOTATION)):
            settings = replace(settings, pod_names="v1" if version == "v1" else "v2")  # The UI finds its pods by that.
        admitted = admission(
            {"metadata": metadata, "spec": spec},
            settings,
            templates,
            defaults,
            repository=repository.settings,
            repository_ref=repository.reference,
        )
        return replace(admitted, errors=(*admitted.errors, *errors))

    async def _repository(
        self, namespace: str, reference: Any, layers: list[dict[str, Any]], status: ParsedStatus
    ) -> ArtifactRepository:
        if (stored := status.artifact_repository_ref).artifact_repository:
            return ArtifactRepository(
                depth_checked(stored.artifact_repository), to_plain(replace(stored, artifact_repository={}))
            )
        may_use_it = any(word in repr(layers) for word in ("artifact", "archive", "templateRef"))
        return await self._repositories.find(namespace, reference, fresh=may_use_it)


def _decoded(raw_spec: Raw) -> Any:
    try:
        return depth_checked(msgspec.json.decode(raw_spec))
    except PARSE_ERRORS:
        return "nested too deeply to be read"


def _as_stored(templates: WorkflowTemplates, stored: dict[str, dict[str, Any]]) -> WorkflowTemplates:
    """A template that the run has used stays as it was, even if it has since been edited or deleted."""
    specs = dict(templates)
    for key, template in stored.items():
        scope, _, rest = key.partition("/")
        name = rest.partition("/")[0]
        if scope in ("namespaced", "cluster"):
            workflow_template = WorkflowTemplateName.of(name, scope == "cluster")
            spec = specs.get(workflow_template)
            spec = spec if isinstance(spec, dict) else {}
            written = listed if isinstance(listed := spec.get("templates"), list) else []
            others = [each for each in written if isinstance(each, dict) and each.get("name") != template.get("name")]
            specs[workflow_template] = spec | {"templates": [*others, template]}
    return specs
