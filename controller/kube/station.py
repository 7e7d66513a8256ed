"""What one process has once, whether it is the sole controller or a replica."""

import anyio
from anyio.abc import TaskGroup

from controller.kube.announcing import Announcer
from controller.kube.api import Cluster
from controller.kube.arrivals import workflow_path
from controller.kube.census import count_finished
from controller.kube.config_maps import config_map_path
from controller.kube.configuration import Configuration
from controller.kube.cron import Crons
from controller.kube.entrypoints import Entrypoints
from controller.kube.health import Health
from controller.kube.instances import selector_for
from controller.kube.janitor import Janitor
from controller.kube.metrics_server import MetricsServer
from controller.kube.options import Options
from controller.kube.pacing import Pace
from controller.kube.parallelism import Parallelism
from controller.kube.reclaiming import Reclaimer
from controller.kube.subjects import ResumedSubjects
from controller.kube.watching import Watch
from controller.service.listening import Listeners
from controller.service.metrics.metering import Meter
from store.reading import Reader
from store.writing import Writer


class Station:
    def __init__(
        self, options: Options, cluster: Cluster, entrypoints: Entrypoints, log: Reader, health: Health
    ) -> None:
        self.options, self.cluster, self.entrypoints, self.log, self.health = options, cluster, entrypoints, log, health
        self.namespace = options.serving.watched_namespace(cluster.namespace)
        self.configuration = Configuration(options.configmap, options.serving.log)
        self.parallelism, self.pace = Parallelism(self.configuration), Pace()
        self.meter, self._announcer = Meter(options.serving.log), Announcer(cluster.idle_api, self.configuration)
        self.listener = Listeners(ResumedSubjects(), self.meter, self._announcer)

    async def set_up(self, tasks: TaskGroup) -> None:
        api, name = self.cluster.api, self.options.configmap
        configmaps = config_map_path(self.cluster.namespace)
        self.health.waits_for = f"a good ConfigMap {name}"
        tasks.start_soon(Watch(api, configmaps, {"fieldSelector": f"metadata.name={name}"}, self.configuration).run)
        tasks.start_soon(self.parallelism.follow_labels, api)
        await self.configuration.read.wait()
        await self.parallelism.caught_up.wait()
        tasks.start_soon(self._announcer.run)
        tasks.start_soon(self._serve_metrics)

    async def _serve_metrics(self) -> None:
        server = MetricsServer(self.meter, self.options.metrics_port)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(server.run)
            while True:
                server.configure(self.configuration.now.metrics_config)
                await self.configuration.replaced.wait()

    def stand_by(self, reason: str) -> None:
        """A standby has started, or its start-up probe would have it killed."""
        self.health.started, self.health.waits_for = True, reason

    def lease_fault(self) -> str:
        return "" if self.cluster.traffic.may_write else "the Lease could not be renewed"

    def new_janitor(self) -> Janitor:
        return Janitor(self.cluster.api, Reclaimer(self.cluster.api, self.log, self.configuration, self.options))

    def start_leading(
        self, tasks: TaskGroup, instance: str, janitor: Janitor, writer: Writer, cron_grace: int = 0
    ) -> None:
        """What is done once for all workflows: deleting and counting the finished ones, and cron."""
        api, ours = self.cluster.api, selector_for(instance)
        tasks.start_soon(janitor.follow_pods, self.namespace, ours)
        tasks.start_soon(count_finished, api, workflow_path(self.namespace), ours, self.meter, janitor.finished)
        crons = Crons(api, tasks, self.log, writer, self.options.settings, self.configuration, cron_grace)
        tasks.start_soon(crons.run, self.namespace, instance)
