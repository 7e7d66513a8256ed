"""The controller: the workers, with Kubernetes as their runtime and its watches as their source of news."""

import contextlib
import logging
from functools import partial
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from controller.kube.api import Cluster, connect
from controller.kube.entrypoints import Entrypoints
from controller.kube.health import Health, inboxes
from controller.kube.instances import instance_to_serve, selector_for, until_superseded
from controller.kube.lease import Lease
from controller.kube.options import Options
from controller.kube.registry_access import registry_access
from controller.kube.share import catch_up, runtime_at
from controller.kube.station import Station
from controller.model import names
from controller.service.crashes import Crashes, open_crashes
from controller.service.log_damage import count_damage
from controller.service.log_recovery import recovering
from controller.service.metrics import kubernetes as metrics
from controller.service.retention import retain
from controller.service.workers import open_workers
from store.config_copy import FileConfigCopy
from store.identity import identity_of
from store.inspecting import refuse_streams_of
from store.reading import open_reader
from store.writing import sole_writer

logger = logging.getLogger(__name__)


async def control(options: Options) -> None:
    """Run until cancelled, which is safe at any moment: whatever was under way is owed again at the next start."""
    async with contextlib.AsyncExitStack() as stack:
        enter, log = stack.enter_async_context, options.serving.log
        cluster = await enter(connect(options.qps, options.burst))
        registries = await enter(registry_access(options.allowed_registries))
        if isinstance(log, Path):
            stack.enter_context(sole_writer(log, names.CONTROLLER_ORIGIN))
        health, tasks = Health(log), await enter(anyio.create_task_group())
        await tasks.start(health.serve, options.serving.health_port)
        crashes = stack.enter_context(open_crashes(str(log.resolve() if isinstance(log, Path) else log)))
        entrypoints = Entrypoints(cluster.api, registries)
        await recovering(log, partial(_control, options, cluster, entrypoints, health, crashes))


async def _control(
    options: Options, cluster: Cluster, entrypoints: Entrypoints, health: Health, crashes: Crashes
) -> None:
    """For as long as the log is open. A standby, too, should find out now that its log is unusable."""
    log = options.serving.log
    async with (
        health.open_log(options.serving.retention) as writer,
        open_reader(log, patient=options.is_replica) as reader,
        anyio.create_task_group() as tasks,
    ):
        await refuse_streams_of(log, names.RECORDER_ORIGIN)
        station = Station(options, cluster, entrypoints, reader, health)
        station.crashes = crashes
        tasks.start_soon(count_damage, reader)
        if isinstance(log, Path):
            await control_alone(station, log, tasks)
        else:
            from controller.kube.replicas.replica import control_with_others  # asyncpg is an extra.

            await control_with_others(station, log, writer, tasks)


async def control_alone(station: Station, log: Path, tasks: TaskGroup) -> None:
    await station.set_up(tasks, FileConfigCopy(log))
    tasks.start_soon(retain, log, station.options.serving.retention, station.shares)
    while True:
        await _serve(station, log, await instance_to_serve(station.log, station.configuration, station.crashes))


async def _serve(station: Station, log: Path, instance: str) -> None:
    """Until the ConfigMap names another instance."""
    async with contextlib.AsyncExitStack() as stack:
        enter, runtime, cluster = stack.enter_async_context, runtime_at(station), station.cluster
        metrics.set_leader(False)
        identity, lease = identity_of(log), None
        if station.options.leader_election:
            lease = Lease(
                cluster.lease_api, cluster.traffic, cluster.namespace, instance, identity, station.log.progress
            )
            await enter(lease.held(station.stand_by))
            station.vacancy = lease.vacancy
        metrics.set_leader(True)
        station.health.waits_for = "the log's workflows, and the first lists"
        workers = await enter(
            open_workers(
                *(log, names.CONTROLLER_ORIGIN, runtime),
                listener=station.listener,
                memory=station.memory,
                crashes=station.crashes,
                shares=station.shares,
            )
        )
        if lease and not lease.log_is_current:
            if count := await workers.let_go():
                logger.warning("the log is out of date, so its %d unfinished workflows are adopted anew", count)
            await lease.vouch()
        station.meter.workers, tasks, janitor = workers, await enter(anyio.create_task_group()), station.new_janitor()
        watches = await catch_up(station, runtime, workers, janitor, tasks, selector_for(instance))
        tasks.start_soon(station.tidy, janitor, selector_for(instance))
        station.start_crons(tasks, instance, workers.writer)
        where = station.namespace or "every namespace"
        logger.info("watching the Workflows of %s; %d are running, in %s", where, len(workers.running), log)
        station.health.at_work([station.lease_fault, *watches], lambda: dict(inboxes(workers.running.values())))
        await until_superseded(instance, station.configuration, workers)
        tasks.cancel_scope.cancel()
