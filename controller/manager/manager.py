"""What one process has once, whether it is the sole controller or a replica."""

import anyio
from anyio.abc import TaskGroup

from tiphys.controller.kube.client.connect import Cluster
from tiphys.controller.kube.client.objects import config_map_path, workflow_path
from tiphys.controller.kube.client.watch import Watch
from tiphys.controller.kube.config.options import Options
from tiphys.controller.kube.config.parallelism import Parallelism
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.kube.cron.watcher import CronWorkflowWatcher
from tiphys.controller.kube.gc.artifact_gc_on_delete import ArtifactFinalizer
from tiphys.controller.kube.gc.collector import GarbageCollector
from tiphys.controller.kube.guards.managed_namespace import namespace_to_watch
from tiphys.controller.kube.images.entrypoints import Entrypoints
from tiphys.controller.kube.leader_election.vacancy import Vacancy
from tiphys.controller.kube.log_context import LogContextListener
from tiphys.controller.kube.pods.rate_limit import PodRateLimiter
from tiphys.controller.kube.workflows.event_recorder import EventRecorder
from tiphys.controller.kube.workflows.finished_counter import count_finished
from tiphys.controller.manager.healthz import Health
from tiphys.controller.manager.metrics_server import MetricsServer
from tiphys.controller.service.isolation.crash_loop import CrashCounter
from tiphys.controller.service.isolation.guarded_replay import GuardedReplay
from tiphys.controller.service.isolation.memory_budget import MemoryBudget
from tiphys.controller.service.listener import Listeners
from tiphys.controller.service.log.namespace_shares import LogShares
from tiphys.controller.service.metrics.listener import MetricsListener
from tiphys.store.capabilities import ConfigCopy
from tiphys.store.interface import Reader, Writer


class Manager:
    def __init__(
        self, options: Options, cluster: Cluster, entrypoints: Entrypoints, log: Reader, health: Health
    ) -> None:
        self.options, self.cluster, self.entrypoints, self.log, self.health = options, cluster, entrypoints, log, health
        self.namespace = options.serving.watched_namespace(cluster.namespace)
        self.config_watcher = ConfigWatcher(options.configmap, options.environment, self.namespace)
        self.parallelism, self.pace = Parallelism(self.config_watcher), PodRateLimiter()
        self.memory, self.crashes = MemoryBudget(options.memory_limit), CrashCounter()
        self.shares = health.shares = LogShares(options.serving.log, log, options.serving.retention)
        self.vacancy = Vacancy()
        self.meter = MetricsListener(options.serving.log)
        self.announcer = EventRecorder(cluster.idle_api, self.config_watcher, cluster.api.backpressure)
        self.listener = Listeners(LogContextListener(), self.meter, self.announcer)

    async def set_up(self, tasks: TaskGroup, copy: ConfigCopy) -> None:
        api, name = self.cluster.api, self.options.configmap
        configmaps = config_map_path(self.cluster.namespace)
        self.health.waits_for = f"a good ConfigMap {name}"
        await self.config_watcher.keep_copy_in(copy)
        tasks.start_soon(self.config_watcher.retry_saves)
        tasks.start_soon(Watch(api, configmaps, {"fieldSelector": f"metadata.name={name}"}, self.config_watcher).run)
        tasks.start_soon(self.parallelism.watch_namespace_labels, api)
        await self.config_watcher.read.wait()
        self.namespace = self.namespace or await namespace_to_watch(self.log, self.config_watcher)
        await self.parallelism.caught_up.wait()
        tasks.start_soon(self.announcer.run)
        tasks.start_soon(self._serve_metrics)

    async def _serve_metrics(self) -> None:
        server = MetricsServer(self.meter, self.options.metrics_port)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(server.run)
            while True:
                server.configure(self.config_watcher.now.metrics_config)
                await self.config_watcher.replaced.wait()

    def stand_by(self, reason: str) -> None:
        """A standby has started, or its start-up probe would have it killed."""
        self.health.started, self.health.waits_for = True, reason

    def lease_fault(self) -> str:
        return "" if self.cluster.gate.may_write else "the Lease could not be renewed"

    def new_garbage_collector(self) -> GarbageCollector:
        api, config_watcher = self.cluster.api, self.config_watcher
        log = GuardedReplay(self.log, self.memory, self.crashes)
        return GarbageCollector(api, ArtifactFinalizer(api, log, config_watcher, self.options), config_watcher)

    async def tidy(self, garbage_collector: GarbageCollector, selector: str) -> None:
        """Count the finished Workflows that are selected, and delete them and their pods when they are due."""
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(garbage_collector.run)
            tasks.start_soon(garbage_collector.watch_pods, self.namespace, selector)
            await count_finished(
                self.cluster.api, workflow_path(self.namespace), selector, self.meter, garbage_collector.finished
            )

    def start_crons(self, tasks: TaskGroup, instance: str, writer: Writer, grace: int = 0) -> None:
        settings, limit = self.options.settings, self.options.memory_limit
        crons = CronWorkflowWatcher(
            self.cluster.api, tasks, self.log, writer, settings, self.config_watcher, grace, limit
        )
        tasks.start_soon(crons.run, self.namespace, instance)
