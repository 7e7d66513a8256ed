"""Kubernetes as the place where steps run."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import anyio
from anyio.abc import TaskGroup

from tiphys.controller.kube.admission.baselines import Baselines
from tiphys.controller.kube.admission.intake import Intake
from tiphys.controller.kube.admission.log_space_queue import LogSpaceQueue
from tiphys.controller.kube.admission.resolve import AdmissionResolver
from tiphys.controller.kube.argo_controller.detector import ArgoDetector
from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.connect import Cluster
from tiphys.controller.kube.config.options import Options
from tiphys.controller.kube.config.parallelism import Parallelism
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.kube.database.offload import OffloadedNodes
from tiphys.controller.kube.evidence.sources import Evidence
from tiphys.controller.kube.gc.collector import GarbageCollector
from tiphys.controller.kube.guards.enforcer import Enforcer
from tiphys.controller.kube.images.entrypoints import Entrypoints
from tiphys.controller.kube.leader_election.vacancy import Vacancy
from tiphys.controller.kube.operations.dispatch import KubernetesOperations
from tiphys.controller.kube.operations.semaphore_limits import semaphore_limit
from tiphys.controller.kube.pod_spec.signatures import annotations_of
from tiphys.controller.kube.pod_spec.trace_context import trace_annotations
from tiphys.controller.kube.pods.effects import PodManager
from tiphys.controller.kube.pods.orphan_locks import OrphanLocks
from tiphys.controller.kube.pods.orphans import OrphanPods
from tiphys.controller.kube.pods.parse import ApiPod
from tiphys.controller.kube.pods.rate_limit import PodRateLimiter
from tiphys.controller.kube.resources.runner import ResourceRunner
from tiphys.controller.kube.shard_key import SHARD_LABEL
from tiphys.controller.kube.workflows.watcher import WorkflowWatcher
from tiphys.controller.model.events.locks import Lock
from tiphys.controller.model.events.operations import Operation, OperationDelayed
from tiphys.controller.model.events.workflow import WorkflowAdmitted
from tiphys.controller.model.pods import PodRequest
from tiphys.controller.model.resources import ResourceAction
from tiphys.controller.service.log.namespace_shares import LogShares
from tiphys.controller.service.runtime import EffectRequest, RetryableError, Runtime, StatusUpdate
from tiphys.controller.service.workers.pool import WorkerPool
from tiphys.store.interface import Reader


async def lock_limit(api: Api, parallelism: Parallelism, lock: Lock) -> int:
    """How many may hold a semaphore or a parallelism slot. Raises `TerminalError` or `RetryableError`."""
    return parallelism.limit_of(lock) if lock.is_slot else await semaphore_limit(api, lock)


class KubernetesRuntime:
    """The `Runtime` of one worker pool: it carries out the workers' effects, and its watchers report back to them.

    As each needs the other, the runtime makes the pool, with `new_worker_pool`, which must not call the runtime yet.
    """

    def __init__(
        self,
        tasks: TaskGroup,
        new_worker_pool: Callable[[Runtime], WorkerPool],
        *,
        cluster: Cluster,
        options: Options,
        config_watcher: ConfigWatcher,
        parallelism: Parallelism,
        entrypoints: Entrypoints,
        pod_rate_limiter: PodRateLimiter,
        baselines: Baselines,
        log: Reader,
        log_shares: LogShares,
        garbage_collector: GarbageCollector,
        vacancy: Vacancy,
        offloaded: OffloadedNodes,
        argo: ArgoDetector,
        evidence: Evidence,
    ) -> None:
        self.api = api = cluster.api
        self.workers = workers = new_worker_pool(self)
        self.enforcer = Enforcer(api, config_watcher, workers)
        self._parallelism = parallelism
        self._tracing = options.environment.tracing
        self._resource_runner = ResourceRunner(cluster, config_watcher, options)
        self._operations = KubernetesOperations(api, config_watcher, options)

        orphan_locks = OrphanLocks(api, tasks, workers)
        self._pods = PodManager(
            api,
            tasks,
            entrypoints,
            config_watcher,
            options,
            pod_rate_limiter,
            orphan_locks,
            vacancy,
            evidence,
            self._on_orphan,
        )
        self.pod_watcher = self._pods.pod_watcher

        resolver = AdmissionResolver(api, cluster.namespace, options.settings, config_watcher, parallelism)
        log_space_queue = LogSpaceQueue(api, log_shares)
        intake = Intake(
            api,
            tasks,
            workers,
            self.pod_watcher,
            resolver,
            config_watcher,
            log_space_queue,
            baselines,
            offloaded,
            argo.left_to_argo,
        )
        self.workflow_watcher = WorkflowWatcher(
            api, tasks, workers, intake, garbage_collector, orphan_locks, offloaded, argo.suspect
        )
        self._orphan_pods = OrphanPods(
            api, tasks, log, self._pods, self.workflow_watcher.settled, self._resource_runner.probes
        )

    def _on_orphan(self, pod: ApiPod) -> None:
        self._orphan_pods.handle(pod)

    def expect_pod(self, effect_request: EffectRequest, uid: str | None) -> None:
        self._pods.expect(effect_request, uid)

    async def create_pod(self, effect_request: EffectRequest, pod_request: PodRequest) -> None:
        await self.enforcer.before_pod(effect_request, pod_request)
        await self._pods.create(effect_request, pod_request)

    async def stop_pod(self, effect_request: EffectRequest, delete: bool) -> None:
        await self._pods.stop(effect_request, delete)

    async def may_be_running(self, effect_request: EffectRequest) -> bool:
        return await self._pods.may_be_running(effect_request)

    async def release_pod(self, effect_request: EffectRequest, delete_at: int | None) -> None:
        await self._pods.release(effect_request, delete_at)

    async def do_operation(self, effect_request: EffectRequest, operation: Operation) -> Any:
        self.enforcer.before_operation(effect_request, operation)
        try:
            return await self._operations.do(effect_request, operation)
        except RetryableError as failure:
            effect_request.submit(OperationDelayed(effect_request.node, effect_request.request, str(failure)))
            raise

    async def run_resource_action(
        self, effect_request: EffectRequest, resource_action: ResourceAction, logged: anyio.Event
    ) -> None:
        await self.enforcer.before_action(effect_request)
        await self._resource_runner.run(effect_request, resource_action, logged)

    async def limit_of(self, lock: Lock) -> int:
        return await lock_limit(self.api, self._parallelism, lock)

    def is_busy(self, namespace: str) -> bool:
        return self.api.backpressure.is_busy(namespace)

    async def publish(self, workflow: WorkflowAdmitted, status_update: StatusUpdate) -> None:
        # `workflowMetadata` may set the shard label, and replicas would then correct it for ever.
        if SHARD_LABEL in status_update.labels:
            labels = {key: value for key, value in status_update.labels.items() if key != SHARD_LABEL}
            status_update = replace(status_update, labels=labels)
        ours = annotations_of(workflow) | trace_annotations(workflow, self._tracing)
        status_update = replace(status_update, annotations=status_update.annotations | ours)
        await self.workflow_watcher.publish(workflow, self.enforcer.marked(workflow, status_update))
