"""The gauges, which are read off the workers at each scrape, so that a restart cannot leave them wrong."""

import contextlib
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

from tiphys.controller.model.phases import Phase
from tiphys.controller.model.state.workflow import State
from tiphys.controller.service.lock_manager import LockGranter, LockUsage
from tiphys.controller.service.metrics import argo
from tiphys.controller.service.metrics import tiphys as tiphys_metrics
from tiphys.controller.service.workers.pool import WorkerPool
from tiphys.controller.service.workers.worker import Worker
from tiphys.controller.service.workflow_metrics.counters import ENDINGS, hook_kind, lock_key

T = TypeVar("T")


class _LiveSet(Generic[T]):
    """The objects of one kind that are in use now, oldest first."""

    def __init__(self) -> None:
        self._members: dict[int, T] = {}

    def __iter__(self) -> Iterator[T]:
        return iter(self._members.values())

    @property
    def newest(self) -> T | None:
        return next(reversed(self._members.values()), None)

    @contextlib.contextmanager
    def including(self, member: T) -> Iterator[None]:
        self._members[id(member)] = member
        try:
            yield
        finally:
            del self._members[id(member)]


@dataclass(frozen=True, slots=True)
class GaugeSources:
    """What a scrape reads the gauges from.

    Each source comes and goes with a Lease or a shard, so whoever runs one includes it for just that long.
    """

    worker_pools: _LiveSet[WorkerPool] = field(default_factory=_LiveSet)  # A sole controller's, or one for each shard.
    lock_managers: _LiveSet[LockGranter] = field(default_factory=_LiveSet)  # Of replicas, only the leader has one.
    finished_counts: _LiveSet[Counter[str]] = field(default_factory=_LiveSet)  # Finished Workflows, by phase.


def gauge_workflows(states: Sequence[State], finished: Mapping[str, int] | None) -> None:
    """`finished` counts those that the cluster still holds, by phase."""
    pods = Counter({Phase.PENDING: 0, Phase.RUNNING: 0})
    phases = pods.copy()
    with_running_pods = 0
    hooks = Counter({(namespace, hook): 0 for namespace, hook, _ in tiphys_metrics.hooks_finished.series})
    for state in states:
        phases[state.phase] += 1
        running_before = pods[Phase.RUNNING]
        for node in state.open_nodes.values():
            if node.pod and node.pod.latest:
                pods[node.phase] += 1
            if node.position.hook:
                hooks[state.workflow.namespace, hook_kind(node)] += 1
        with_running_pods += pods[Phase.RUNNING] > running_before
    if finished is not None:
        phases.update({phase: finished.get(phase, 0) for phase in ENDINGS})
    argo.workflows.replace_all(((phase,), count) for phase, count in phases.items())
    argo.workflow_conditions.set(with_running_pods, "PodRunning", "True")
    argo.workflow_conditions.set(phases.total() - with_running_pods, "PodRunning", "False")
    argo.pods.replace_all(((phase,), count) for phase, count in pods.items())
    tiphys_metrics.hooks_running.replace_all(hooks.items())


def gauge_backlog(workers: Sequence[Worker], durable: Mapping[str, int]) -> None:
    """`durable` is the version that the log holds of each workflow."""
    states = (each.state for each in workers)
    uncommitted = [state.version - durable.get(state.workflow.uid, state.version - 1) for state in states]
    inboxes = [len(each.inbox) for each in workers if not each.state.finished]
    tiphys_metrics.events_waiting.set(sum(uncommitted) + sum(inboxes))
    argo.workers_busy.set(sum(map(bool, uncommitted)), argo.QUEUE)
    argo.queue_depth.set(sum(map(bool, inboxes)), argo.QUEUE)


def gauge_locks(locks: Iterable[LockUsage]) -> None:
    named = [(lock_key(each.lock), each) for each in locks if not each.lock.is_slot]
    argo.locks_held.replace_all((key, each.held) for key, each in named)
    argo.locks_pending.replace_all((key, each.waiting) for key, each in named)


def gauge_log(log: Path) -> None:
    size = 0
    for file in (log, log.with_name(log.name + "-wal")):
        with contextlib.suppress(FileNotFoundError):
            size += file.stat().st_size
    tiphys_metrics.log_size.set(size)
    with contextlib.suppress(FileNotFoundError):
        tiphys_metrics.log_room.set(shutil.disk_usage(log.parent).free)
