"""Kubernetes as the place where steps run."""

from dataclasses import replace
from typing import Any

import anyio

from controller.kube.api import Api
from controller.kube.chores import Chores
from controller.kube.guards.enforcing import Enforcer
from controller.kube.parallelism import Parallelism
from controller.kube.pod_signatures import annotations_of
from controller.kube.pods import Pods
from controller.kube.replicas.dividing import SHARD_LABEL
from controller.kube.resources.errands import Errands
from controller.kube.semaphores import semaphore_limit
from controller.kube.workflows import Workflows
from controller.model.chores import Chore
from controller.model.events import WorkflowAdmitted
from controller.model.locks import Lock
from controller.model.pods import Job
from controller.model.resources import Errand
from controller.service.runtime import Order, Publication


class KubernetesRuntime:
    """The workers need a runtime before its parts can be made, since those report to the workers."""

    api: Api
    pods: Pods
    errands: Errands
    enforcer: Enforcer
    chores: Chores
    workflows: Workflows
    parallelism: Parallelism

    def expect_pod(self, order: Order, uid: str | None) -> None:
        self.pods.expect(order, uid)

    async def create_pod(self, order: Order, job: Job) -> None:
        await self.enforcer.before_pod(order, job)
        await self.pods.create(order, job)

    async def stop_pod(self, order: Order, delete: bool) -> None:
        await self.pods.stop(order, delete)

    async def may_be_running(self, order: Order) -> bool:
        return await self.pods.may_be_running(order)

    async def release_pod(self, order: Order, delete_at: int | None) -> None:
        await self.pods.release(order, delete_at)

    async def do_chore(self, order: Order, chore: Chore) -> Any:
        self.enforcer.before_chore(order, chore)
        return await self.chores.do(order, chore)

    async def run_errand(self, order: Order, errand: Errand, logged: anyio.Event) -> None:
        await self.enforcer.before_action(order)
        await self.errands.run(order, errand, logged)

    async def limit_of(self, lock: Lock) -> int:
        return self.parallelism.limit_of(lock) if lock.is_slot else await semaphore_limit(self.api, lock)

    def is_busy(self, namespace: str) -> bool:
        return self.api.crowding.is_busy(namespace)

    async def publish(self, workflow: WorkflowAdmitted, publication: Publication) -> None:
        if SHARD_LABEL in publication.labels:  # From `workflowMetadata`. Replicas would put it right again for ever.
            publication = replace(publication, labels={k: v for k, v in publication.labels.items() if k != SHARD_LABEL})
        publication = replace(publication, annotations=publication.annotations | annotations_of(workflow))
        await self.workflows.publish(workflow, self.enforcer.marked(workflow, publication))
