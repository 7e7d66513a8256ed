"""`tiphys controller`: from connecting to the cluster to serving Workflows, alone or as one of several replicas."""

import contextlib
import logging
from dataclasses import asdict
from functools import partial

import anyio
from anyio.abc import TaskGroup

from tiphys.controller.kube.client.connect import Cluster, connect
from tiphys.controller.kube.config.options import Options
from tiphys.controller.kube.images.allowed_addresses import registry_access
from tiphys.controller.kube.images.entrypoints import Entrypoints
from tiphys.controller.kube.leader_election.lease import Lease, wait_out
from tiphys.controller.kube.leader_election.vacancy import Vacancy
from tiphys.controller.manager.healthz import Health
from tiphys.controller.manager.instance_id import instance_to_serve, until_superseded
from tiphys.controller.manager.manager import CRON_GRACE, Manager
from tiphys.controller.manager.sharding.replica import run_replica
from tiphys.controller.manager.wiring import close_streams_that_argo_went_on_with, new_runtime, resume_and_watch
from tiphys.controller.model import names
from tiphys.controller.model.names import instance_selector
from tiphys.controller.service.batch_tick import BatchTick
from tiphys.controller.service.index.indexer import run_indexer
from tiphys.controller.service.isolation.crash_loop import CrashCounter, open_crash_counter
from tiphys.controller.service.log.quarantine import gauge_quarantined
from tiphys.controller.service.log.recovery import run_with_recovery
from tiphys.controller.service.log.retention import run_retention
from tiphys.controller.service.metrics import kubernetes as metrics
from tiphys.controller.tracing.run import begin_traces
from tiphys.store.capabilities import LogFile

logger = logging.getLogger(__name__)


async def run_controller(options: Options) -> None:
    """Run until cancelled, which is safe at any moment: whatever was under way is done again at the next start."""
    async with contextlib.AsyncExitStack() as stack:
        enter = stack.enter_async_context
        log = options.serving.log
        cluster = await enter(connect(options.qps, options.burst, **asdict(options.kubeconfig)))
        registries = await enter(registry_access(options.allowed_registries))
        if not options.is_replica:
            await enter(log.sole_writer(names.CONTROLLER_ORIGIN))
        health = Health(log, options.environment.stuck_seconds)
        tasks = await enter(anyio.create_task_group())
        await tasks.start(health.serve, options.serving.health_port)
        crashes = stack.enter_context(open_crash_counter(log.canonical_name()))
        entrypoints = Entrypoints(cluster.api, registries)
        await run_with_recovery(log, partial(_run_with_open_log, options, cluster, entrypoints, health, crashes))


async def _run_with_open_log(
    options: Options, cluster: Cluster, entrypoints: Entrypoints, health: Health, crashes: CrashCounter
) -> None:
    """The log is opened before the Lease is taken, so that a standby finds out now if its log is unusable."""
    log = options.serving.log
    async with (
        health.open_writer_when_ready(options.serving.retention) as writer,
        log.open_reader(patient=options.is_replica) as reader,
        anyio.create_task_group() as tasks,
    ):
        await log.refuse_streams_of(names.RECORDER_ORIGIN)
        await begin_traces(log, options.environment.tracing)
        manager = Manager(options, cluster, entrypoints, reader, health, crashes)
        tasks.start_soon(gauge_quarantined, log, reader)
        if log.file:
            await run_sole_controller(manager, log.file, tasks)
        elif log.server:
            await run_replica(manager, log.server.coordinator(writer), tasks)


async def run_sole_controller(manager: Manager, file: LogFile, tasks: TaskGroup) -> None:
    await manager.start(tasks, file.config_copy())
    tasks.start_soon(run_retention, manager.options.serving.log, manager.options.serving.retention, manager.shares)
    tasks.start_soon(run_indexer, manager.options.serving.log, manager.memory, manager.crashes)
    while True:
        instance = await instance_to_serve(manager.log, manager.config_watcher, manager.crashes)
        await _serve_instance(manager, file, instance)


async def _serve_instance(manager: Manager, file: LogFile, instance: str) -> None:
    """Take the Lease of one instanceID, and run its workflows until the ConfigMap names another."""
    log = manager.options.serving.log
    cluster = manager.cluster
    selector = instance_selector(instance)
    async with contextlib.AsyncExitStack() as stack:
        enter = stack.enter_async_context
        metrics.set_leader(False)
        identity = file.identity()
        lease = None
        waits = set[str]()

        def stand_by(reason: str) -> None:
            waits.add(reason)
            manager.health.report_waiting(reason)

        argo = await enter(manager.argo_detector(instance))
        if manager.options.environment.has_leader_election:
            lease = Lease(cluster.lease_api, cluster.gate, cluster.namespace, instance, identity, manager.log.progress)
            await enter(lease.held(stand_by, argo.reason_to_wait))
        else:
            await wait_out(argo.reason_to_wait, stand_by)
        metrics.set_leader(True)
        manager.health.waits_for = "the log's workflows, and the first lists"

        writer = manager.shares.limited(await enter(log.open_writer()))
        reader = await enter(log.open_reader())
        tasks = await enter(anyio.create_task_group())
        tasks.start_soon(argo.raise_when_found)
        locks = manager.new_lock_manager(tasks)
        garbage_collector = manager.new_garbage_collector()
        runtime = new_runtime(
            manager,
            tasks,
            reader=reader,
            writer=writer,
            locks=locks,
            batch_tick=BatchTick(),
            garbage_collector=garbage_collector,
            vacancy=lease.vacancy if lease else Vacancy(),
            argo=argo,
        )
        workers = runtime.workers
        stack.enter_context(manager.gauge_sources.worker_pools.including(workers))
        stack.enter_context(manager.gauge_sources.lock_managers.including(locks))

        takes_over = bool(waits or (lease and not lease.log_is_current))
        if lease and not lease.log_is_current:
            if count := await workers.close_outdated_streams():
                logger.warning("the log is out of date, so its %d unfinished workflows are adopted anew", count)
            await lease.mark_current()
        elif not argo.is_resuming:
            await close_streams_that_argo_went_on_with(argo, workers, selector)
        watch_checks = await resume_and_watch(manager, runtime, tasks, selector)
        tasks.start_soon(manager.collect_garbage, garbage_collector, selector)
        manager.start_leading(tasks, instance, writer, CRON_GRACE if takes_over else 0)
        where = manager.namespace or "every namespace"
        logger.info("watching the Workflows of %s; %d are running, in %s", where, len(workers.running), log)
        manager.mark_ready(watch_checks)
        await until_superseded(instance, manager.config_watcher, workers)
        tasks.cancel_scope.cancel()
