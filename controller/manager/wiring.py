"""Wiring the workers, the Kubernetes runtime and the watches together, for all Workflows or for one shard's."""

import logging
from collections.abc import Callable
from enum import StrEnum

import anyio
from anyio.abc import TaskGroup

from tiphys.controller.kube.admission.memory_queue import MemoryQueue
from tiphys.controller.kube.argo_controller.detector import ArgoDetector
from tiphys.controller.kube.client.objects import pod_path, workflow_path
from tiphys.controller.kube.client.watch import Watch, Watcher
from tiphys.controller.kube.gc.collector import GarbageCollector
from tiphys.controller.kube.guards.managed_namespace import NamespaceFilter
from tiphys.controller.kube.leader_election.vacancy import Vacancy
from tiphys.controller.kube.log_context import current_workflow
from tiphys.controller.kube.runtime import KubernetesRuntime
from tiphys.controller.manager.healthz import Check
from tiphys.controller.manager.manager import Manager
from tiphys.controller.model import names
from tiphys.controller.service.batch_tick import BatchTick
from tiphys.controller.service.context import WorkerContext
from tiphys.controller.service.lock_manager import LockService
from tiphys.controller.service.runtime import Runtime
from tiphys.controller.service.workers.pool import PUBLISH_INTERVAL, WorkerPool, wall_clock
from tiphys.store.interface import Reader, Writer

logger = logging.getLogger(__name__)


class WatchedKind(StrEnum):
    """The kinds of object that workers depend on, in the order in which they are first listed."""

    PODS = "pods"
    WORKFLOWS = "Workflows"


def watch_unfinished(
    manager: Manager, kind: WatchedKind, selector: str, watcher: Watcher, batch_tick: BatchTick | None = None
) -> Watch:
    """A watch, not yet started, of the objects that match `selector` and are not labelled completed."""
    if kind is WatchedKind.PODS:
        path = pod_path(manager.namespace)
        unfinished = f"{names.COMPLETED_LABEL}=false"
    else:
        path = workflow_path(manager.namespace)
        unfinished = f"{names.COMPLETED_LABEL}!=true"
    return Watch(manager.cluster.api, path, {"labelSelector": f"{unfinished},{selector}"}, watcher, batch_tick)


def new_runtime(
    manager: Manager,
    tasks: TaskGroup,
    *,
    reader: Reader,
    writer: Writer,
    locks: LockService,
    batch_tick: BatchTick,
    garbage_collector: GarbageCollector,
    vacancy: Vacancy,
    argo: ArgoDetector,
    is_own: Callable[[str], bool] = lambda _: True,
) -> KubernetesRuntime:
    """A runtime with its workers. They do nothing until `resume_and_watch`."""

    def new_worker_pool(runtime: Runtime) -> WorkerPool:
        context = WorkerContext(
            runtime, locks, manager.listener, wall_clock, PUBLISH_INTERVAL, batch_tick, manager.memory, manager.crashes
        )
        return WorkerPool(reader, writer, tasks, names.CONTROLLER_ORIGIN, context, is_own)

    return KubernetesRuntime(
        tasks,
        new_worker_pool,
        cluster=manager.cluster,
        options=manager.options,
        config_watcher=manager.config_watcher,
        parallelism=manager.parallelism,
        entrypoints=manager.entrypoints,
        pod_rate_limiter=manager.pod_rate_limiter,
        baselines=manager.baselines,
        log=manager.log,
        log_shares=manager.shares,
        garbage_collector=garbage_collector,
        vacancy=vacancy,
        offloaded=manager.offloaded,
        argo=argo,
        evidence=manager.evidence,
    )


async def close_streams_that_argo_went_on_with(argo: ArgoDetector, workers: WorkerPool, selector: str) -> None:
    """If Argo ran without the Lease, only the Workflows themselves show that the log is out of date."""
    if (uids := await argo.written_by_argo(selector)) and (count := await workers.close_outdated_streams(uids)):
        logger.warning("Argo has since worked on %d of the log's unfinished workflows, so they are adopted anew", count)


async def resume_and_watch(
    manager: Manager,
    runtime: KubernetesRuntime,
    tasks: TaskGroup,
    selector: str,
    filtered: Callable[[WatchedKind, Watcher], Watcher] = lambda _, watcher: watcher,
) -> list[Check]:
    """Resume the workers, and return once they have received the first lists. Gives a readiness check for each watch.

    The order matters: the log is replayed, then the pods are listed, then the Workflows, and only then do workers act.
    """
    workers = runtime.workers
    replayed = anyio.Event()
    caught_up = anyio.Event()
    memory_queue = MemoryQueue(runtime.api, tasks, manager.memory, runtime.workflow_watcher)
    workflow_watcher = NamespaceFilter(memory_queue, manager.config_watcher, workers)
    checks: list[Check] = []
    for kind, watcher, ready in (
        (WatchedKind.PODS, runtime.pod_watcher, replayed),
        (WatchedKind.WORKFLOWS, workflow_watcher, runtime.pod_watcher.caught_up),
    ):
        watch = watch_unfinished(manager, kind, selector, filtered(kind, watcher))
        tasks.start_soon(watch.run, ready)
        checks.append(watch.fault)
    await workers.resume(caught_up)
    current_workflow.set(None)
    replayed.set()
    await runtime.workflow_watcher.caught_up.wait()
    caught_up.set()
    tasks.start_soon(runtime.enforcer.run)
    return checks
