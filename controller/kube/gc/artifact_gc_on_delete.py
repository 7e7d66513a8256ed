"""`artifactGC` for a Workflow that is being deleted: deleting its artifacts, and then removing the finalizer."""

import logging
from collections.abc import Iterable
from typing import Any

import msgspec

from tiphys.controller.engine.spec.early_variables import early_value, known_before_start
from tiphys.controller.kube.client.api import MERGE_PATCH, Api
from tiphys.controller.kube.client.objects import WorkflowObject, decode_workflow
from tiphys.controller.kube.config.options import Options
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.kube.database.offload import OffloadedNodes
from tiphys.controller.kube.gc.artifact_gc_pods import delete_artifacts
from tiphys.controller.kube.guards.artifact_gc import check_gc_pods
from tiphys.controller.kube.status.parse import PARSE_ERRORS, ParsedStatus, parse_node_status, parse_status
from tiphys.controller.model.artifacts import Artifact, key_of, kind_of, located
from tiphys.controller.model.events.codec import to_plain
from tiphys.controller.model.events.values import Outputs
from tiphys.controller.model.names import ARTIFACT_FINALIZER
from tiphys.controller.model.phases import NodeType
from tiphys.controller.model.spec.artifacts import WorkflowArtifactGc
from tiphys.controller.model.spec.merge import merged
from tiphys.controller.service.isolation.replay import GuardedReplay
from tiphys.controller.service.runtime import TerminalError

_DUE_STRATEGIES = ("OnWorkflowDeletion", "OnWorkflowCompletion")
_CONDITION = "ArtifactGCError"
_NAMESPACE_TERMINATING = "because it is being terminated"

logger = logging.getLogger(__name__)


class _Spec(msgspec.Struct):
    policy: WorkflowArtifactGc | None = msgspec.field(default=None, name="artifactGC")


class ArtifactFinalizer:
    """Removes the artifactGC finalizer of a deleted Workflow, once the artifacts that are due have been deleted."""

    def __init__(
        self, api: Api, log: GuardedReplay, offloaded: OffloadedNodes, config_watcher: ConfigWatcher, options: Options
    ) -> None:
        self._offloaded = offloaded
        self._api = api
        self._log = log
        self._config_watcher = config_watcher
        self._options = options

    async def finalize(self, path: str) -> None:
        """Raises `TerminalError` if the Workflow has to stay, and its status then says why."""
        if (workflow := await self._find_if_finalizing(path)) is None:
            return
        status = ParsedStatus()
        policy = WorkflowArtifactGc()
        try:
            status = parse_status(workflow.status)
            stored = msgspec.convert(status.stored_workflow_template_spec or {}, _Spec)
            policy = msgspec.json.decode(workflow.spec, type=_Spec).policy or stored.policy or policy
            default = early_value(to_plain(policy), _variables_of(workflow, status))
            if due := _due_artifacts(await self._outputs(workflow, status), default, status):
                await check_gc_pods(self._api, self._log, self._config_watcher, workflow, due)
                executor = self._config_watcher.now.executor
                await delete_artifacts(self._api, workflow.metadata, "deletion", due, self._options, executor)
        except (TerminalError, *PARSE_ERRORS) as error:
            if _NAMESPACE_TERMINATING in str(error):  # Holding on would only keep the namespace for ever.
                logger.warning("the artifacts of %s are left in their store: %s", path, error)
            elif not policy.force_finalizer_removal:
                await self._set_error_condition(path, status, str(error))
                raise TerminalError(str(error)) from error
        if workflow := await self._find_if_finalizing(path):
            rest = [each for each in workflow.metadata["finalizers"] if each != ARTIFACT_FINALIZER]
            changes = {"resourceVersion": workflow.metadata["resourceVersion"], "finalizers": rest}
            await self._api.call("PATCH", path, {"metadata": changes}, content_type=MERGE_PATCH)

    async def _find_if_finalizing(self, path: str) -> WorkflowObject | None:
        workflow = decode_workflow(raw) if (raw := await self._api.find(path)) else None
        if (
            workflow
            and "deletionTimestamp" in workflow.metadata
            and ARTIFACT_FINALIZER in workflow.metadata.get("finalizers", ())
        ):
            return workflow
        return None

    async def _outputs(self, workflow: WorkflowObject, status: ParsedStatus) -> list[Outputs]:
        """Those of pods that ran, since a cached node's artifacts are another workflow's."""
        if status.is_abridged and (state := await self._log.state_of(workflow.metadata["uid"])):
            return [n.outputs for n in state.nodes.values() if n.pod and n.outputs]
        status = await self._offloaded.with_nodes(workflow.metadata, status)
        nodes = map(parse_node_status, status.raw_nodes().values())
        return [n.outputs for n in nodes if n.type == NodeType.POD and n.outputs and not n.memoization_status.hit]

    async def _set_error_condition(self, path: str, status: ParsedStatus, message: str) -> None:
        others = [each for each in status.conditions or () if each.get("type") != _CONDITION]
        conditions = [*others, {"type": _CONDITION, "status": "True", "message": message}]
        await self._api.call("PATCH", path, {"status": {"conditions": conditions}}, content_type=MERGE_PATCH)


def _variables_of(workflow: WorkflowObject, status: ParsedStatus) -> dict[str, str]:
    spec = status.stored_workflow_template_spec or msgspec.json.decode(workflow.spec)
    return known_before_start(workflow.metadata, spec)


def _due_artifacts(outputs: Iterable[Outputs], default: dict[str, Any], status: ParsedStatus) -> list[Artifact]:
    """Our statuses give each artifact its whole policy, and Argo's only what differs from the workflow's."""
    repository = status.artifact_repository_ref.artifact_repository
    due: list[Artifact] = []
    for artifact in (each for output in outputs for each in output.artifacts):
        own: Any = artifact.get("artifactGC")
        whole = merged(default, own if isinstance(own, dict) else {})
        if whole.get("strategy") in _DUE_STRATEGIES and key_of(artifact) and not artifact.get("deleted"):
            with_location = located(artifact, repository) if kind_of(repository) else artifact
            due.append(with_location | {"artifactGC": whole})
    return due
