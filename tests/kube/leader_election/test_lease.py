"""The Lease against a stand-in that can fail on demand, with its times shortened."""

import json
import shutil

import anyio
import pytest

from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.rate_limit import RequestGate
from tiphys.controller.kube.leader_election import lease as leasing
from tiphys.controller.kube.leader_election.lease import Lease, LeaseLost
from tiphys.controller.model.events.codec import to_json
from tiphys.store.sqlite.identity import identity_of


class Server:
    def __init__(self, **spec):
        self.lease = {"metadata": {"name": "lease", "resourceVersion": "1"}, "spec": spec} if spec else None
        self.is_down = False

    async def find(self, path):
        if self.is_down:
            raise ApiError(0, "down")
        return self.lease and to_json(self.lease)

    async def call(self, method, path, body):
        self.lease = json.loads(to_json(body))
        self.lease["metadata"]["resourceVersion"] = "2"
        return to_json(self.lease)


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    for name, seconds in (("WRITING", 0.3), ("RENEW", 0.02), ("RETRY", 0.02)):
        monkeypatch.setattr(leasing, f"{name}_SECONDS", seconds)


def lease_of(server, gate=None, identity="us", progress=(0, 0)):
    async def read_progress():
        return progress

    return Lease(server, gate or RequestGate(), "argo", "", identity, read_progress)


def held(server, gate=None, stand_by=pytest.fail):
    return lease_of(server, gate).held(stand_by)


async def test_writes_wait_while_it_cannot_be_renewed_and_reads_do_not():
    server, gate = Server(), RequestGate()
    with anyio.fail_after(10):
        async with held(server, gate):
            server.is_down = True
            await anyio.sleep(leasing.WRITING_SECONDS)
            await gate.throttle("GET")
            for throttle in (gate.throttle, gate.wait_until_idle):
                with anyio.move_on_after(0.1):
                    await throttle("POST")
                    pytest.fail("it wrote")
            server.is_down = False
            await gate.throttle("POST")
    assert "holderIdentity" not in server.lease["spec"]


@pytest.mark.parametrize("taken", [{"holderIdentity": "them"}, {"acquireTime": "by a clone of our volume"}])
async def test_losing_it_ends_the_work_and_leaves_it_with_the_taker(taken):
    server = Server(holderIdentity="us", leaseDurationSeconds=15)
    with pytest.RaisesGroup(LeaseLost), anyio.fail_after(10):
        async with held(server):
            server.lease["spec"] |= taken
            await anyio.sleep_forever()
    assert server.lease["spec"].items() >= taken.items()


async def test_anothers_is_taken_only_after_it_has_stayed_unrenewed_for_its_duration():
    server, renewals = Server(holderIdentity="them", leaseDurationSeconds=1, renewTime="long ago"), []

    def renew(_):
        if len(renewals) < 10:
            server.lease["spec"]["renewTime"] += "!"
            renewals.append(anyio.current_time())

    async with held(server, stand_by=renew):
        assert anyio.current_time() - renewals[9] > 1
        assert (server.lease["spec"]["holderIdentity"], server.lease["spec"]["leaseTransitions"]) == ("us", 1)


def test_the_identity_is_the_logs_and_not_a_copys(tmp_path):
    (tmp_path / "a").mkdir()
    first = identity_of(tmp_path / "a/log.db")
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    assert identity_of(tmp_path / "a/log.db") == first != identity_of(tmp_path / "b/log.db")


async def test_a_log_is_current_only_if_nobody_else_has_held_the_lease_and_it_has_not_gone_back():
    server = Server()

    async def is_current(**options):
        async with (lease := lease_of(server, **options)).held(pytest.fail):
            found = lease.log_is_current
            await lease.mark_current()
        return found

    assert not await is_current(progress=(1, 5))
    assert await is_current(progress=(1, 5))
    assert await is_current(progress=(2, 0))
    assert not await is_current(progress=(1, 9))
    server.lease["spec"]["leaseTransitions"] += 1  # Argo came and went.
    assert not await is_current(progress=(3, 0))
    assert not await is_current(identity="them", progress=(3, 0))
