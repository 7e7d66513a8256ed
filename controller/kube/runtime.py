"""Kubernetes as the place where steps run."""

from dataclasses import replace
from typing import Any

import anyio

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.config.parallelism import Parallelism
from tiphys.controller.kube.guards.enforcer import Enforcer
from tiphys.controller.kube.operations.dispatch import KubernetesOperations
from tiphys.controller.kube.operations.semaphore_limits import semaphore_limit
from tiphys.controller.kube.pod_spec.signatures import annotations_of
from tiphys.controller.kube.pods.effects import PodManager
from tiphys.controller.kube.resources.runner import ResourceRunner
from tiphys.controller.kube.shard_key import SHARD_LABEL
from tiphys.controller.kube.workflows.watcher import WorkflowWatcher
from tiphys.controller.model.events.locks import Lock
from tiphys.controller.model.events.operations import Operation
from tiphys.controller.model.events.workflow import WorkflowAdmitted
from tiphys.controller.model.pods import PodRequest
from tiphys.controller.model.resources import ResourceAction
from tiphys.controller.service.runtime import EffectRequest, StatusUpdate


class KubernetesRuntime:
    """The workers need a runtime before its parts can be made, since those report to the workers."""

    api: Api
    pods: PodManager
    resource_runner: ResourceRunner
    enforcer: Enforcer
    operations: KubernetesOperations
    workflows: WorkflowWatcher
    parallelism: Parallelism

    def expect_pod(self, effect_request: EffectRequest, uid: str | None) -> None:
        self.pods.expect(effect_request, uid)

    async def create_pod(self, effect_request: EffectRequest, pod_request: PodRequest) -> None:
        await self.enforcer.before_pod(effect_request, pod_request)
        await self.pods.create(effect_request, pod_request)

    async def stop_pod(self, effect_request: EffectRequest, delete: bool) -> None:
        await self.pods.stop(effect_request, delete)

    async def may_be_running(self, effect_request: EffectRequest) -> bool:
        return await self.pods.may_be_running(effect_request)

    async def release_pod(self, effect_request: EffectRequest, delete_at: int | None) -> None:
        await self.pods.release(effect_request, delete_at)

    async def do_operation(self, effect_request: EffectRequest, operation: Operation) -> Any:
        self.enforcer.before_operation(effect_request, operation)
        return await self.operations.do(effect_request, operation)

    async def run_resource_action(
        self, effect_request: EffectRequest, resource_action: ResourceAction, logged: anyio.Event
    ) -> None:
        await self.enforcer.before_action(effect_request)
        await self.resource_runner.run(effect_request, resource_action, logged)

    async def limit_of(self, lock: Lock) -> int:
        return self.parallelism.limit_of(lock) if lock.is_slot else await semaphore_limit(self.api, lock)

    def is_busy(self, namespace: str) -> bool:
        return self.api.backpressure.is_busy(namespace)

    async def publish(self, workflow: WorkflowAdmitted, status_update: StatusUpdate) -> None:
        # `workflowMetadata` may set the shard label, and replicas would then correct it for ever.
        if SHARD_LABEL in status_update.labels:
            labels = {key: value for key, value in status_update.labels.items() if key != SHARD_LABEL}
            status_update = replace(status_update, labels=labels)
        status_update = replace(status_update, annotations=status_update.annotations | annotations_of(workflow))
        await self.workflows.publish(workflow, self.enforcer.marked(workflow, status_update))
