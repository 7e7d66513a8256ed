"""The real controller in the simulator, with more to do than it can do at once, and after a restart."""

import asyncio

import pytest

from controller.kube import crowding, lobby, watching
from tests.isolation.scenes import play, spec_of
from tests.service.rig import NEVER, PATIENCE


def crowd(scene):
    """As if that many calls were under way, until the function that it returns is called."""
    line = scene.leader.process.workers.around.runtime.api.crowding
    for _ in range(crowding.CROWD):
        line.__enter__()
    return lambda: [line.__exit__() for _ in range(crowding.CROWD)]


def test_those_that_wait_start_in_order_as_last_edited_and_not_if_deleted(monkeypatch):
    monkeypatch.setattr(watching, "RELIST_SECONDS", 0.5)
    monkeypatch.setattr(crowding, "LONGEST_WAIT", NEVER)
    names = [f"w{number}" for number in reversed(range(2 * lobby.AT_A_TIME))]

    async def script(scene):
        scene.lets_pods_end, disperse = False, crowd(scene)
        for name in ["deleted", "stopped", *names]:
            scene.submit(name, spec_of())
        await asyncio.sleep(1)
        scene.server.delete("workflows", "deleted")
        scene.server.patch("workflows", "stopped", {"spec": {"shutdown": "Terminate"}})
        await asyncio.sleep(watching.WATCH_SECONDS + 5)  # A list, which is by name, comes meanwhile.
        assert not (running := scene.leader.process.workers.running)
        disperse()
        await scene.until(lambda: len(scene.server.all("pods")) >= len(names))
        assert (await scene.ended("stopped"))["phase"] == "Failed"
        assert [worker.state.workflow.name for worker in running.values()][-len(names) :] == names
        assert {pod["metadata"]["name"] for pod in scene.server.all("pods")} == set(names)

    play(script)


async def test_a_crowd_that_never_ends_still_lets_new_work_in(monkeypatch):
    monkeypatch.setattr(crowding, "LONGEST_WAIT", NEVER)
    line = crowding.Crowding()
    for _ in range(crowding.CROWD):
        line.__enter__()
    waiting = asyncio.create_task(line.room())
    for _ in range(crowding.CALLS_A_TURN):
        await asyncio.sleep(0)
        with line:
            assert not waiting.done()
    await asyncio.wait_for(waiting, PATIENCE)


@pytest.mark.parametrize(("replicas", "calls"), [(1, 16), (2, 8), (3, 6), (24, 6)])
def test_a_replica_is_busy_with_its_share_of_a_crowd_and_just_after(monkeypatch, replicas, calls):
    monkeypatch.setattr(crowding, "BUSY_SECONDS", NEVER)
    line = crowding.Crowding()
    line.divide_among(replicas)
    for _ in range(calls - 1):
        line.__enter__()
    assert not line.is_busy
    with line:
        assert line.is_busy
    assert line.is_busy


def test_calls_that_hang_do_not_keep_new_workflows_out():
    async def script(scene):
        crowd(scene)
        scene.submit("w", spec_of())
        assert (await scene.ended("w"))["phase"] == "Succeeded"

    play(script)


def test_a_status_waits_on_a_busy_controller_but_not_for_ever():
    async def script(scene):
        scene.lets_pods_end = False
        scene.submit("quiet", spec_of())
        await asyncio.sleep(1.5)
        scene.submit("busy", spec_of())
        await asyncio.sleep(0.5)
        crowd(scene)
        await asyncio.sleep(8)
        assert (scene.status("quiet")["phase"], scene.status("busy")) == ("Running", {})
        await asyncio.sleep(2)
        assert scene.status("busy")["phase"] == "Running"

    play(script)


def test_a_restart_writes_only_the_statuses_that_differ():
    async def script(scene):
        scene.lets_pods_end = False
        for name in "same", "spoilt", "unlabelled":
            scene.submit(name, spec_of())
        await asyncio.sleep(10)
        before, replace, written = scene.status("spoilt"), scene.server.replace, []

        def meanwhile():
            scene.server.patch("workflows", "spoilt", {"status": {"progress": "7/9"}})
            scene.server.patch("workflows", "unlabelled", {"metadata": {"labels": None}})
            scene.server.replace = lambda *request: written.append(request[:2]) or replace(*request)

        await scene.restart(meanwhile)
        await asyncio.sleep(10)
        assert sorted(name for plural, name in written if plural == "workflows") == ["spoilt", "unlabelled"]
        assert scene.status("spoilt") == before

    play(script)
