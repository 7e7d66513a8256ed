"""The controller: the workers, with Kubernetes as their runtime and its watches as their source of news."""

import contextlib
import logging
from functools import partial
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from tiphys.controller.kube.client.api import Cluster, connect
from tiphys.controller.kube.config.options import Options
from tiphys.controller.kube.images.allowed_addresses import registry_access
from tiphys.controller.kube.images.entrypoints import Entrypoints
from tiphys.controller.kube.leader_election.lease import Lease
from tiphys.controller.manager.healthz import Health, inboxes
from tiphys.controller.manager.instance_id import instance_to_serve, selector_for, until_superseded
from tiphys.controller.manager.manager import Station
from tiphys.controller.manager.wiring import catch_up, runtime_at
from tiphys.controller.model import names
from tiphys.controller.service.isolation.crash_loop import Crashes, open_crashes
from tiphys.controller.service.log.damage import count_damage
from tiphys.controller.service.log.recovery import recovering
from tiphys.controller.service.log.retention import retain
from tiphys.controller.service.metrics import kubernetes as metrics
from tiphys.controller.service.workers.pool import open_workers
from tiphys.store.config_copy import FileConfigCopy
from tiphys.store.inspecting import refuse_streams_of
from tiphys.store.sqlite.identity import identity_of
from tiphys.store.sqlite.reader import open_reader
from tiphys.store.sqlite.writer import sole_writer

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
            from tiphys.controller.manager.sharding.replica import control_with_others  # asyncpg is an extra.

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
