"""The controller: the workers, with Kubernetes as their runtime and its watches as their source of news."""

import contextlib
import logging

import aiohttp
import anyio
from anyio.abc import TaskGroup

from controller.kube.admitting import Admissions
from controller.kube.announcing import Announcer
from controller.kube.api import Cluster, connect
from controller.kube.arrivals import Arrivals, workflow_path
from controller.kube.census import count_finished
from controller.kube.chores import Chores
from controller.kube.config_maps import config_map_path
from controller.kube.configuration import Configuration
from controller.kube.cron import Crons
from controller.kube.entrypoints import Entrypoints
from controller.kube.health import Check, Health, inboxes
from controller.kube.instances import instance_to_serve, selector_for, until_superseded
from controller.kube.janitor import Janitor
from controller.kube.lease import Lease, identity_of
from controller.kube.metrics_server import MetricsServer
from controller.kube.options import Options
from controller.kube.pacing import Pace
from controller.kube.parallelism import Parallelism
from controller.kube.pod_following import pod_path
from controller.kube.pods import Pods
from controller.kube.reclaiming import Reclaimer
from controller.kube.resources.errands import Errands
from controller.kube.runtime import KubernetesRuntime
from controller.kube.strays import Strays
from controller.kube.subjects import ResumedSubjects, subject
from controller.kube.watching import Watch
from controller.kube.workflows import Workflows
from controller.model import names
from controller.service.listening import Listeners
from controller.service.metrics import kubernetes as metrics
from controller.service.metrics.metering import Meter
from controller.service.retention import retain
from controller.service.workers import Workers, open_workers
from store.connecting import for_reading
from store.inspecting import refuse_streams_of
from store.reading import SqliteReader
from store.writing import sole_writer

logger = logging.getLogger(__name__)


async def control(options: Options) -> None:
    """Run until cancelled, which is safe at any moment: whatever was under way is owed again at the next start."""
    async with contextlib.AsyncExitStack() as stack:
        enter, path = stack.enter_async_context, options.serving.log
        cluster = await enter(connect(options.qps, options.burst))
        registries = await enter(aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar(), trust_env=False))
        stack.enter_context(sole_writer(path, names.CONTROLLER_ORIGIN))
        health, tasks = Health(path), await enter(anyio.create_task_group())
        await tasks.start(health.serve, options.serving.health_port)
        async with health.open_log():  # A standby, too, should find out now that its log is unusable.
            await refuse_streams_of(path, names.RECORDER_ORIGIN)
            async with for_reading(path) as connection:
                log = SqliteReader(connection, path)
                await _Controller(options, cluster, Entrypoints(cluster.api, registries), log, health).run(tasks)


class _Controller:
    def __init__(
        self, options: Options, cluster: Cluster, entrypoints: Entrypoints, log: SqliteReader, health: Health
    ) -> None:
        self._options, self._cluster, self._entrypoints = options, cluster, entrypoints
        self._log, self._health, self._path = log, health, options.serving.log
        self._configuration = Configuration(options.configmap, self._path)
        self._parallelism = Parallelism(self._configuration)
        self._announcer = Announcer(cluster.idle_api, self._configuration)
        self._meter = Meter(self._path)

    async def run(self, tasks: TaskGroup) -> None:
        api, name = self._cluster.api, self._options.configmap
        configmaps = config_map_path(self._cluster.namespace)
        self._health.waits_for = f"a good ConfigMap {name}"
        tasks.start_soon(Watch(api, configmaps, {"fieldSelector": f"metadata.name={name}"}, self._configuration).run)
        tasks.start_soon(self._parallelism.follow_labels, api)
        await self._configuration.read.wait()
        await self._parallelism.caught_up.wait()
        tasks.start_soon(self._announcer.run)
        tasks.start_soon(self._serve_metrics)
        tasks.start_soon(retain, self._path, self._options.serving.retention)
        while True:
            await self._serve(await instance_to_serve(self._log, self._configuration))

    async def _serve_metrics(self) -> None:
        server = MetricsServer(self._meter, self._options.metrics_port)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(server.run)
            while True:
                server.configure(self._configuration.now.metrics_config)
                await self._configuration.replaced.wait()

    async def _serve(self, instance: str) -> None:
        """Until the ConfigMap names another instance."""
        async with contextlib.AsyncExitStack() as stack:
            enter, runtime, cluster = stack.enter_async_context, KubernetesRuntime(), self._cluster
            metrics.set_leader(False)
            identity, lease = identity_of(self._path), None
            if self._options.leader_election:
                lease = Lease(
                    cluster.lease_api, cluster.traffic, cluster.namespace, instance, identity, self._log.progress
                )
                await enter(lease.held(self._stand_by))
            metrics.set_leader(True)
            self._health.waits_for = "the log's workflows, and the first lists"
            listener = Listeners(ResumedSubjects(), self._meter, self._announcer)
            workers = await enter(open_workers(self._path, names.CONTROLLER_ORIGIN, runtime, listener=listener))
            if lease and not lease.log_is_current:
                if count := await workers.let_go():
                    logger.warning("the log is out of date, so its %d unfinished workflows are adopted anew", count)
                await lease.vouch()
            self._meter.workers, tasks = workers, await enter(anyio.create_task_group())
            watches = await self._catch_up(instance, runtime, workers, tasks)
            self._health.at_work([self._lease_fault, *watches], lambda: dict(inboxes(workers.running.values())))
            await until_superseded(instance, self._configuration, workers)
            tasks.cancel_scope.cancel()

    def _stand_by(self, reason: str) -> None:
        """A standby has started, or its start-up probe would have it killed."""
        self._health.started, self._health.waits_for = True, reason

    def _lease_fault(self) -> str:
        return "" if self._cluster.traffic.may_write else "the Lease could not be renewed"

    async def _catch_up(
        self, instance: str, runtime: KubernetesRuntime, workers: Workers, tasks: TaskGroup
    ) -> list[Check]:
        api, options, configuration, caught_up = self._cluster.api, self._options, self._configuration, anyio.Event()
        runtime.chores = Chores(api, configuration, options)
        runtime.pods = Pods(
            api, tasks, Strays(tasks, self._log, runtime).seen, self._entrypoints, configuration, options, Pace()
        )
        runtime.api, runtime.errands, runtime.parallelism = api, Errands(self._cluster), self._parallelism
        await workers.resume(caught_up)
        subject.set(None)
        follower, resumed = runtime.pods.follower, len(workers.running)
        admissions = Admissions(api, self._cluster.namespace, options.settings, configuration, self._parallelism)
        janitor = Janitor(api, Reclaimer(api, workers, configuration, options))
        arrivals = Arrivals(api, workers, follower, admissions, configuration)
        runtime.workflows = Workflows(api, tasks, workers, arrivals, janitor)

        namespace, faults = options.serving.watched_namespace(self._cluster.namespace), list[Check]()
        for path, unfinished, watcher, listed in (
            (pod_path(namespace), "=false", follower, follower.caught_up),
            (workflow_path(namespace), "!=true", runtime.workflows, runtime.workflows.caught_up),
        ):
            selector = f"{names.COMPLETED_LABEL}{unfinished},{selector_for(instance)}"
            tasks.start_soon((watch := Watch(api, path, {"labelSelector": selector}, watcher)).run)
            faults.append(watch.fault)
            await listed.wait()
        caught_up.set()
        tasks.start_soon(janitor.run, namespace, ours := selector_for(instance))
        tasks.start_soon(count_finished, api, workflow_path(namespace), ours, self._meter, janitor.finished)
        crons = Crons(api, tasks, self._log, workers.writer, options.settings, configuration)
        tasks.start_soon(crons.run, namespace, instance)
        logger.info(
            "watching the Workflows of %s; resumed %d from %s", namespace or "every namespace", resumed, self._path
        )
        return faults
