"""One shard: a small controller with workers and watches of its own, so that it can move between replicas alone."""

import contextlib
import logging
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from functools import partial

import anyio
from anyio.abc import TaskGroup

from tiphys.controller.kube.argo_controller.detector import ArgoDetector
from tiphys.controller.kube.gc.collector import GarbageCollector
from tiphys.controller.kube.leader_election.vacancy import Vacancy
from tiphys.controller.kube.pods.orphan_locks import OrphanLocks
from tiphys.controller.kube.runtime import KubernetesRuntime
from tiphys.controller.kube.shard_key import SHARD_LABEL, shard_of
from tiphys.controller.manager.healthz import Check
from tiphys.controller.manager.manager import Manager
from tiphys.controller.manager.sharding.db_retry import retry_while_unavailable
from tiphys.controller.manager.sharding.lock_client import AnswerPoller, LockClient
from tiphys.controller.manager.sharding.shard_labels import ShardFilter, ShardLabeller
from tiphys.controller.manager.wiring import close_streams_that_argo_went_on_with, new_runtime, resume_and_watch
from tiphys.controller.model.names import instance_selector
from tiphys.controller.service.batch_tick import BatchTick
from tiphys.controller.service.workers.pool import WorkerPool
from tiphys.store.interface import Writer

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class ShardContext:
    """What a replica's shards have in common."""

    manager: Manager
    instance: str
    vacancy: Vacancy
    argo: ArgoDetector
    lock_answers: AnswerPoller
    labeller: ShardLabeller
    garbage_collector: GarbageCollector
    batch_tick: BatchTick


class Shard:
    """Runs the workflows whose UIDs map to its number, from `run` until `stop`. `checks` say whether it is ready."""

    def __init__(self, number: int, context: ShardContext, writer: Writer) -> None:
        self.checks: list[Check] = [lambda: f"shard {number} is being resumed"]
        self._number = number
        self._context = context
        self._writer = writer
        self._scope = anyio.CancelScope()
        self._ended = anyio.Event()

    async def run(self, begin_era: Callable[[], Awaitable[None]] | None) -> None:
        """`begin_era` is given if the shard's streams are out of date, and records that they are no longer."""
        context = self._context
        locks = LockClient(context.lock_answers, self._number)
        with self._scope:
            async with anyio.create_task_group() as tasks:
                runtime = new_runtime(
                    context.manager,
                    tasks,
                    reader=context.manager.log,
                    writer=self._writer,
                    locks=locks,
                    batch_tick=context.batch_tick,
                    garbage_collector=context.garbage_collector,
                    vacancy=context.vacancy,
                    argo=context.argo,
                    is_own=self._owns,
                )
                with _counted_in_metrics(context.manager, runtime.workers):
                    if begin_era:
                        await _close_outdated_streams(runtime.workers)
                        await retry_while_unavailable(begin_era)
                    await self._resume_and_watch(runtime, tasks)
                    await locks.run()
        locks.abandon()
        self._ended.set()

    async def stop(self) -> None:
        """As safe as a crash. On return it sends nothing more."""
        self._scope.cancel()
        await self._ended.wait()

    def _owns(self, workflow_uid: str) -> bool:
        return shard_of(workflow_uid) == self._number

    async def _resume_and_watch(self, runtime: KubernetesRuntime, tasks: TaskGroup) -> None:
        labeller = self._context.labeller
        tasks.start_soon(labeller.run, self._number)
        await labeller.settled(self._number, OrphanLocks(runtime.api, tasks, runtime.workers))
        selector = f"{instance_selector(self._context.instance)},{SHARD_LABEL}={self._number}"
        await close_streams_that_argo_went_on_with(self._context.argo, runtime.workers, selector)
        filtered = partial(ShardFilter, labeller, self._number)
        self.checks = await resume_and_watch(self._context.manager, runtime, tasks, selector, filtered)


async def _close_outdated_streams(workers: WorkerPool) -> None:
    if count := await workers.close_outdated_streams():
        logger.warning("the log is out of date, so %d unfinished workflows are adopted anew", count)


@contextlib.contextmanager
def _counted_in_metrics(manager: Manager, workers: WorkerPool) -> Iterator[None]:
    """The listeners outlive the shard, so they are told to forget its workflows."""
    try:
        with manager.gauge_sources.worker_pools.including(workers):
            yield
    finally:
        for worker in workers.running.values():
            manager.listener.closed(worker.state)
