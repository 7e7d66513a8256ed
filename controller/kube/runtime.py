"""Kubernetes as the place where steps run."""

from dataclasses import replace
from typing import Any

import anyio

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.shard_key import SHARD_LABEL
from tiphys.controller.kube.config.parallelism import Parallelism
from tiphys.controller.kube.guards.enforcer import Enforcer
from tiphys.controller.kube.operations.dispatch import Chores
from tiphys.controller.kube.operations.semaphore_limits import semaphore_limit
from tiphys.controller.kube.pod_spec.signatures import annotations_of
from tiphys.controller.kube.pods.effects import Pods
from tiphys.controller.kube.resources.runner import Errands
from tiphys.controller.kube.workflows.watcher import Workflows
from tiphys.controller.model.events.locks import Lock
from tiphys.controller.model.events.operations import Chore
from tiphys.controller.model.events.workflow import WorkflowAdmitted
from tiphys.controller.model.pods import Job
from tiphys.controller.model.resources import Errand
from tiphys.controller.service.runtime import Order, Publication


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
