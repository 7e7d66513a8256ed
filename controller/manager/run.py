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
from tiphys.controller.manager.instance_id import instance_to_serve, until_superseded
from tiphys.controller.manager.manager import Manager
from tiphys.controller.manager.wiring import catch_up, runtime_at
from tiphys.controller.model import names
from tiphys.controller.model.names import instance_selector
from tiphys.controller.service.isolation.crash_loop import CrashCounter, open_crashes
from tiphys.controller.service.log.damage import count_damage
from tiphys.controller.service.log.recovery import recovering
from tiphys.controller.service.log.retention import retain
from tiphys.controller.service.metrics import kubernetes as metrics
from tiphys.controller.service.workers.pool import open_worker_pool
from tiphys.store.config_copy import FileConfigCopy
from tiphys.store.inspecting import refuse_streams_of
from tiphys.store.sqlite.identity import identity_of
from tiphys.store.sqlite.reader import open_reader
from tiphys.store.sqlite.writer import sole_writer

logger = logging.getLogger(__name__)


async def run_controller(options: Options) -> None:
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
    options: Options, cluster: Cluster, entrypoints: Entrypoints, health: Health, crashes: CrashCounter
) -> None:
    """For as long as the log is open. A standby, too, should find out now that its log is unusable."""
    log = options.serving.log
    async with (
        health.open_log(options.serving.retention) as writer,
        open_reader(log, patient=options.is_replica) as reader,
        anyio.create_task_group() as tasks,
    ):
        await refuse_streams_of(log, names.RECORDER_ORIGIN)
        manager = Manager(options, cluster, entrypoints, reader, health)
        manager.crashes = crashes
        tasks.start_soon(count_damage, reader)
        if isinstance(log, Path):
            await control_alone(manager, log, tasks)
        else:
            from tiphys.controller.manager.sharding.replica import control_with_others  # asyncpg is an extra.

            await control_with_others(manager, log, writer, tasks)


async def control_alone(manager: Manager, log: Path, tasks: TaskGroup) -> None:
    await manager.set_up(tasks, FileConfigCopy(log))
    tasks.start_soon(retain, log, manager.options.serving.retention, manager.shares)
    while True:
        await _serve(manager, log, await instance_to_serve(manager.log, manager.config_watcher, manager.crashes))


async def _serve(manager: Manager, log: Path, instance: str) -> None:
    """Until the ConfigMap names another instance."""
    async with contextlib.AsyncExitStack() as stack:
        enter, runtime, cluster = stack.enter_async_context, runtime_at(manager), manager.cluster
        metrics.set_leader(False)
        identity, lease = identity_of(log), None
        if manager.options.leader_election:
            lease = Lease(
                cluster.lease_api, cluster.traffic, cluster.namespace, instance, identity, manager.log.progress
            )
            await enter(lease.held(manager.stand_by))
            manager.vacancy = lease.vacancy
        metrics.set_leader(True)
        manager.health.waits_for = "the log's workflows, and the first lists"
        workers = await enter(
            open_worker_pool(
                *(log, names.CONTROLLER_ORIGIN, runtime),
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
