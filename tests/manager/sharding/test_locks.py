"""Lock requests from several shards, granted by a leader, through a real PostgreSQL."""

import contextlib
from collections import defaultdict

import anyio
import pytest

from tiphys.controller.kube.shard_key import LEADER_SHARD, SHARDS
from tiphys.controller.manager.sharding import lock_client, lock_server
from tiphys.controller.manager.sharding.lock_client import AnswerPoller, LockClient
from tiphys.controller.manager.sharding.lock_server import LockServer
from tiphys.controller.model.events.locks import (
    Lock,
    LockKind,
    LockRequest,
    LocksAwaited,
    LocksGranted,
    LocksRefused,
    LocksRequested,
)
from tiphys.controller.service.lock_manager import LockManager, LockRequester
from tiphys.controller.service.runtime import TerminalError
from tiphys.store.errors import Fenced
from tiphys.store.postgres.connection import open_pool
from tiphys.store.postgres.lock_table import PostgresLockTable
from tiphys.store.postgres.shards import PostgresShardTable

MUTEX = Lock(LockKind.MUTEX, "ns", "m")
PAIR, UNREADABLE = (Lock(LockKind.SEMAPHORE, "ns", "limits", key) for key in ("two", "missing"))


class Rig:
    def __init__(self, pool, database, tasks):
        self.pool, self.database, self.tasks, self.shard_table = (
            pool,
            database,
            tasks,
            PostgresShardTable(pool, database),
        )
        self.received, self.all_posted, self._scopes = defaultdict(list), anyio.Event(), {}

    async def lock_table(self, shard, holder):
        """The shard's earlier holder dies."""
        if scope := self._scopes.get(shard):
            scope.cancel()
        await self.shard_table.free([shard], (await self.shard_table.shards())[shard].holder)
        await self.shard_table.take([shard], holder)
        return PostgresLockTable(self.pool, self.database, holder, "")

    def _start(self, shard, *work):
        async def run():
            with scope:
                async with anyio.create_task_group() as tasks:
                    for each in work:
                        tasks.start_soon(each)

        self._scopes[shard] = scope = anyio.CancelScope()
        self.tasks.start_soon(run)

    async def shard(self, number, holder="a"):
        client = LockClient(answers := AnswerPoller(await self.lock_table(number, holder)), number)
        self._start(number, client.run, answers.run)
        client.open()  # It takes effect at the next await, so client made at once count as resumed.
        return client

    async def leader(self, holder="a", is_open=True):
        async def limit_of(lock):
            if lock == UNREADABLE:
                raise TerminalError("no such key")
            return 2

        server = LockServer(await self.lock_table(LEADER_SHARD, holder), LockManager(self.tasks, limit_of))
        self._start(LEADER_SHARD, lambda: server.run(self.all_posted))
        if is_open:
            self.all_posted.set()

    def request(self, client, name, lock=MUTEX, priority=0, granted=False):
        request = LockRequest(7, LocksRequested("node", (lock,), priority), granted)
        return client.request(request, LockRequester(name, "2026-01-01T00:00:00Z", name), self.received[name].append)

    async def receives(self, name, observation):
        with anyio.fail_after(30):
            while self.received[name][-1:] != [observation]:
                await anyio.sleep(0.005)

    async def is_granted(self, name):
        await self.receives(name, LocksGranted("node", 7))

    async def waits(self, name, *holders, lock=MUTEX):
        await self.receives(name, LocksAwaited("node", 7, lock, len(holders), len(holders), holders))


@pytest.fixture
def rigged(database, monkeypatch):
    for module in (lock_client, lock_server):
        monkeypatch.setattr(module, "POLL_SECONDS", 0.005)

    @contextlib.asynccontextmanager
    async def rigged():
        async with open_pool(database) as pool, anyio.create_task_group() as tasks:
            await (rig := Rig(pool, database, tasks)).shard_table.ensure(SHARDS + 1)
            yield rig
            tasks.cancel_scope.cancel()

    return rigged


async def test_a_mutex_passes_between_replicas_by_priority(rigged):
    async with rigged() as rig:
        await rig.leader()
        here, there = await rig.shard(0, "a"), await rig.shard(1, "b")
        release_first = rig.request(here, "first")
        await rig.is_granted("first")
        rig.request(here, "low")
        await rig.waits("low", "first")
        release_high = rig.request(there, "high", priority=1)
        await rig.waits("high", "first")
        release_first()
        await rig.is_granted("high")
        await rig.waits("low", "high")
        release_high()
        await rig.is_granted("low")


async def test_a_new_leader_knows_who_holds_what(rigged):
    async with rigged() as rig:
        await rig.leader("a")
        client = await rig.shard(0)
        release, _ = rig.request(client, "one", PAIR), rig.request(client, "two", PAIR)
        await rig.is_granted("two")
        await rig.leader("b")
        rig.request(client, "three", PAIR, priority=9)
        await rig.waits("three", "one", "two", lock=PAIR)
        release()
        await rig.is_granted("three")


async def test_a_dead_replicas_locks_are_held_until_its_successor_says_otherwise(rigged):
    async with rigged() as rig:
        await rig.leader()
        dying, living = await rig.shard(0, "a"), await rig.shard(1, "b")
        rig.request(dying, "ends", PAIR), rig.request(dying, "runs on", PAIR)
        await rig.is_granted("runs on")
        await rig.lock_table(0, "nobody")
        rig.request(living, "next", PAIR), rig.request(living, "last", PAIR)
        await rig.waits("next", "ends", "runs on", lock=PAIR)
        rig.received["runs on"].clear()
        (successor := LockClient(living._answers, 0)).open()  # Its replica has received past the grant.
        await rig.lock_table(0, "b")
        rig.tasks.start_soon(successor.run)
        rig.request(successor, "runs on", PAIR)  # The grant had not reached its log.
        await rig.is_granted("runs on")
        await rig.is_granted("next")
        await rig.waits("last", "runs on", "next", lock=PAIR)


async def test_nothing_is_granted_until_every_shard_has_posted(rigged):
    async with rigged() as rig:
        await rig.leader(is_open=False)
        rig.request(await rig.shard(0), "eager")
        await anyio.sleep(0.1)
        rig.request(await rig.shard(1), "migrated", granted=True)
        while not (await rig.shard_table.shards())[1].has_posted:
            await anyio.sleep(0.005)
        rig.all_posted.set()
        await rig.waits("eager", "migrated")
        assert len(rig.received["eager"]) == 1


async def test_a_limit_that_cannot_be_read_is_refused_to_the_requester(rigged):
    async with rigged() as rig:
        await rig.leader()
        rig.request(await rig.shard(0), "w", UNREADABLE)
        await rig.receives("w", LocksRefused("node", 7, "no such key"))


async def test_withdrawn_requests_leave_the_lock_table(rigged):
    async with rigged() as rig:
        await rig.leader()
        release = rig.request(await rig.shard(0), "w")
        await rig.is_granted("w")
        release()
        with anyio.fail_after(30):
            while await rig.pool.fetchval("SELECT count(*) FROM board"):
                await anyio.sleep(0.005)


async def test_neither_a_former_holder_nor_a_late_write_changes_the_lock_table(rigged):
    async with rigged() as rig:
        former, _ = await rig.lock_table(0, "a"), await rig.lock_table(LEADER_SHARD, "a")
        await former.post(0, {"key": "first"}, whole=False)
        with pytest.raises(Fenced):  # A lock_table of its own starts from the serial that has just been used.
            await PostgresLockTable(rig.pool, rig.database, "a", "").post(0, {"key": "late"}, whole=False)
        await rig.lock_table(0, "b"), await rig.lock_table(LEADER_SHARD, "b")
        for write in (former.post(0, {}, whole=True), former.answer(LEADER_SHARD, {"key": "granted"}, 0)):
            with pytest.raises(Fenced):
                await write
        assert [notice[:3] for notice in await former.posted_since(0)] == [("key", "first", "")]
