"""When a log is trusted, and when a replica counts as dead. tests/cluster/recovery/test_replicas.py has real Leases."""

import copy

import anyio
import pytest

from tiphys.controller.kube.client.rate_limit import RequestGate
from tiphys.controller.kube.leader_election import lease as timing
from tiphys.controller.kube.leader_election.lease import LeaseLost
from tiphys.controller.kube.leader_election.lease_objects import LeaseObject, LeaseSpec, LogWatermark
from tiphys.controller.manager.sharding import membership
from tiphys.controller.manager.sharding.membership import Membership
from tiphys.controller.manager.sharding.shared_lease import SharedLease
from tiphys.store import open_log
from tiphys.store.capabilities import LogIdentity

NAME = "workflow-controller"


class Leases(dict):
    async def read(self, name):
        return copy.deepcopy(self.get(name)) or LeaseObject({"name": name})

    async def selected(self, selector):
        return [copy.deepcopy(each) for each in self.values() if "labels" in each.metadata]

    async def write(self, lease, spec):
        self[lease.metadata["name"]] = LeaseObject(lease.metadata | {"resourceVersion": "1"}, spec)

    async def delete(self, lease):
        del self[lease.metadata["name"]]


class Log:
    def __init__(self, at):
        self.at = at

    async def progress(self):
        return self.at


async def joined(leases, log, predecessor=""):
    await (shared_lease := SharedLease(leases, "", LogIdentity("log", predecessor), log.progress)).join(pytest.fail)
    return shared_lease


async def test_replicas_of_a_current_log_share_its_era_even_after_all_have_left():
    leases, log = Leases(), Log((1, 5))
    first, second = await joined(leases, log), await joined(leases, log)
    await first.release()
    await second.renew()
    await second.release()
    assert leases[NAME].spec.holder_identity == ""
    assert first.era == second.era == (await joined(leases, log)).era != ""


async def test_a_log_that_has_lost_events_stops_its_replicas_and_begins_a_new_era():
    leases, log = Leases(), Log((1, 5))
    shared_lease, log.at = await joined(leases, log), (1, 4)
    with pytest.raises(LeaseLost, match="has lost events"):
        await shared_lease.renew()
    await shared_lease.release()
    assert (await joined(leases, log)).era != shared_lease.era
    with pytest.raises(LeaseLost, match="has taken"):
        await shared_lease.renew()


@pytest.mark.parametrize(("predecessor", "at", "goes_on"), [("old", 5, True), ("old", 4, False), ("other", 5, False)])
async def test_a_migrated_log_goes_on_if_it_holds_all_that_was_last_acted_on(predecessor, at, goes_on):
    (released := LeaseObject({"name": NAME, "resourceVersion": "1"}, LeaseSpec())).set_watermark(
        LogWatermark("old", (1, 5)), 0
    )
    assert ((await joined(Leases({NAME: released}), Log((1, at)), predecessor)).era == "") == goes_on


async def test_a_log_that_has_been_served_no_longer_stands_for_its_predecessor(database):
    log = open_log(database)
    async with log.open_writer() as writer:
        coordinator = log.server.coordinator(writer)
        await coordinator.shard_table.ensure(1)
        await writer.pool.execute("UPDATE identity SET predecessor = 'old'")
        assert (await coordinator.identity()).predecessor == "old"
        await coordinator.shard_table.begin_era(0, "", "")
        assert (await coordinator.identity()).predecessor == ""


async def test_a_replica_that_cannot_reach_the_log_stops_writing_and_is_expired_by_one_that_can(monkeypatch):
    for name, seconds in (("LEASE", 0.1), ("WRITING", 0.05), ("RENEW", 0.01)):
        monkeypatch.setattr(membership, f"{name}_SECONDS", seconds)
    monkeypatch.setattr(timing, "RETRY_SECONDS", 0.01)
    leases, gate = Leases(), RequestGate()
    shared_lease = await joined(leases, Log((0, 0)))
    cut_off, other = (
        Membership(leases, shared_lease, gate, "log"),
        Membership(leases, shared_lease, RequestGate(), "log"),
    )
    with pytest.RaisesGroup(LeaseLost), anyio.fail_after(30):
        async with cut_off.held(pytest.fail):
            assert await other.check_replicas({cut_off.name}) == ({cut_off.name, other.name}, set())
            cut_off.reaches_log = False
            while (await other.check_replicas({cut_off.name}))[1] != {cut_off.name}:
                await anyio.sleep(0.01)
            assert not gate.may_write
            await anyio.sleep_forever()
