"""One replica: it keeps its fair share of the shards, and leads if nobody does."""

import contextlib
import logging
from collections.abc import Mapping
from functools import partial

import anyio
from anyio.abc import TaskGroup

from tiphys.controller.expressions.cel.interpreter import warm_up
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.leader_election.lease import ATTEMPT_SECONDS
from tiphys.controller.kube.leader_election.lease_objects import Leases
from tiphys.controller.kube.shard_key import LEADER_SHARD, SHARDS, selector_of, shards_to_move
from tiphys.controller.manager.healthz import inboxes
from tiphys.controller.manager.instance_id import instance_to_serve
from tiphys.controller.manager.manager import Manager
from tiphys.controller.manager.sharding.db_retry import patiently
from tiphys.controller.manager.sharding.lock_client import Answers
from tiphys.controller.manager.sharding.lock_server import Arbiter
from tiphys.controller.manager.sharding.membership import Membership
from tiphys.controller.manager.sharding.shard import ShardAtWork, ShardContext
from tiphys.controller.manager.sharding.shard_labels import UNLABELLED, Labeller, Unlabelled
from tiphys.controller.manager.sharding.shared_lease import SharedLease
from tiphys.controller.manager.wiring import Watched, runtime_at
from tiphys.controller.model.names import instance_selector
from tiphys.controller.model.times import SECOND
from tiphys.controller.service.lock_manager import LockManager
from tiphys.controller.service.log.retention import run_retention
from tiphys.controller.service.metrics import kubernetes as metrics
from tiphys.controller.service.metrics import tiphys as tiphys_metrics
from tiphys.controller.service.workers.batch_tick import BatchTick
from tiphys.store.capabilities import Coordinator, ShardRow
from tiphys.store.errors import Fenced, LogUnavailable
from tiphys.store.interface import Writer

BALANCE_SECONDS = 1.0
MEASURE_SECONDS = 15.0
# A new leader starts the cron runs that fell due this recently, as they did while its predecessor was dying.
CRON_GRACE = 30 * SECOND

logger = logging.getLogger(__name__)


async def control_with_others(manager: Manager, coordinator: Coordinator, tasks: TaskGroup) -> None:
    cluster = manager.cluster
    await patiently(partial(coordinator.shard_table.ensure, SHARDS + 1))
    identity, leases = await patiently(coordinator.identity), Leases(cluster.lease_api, cluster.namespace)
    await manager.set_up(tasks, coordinator.config_copy)
    warm_up()  # Before it joins, while the others still serve what will be its shards.
    while True:
        metrics.set_leader(False)
        instance = await instance_to_serve(manager.log, manager.config_watcher, manager.crashes)
        common = SharedLease(leases, instance, identity, manager.log.progress)
        membership = Membership(leases, common, cluster.gate, identity.name)
        async with membership.held(manager.stand_by):
            manager.vacancy = common.vacancy
            answers = Answers(coordinator.lock_table(membership.name, common.era))
            facilities = ShardContext(
                manager, instance, answers, Labeller(cluster.api), manager.new_garbage_collector(), BatchTick()
            )
            await _Replica(facilities, membership, coordinator, common.era).run()


class _Replica:
    def __init__(self, facilities: ShardContext, membership: Membership, coordinator: Coordinator, era: str) -> None:
        self._facilities = facilities
        self._membership = membership
        self._coordinator = coordinator
        self._shard_table = coordinator.shard_table
        self._manager, self._name, self._era = facilities.manager, membership.name, era
        self._shards: dict[int, ShardAtWork] = {}
        self._leads, self._all_posted = False, anyio.Event()
        self._tidied, self._tidying = set[int](), anyio.CancelScope()
        membership.shards = self._shards
        for move in ("took", "gave_up"):
            tiphys_metrics.shard_moves.expect(move)

    async def run(self) -> None:
        """Until the ConfigMap names another instance, and the workflows of this one have ended."""
        manager = self._manager
        try:
            async with anyio.create_task_group() as tasks:
                await self._follow_unlabelled(tasks)
                tasks.start_soon(self._facilities.garbage_collector.run)
                tasks.start_soon(self._facilities.answers.run)
                while not await self._is_superseded():
                    await self._try_to_balance(tasks)
                    await anyio.sleep(BALANCE_SECONDS)
                tasks.cancel_scope.cancel()
        finally:
            manager.meter.arbitrated, manager.meter.finished = None, None
            with anyio.move_on_after(BALANCE_SECONDS * 2, shield=True), contextlib.suppress(LogUnavailable):
                await self._shard_table.free([*self._shards, LEADER_SHARD], self._name)

    async def _follow_unlabelled(self, tasks: TaskGroup) -> None:
        """On the beat, since these are the only changes that every replica pays for."""
        manager, selector = self._manager, f"{instance_selector(self._facilities.instance)},{UNLABELLED}"
        manager.health.waits_for, checks = "the first lists", [manager.lease_fault, self._shard_fault]
        for kind in Watched:
            watcher = Unlabelled(self._facilities.labeller, kind)
            tasks.start_soon((watch := kind.unfinished(manager, selector, watcher, self._facilities.batch_tick)).run)
            checks.append(watch.fault)
            await watcher.caught_up.wait()
        manager.health.at_work(checks, self._waiting)
        logger.info("watching the Workflows of %s", manager.namespace or "every namespace")

    def _shard_fault(self) -> str:
        return next(filter(None, (check() for shard in self._shards.values() for check in shard.checks)), "")

    def _waiting(self) -> dict[str, object]:
        return dict(inboxes(worker for workers in self._manager.meter.shards for worker in workers.running.values()))

    async def _is_superseded(self) -> bool:
        log, config_watcher, instance = self._manager.log, self._manager.config_watcher, self._facilities.instance
        if config_watcher.now.instance_id == instance:
            return False
        return await instance_to_serve(log, config_watcher, self._manager.crashes) != instance

    async def _try_to_balance(self, tasks: TaskGroup) -> None:
        health = self._manager.health
        try:
            await self._balance(tasks)
            health.log_fault, self._membership.reaches_log = "", True
        except LogUnavailable as error:
            if str(error) != health.log_fault:
                logger.warning("%s", error)
            health.log_fault, self._membership.reaches_log = str(error), False
        except (ApiError, TimeoutError) as error:
            logger.warning("looking at the other replicas' Leases: %s", str(error) or "timed out")

    async def _balance(self, tasks: TaskGroup) -> None:
        """It goes by what the log says it holds, so an answer that was lost does no harm."""
        shard_table, rows = self._shard_table, await self._shard_table.shards()
        if not self._manager.cluster.gate.may_write:
            self._membership.restart_expiry_timers()
            return
        with anyio.fail_after(ATTEMPT_SECONDS):
            replicas, dead = await self._membership.check_replicas({row.holder for row in rows.values()} - {""})
        tiphys_metrics.replicas.set(len(replicas))
        for shared in self._facilities.batch_tick, self._manager.announcer, self._manager.cluster.api.backpressure:
            shared.divide_among(len(replicas))
        for name in dead:
            await shard_table.free([number for number, row in rows.items() if row.holder == name], name)
        holders = {number: "" if row.holder in dead else row.holder for number, row in rows.items()}
        wanted, surplus = shards_to_move(self._name, replicas, holders)
        await self._give_up(surplus)
        await shard_table.take(wanted := wanted + [LEADER_SHARD] * (not holders[LEADER_SHARD]), self._name)
        self._serve(await shard_table.shards() if wanted or surplus else rows, tasks)

    async def _give_up(self, numbers: list[int]) -> None:
        for number in numbers:
            if shard := self._shards.pop(number, None):
                await shard.stop()
                tiphys_metrics.shard_moves.add("gave_up")
            await self._shard_table.free([number], self._name)
        if numbers:
            logger.info("gave up shards %s", numbers)

    def _serve(self, rows: Mapping[int, ShardRow], tasks: TaskGroup) -> None:
        held = {number for number, row in rows.items() if row.holder == self._name}
        if lost := {*self._shards, *[LEADER_SHARD] * self._leads} - held:
            raise Fenced(f"shards {sorted(lost)} were taken from this replica, so it stops")
        if taken := sorted(held - {*self._shards, LEADER_SHARD}):
            logger.info("took shards %s", taken)
        for number in taken:
            self._shards[number] = shard = ShardAtWork(number, self._facilities, self._writer_for(number))
            begin_era = partial(self._shard_table.begin_era, number, self._name, self._era)
            tasks.start_soon(shard.run, None if (rows[number].era or "") == self._era else begin_era)
            tiphys_metrics.shard_moves.add("took")
        tiphys_metrics.shards_held.set(len(self._shards))
        if LEADER_SHARD in held and not self._leads:
            self._lead(tasks)
        if held != self._tidied:
            self._tidying.cancel()
            self._tidied, self._tidying = held, anyio.CancelScope()
            tasks.start_soon(self._tidy, held, self._tidying)
        if all(rows[number].era == self._era and rows[number].has_posted for number in range(SHARDS)):
            self._all_posted.set()

    def _writer_for(self, shard: int) -> Writer:
        return self._manager.shares.limited(self._coordinator.fenced_writer(shard, self._name))

    async def _tidy(self, held: set[int], scope: anyio.CancelScope) -> None:
        """Nothing waits for this, so one set of watches serves the whole share, and starts over when that changes."""
        manager, selector = self._manager, instance_selector(self._facilities.instance)
        with scope:
            manager.meter.finished = None
            if held:
                # An empty list of exceptions is not allowed.
                await manager.tidy(
                    manager.new_garbage_collector(),
                    selector if len(held) > SHARDS else f"{selector},{selector_of(held)}",
                )

    def _lead(self, tasks: TaskGroup) -> None:
        """For as long as it lives."""
        manager, shared, self._leads = self._manager, self._facilities, True
        logger.info("leading: this replica grants locks, and runs CronWorkflows and retention")
        metrics.set_leader(True)
        manager.meter.arbitrated = locks = LockManager(tasks, runtime_at(manager).limit_of)
        tasks.start_soon(Arbiter(shared.answers.board, locks).run, self._all_posted)
        manager.start_crons(tasks, shared.instance, self._writer_for(LEADER_SHARD), CRON_GRACE)
        tasks.start_soon(run_retention, manager.options.serving.log, manager.options.serving.retention)
        tasks.start_soon(self._measure_log)

    async def _measure_log(self) -> None:
        while True:
            tiphys_metrics.log_size.set(await patiently(self._coordinator.size_on_disk))
            await anyio.sleep(MEASURE_SECONDS)
