"""Putting workers to work on a share of the Workflows: all of them, or one shard."""

from collections.abc import Callable
from enum import StrEnum

import anyio
from anyio.abc import TaskGroup

from tiphys.controller.kube.admission.intake import Intake
from tiphys.controller.kube.admission.log_space_queue import LogSpaceQueue
from tiphys.controller.kube.admission.memory_queue import MemoryQueue
from tiphys.controller.kube.admission.resolve import AdmissionResolver
from tiphys.controller.kube.client.objects import pod_path, workflow_path
from tiphys.controller.kube.client.watch import Watch, Watcher
from tiphys.controller.kube.gc.collector import GarbageCollector
from tiphys.controller.kube.guards.enforcer import Enforcer
from tiphys.controller.kube.guards.managed_namespace import NamespaceFilter
from tiphys.controller.kube.log_context import current_workflow
from tiphys.controller.kube.operations.dispatch import KubernetesOperations
from tiphys.controller.kube.pods.effects import PodManager
from tiphys.controller.kube.pods.orphan_locks import OrphanLocks
from tiphys.controller.kube.pods.orphans import OrphanPods
from tiphys.controller.kube.resources.runner import ResourceRunner
from tiphys.controller.kube.runtime import KubernetesRuntime
from tiphys.controller.kube.workflows.watcher import WorkflowWatcher
from tiphys.controller.manager.healthz import Check
from tiphys.controller.manager.manager import Manager
from tiphys.controller.model import names
from tiphys.controller.service.workers.batch_tick import BatchTick
from tiphys.controller.service.workers.pool import WorkerPool


class Watched(StrEnum):
    """In the order in which they are first listed."""

    PODS = "pods"
    WORKFLOWS = "Workflows"

    def unfinished(
        self, manager: Manager, selector: str, watcher: Watcher, batch_tick: BatchTick | None = None
    ) -> Watch:
        path, test = (pod_path, "=false") if self is Watched.PODS else (workflow_path, "!=true")
        selectors = {"labelSelector": f"{names.COMPLETED_LABEL}{test},{selector}"}
        return Watch(manager.cluster.api, path(manager.namespace), selectors, watcher, batch_tick)


def runtime_at(manager: Manager) -> KubernetesRuntime:
    runtime, api = KubernetesRuntime(), manager.cluster.api
    runtime.api, runtime.parallelism = api, manager.parallelism
    runtime.resource_runner = ResourceRunner(manager.cluster, manager.config_watcher, manager.options)
    runtime.operations = KubernetesOperations(api, manager.config_watcher, manager.options)
    return runtime


async def catch_up(
    manager: Manager,
    runtime: KubernetesRuntime,
    workers: WorkerPool,
    garbage_collector: GarbageCollector,
    tasks: TaskGroup,
    selector: str,
    sifted: Callable[[Watched, Watcher], Watcher] = lambda _, watcher: watcher,
) -> list[Check]:
    """Resume the workers, and return once they have heard what the first lists show. Each check is of a watch."""
    api, options, config_watcher, caught_up = (
        manager.cluster.api,
        manager.options,
        manager.config_watcher,
        anyio.Event(),
    )
    orphan_locks = OrphanLocks(api, tasks, workers)
    runtime.pods = PodManager(api, tasks, manager.entrypoints, config_watcher, options, manager.pace, orphan_locks)
    pod_watcher, faults = runtime.pods.pod_watcher, list[Check]()
    pod_watcher.vacancy = manager.vacancy
    admissions = AdmissionResolver(
        api, manager.cluster.namespace, options.settings, config_watcher, manager.parallelism
    )
    arrivals = Intake(api, tasks, workers, pod_watcher, admissions, config_watcher, LogSpaceQueue(api, manager.shares))
    runtime.workflows = WorkflowWatcher(api, tasks, workers, arrivals, garbage_collector, orphan_locks)
    runtime.enforcer, replayed = Enforcer(api, config_watcher, workers), anyio.Event()
    probes = runtime.resource_runner.probes
    orphan_pods = OrphanPods(api, tasks, manager.log, runtime.pods, runtime.workflows.settled, probes)
    pod_watcher.add_orphan_handler(orphan_pods.handle)
    within_memory = MemoryQueue(api, tasks, workers.context.memory, runtime.workflows)
    for kind, watcher, ready in (
        (Watched.PODS, pod_watcher, replayed),
        (Watched.WORKFLOWS, NamespaceFilter(within_memory, config_watcher, workers), pod_watcher.caught_up),
    ):
        tasks.start_soon((watch := kind.unfinished(manager, selector, sifted(kind, watcher))).run, ready)
        faults.append(watch.fault)
    await workers.resume(caught_up)
    current_workflow.set(None)
    replayed.set()
    await runtime.workflows.caught_up.wait()
    caught_up.set()
    tasks.start_soon(runtime.enforcer.run)
    return faults
