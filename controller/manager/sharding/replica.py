"""One replica: it keeps its fair share of the shards, and leads if nobody does."""

import contextlib
import logging
from collections.abc import Mapping
from functools import partial

import anyio
from anyio.abc import TaskGroup

from tiphys.controller.expressions.cel.interpreter import warm_up
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.database.locks import DatabaseLocks
from tiphys.controller.kube.leader_election.lease import ATTEMPT_SECONDS
from tiphys.controller.kube.leader_election.lease_objects import Leases
from tiphys.controller.kube.shard_key import LEADER_SHARD, SHARDS, selector_of, shards_to_move
from tiphys.controller.manager.healthz import Check
from tiphys.controller.manager.instance_id import instance_to_serve
from tiphys.controller.manager.manager import CRON_GRACE, Manager
from tiphys.controller.manager.sharding.db_retry import retry_while_unavailable
from tiphys.controller.manager.sharding.lock_client import AnswerPoller
from tiphys.controller.manager.sharding.lock_server import LockServer
from tiphys.controller.manager.sharding.membership import Membership
from tiphys.controller.manager.sharding.shard import Shard, ShardContext
from tiphys.controller.manager.sharding.shard_labels import UNLABELLED, ShardLabeller, UnlabelledWatcher
from tiphys.controller.manager.sharding.shared_lease import SharedLease
from tiphys.controller.manager.wiring import WatchedKind, watch_unfinished
from tiphys.controller.model.names import instance_selector
from tiphys.controller.service.batch_tick import BatchTick
from tiphys.controller.service.index.indexer import run_indexer
from tiphys.controller.service.log.retention import run_retention
from tiphys.controller.service.metrics import kubernetes as metrics
from tiphys.controller.service.metrics import tiphys as tiphys_metrics
from tiphys.store.capabilities import Coordinator, ShardRow
from tiphys.store.errors import Fenced, LogUnavailable
from tiphys.store.interface import Writer

BALANCE_SECONDS = 1.0
MEASURE_SECONDS = 15.0

logger = logging.getLogger(__name__)


async def run_replica(manager: Manager, coordinator: Coordinator, tasks: TaskGroup) -> None:
    cluster = manager.cluster
    await retry_while_unavailable(partial(coordinator.shard_table.ensure, SHARDS + 1))
    identity = await retry_while_unavailable(coordinator.identity)
    leases = Leases(cluster.lease_api, cluster.namespace)
    await manager.start(tasks, coordinator.config_copy)
    warm_up()  # Before it joins, while the others still serve what will be its shards.
    while True:
        metrics.set_leader(False)
        instance = await instance_to_serve(manager.log, manager.config_watcher, manager.crashes)
        shared_lease = SharedLease(leases, instance, identity, manager.log.progress)
        shards: dict[int, Shard] = {}
        membership = Membership(leases, shared_lease, cluster.gate, identity.name, shards.keys())
        async with (
            manager.argo_detector(instance) as argo,
            membership.held(manager.health.report_waiting, argo.reason_to_wait),
        ):
            context = ShardContext(
                manager,
                instance,
                shared_lease.vacancy,
                argo,
                AnswerPoller(coordinator.lock_table(membership.name, shared_lease.era)),
                ShardLabeller(cluster.api),
                manager.new_garbage_collector(),
                BatchTick(),
            )
            await _Replica(context, membership, coordinator, shared_lease.era, shards).run()


class _Replica:
    def __init__(
        self,
        context: ShardContext,
        membership: Membership,
        coordinator: Coordinator,
        era: str,
        shards: dict[int, Shard],
    ) -> None:
        """It keeps the shards that it runs in `shards`, which `membership` lists on the replica's Lease."""
        self._context = context
        self._manager = context.manager
        self._membership = membership
        self._name = membership.name
        self._coordinator = coordinator
        self._shard_table = coordinator.shard_table
        self._era = era
        self._shards = shards
        self._is_leader = False
        self._all_locks_posted = anyio.Event()
        self._gc_shards = set[int]()  # Those whose finished Workflows it collects.
        self._gc_scope = anyio.CancelScope()
        for move in ("took", "gave_up"):
            tiphys_metrics.shard_moves.expect(move)

    async def run(self) -> None:
        """Until the ConfigMap names another instance, and the workflows of this one have ended."""
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._context.argo.raise_when_found)
                await self._watch_unlabelled(tasks)
                tasks.start_soon(self._context.garbage_collector.run)
                tasks.start_soon(self._context.lock_answers.run)
                while not await self._is_superseded():
                    await self._try_to_balance(tasks)
                    await anyio.sleep(BALANCE_SECONDS)
                tasks.cancel_scope.cancel()
        finally:
            with anyio.move_on_after(BALANCE_SECONDS * 2, shield=True), contextlib.suppress(LogUnavailable):
                await self._shard_table.free([*self._shards, LEADER_SHARD], self._name)

    async def _watch_unlabelled(self, tasks: TaskGroup) -> None:
        """These are read on the batch tick, since they are the only watch events that every replica pays for."""
        manager = self._manager
        selector = f"{instance_selector(self._context.instance)},{UNLABELLED}"
        manager.health.waits_for = "the first lists"
        checks: list[Check] = [self._shard_fault]
        for kind in WatchedKind:
            watcher = UnlabelledWatcher(self._context.labeller, kind)
            watch = watch_unfinished(manager, kind, selector, watcher, self._context.batch_tick)
            tasks.start_soon(watch.run)
            checks.append(watch.fault)
            await watcher.caught_up.wait()
        manager.mark_ready(checks)
        logger.info("watching the Workflows of %s", manager.namespace or "every namespace")

    def _shard_fault(self) -> str:
        return next(filter(None, (check() for shard in self._shards.values() for check in shard.checks)), "")

    async def _is_superseded(self) -> bool:
        manager = self._manager
        instance = self._context.instance
        if manager.config_watcher.now.instance_id == instance:
            return False
        return await instance_to_serve(manager.log, manager.config_watcher, manager.crashes) != instance

    async def _try_to_balance(self, tasks: TaskGroup) -> None:
        health = self._manager.health
        try:
            await self._balance(tasks)
            health.log_fault = ""
            self._membership.reaches_log = True
        except LogUnavailable as error:
            if str(error) != health.log_fault:
                logger.warning("%s", error)
            health.log_fault = str(error)
            self._membership.reaches_log = False
        except (ApiError, TimeoutError) as error:
            logger.warning("looking at the other replicas' Leases: %s", str(error) or "timed out")

    async def _balance(self, tasks: TaskGroup) -> None:
        """It goes by what the log says it holds, so an answer that was lost does no harm."""
        shard_table = self._shard_table
        rows = await shard_table.shards()
        if not self._manager.cluster.gate.may_write:
            self._membership.restart_expiry_timers()
            return
        with anyio.fail_after(ATTEMPT_SECONDS):
            replicas, dead = await self._membership.check_replicas({row.holder for row in rows.values()} - {""})
        tiphys_metrics.replicas.set(len(replicas))
        for shared in self._context.batch_tick, self._manager.event_recorder, self._manager.cluster.api.backpressure:
            shared.divide_among(len(replicas))
        for name in dead:
            await shard_table.free([number for number, row in rows.items() if row.holder == name], name)
        holders = {number: "" if row.holder in dead else row.holder for number, row in rows.items()}
        wanted, surplus = shards_to_move(self._name, replicas, holders)
        await self._give_up(surplus)
        if not holders[LEADER_SHARD]:
            wanted = [*wanted, LEADER_SHARD]
        await shard_table.take(wanted, self._name)
        if wanted or surplus:
            rows = await shard_table.shards()
        self._run_held_shards(rows, tasks)

    async def _give_up(self, numbers: list[int]) -> None:
        for number in numbers:
            if shard := self._shards.pop(number, None):
                await shard.stop()
                tiphys_metrics.shard_moves.add("gave_up")
            await self._shard_table.free([number], self._name)
        if numbers:
            logger.info("gave up shards %s", numbers)

    def _run_held_shards(self, rows: Mapping[int, ShardRow], tasks: TaskGroup) -> None:
        held = {number for number, row in rows.items() if row.holder == self._name}
        running = {*self._shards, LEADER_SHARD} if self._is_leader else set(self._shards)
        if lost := running - held:
            raise Fenced(f"shards {sorted(lost)} were taken from this replica, so it stops")
        if taken := sorted(held - {*self._shards, LEADER_SHARD}):
            logger.info("took shards %s", taken)
        for number in taken:
            self._shards[number] = shard = Shard(number, self._context, self._writer_for(number))
            begin_era = partial(self._shard_table.begin_era, number, self._name, self._era)
            tasks.start_soon(shard.run, None if (rows[number].era or "") == self._era else begin_era)
            tiphys_metrics.shard_moves.add("took")
        tiphys_metrics.shards_held.set(len(self._shards))
        if LEADER_SHARD in held and not self._is_leader:
            self._lead(tasks)
        if held != self._gc_shards:
            self._gc_scope.cancel()
            self._gc_shards = held
            self._gc_scope = anyio.CancelScope()
            tasks.start_soon(self._collect_garbage, held, self._gc_scope)
        if all(rows[number].era == self._era and rows[number].has_posted for number in range(SHARDS)):
            self._all_locks_posted.set()

    def _writer_for(self, shard: int) -> Writer:
        return self._manager.shares.limited(self._coordinator.fenced_writer(shard, self._name))

    async def _collect_garbage(self, held: set[int], scope: anyio.CancelScope) -> None:
        """Nothing waits for this, so one set of watches serves all its shards, and starts over when they change."""
        if not held:
            return
        selector = instance_selector(self._context.instance)
        if len(held) <= SHARDS:  # With every shard, the selector would have an empty list, which is not allowed.
            selector = f"{selector},{selector_of(held)}"
        with scope:
            await self._manager.collect_garbage(self._manager.new_garbage_collector(), selector)

    def _lead(self, tasks: TaskGroup) -> None:
        """A leader leads for as long as it lives."""
        manager = self._manager
        self._is_leader = True
        logger.info("leading: this replica grants locks, and runs CronWorkflows and retention")
        metrics.set_leader(True)
        tasks.start_soon(self._grant_locks, manager.new_lock_manager(tasks))
        manager.start_leading(tasks, self._context.instance, self._writer_for(LEADER_SHARD), CRON_GRACE)
        tasks.start_soon(run_retention, manager.options.serving.log, manager.options.serving.retention)
        tasks.start_soon(run_indexer, manager.options.serving.log, manager.memory, manager.crashes)
        tasks.start_soon(self._measure_log)

    async def _grant_locks(self, locks: DatabaseLocks) -> None:
        with self._manager.gauge_sources.lock_managers.including(locks):
            await LockServer(self._context.lock_answers.lock_table, locks).run(self._all_locks_posted)

    async def _measure_log(self) -> None:
        while True:
            tiphys_metrics.log_size.set(await retry_while_unavailable(self._coordinator.size_on_disk))
            await anyio.sleep(MEASURE_SECONDS)
