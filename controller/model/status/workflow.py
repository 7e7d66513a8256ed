"""The state in the shape of Argo's `status`: what is published, and what `replay` prints."""

from collections import Counter, defaultdict
from typing import Any

from msgspec import Struct, field, to_builtins
from msgspec.structs import replace

from tiphys.controller.model.artifacts import Artifact, key_of
from tiphys.controller.model.events.locks import Lock
from tiphys.controller.model.events.values import Outputs, Value
from tiphys.controller.model.phases import NodeType, Phase
from tiphys.controller.model.spec.base import Controls
from tiphys.controller.model.state.fold_recorded import Recorded
from tiphys.controller.model.state.workflow import Node, State
from tiphys.controller.model.status.estimates import estimate_for_node
from tiphys.controller.model.status.progress import Progress, progress, recorded_progress
from tiphys.controller.model.status.templates import TemplateUse
from tiphys.controller.model.times import rfc3339

# Each run logs the version of its status, so that replay prints what was published. Version 2 is closer to Argo's,
# and version 3 has the condition `RootCause`.
STATUS_VERSION = 3


class _StatusPart(Struct, rename="camel", omit_defaults=True):
    """The base of the status structs, which encode as Argo's JSON."""


class NodeStatus(_StatusPart):
    """An entry of Argo's `status.nodes`."""

    id: str
    name: str
    display_name: str
    type: NodeType
    phase: Phase
    template_scope: str
    started_at: str
    template_name: str = ""
    boundary_id: str = field(default="", name="boundaryID")
    message: str = ""
    finished_at: str = ""
    progress: str = ""
    node_flag: dict[str, bool] | None = None
    inputs: Outputs | None = None
    outputs: Outputs | None = None
    children: list[str] = []
    outbound_nodes: list[str] = []
    host_node_name: str = ""
    resources_duration: dict[str, int] | None = None
    synchronization_status: dict[str, str] | None = None
    template_ref: dict[str, Any] | None = None
    memoization_status: dict[str, Any] | None = None
    daemoned: bool = False
    pod_ip: str = field(default="", name="podIP")
    failed_pod_restarts: int = 0
    estimated_duration: int = 0
    task_result_synced: bool = False


class Status(_StatusPart):
    """Argo's `WorkflowStatus`."""

    phase: Phase
    progress: str
    started_at: str = ""
    finished_at: str = ""
    message: str = ""
    nodes: dict[str, NodeStatus] = {}
    compressed_nodes: str = ""
    offload_node_status_version: str = ""
    outputs: Outputs | None = None
    conditions: list[dict[str, Any]] = []
    stored_workflow_template_spec: dict[str, Any] | None = None
    resources_duration: dict[str, int] | None = None
    synchronization: dict[str, dict[str, list[dict[str, Any]]]] | None = None
    stored_templates: dict[str, Any] = {}
    persistent_volume_claims: list[dict[str, Any]] = []
    artifact_repository_ref: dict[str, Any] | None = None
    estimated_duration: int = 0
    artifact_gc_status: dict[str, Any] | None = field(default=None, name="artifactGCStatus")


def status_of(state: State) -> Status:
    if state.recorded:
        return _as_recorded(state, state.recorded)
    overall, by_node = progress(state)
    templates = TemplateUse(state)
    baseline = state.workflow.baseline
    outputs = tuple(Value(name, value) for name, value in state.global_outputs.items())
    shared = tuple(_global_artifact(state, name) for name in state.global_artifacts)
    claims = [{"name": v, "persistentVolumeClaim": {"claimName": name}} for v, name in state.volume_claims.items()]
    has_repository = state.workflow.repository_ref and not (state.workflow.errors and state.workflow.status_version > 1)
    repository = state.workflow.repository_ref | {"artifactRepository": state.workflow.repository}
    return Status(
        phase=state.phase,
        progress=_fraction(overall),
        started_at=_time(state.started or state.finished_at),
        finished_at=_time(state.finished_at),
        message=state.message,
        nodes={node.id: _node(state, node, templates, by_node[node.name]) for node in state.nodes.values()},
        outputs=Outputs(outputs, artifacts=shared) if outputs or shared else None,
        conditions=_conditions(state),
        stored_workflow_template_spec=_stored_spec(state),
        resources_duration=_usage(state) or None,
        stored_templates=templates.stored(),
        persistent_volume_claims=claims,
        artifact_repository_ref=repository if has_repository else None,
        synchronization=_synchronization(state) or None,
        estimated_duration=baseline.seconds if baseline and (state.started or state.finished) else 0,
        artifact_gc_status=_artifact_gc_status(state),
    )


def _node(state: State, node: Node, templates: TemplateUse, done: Progress) -> NodeStatus:
    is_current = state.workflow.status_version > 1
    flagged = node.boundary if is_current and node.boundary and node.type is NodeType.CONTAINER else node
    flags = {"hooked": bool(flagged.caller.position.hook), "retried": flagged.is_attempt}
    awaited = node.lock_request and node.lock_request.awaited
    scope, reference = templates.scope_and_reference(node)
    inputs = node.inputs
    outputs = node.outputs
    if outputs and outputs.parameters:
        outputs = replace(outputs, parameters=templates.with_sources(node, outputs.parameters))
    return NodeStatus(
        id=node.id,
        name=node.name,
        display_name=node.display_name,
        type=node.type,
        phase=node.phase,
        template_scope=scope,
        started_at=rfc3339(node.started),
        template_name="" if reference else node.template,
        template_ref=reference,
        memoization_status={"hit": memo.hit, "key": memo.key, "cacheName": memo.cache} if (memo := node.memo) else None,
        daemoned=node.ip is not None and not node.finished,
        pod_ip=node.ip or "",
        failed_pod_restarts=node.pod.restarts - node.pod.recreations if node.pod else 0,
        boundary_id=node.boundary.id if node.boundary else "",
        message=node.message,
        finished_at=_time(node.finished_at),
        progress=_fraction(done) if done[1] else "",
        node_flag={flag: True for flag, held in flags.items() if held} or None,
        inputs=Outputs(inputs, artifacts=node.artifacts) if inputs or node.artifacts else None,
        outputs=_with_deleted_marks(state, outputs) if state.deleted_artifacts and outputs else outputs,
        children=[child.id for child in node.children],
        outbound_nodes=[state.nodes[name].id for name in node.outbound],
        host_node_name=node.host,
        resources_duration=(node.finished and node.usage) or None,
        synchronization_status={"waiting": str(awaited.lock)} if awaited and not node.finished else None,
        estimated_duration=estimate_for_node(state.workflow, node.name),
        task_result_synced=node.type is NodeType.POD and is_current and not templates.is_daemon(node),
    )


def _global_artifact(state: State, name: str) -> Artifact:
    of_its_step = ("path", "globalName") if state.workflow.status_version > 1 else ()
    artifact = state.global_artifacts[name] | {"name": name}
    return {key: value for key, value in artifact.items() if key not in of_its_step}


def _artifact_gc_status(state: State) -> dict[str, Any] | None:
    """Argo's controller trusts it after a rollback, so it never claims more than has been done."""
    workflow = state.workflow
    if workflow.status_version < 2 or workflow.errors or not state.started:
        return None
    if not state.collects_artifacts:
        return {"notSpecified": True}
    is_done = state.finished and not (state.artifacts_error or state.is_abandoned)
    return {"strategiesProcessed": {"OnWorkflowCompletion": True}} if is_done else {}


def _with_deleted_marks(state: State, outputs: Outputs) -> Outputs:
    gone = state.deleted_artifacts
    artifacts = tuple(each | {"deleted": True} if key_of(each) in gone else each for each in outputs.artifacts)
    return replace(outputs, artifacts=artifacts)


def _usage(state: State) -> dict[str, int]:
    total = Counter[str]()
    for node in state.nodes.values():
        if node.type is NodeType.POD and node.usage:
            total.update(node.usage)
    return dict(total)


def _synchronization(state: State) -> dict[str, dict[str, list[dict[str, Any]]]]:
    held = defaultdict[Lock, list[str]](list)
    awaited = dict[Lock, list[str]]()
    for lock_request in state.lock_requests.values():
        for lock in lock_request.asked.locks if lock_request.granted else ():
            held[lock].append(holder_of(state, lock_request.asked.node))
        if lock_request.awaited:
            awaited[lock_request.awaited.lock] = [*lock_request.awaited.holders]
    shown: dict[str, dict[str, list[dict[str, Any]]]] = {}
    for role, locks in (("holding", held), ("waiting", awaited)):
        for lock, holders in locks.items():
            if lock.is_mutex:
                mutex = {"mutex": str(lock), "holder": "".join(holders[:1])}
                shown.setdefault("mutex", {}).setdefault(role, []).append(mutex)
            elif lock.is_semaphore:
                semaphore = {"semaphore": str(lock), "holders": holders}
                shown.setdefault("semaphore", {}).setdefault(role, []).append(semaphore)
    return shown


def holder_of(state: State, node: str) -> str:
    """How Argo names the workflow, or one of its nodes, as the holder of a lock."""
    return f"{state.workflow.namespace}/{state.workflow.name}" + (f"/{state.nodes[node].id}" if node else "")


def _as_recorded(state: State, recorded: Recorded) -> Status:
    seen = recorded.workflow
    done = recorded_progress(state)
    hidden = [{"type": "RecordingIncomplete", "status": "True", "message": seen.hidden}] if seen.hidden else []
    return Status(
        phase=state.phase,
        progress=seen.progress or "",
        started_at=_time(state.started),
        finished_at=_time(state.finished_at),
        message=state.message,
        nodes={node.id: _recorded_node(recorded, node, done.get(node.name, "")) for node in state.nodes.values()},
        outputs=None if seen.outputs == Outputs() else seen.outputs,
        conditions=[*(seen.conditions or ()), *hidden],
        stored_workflow_template_spec=seen.spec or None,
    )


def _recorded_node(recorded: Recorded, node: Node, done: str) -> NodeStatus:
    seen = recorded.nodes[node.name]
    return NodeStatus(
        id=node.id,
        name=node.name,
        display_name=node.display_name,
        type=node.type,
        phase=node.phase,
        template_scope=seen.scope or "",
        started_at=rfc3339(node.started),
        template_name=seen.template or "",
        boundary_id=seen.boundary_id or "",
        message=node.message,
        finished_at=_time(node.finished_at),
        progress=done,
        node_flag={flag: True for flag in seen.flags or () if flag in ("hooked", "retried")} or None,
        inputs=Outputs(node.inputs) if node.inputs else None,
        outputs=node.outputs,
        children=[id for id in seen.children or () if id in recorded.by_id],
        outbound_nodes=[id for id in seen.outbound or () if id in recorded.by_id],
        host_node_name=seen.host or "",
    )


def _conditions(state: State) -> list[dict[str, Any]]:
    running = any(node.type is NodeType.POD and node.phase is Phase.RUNNING for node in state.open_nodes.values())
    conditions = [{"type": "PodRunning", "status": str(running)}] if state.nodes else []
    warnings = [*state.workflow.warnings]
    if state.unapplied_edits:
        warnings.append(f"edits made after the workflow started have no effect: {', '.join(state.unapplied_edits)}")
    if warnings:
        conditions.append({"type": "SpecWarning", "status": "True", "message": "; ".join(warnings)})
    if state.artifacts_error:
        conditions.append({"type": "ArtifactGCError", "status": "True", "message": state.artifacts_error})
    if state.metrics_error:
        conditions.append({"type": "MetricsError", "status": "True", "message": state.metrics_error})
    if state.cache_error:
        conditions.append({"type": "MemoizationError", "status": "True", "message": state.cache_error})
    if state.root_cause:
        conditions.append({"type": "RootCause", "status": "True", "message": state.root_cause})
    if state.finished:
        conditions.append({"type": "Completed", "status": "True"})
    return conditions


def _stored_spec(state: State) -> dict[str, Any] | None:
    """Argo's clients read the spec of a workflow that names a template from here."""
    workflow = state.workflow
    if workflow.errors or not (workflow.written or {}).get("workflowTemplateRef"):
        return None
    fixed = {key: value for key, value in workflow.spec.items() if key not in Controls.__struct_encode_fields__}
    return fixed | {"workflowTemplateRef": workflow.written["workflowTemplateRef"], **to_builtins(state.controls)}


def _time(time: int | None) -> str:
    return "" if time is None else rfc3339(time)


def _fraction(done: Progress) -> str:
    return f"{done[0]}/{done[1]}"
