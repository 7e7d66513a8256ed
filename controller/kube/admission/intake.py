"""A Workflow that no worker has: a new one, one that `argo retry` has revived, or one that another controller began."""

import logging
from collections.abc import Iterator, Mapping

from anyio.abc import TaskGroup
from msgspec import Raw
from msgspec.structs import replace

from tiphys.controller.engine.lifecycle.manual_retry import left_by_retry
from tiphys.controller.kube.admission.argo_agent import answered_by_agent
from tiphys.controller.kube.admission.baselines import Baselines
from tiphys.controller.kube.admission.given_metadata import given_at_admission, labels_at_start
from tiphys.controller.kube.admission.log_space_queue import LogSpaceQueue
from tiphys.controller.kube.admission.pod_adoption import AdoptionCheck
from tiphys.controller.kube.admission.resolve import AdmissionResolver
from tiphys.controller.kube.client.api import MERGE_PATCH, Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import WorkflowObject, decode_workflow, pod_path, workflow_path
from tiphys.controller.kube.client.paging import Pager
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.kube.database.offload import OffloadedNodes
from tiphys.controller.kube.log_context import logging_for_workflow
from tiphys.controller.kube.pod_spec.signatures import signing_for
from tiphys.controller.kube.pods.parse import ApiPod, decode_pod
from tiphys.controller.kube.pods.watcher import PodWatcher
from tiphys.controller.kube.status.parse import (
    PARSE_ERRORS,
    ParsedStatus,
    milliseconds,
    parse_node_status,
    parse_status,
)
from tiphys.controller.model import names
from tiphys.controller.model.events.values import PriorNode, Settings
from tiphys.controller.model.events.workflow import WorkflowAdmitted, WorkflowAdopted, WorkflowRetried
from tiphys.controller.model.phases import NodeType, Phase
from tiphys.controller.model.state.workflow import State
from tiphys.controller.service.backoff import Backoff
from tiphys.controller.service.isolation.crash_loop import CRASH_LOOP_MESSAGE, MAX_CRASHES, work_key
from tiphys.controller.service.isolation.error_boundary import with_error_boundary
from tiphys.controller.service.runtime import RetryableError
from tiphys.controller.service.workers.pool import WorkerPool, wall_clock
from tiphys.controller.service.workers.worker import Worker

CANNOT_TAKE_OVER = "Tiphys cannot take over this workflow, and leaves it alone: "

logger = logging.getLogger(__name__)


class _CannotTakeOver(Exception):
    """Starting it afresh would repeat work, and failing it would wipe its status."""


class Intake:
    """Starts a Workflow's worker, with the nodes and pods that an earlier run has left, or says why it will not."""

    def __init__(
        self,
        api: Api,
        tasks: TaskGroup,
        workers: WorkerPool,
        pods: PodWatcher,
        resolver: AdmissionResolver,
        config_watcher: ConfigWatcher,
        log_space_queue: LogSpaceQueue,
        baselines: Baselines,
        offloaded: OffloadedNodes,
        left_to_argo: Mapping[str, str],
    ) -> None:
        """`left_to_argo` is a live view of the namespaces that an Argo controller serves, each with its description."""
        self._offloaded = offloaded
        self._left_to_argo = left_to_argo
        self._api = api
        self._tasks = tasks
        self._workers = workers
        self._pods = pods
        self._resolver = resolver
        self._config_watcher = config_watcher
        self._log_space_queue = log_space_queue
        self._baselines = baselines

    async def admit(self, seen: WorkflowObject) -> tuple[Worker, WorkflowObject] | None:
        """Its worker, and the version of it that the worker started from. Raises only a transient `ApiError`."""
        with logging_for_workflow(seen.metadata["namespace"], seen.metadata["name"]):
            return await self._admit(seen)

    async def _admit(self, seen: WorkflowObject) -> tuple[Worker, WorkflowObject] | None:
        uid = seen.metadata["uid"]
        if seen.metadata.get("labels", {}).get(names.INSTANCE_LABEL, "") != self._config_watcher.now.instance_id:
            raise ApiError(429, "the instanceID has changed, so it is left for another controller")
        if argo := self._left_to_argo.get(seen.metadata["namespace"]):
            raise ApiError(429, f"it waits for {argo} to stop")
        if has_run := await self._workers.has_run(uid):  # The watch may only be late with an echo of that run.
            raw = await self._api.find(seen.path)
            if raw is None or (seen := decode_workflow(raw)).metadata["uid"] != uid:
                return None
        try:
            status = parse_status(seen.status)
            if status.finished_at or "deletionTimestamp" in seen.metadata:
                return None
            # One that had begun before we started may hold locks, so it never waits.
            has_begun = (status.phase and self._workers.is_starting) or uid in self._pods.owners_at_start
            if not (has_begun or await self._log_space_queue.may_admit(seen)):
                return None
            crashes = self._workers.context.crashes
            if crashes.count(work_key(uid)) >= MAX_CRASHES:
                return self._fail(seen, status, has_run), seen
            with crashes.during(work_key(uid)):
                earlier = await self._workers.earlier_run(uid) if has_run else None
                return await self._start(seen, status, earlier), seen
        except (_CannotTakeOver, *PARSE_ERRORS) as error:
            namespace, name, version = (seen.metadata[key] for key in ("namespace", "name", "resourceVersion"))
            self._tasks.start_soon(self._leave_alone, namespace, name, version, f"{CANNOT_TAKE_OVER}{error}")
            return None

    def _fail(self, seen: WorkflowObject, status: ParsedStatus, has_run: bool) -> Worker:
        """Without reading its spec or its nodes again."""
        if has_run or status.phase:
            raise _CannotTakeOver(CRASH_LOOP_MESSAGE)
        uid, namespace, name = (seen.metadata[key] for key in ("uid", "namespace", "name"))
        created = seen.metadata["creationTimestamp"]
        return self._workers.admit(
            WorkflowAdmitted(uid, namespace, name, created, {}, Settings(), errors=(CRASH_LOOP_MESSAGE,))
        )

    async def _start(self, seen: WorkflowObject, status: ParsedStatus, earlier: State | None) -> Worker:
        try:
            status = await self._offloaded.with_nodes(seen.metadata, status)
        except RetryableError as error:
            raise ApiError(429, f"its nodes are offloaded, and {error}") from error
        workflow = await self._resolve(seen, status)
        prior_nodes = dict(_prior_nodes(status))
        if not status.phase:
            prior_nodes = left_by_retry(prior_nodes)
        outputs = status.global_outputs()
        signed_before = earlier.workflow.signing if earlier else None
        unsigned_until = 0
        if earlier and not earlier.outdated and not status.phase:
            workflow = replace(workflow, signing=signing_for(seen.metadata, signed_before, unsigned_until))
            hidden = dict(_succeeded_pods(earlier)) if status.is_abridged else {}
            return self._workers.admit_again(earlier, WorkflowRetried(workflow, hidden | prior_nodes, outputs=outputs))
        if prior_nodes or earlier or workflow.uid in self._pods.owners_at_start:
            pods = await self._pods_of(workflow)
            prior_nodes |= await answered_by_agent(self._api, workflow, status, pods)
            nodes = status.raw_nodes() if pods else {}
            restarts_pods = bool(workflow.settings.pod_restarts)
            unsynced = dict(_awaiting_outputs(nodes)) if status.phase and not workflow.controls.shutdown else {}
            check = AdoptionCheck(seen.metadata, nodes, prior_nodes | unsynced, self._pods.vacancy, restarts_pods)
            accepted = check.accepted(pods)
            prior_nodes = _with_pods(prior_nodes | {k: v for k, v in unsynced.items() if k in accepted}, accepted)
            unsigned_until = check.unsigned_until(accepted.values())
        workflow = replace(workflow, signing=signing_for(seen.metadata, signed_before, unsigned_until))
        if prior_nodes and not workflow.forbidden and (workflow.errors or status.is_abridged):
            raise _CannotTakeOver("; ".join(workflow.errors) or "its status is abridged")
        started = milliseconds(status.started_at) if status.phase else None  # A manual retry starts it anew.
        if earlier:
            return self._workers.admit_again(earlier, WorkflowRetried(workflow, prior_nodes, True, started, outputs))
        return self._workers.admit(workflow, WorkflowAdopted(started, prior_nodes, outputs) if prior_nodes else None)

    async def _resolve(self, seen: WorkflowObject, status: ParsedStatus) -> WorkflowAdmitted:
        """What the controller adds to the metadata comes first, so that the spec can read it."""
        labels, annotations = given_at_admission(seen, self._config_watcher.now.workflow_defaults)
        metadata = seen.metadata | {
            "labels": seen.metadata.get("labels", {}) | labels,
            "annotations": seen.metadata.get("annotations", {}) | annotations,
        }
        workflow = await self._resolver.resolve(metadata, seen.spec, status)
        if workflow.forbidden or any(error.startswith("spec.workflowTemplateRef") for error in workflow.errors):
            return replace(workflow, labels=seen.metadata.get("labels", {}))  # It is no run of any template.
        baseline = None
        if self._config_watcher.environment.estimates_durations and not workflow.errors:
            baseline = await self._baselines.find(workflow.namespace, labels_at_start(workflow))
        return replace(workflow, given_labels=labels, given_annotations=annotations, baseline=baseline)

    async def _pods_of(self, workflow: WorkflowAdmitted) -> list[ApiPod]:
        query = {"labelSelector": f"{names.WORKFLOW_LABEL}={workflow.name}"}
        try:
            pods = [decode_pod(raw) async for raw in Pager(self._api, pod_path(workflow.namespace), query).items()]
        except ApiError as error:
            if error.transient or error.status == 410:  # The list took too long.
                raise
            raise _CannotTakeOver(f"cannot list its pods: {error}") from error
        return pods

    @with_error_boundary
    async def _leave_alone(self, namespace: str, name: str, version: str, message: str) -> None:
        """In a task of its own, since a start waits for every admission, and a webhook may hold up this write.

        Saying the same again changes nothing, so it causes no further event.
        """
        logger.warning("%s/%s: %s", namespace, name, message)
        patch = {"metadata": {"resourceVersion": version}, "status": {"message": message}}
        backoff = Backoff()
        while True:
            try:
                await self._api.call("PATCH", workflow_path(namespace, name), patch, content_type=MERGE_PATCH)
            except ApiError as error:
                if error.transient:
                    await backoff.wait()
                    continue
            return


def _prior_nodes(status: ParsedStatus) -> Iterator[tuple[str, PriorNode]]:
    now = wall_clock()
    return ((node.name, node.prior_node(now)) for node in map(parse_node_status, status.raw_nodes().values()))


def _awaiting_outputs(nodes: dict[str, Raw]) -> Iterator[tuple[str, PriorNode]]:
    """As if they were running, so that their outputs are read with their pods."""
    for node in map(parse_node_status, nodes.values()):
        if node.awaits_outputs:
            yield node.name, replace(node.prior_node(wall_clock()), phase=Phase.RUNNING, finished=None, outputs=None)


def _with_pods(prior_nodes: dict[str, PriorNode], pods: dict[str, ApiPod]) -> dict[str, PriorNode]:
    """A status lags behind the pods, so some of them may have no node yet."""
    placeholder = PriorNode(NodeType.POD, Phase.PENDING, wall_clock())
    return prior_nodes | {
        node: replace(prior_nodes.get(node, placeholder), pod_name=pod.metadata.name, pod_uid=pod.metadata.uid)
        for node, pod in pods.items()
    }


def _succeeded_pods(state: State) -> Iterator[tuple[str, PriorNode]]:
    for node in state.nodes.values():
        if node.type is NodeType.POD and node.phase is Phase.SUCCEEDED:
            prior_node = PriorNode(
                node.type,
                node.phase,
                node.started,
                node.finished_at,
                node.message,
                node.inputs,
                node.outputs,
                node.host,
                usage=node.usage or {},
                template=node.template,
                workflow_template=node.position.workflow_template,
            )
            yield node.name, prior_node
