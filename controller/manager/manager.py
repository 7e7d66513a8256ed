"""What one process has once, whether it is the sole controller or a replica."""

import contextlib
from collections import Counter
from collections.abc import AsyncIterator
from functools import partial

import anyio
from anyio.abc import TaskGroup

from tiphys.controller.kube.admission.baselines import Baselines
from tiphys.controller.kube.argo_controller.detector import ArgoDetector
from tiphys.controller.kube.client.connect import Cluster
from tiphys.controller.kube.client.objects import config_map_path, decode_identity, workflow_path
from tiphys.controller.kube.client.paging import Pager
from tiphys.controller.kube.client.watch import Watch
from tiphys.controller.kube.config.options import DEFAULT_CONFIGMAP, Options
from tiphys.controller.kube.config.parallelism import Parallelism
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.kube.cron.watcher import CronWorkflowWatcher
from tiphys.controller.kube.database.archiver import Archiver
from tiphys.controller.kube.database.connections import Databases
from tiphys.controller.kube.database.housekeeping import keep_house
from tiphys.controller.kube.database.locks import DatabaseLocks
from tiphys.controller.kube.database.offload import OffloadedNodes
from tiphys.controller.kube.evidence.namespace_ages import note_namespace_ages
from tiphys.controller.kube.evidence.sources import Evidence
from tiphys.controller.kube.gc.artifact_gc_on_delete import ArtifactFinalizer
from tiphys.controller.kube.gc.collector import GarbageCollector
from tiphys.controller.kube.gc.retention_policy import run_retention_policy
from tiphys.controller.kube.guards.managed_namespace import namespace_to_watch
from tiphys.controller.kube.images.entrypoints import Entrypoints
from tiphys.controller.kube.log_context import LogContextListener
from tiphys.controller.kube.pods.rate_limit import PodRateLimiter
from tiphys.controller.kube.runtime import lock_limit
from tiphys.controller.kube.workflows.event_recorder import EventRecorder
from tiphys.controller.kube.workflows.finished_counter import count_finished
from tiphys.controller.manager.healthz import Check, Health, oldest_observations
from tiphys.controller.manager.metrics_server import MetricsServer
from tiphys.controller.model.names import CONTROLLER_ORIGIN
from tiphys.controller.model.times import SECOND
from tiphys.controller.service.isolation.crash_loop import CrashCounter
from tiphys.controller.service.isolation.memory_budget import MemoryBudget
from tiphys.controller.service.isolation.replay import GuardedReplay
from tiphys.controller.service.listener import Listeners
from tiphys.controller.service.lock_manager import LockManager
from tiphys.controller.service.log.namespace_shares import LogShares
from tiphys.controller.service.workflow_metrics.gauges import GaugeSources
from tiphys.controller.service.workflow_metrics.listener import MetricsListener
from tiphys.controller.tracing.run import export_traces
from tiphys.store.capabilities import ConfigCopy
from tiphys.store.interface import Reader, Writer

# A new leader starts the cron runs that fell due this recently, as they did while its predecessor was stopping.
CRON_GRACE = 60 * SECOND
_HELM_SUFFIX = f"-{DEFAULT_CONFIGMAP}"


class Manager:
    """Holds the clients, the configuration and the budgets that all workers share, for as long as the log is open.

    `start` must return before anything else is called: only then are the ConfigMap, `namespace` and `baselines` there.
    """

    def __init__(
        self,
        options: Options,
        cluster: Cluster,
        entrypoints: Entrypoints,
        log: Reader,
        health: Health,
        crashes: CrashCounter,
    ) -> None:
        self.options = options
        self.cluster = cluster
        self.entrypoints = entrypoints
        self.log = log
        self.health = health
        self.crashes = crashes
        self.namespace = options.serving.watched_namespace(cluster.namespace)  # Empty for every namespace.
        self.config_watcher = ConfigWatcher(
            options.configmap, options.environment, self.namespace, self._why_configmap_is_needed
        )
        self.databases = Databases(cluster.api, cluster.namespace, self.config_watcher)
        self.offloaded = OffloadedNodes(cluster.api, self.databases, self.config_watcher)
        self.parallelism = Parallelism(self.config_watcher)
        self.evidence = Evidence(cluster.api)
        self.pod_rate_limiter = PodRateLimiter()
        self.memory = MemoryBudget(options.memory_limit)
        self.shares = LogShares(options.serving.log, log, options.serving.retention)
        self.gauge_sources = GaugeSources()
        self.metrics_listener = MetricsListener(options.serving.log, self.gauge_sources)
        self.event_recorder = EventRecorder(cluster.idle_api, self.config_watcher, cluster.api.backpressure)
        self.listener = Listeners(LogContextListener(), self.metrics_listener, self.event_recorder)

    async def start(self, tasks: TaskGroup, copy: ConfigCopy) -> None:
        """Start what a standby runs too, and return once the configuration has been read."""
        api = self.cluster.api
        name = self.options.configmap
        configmaps = config_map_path(self.cluster.namespace)
        self.health.waits_for = f"a good ConfigMap {name}"
        await self.config_watcher.keep_copy_in(copy)
        tasks.start_soon(self.config_watcher.retry_saves)
        tasks.start_soon(Watch(api, configmaps, {"fieldSelector": f"metadata.name={name}"}, self.config_watcher).run)
        tasks.start_soon(self.parallelism.watch_namespace_labels, api)
        await self.config_watcher.read.wait()
        self.namespace = self.namespace or await namespace_to_watch(self.log, self.config_watcher)
        self.baselines = Baselines(api, tasks, self.namespace, self.databases)
        tasks.start_soon(self.databases.run)
        tasks.start_soon(self.evidence.warnings.run, self.namespace)
        await self.parallelism.caught_up.wait()
        tasks.start_soon(self.event_recorder.run)
        tasks.start_soon(self._serve_metrics)

    async def _why_configmap_is_needed(self) -> str:
        """Argo's Helm chart puts the release's name before the usual one. Raises `ApiError`."""
        reason = "--configmap names it" if self.options.is_configmap_named else ""
        if not reason:
            pager = Pager(self.cluster.api, config_map_path(self.cluster.namespace), {}, only_metadata=True)
            names = [name async for raw in pager.items() if (name := decode_identity(raw).name).endswith(_HELM_SUFFIX)]
            reason = f"{names[0]} looks like Argo's settings: name it with --configmap" if names else ""
        if reason:
            self.health.report_waiting(f"the ConfigMap {self.options.configmap}, since {reason}")
        return reason

    @contextlib.asynccontextmanager
    async def argo_detector(self, instance: str) -> AsyncIterator[ArgoDetector]:
        async with anyio.create_task_group() as tasks:
            yield ArgoDetector(self.cluster.lease_api, tasks, self.cluster.namespace, self.namespace, instance)
            tasks.cancel_scope.cancel()

    async def _serve_metrics(self) -> None:
        server = MetricsServer(self.metrics_listener, self.options.metrics_port)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(server.run)
            while True:
                server.configure(self.config_watcher.now.metrics_config)
                await self.config_watcher.replaced.wait()

    def mark_ready(self, checks: list[Check]) -> None:
        """From now on the probes depend on the Lease, on `checks`, and on every worker's making progress."""
        self.health.mark_ready([self._lease_fault, *checks], self._pending_work)

    def _lease_fault(self) -> str:
        return "" if self.cluster.gate.may_write else "the Lease could not be renewed"

    def _pending_work(self) -> dict[str, object]:
        if self.shares.waits_for_room:  # A restart would not cure that.
            return {}
        pools = self.gauge_sources.worker_pools
        return oldest_observations(worker for pool in pools for worker in pool.running.values())

    def new_lock_manager(self, tasks: TaskGroup) -> DatabaseLocks:
        own = LockManager(tasks, partial(lock_limit, self.cluster.api, self.parallelism))
        locks = DatabaseLocks(own, self.databases, self.config_watcher)
        tasks.start_soon(locks.run)
        return locks

    def new_garbage_collector(self) -> GarbageCollector:
        api = self.cluster.api
        replay = GuardedReplay(self.log, self.memory, self.crashes)
        finalizer = ArtifactFinalizer(api, replay, self.offloaded, self.config_watcher, self.options)
        archiver = Archiver(api, self.databases, self.offloaded, replay, self.config_watcher)
        return GarbageCollector(api, finalizer, archiver, self.config_watcher)

    async def collect_garbage(self, garbage_collector: GarbageCollector, selector: str) -> None:
        """Count the finished Workflows that are selected, archive them, and delete them and their pods when due."""
        api, path = self.cluster.api, workflow_path(self.namespace)
        counts = Counter[str]()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(garbage_collector.run)
            tasks.start_soon(garbage_collector.watch_pods, self.namespace, selector)
            with self.gauge_sources.finished_counts.including(counts):
                while True:  # Those that have waited for an archive are seen again when there is one.
                    async with anyio.create_task_group() as watch:
                        watch.start_soon(count_finished, api, path, selector, counts, garbage_collector.finished)
                        await self.config_watcher.until_changed(lambda config: config.persistence)
                        watch.cancel_scope.cancel()

    def start_leading(self, tasks: TaskGroup, instance: str, writer: Writer, grace: int) -> None:
        """What only one replica does."""
        tasks.start_soon(run_retention_policy, self.cluster.api, self.config_watcher, self.namespace, instance)
        tasks.start_soon(keep_house, self.databases, self.offloaded, self.config_watcher, self.namespace, instance)
        log, tracing = self.options.serving.log, self.options.environment.tracing
        tasks.start_soon(note_namespace_ages, self.cluster.api, writer, self.namespace)
        tasks.start_soon(export_traces, log, tracing, CONTROLLER_ORIGIN, self.memory, self.crashes)
        self.start_crons(tasks, instance, writer, grace)

    def start_crons(self, tasks: TaskGroup, instance: str, writer: Writer, grace: int) -> None:
        """A run that fell due up to `grace` milliseconds ago is not missed."""
        options = self.options
        watcher = CronWorkflowWatcher(
            self.cluster.api,
            tasks,
            self.log,
            writer,
            options.settings,
            self.config_watcher,
            grace,
            options.memory_limit,
        )
        tasks.start_soon(watcher.run, self.namespace, instance)
