"""The process that hands back. It is ready once Argo's controller may start, and says when it is no longer needed."""

import contextlib
import dataclasses
import logging
import tempfile
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path

import anyio
from anyio.abc import TaskGroup, TaskStatus

from tiphys.controller.kube.argo_controller.probe import argo_answers
from tiphys.controller.kube.client.connect import connect
from tiphys.controller.kube.client.rate_limit import RequestGate
from tiphys.controller.kube.config.options import Options
from tiphys.controller.kube.images.allowed_addresses import registry_access
from tiphys.controller.kube.images.entrypoints import Entrypoints
from tiphys.controller.kube.leader_election.lease import Lease
from tiphys.controller.kube.leader_election.lease_objects import Leases, name_for
from tiphys.controller.kube.leader_election.vacancy import Vacancy, is_last_written_by_argo
from tiphys.controller.kube.pods.evidence import EvidenceGatherer
from tiphys.controller.kube.pods.watcher import PodWatcher
from tiphys.controller.kube.resources.runner import ResourceRunner
from tiphys.controller.manager.healthz import Health
from tiphys.controller.manager.instance_id import instance_to_serve
from tiphys.controller.manager.manager import CRON_GRACE, Manager
from tiphys.controller.manager.wiring import WatchedKind, watch_unfinished
from tiphys.controller.model import names
from tiphys.controller.service.isolation.crash_loop import CrashCounter
from tiphys.controller.service.isolation.error_boundary import error_boundary
from tiphys.controller.service.isolation.replay import Unreplayable, replayed
from tiphys.controller.switch.hand_back import leftovers
from tiphys.controller.switch.hand_back.requests import until_done
from tiphys.controller.switch.hand_back.workflow import HandedWorkflow, Shared
from tiphys.store import open_log
from tiphys.store.interface import Reader, Writer
from tiphys.store.records import StreamInfo

IDENTITY = "tiphys-hand-back"
READS_PER_SECOND = 20  # Of Workflows, to see what Argo has ended.
SHORTEST_PAUSE = 1.0
PREPARE_SECONDS = 60.0  # After this the workflows that are not ready are named, and no longer keep Argo from its Lease.
CRON_OVERLAP_SECONDS = 5.0  # Argo gets to its CronWorkflows last. A run has one name, so both cannot make it.
READY = "Argo's controller may start now"
DONE = "nothing is left to hand back, so Tiphys can be uninstalled"

logger = logging.getLogger(__name__)


async def run_hand_back(options: Options) -> None:
    """Run until cancelled, which is safe at any moment."""
    async with contextlib.AsyncExitStack() as stack:
        enter = stack.enter_async_context
        log = options.serving.log
        if not options.is_replica:
            await enter(log.sole_writer(names.CONTROLLER_ORIGIN))
        reader = await enter(log.open_reader(patient=options.is_replica))
        # The CronWorkflows need a log to write to, and the real one is to stay as the controller left it.
        scratch = open_log(Path(stack.enter_context(tempfile.TemporaryDirectory()), "hand-back.db"))
        assert scratch.file
        writer = await enter(scratch.open_writer())
        options = dataclasses.replace(options, serving=dataclasses.replace(options.serving, log=scratch))
        cluster = await enter(connect(options.qps, options.burst, **dataclasses.asdict(options.kubeconfig)))
        entrypoints = Entrypoints(cluster.api, await enter(registry_access(())))
        health = Health(scratch)
        manager = Manager(options, cluster, entrypoints, await enter(scratch.open_reader()), health, CrashCounter())
        tasks = await enter(anyio.create_task_group())
        await tasks.start(health.serve, options.serving.health_port)
        await manager.start(tasks, scratch.file.config_copy())
        instance = await instance_to_serve(reader, manager.config_watcher, manager.crashes)

        await _hand_back(manager, reader, writer, instance, tasks)
        logger.info(DONE)
        await anyio.sleep_forever()  # A Deployment would only start it again.


async def _hand_back(manager: Manager, reader: Reader, writer: Writer, instance: str, lasting: TaskGroup) -> None:
    release_locks = partial(until_done, "releasing locks", partial(leftovers.release_database_locks, manager, instance))
    async with anyio.create_task_group() as work:
        async with _lease_unless_argos(manager, reader, instance):
            may_start = await work.start(_run_crons_until_argo_does, manager, instance, writer)
            manager.health.report_waiting("the running workflows to be made ready for Argo")
            streams = await reader.open_streams(names.CONTROLLER_ORIGIN)
            shared = await _shared(manager, instance, len(streams), lasting)
            workflows = [each async for each in _replayed(shared, reader, streams)]
            for workflow in workflows:
                work.start_soon(_unless_faulty, workflow)
            with anyio.move_on_after(PREPARE_SECONDS) as preparing:
                for workflow in workflows:
                    await workflow.prepared.wait()
                await release_locks()
        may_start.set()
        followed = {each.uid for each in shared.pods.tracked.values()}
        work.start_soon(leftovers.remove_finalizers, manager, instance, followed)
        work.start_soon(leftovers.archive_the_held, manager, reader, instance)
        while late := [each for each in workflows if not each.prepared.is_set()]:
            named = ", ".join(each.name for each in late[:10])
            manager.health.report_waiting(f"{len(late)} workflows to be made ready for Argo: {named}")
            logger.warning("waiting for %s. If Argo starts now, it may repeat their steps", manager.health.waits_for)
            await late[0].prepared.wait()
        if preparing.cancelled_caught:  # Argo would never release a row that no status lists.
            manager.health.report_waiting("the locks in Argo's database to be released")
            await release_locks()
        manager.health.mark_ready([], dict)
        logger.info("%s; %d workflows are being handed back", READY, len(workflows))
    await leftovers.remove_finalizers(manager, instance)


async def _unless_faulty(workflow: HandedWorkflow) -> None:
    with error_boundary(f"handing back {workflow.name}, which may need `argo stop`"):
        await workflow.run()
    workflow.prepared.set()


@contextlib.asynccontextmanager
async def _lease_unless_argos(manager: Manager, reader: Reader, instance: str) -> AsyncIterator[None]:
    """It keeps out other controllers of both kinds. Having changed hands, it also marks the log as out of date."""
    cluster = manager.cluster
    read = partial(Leases(cluster.lease_api, cluster.namespace).read, name_for(instance))
    found = await until_done("reading the Lease", read)
    if found.spec.holder_identity and is_last_written_by_argo(found.metadata):  # This process has been restarted.
        yield
        return
    lease = Lease(cluster.lease_api, RequestGate(), cluster.namespace, instance, IDENTITY, reader.progress)
    async with lease.held(manager.health.report_waiting):
        yield


async def _run_crons_until_argo_does(
    manager: Manager, instance: str, writer: Writer, *, task_status: TaskStatus[anyio.Event]
) -> None:
    """Argo does not make up for a run that fell due before it started. Set the event once it may start."""
    may_start = anyio.Event()
    probe = partial(argo_answers, manager.cluster.api, manager.namespace or manager.cluster.namespace, instance)
    async with anyio.create_task_group() as tasks:
        manager.start_crons(tasks, instance, writer, CRON_GRACE)
        task_status.started(may_start)
        await may_start.wait()
        while not await until_done("looking for Argo's controller", probe):
            pass
        logger.info("Argo's controller is at work")
        await anyio.sleep(CRON_OVERLAP_SECONDS)
        tasks.cancel_scope.cancel()


async def _shared(manager: Manager, instance: str, count: int, tasks: TaskGroup) -> Shared:
    """For `count` workflows."""
    api = manager.cluster.api

    def ignore(_: object) -> None:
        pass

    pods = PodWatcher(
        api,
        tasks,
        Vacancy(),
        on_first_list=ignore,
        on_orphan=ignore,
        on_quota_freed=ignore,
        gatherer=EvidenceGatherer(api, None, tail_lines=0),
    )
    tasks.start_soon(watch_unfinished(manager, WatchedKind.PODS, names.instance_selector(instance), pods).run)
    await pods.caught_up.wait()
    listed = await until_done("listing pods", partial(leftovers.unreleased_pods, manager, instance))
    return Shared(
        api,
        manager.config_watcher,
        manager.offloaded,
        pods,
        ResourceRunner(manager.cluster, manager.config_watcher, manager.options),
        max(count / READS_PER_SECOND, SHORTEST_PAUSE),
        {(pod.metadata.namespace, pod.metadata.name) for pod in listed},
    )


async def _replayed(shared: Shared, reader: Reader, streams: list[StreamInfo]) -> AsyncIterator[HandedWorkflow]:
    for info in streams:
        try:
            yield HandedWorkflow(shared, (await replayed(reader, info))[0], info.head.hex())
        except Unreplayable as error:
            logger.error("%s is left as it is, and may need `argo stop`: %s", info.stream.full_name, error)
