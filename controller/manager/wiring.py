"""Putting workers to work on a share of the Workflows: all of them, or one shard."""

from collections.abc import Callable
from enum import StrEnum

import anyio
from anyio.abc import TaskGroup

from tiphys.controller.kube.admission.intake import Arrivals, workflow_path
from tiphys.controller.kube.admission.log_space_queue import LogRoom
from tiphys.controller.kube.admission.memory_queue import MemoryQueue
from tiphys.controller.kube.admission.resolve import Admissions
from tiphys.controller.kube.client.log_context import subject
from tiphys.controller.kube.client.watch import Watch, Watcher
from tiphys.controller.kube.gc.ttl_and_pod_gc import Janitor
from tiphys.controller.kube.guards.enforcer import Enforcer
from tiphys.controller.kube.guards.managed_namespace import Confined
from tiphys.controller.kube.operations.dispatch import Chores
from tiphys.controller.kube.pods.effects import Pods
from tiphys.controller.kube.pods.orphans import Strays
from tiphys.controller.kube.pods.watcher import pod_path
from tiphys.controller.kube.resources.runner import Errands
from tiphys.controller.kube.runtime import KubernetesRuntime
from tiphys.controller.kube.workflows.held_locks import ShownLocks
from tiphys.controller.kube.workflows.watcher import Workflows
from tiphys.controller.manager.healthz import Check
from tiphys.controller.manager.manager import Station
from tiphys.controller.model import names
from tiphys.controller.service.workers.batch_tick import Beat
from tiphys.controller.service.workers.pool import Workers


class Watched(StrEnum):
    """In the order in which they are first listed."""

    PODS = "pods"
    WORKFLOWS = "Workflows"

    def unfinished(self, station: Station, selector: str, watcher: Watcher, beat: Beat | None = None) -> Watch:
        path, test = (pod_path, "=false") if self is Watched.PODS else (workflow_path, "!=true")
        selectors = {"labelSelector": f"{names.COMPLETED_LABEL}{test},{selector}"}
        return Watch(station.cluster.api, path(station.namespace), selectors, watcher, beat)


def runtime_at(station: Station) -> KubernetesRuntime:
    runtime, api = KubernetesRuntime(), station.cluster.api
    runtime.api, runtime.parallelism = api, station.parallelism
    runtime.errands = Errands(station.cluster, station.configuration, station.options)
    runtime.chores = Chores(api, station.configuration, station.options)
    return runtime


async def catch_up(
    station: Station,
    runtime: KubernetesRuntime,
    workers: Workers,
    janitor: Janitor,
    tasks: TaskGroup,
    selector: str,
    sifted: Callable[[Watched, Watcher], Watcher] = lambda _, watcher: watcher,
) -> list[Check]:
    """Resume the workers, and return once they have heard what the first lists show. Each check is of a watch."""
    api, options, configuration, caught_up = station.cluster.api, station.options, station.configuration, anyio.Event()
    on_stray = Strays(tasks, station.log, runtime).seen
    shown_locks = ShownLocks(api, tasks, workers)
    runtime.pods = Pods(api, tasks, on_stray, station.entrypoints, configuration, options, station.pace, shown_locks)
    follower, faults = runtime.pods.follower, list[Check]()
    follower.vacancy = station.vacancy
    admissions = Admissions(api, station.cluster.namespace, options.settings, configuration, station.parallelism)
    arrivals = Arrivals(api, tasks, workers, follower, admissions, configuration, LogRoom(api, station.shares))
    runtime.workflows = Workflows(api, tasks, workers, arrivals, janitor, shown_locks)
    runtime.enforcer, replayed = Enforcer(api, configuration, workers), anyio.Event()
    within_memory = MemoryQueue(api, tasks, workers.around.memory, runtime.workflows)
    for kind, watcher, ready in (
        (Watched.PODS, follower, replayed),
        (Watched.WORKFLOWS, Confined(within_memory, configuration, workers), follower.caught_up),
    ):
        tasks.start_soon((watch := kind.unfinished(station, selector, sifted(kind, watcher))).run, ready)
        faults.append(watch.fault)
    await workers.resume(caught_up)
    subject.set(None)
    replayed.set()
    await runtime.workflows.caught_up.wait()
    caught_up.set()
    tasks.start_soon(runtime.enforcer.run)
    return faults
