"""One shard at work: a controller in small, with workers and watches of its own, so that it moves alone."""

import contextlib
import logging
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from functools import partial

import anyio
from anyio.abc import TaskGroup

from tiphys.controller.kube.gc.collector import GarbageCollector
from tiphys.controller.kube.pods.orphan_locks import OrphanLocks
from tiphys.controller.kube.runtime import KubernetesRuntime
from tiphys.controller.kube.shard_key import SHARD_LABEL, shard_of
from tiphys.controller.manager.healthz import Check
from tiphys.controller.manager.manager import Manager
from tiphys.controller.manager.sharding.db_retry import patiently
from tiphys.controller.manager.sharding.lock_client import Answers, PostedClaims
from tiphys.controller.manager.sharding.shard_labels import Labeller, OfShard
from tiphys.controller.manager.wiring import catch_up, runtime_at
from tiphys.controller.model import names
from tiphys.controller.model.names import instance_selector
from tiphys.controller.service.context import WorkerContext
from tiphys.controller.service.workers.batch_tick import BatchTick
from tiphys.controller.service.workers.pool import PUBLISH_INTERVAL, WorkerPool, wall_clock
from tiphys.store.interface import Writer

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class ShardContext:
    """What a replica's shards have in common."""

    manager: Manager
    instance: str
    answers: Answers
    labeller: Labeller
    garbage_collector: GarbageCollector
    batch_tick: BatchTick


class ShardAtWork:
    def __init__(self, number: int, facilities: ShardContext, writer: Writer) -> None:
        self.checks: list[Check] = [lambda: f"shard {number} is being resumed"]
        self._number, self._facilities, self._writer = number, facilities, writer
        self._scope, self._ended = anyio.CancelScope(), anyio.Event()

    async def run(self, begin_era: Callable[[], Awaitable[None]] | None) -> None:
        """`begin_era` is given if the shard's streams are out of date, and records that they are no longer."""
        manager, claims = self._facilities.manager, PostedClaims(self._facilities.answers, self._number)
        runtime = runtime_at(manager)
        shared = self._facilities.batch_tick, manager.memory, manager.crashes
        context = WorkerContext(runtime, claims, manager.listener, wall_clock, PUBLISH_INTERVAL, *shared)
        with self._scope:
            async with anyio.create_task_group() as tasks:
                workers = WorkerPool(manager.log, self._writer, tasks, names.CONTROLLER_ORIGIN, context, self._has)
                with _metered(manager, workers):
                    if begin_era:
                        await _let_go(workers)
                        await patiently(begin_era)
                    await self._catch_up(runtime, workers, tasks)
                    await claims.run()
        claims.abandon()
        self._ended.set()

    async def stop(self) -> None:
        """As safe as a crash. On return it sends nothing more."""
        self._scope.cancel()
        await self._ended.wait()

    def _has(self, workflow_uid: str) -> bool:
        return shard_of(workflow_uid) == self._number

    async def _catch_up(self, runtime: KubernetesRuntime, workers: WorkerPool, tasks: TaskGroup) -> None:
        shared, shard = self._facilities, self._number
        tasks.start_soon(shared.labeller.serve, shard)
        await shared.labeller.settled(shard, OrphanLocks(runtime.api, tasks, workers))
        selector, sifted = (
            f"{instance_selector(shared.instance)},{SHARD_LABEL}={shard}",
            partial(OfShard, shared.labeller, shard),
        )
        self.checks = await catch_up(
            shared.manager, runtime, workers, shared.garbage_collector, tasks, selector, sifted
        )


async def _let_go(workers: WorkerPool) -> None:
    if count := await workers.let_go():
        logger.warning("the log is out of date, so %d unfinished workflows are adopted anew", count)


@contextlib.contextmanager
def _metered(manager: Manager, workers: WorkerPool) -> Iterator[None]:
    manager.meter.shards.append(workers)
    try:
        yield
    finally:
        manager.meter.shards.remove(workers)
        for worker in workers.running.values():
            manager.listener.closed(worker.state)
