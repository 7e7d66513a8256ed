"""The controller: the workers, with Kubernetes as their runtime and its watches as their source of news."""

import contextlib
import logging
from functools import partial

import anyio
from anyio.abc import TaskGroup

from tiphys.controller.kube.client.connect import Cluster, connect
from tiphys.controller.kube.config.options import Options
from tiphys.controller.kube.images.allowed_addresses import registry_access
from tiphys.controller.kube.images.entrypoints import Entrypoints
from tiphys.controller.kube.leader_election.lease import Lease
from tiphys.controller.manager.healthz import Health, inboxes
from tiphys.controller.manager.instance_id import instance_to_serve, until_superseded
from tiphys.controller.manager.manager import Manager
from tiphys.controller.manager.sharding.replica import control_with_others
from tiphys.controller.manager.wiring import catch_up, runtime_at
from tiphys.controller.model import names
from tiphys.controller.model.names import instance_selector
from tiphys.controller.service.isolation.crash_loop import CrashCounter, open_crashes
from tiphys.controller.service.log.quarantine import gauge_quarantined
from tiphys.controller.service.log.recovery import run_with_recovery
from tiphys.controller.service.log.retention import run_retention
from tiphys.controller.service.metrics import kubernetes as metrics
from tiphys.controller.service.workers.pool import open_worker_pool
from tiphys.store.capabilities import LogFile

logger = logging.getLogger(__name__)


async def run_controller(options: Options) -> None:
    """Run until cancelled, which is safe at any moment: whatever was under way is owed again at the next start."""
    async with contextlib.AsyncExitStack() as stack:
        enter, log = stack.enter_async_context, options.serving.log
        cluster = await enter(connect(options.qps, options.burst))
        registries = await enter(registry_access(options.allowed_registries))
        if not options.is_replica:
            await enter(log.sole_writer(names.CONTROLLER_ORIGIN))
        health, tasks = Health(log), await enter(anyio.create_task_group())
        await tasks.start(health.serve, options.serving.health_port)
        crashes = stack.enter_context(open_crashes(log.canonical_name()))
        entrypoints = Entrypoints(cluster.api, registries)
        await run_with_recovery(log, partial(_control, options, cluster, entrypoints, health, crashes))


async def _control(
    options: Options, cluster: Cluster, entrypoints: Entrypoints, health: Health, crashes: CrashCounter
) -> None:
    """For as long as the log is open. A standby, too, should find out now that its log is unusable."""
    log = options.serving.log
    async with (
        health.open_writer_when_ready(options.serving.retention) as writer,
        log.open_reader(patient=options.is_replica) as reader,
        anyio.create_task_group() as tasks,
    ):
        await log.refuse_streams_of(names.RECORDER_ORIGIN)
        manager = Manager(options, cluster, entrypoints, reader, health)
        manager.crashes = crashes
        tasks.start_soon(gauge_quarantined, log, reader)
        if log.file:
            await control_alone(manager, log.file, tasks)
        elif log.server:
            await control_with_others(manager, log.server.coordinator(writer), tasks)


async def control_alone(manager: Manager, file: LogFile, tasks: TaskGroup) -> None:
    await manager.set_up(tasks, file.config_copy())
    tasks.start_soon(run_retention, manager.options.serving.log, manager.options.serving.retention, manager.shares)
    while True:
        await _serve(manager, file, await instance_to_serve(manager.log, manager.config_watcher, manager.crashes))


async def _serve(manager: Manager, file: LogFile, instance: str) -> None:
    """Until the ConfigMap names another instance."""
    log = manager.options.serving.log
    async with contextlib.AsyncExitStack() as stack:
        enter, runtime, cluster = stack.enter_async_context, runtime_at(manager), manager.cluster
        metrics.set_leader(False)
        identity, lease = file.identity(), None
        if manager.options.leader_election:
            lease = Lease(cluster.lease_api, cluster.gate, cluster.namespace, instance, identity, manager.log.progress)
            await enter(lease.held(manager.stand_by))
            manager.vacancy = lease.vacancy
        metrics.set_leader(True)
        manager.health.waits_for = "the log's workflows, and the first lists"
        workers = await enter(
            open_worker_pool(
                log,
                names.CONTROLLER_ORIGIN,
                runtime,
                listener=manager.listener,
                memory=manager.memory,
                crashes=manager.crashes,
                shares=manager.shares,
            )
        )
        if lease and not lease.log_is_current:
            if count := await workers.let_go():
                logger.warning("the log is out of date, so its %d unfinished workflows are adopted anew", count)
            await lease.mark_current()
        manager.meter.workers, tasks, garbage_collector = (
            workers,
            await enter(anyio.create_task_group()),
            manager.new_garbage_collector(),
        )
        watches = await catch_up(manager, runtime, workers, garbage_collector, tasks, instance_selector(instance))
        tasks.start_soon(manager.tidy, garbage_collector, instance_selector(instance))
        manager.start_crons(tasks, instance, workers.writer)
        where = manager.namespace or "every namespace"
        logger.info("watching the Workflows of %s; %d are running, in %s", where, len(workers.running), log)
        manager.health.at_work([manager.lease_fault, *watches], lambda: dict(inboxes(workers.running.values())))
        await until_superseded(instance, manager.config_watcher, workers)
        tasks.cancel_scope.cancel()
