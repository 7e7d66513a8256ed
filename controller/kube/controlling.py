"""The controller: the workers, with Kubernetes as their runtime and its watches as their source of news."""

import contextlib
import logging

import aiohttp
import anyio

from controller.kube.api import Api, connect, path_of
from controller.kube.arrivals import Arrivals, workflow_path
from controller.kube.configuration import Configuration
from controller.kube.entrypoints import Entrypoints
from controller.kube.options import Options
from controller.kube.pod_following import pod_path
from controller.kube.pods import Pods
from controller.kube.resources.errands import Errands
from controller.kube.semaphores import semaphore_limit
from controller.kube.watching import Watch
from controller.kube.workflows import Workflows
from controller.model import names
from controller.model.events import WorkflowAdmitted
from controller.model.locks import Lock
from controller.model.pods import Job
from controller.model.resources import Errand
from controller.service.runtime import Order, Publication
from controller.service.workers import open_workers
from store.reading import open_reader
from store.writing import sole_writer

# Finished work leaves the watches, and whatever has an instance id is another controller's.
_WORKFLOWS = {"labelSelector": f"{names.COMPLETED_LABEL}!=true,!{names.INSTANCE_LABEL}"}
_PODS = {"labelSelector": f"{names.COMPLETED_LABEL}=false"}

logger = logging.getLogger(__name__)


class KubernetesRuntime:
    """The workers need a runtime before its parts can be made, since those report to the workers."""

    api: Api
    pods: Pods
    errands: Errands
    workflows: Workflows

    def expect_pod(self, order: Order, uid: str | None) -> None:
        self.pods.expect(order, uid)

    async def create_pod(self, order: Order, job: Job) -> None:
        await self.pods.create(order, job)

    async def stop_pod(self, order: Order) -> None:
        await self.pods.stop(order)

    async def release_pod(self, order: Order) -> None:
        await self.pods.release(order)

    async def run_errand(self, order: Order, errand: Errand, logged: anyio.Event) -> None:
        await self.errands.run(order, errand, logged)

    async def limit_of(self, lock: Lock) -> int:
        return await semaphore_limit(self.api, lock)

    async def publish(self, workflow: WorkflowAdmitted, publication: Publication) -> None:
        await self.workflows.publish(workflow, publication)


async def control(options: Options) -> None:
    """Run until cancelled, which is safe at any moment: whatever was under way is owed again at the next start."""
    async with contextlib.AsyncExitStack() as stack:
        enter, runtime = stack.enter_async_context, KubernetesRuntime()
        cluster = await enter(connect())
        registries = await enter(aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar(), trust_env=False))
        stack.enter_context(sole_writer(options.log, names.CONTROLLER_ORIGIN))
        workers = await enter(open_workers(options.log, names.CONTROLLER_ORIGIN, runtime))
        log, tasks = await enter(open_reader(options.log)), await enter(anyio.create_task_group())

        api, configuration, caught_up = cluster.api, Configuration(options.configmap), anyio.Event()
        runtime.pods = Pods(api, tasks, log, Entrypoints(api, registries), configuration, options)
        runtime.api, runtime.errands = api, Errands(cluster)
        await workers.resume(caught_up)
        resumed = len(workers.running)
        runtime.workflows = Workflows(
            api, tasks, workers, Arrivals(api, workers, runtime.pods.follower, options.settings)
        )

        configmaps = path_of("/api/v1", "configmaps", cluster.namespace)
        for path, selectors, watcher, listed in (
            (configmaps, {"fieldSelector": f"metadata.name={options.configmap}"}, configuration, configuration.read),
            (pod_path(""), _PODS, runtime.pods.follower, runtime.pods.follower.caught_up),
            (workflow_path(), _WORKFLOWS, runtime.workflows, runtime.workflows.caught_up),
        ):
            tasks.start_soon(Watch(api, path, selectors, watcher).run)
            await listed.wait()
        caught_up.set()
        logger.info("watching Workflows; resumed %d from %s", resumed, options.log)
