"""The real controller in the simulator, with more to do than it can do at once, and after a restart."""

import asyncio
import contextlib

import pytest

from tests.service.rig import NEVER, PATIENCE
from tests.simulation.api_server import NAMESPACE
from tests.simulation.scenes import play, spec_of
from tiphys.controller.kube.admission import api_load_queue
from tiphys.controller.kube.client import backpressure, watch


def overload(scene):
    """As if that many calls were under way, until the function that it returns is called."""
    scene.calls = under_way(scene.leader.process.workers.context.runtime.api.backpressure, backpressure.BUSY_CALLS)
    return scene.calls.close


def under_way(tracker, count, namespace=NAMESPACE):
    calls = contextlib.ExitStack()
    for _ in range(count):
        calls.enter_context(tracker.call(namespace))
    return calls


def test_those_that_wait_start_by_priority_as_last_edited(monkeypatch):
    monkeypatch.setattr(backpressure, "MAX_WAIT_SECONDS", NEVER)
    priorities = {"low": -1, "usual": None, "raised": -5, "odd": "x", "later": 0, "high": 10}

    async def script(scene):
        scene.lets_pods_end, disperse = False, overload(scene)
        for name, priority in priorities.items():
            scene.submit(name, spec_of(priority=priority))
        await asyncio.sleep(1)
        scene.server.patch("workflows", "raised", {"spec": {"priority": 5}})
        await asyncio.sleep(1)
        disperse()
        await scene.until(lambda: len(scene.server.all("pods")) == 5)
        started = [worker.state.workflow.name for worker in scene.leader.process.workers.running.values()]
        assert [name for name in started if name != "odd"] == ["high", "raised", "usual", "later", "low"]
        assert (await scene.ended("odd"))["phase"] == "Failed"

    play(script)


def test_those_that_wait_start_in_order_as_last_edited_and_not_if_deleted(monkeypatch):
    monkeypatch.setattr(watch, "RELIST_SECONDS", 0.5)
    monkeypatch.setattr(backpressure, "MAX_WAIT_SECONDS", NEVER)
    names = [f"w{number}" for number in reversed(range(2 * api_load_queue.BATCH_SIZE))]

    async def script(scene):
        scene.lets_pods_end, disperse = False, overload(scene)
        for name in ["deleted", "stopped", *names]:
            scene.submit(name, spec_of())
        await asyncio.sleep(1)
        scene.server.delete("workflows", "deleted")
        scene.server.patch("workflows", "stopped", {"spec": {"shutdown": "Terminate"}})
        await asyncio.sleep(watch.WATCH_SECONDS + 5)  # A list, which is by name, comes meanwhile.
        assert not (running := scene.leader.process.workers.running)
        disperse()
        await scene.until(lambda: len(scene.server.all("pods")) >= len(names))
        assert (await scene.ended("stopped"))["phase"] == "Failed"
        assert [worker.state.workflow.name for worker in running.values()][-len(names) :] == names
        assert {pod["metadata"]["name"] for pod in scene.server.all("pods")} == set(names)

    play(script)


async def test_an_overload_that_never_ends_still_lets_new_work_in(monkeypatch):
    monkeypatch.setattr(backpressure, "MAX_WAIT_SECONDS", NEVER)
    tracker = backpressure.Backpressure()
    with under_way(tracker, backpressure.BUSY_CALLS):
        waiting = asyncio.create_task(tracker.wait_for_capacity(NAMESPACE))
        for _ in range(backpressure.MAX_CALLS_WAITED_FOR):
            await asyncio.sleep(0)
            with tracker.call(NAMESPACE):
                assert not waiting.done()
        await asyncio.wait_for(waiting, PATIENCE)


@pytest.mark.parametrize(("replicas", "calls"), [(1, 16), (2, 8), (3, 6), (24, 6)])
def test_a_replica_is_busy_with_its_share_of_an_overload_and_just_after(monkeypatch, replicas, calls):
    monkeypatch.setattr(backpressure, "BUSY_SECONDS", NEVER)
    tracker = backpressure.Backpressure()
    tracker.divide_among(replicas)
    with under_way(tracker, calls - 1):
        assert not tracker.is_busy(NAMESPACE)
        with tracker.call(NAMESPACE):
            assert tracker.is_busy(NAMESPACE)
    assert tracker.is_busy(NAMESPACE)


@pytest.mark.parametrize(("namespaces", "hang_after", "busy"), [(1, NEVER, False), (4, NEVER, True), (40, -1, False)])
def test_only_several_namespaces_whose_calls_are_answered_make_another_busy(monkeypatch, namespaces, hang_after, busy):
    monkeypatch.setattr(backpressure, "HANGS_AFTER_SECONDS", hang_after)
    tracker = backpressure.Backpressure()
    with contextlib.ExitStack() as calls:
        for number in range(namespaces):
            calls.enter_context(under_way(tracker, 100, f"other-{number}"))
        assert tracker.is_busy(NAMESPACE) == busy


def test_calls_that_hang_do_not_keep_new_workflows_out():
    async def script(scene):
        overload(scene)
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
        overload(scene)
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
