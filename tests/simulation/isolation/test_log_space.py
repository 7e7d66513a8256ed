"""A namespace that has used up its share of the log: the real controller, on the simulator's cluster."""

import asyncio
import shutil

import pytest

from tests.cli.invoking import invoke
from tests.simulation.api_server import has_ended
from tests.simulation.isolation.test_quarantine import in_log
from tests.simulation.scenes import play, spec_of
from tests.store.test_large_values import noise
from tiphys.controller.kube.admission import log_space_queue
from tiphys.controller.service.log import namespace_shares
from tiphys.store.sqlite import volume


@pytest.fixture(autouse=True)
def small_log(monkeypatch):
    monkeypatch.setattr(volume, "volume_size", lambda _: 1 << 20)


def weighing(size):
    return spec_of(arguments={"parameters": [{"name": "p", "value": noise(size)}]})


def test_a_new_workflow_waits_and_says_why_and_one_that_is_deleted_meanwhile_never_starts(monkeypatch):
    async def script(scene):
        scene.lets_pods_end = False
        scene.submit("heavy", weighing(500_000))
        await scene.running_pod()
        for name in "next", "deleted", "urgent":
            scene.submit(name, spec_of(priority=int(name == "urgent")))
            await scene.until(lambda name=name: "Waiting for room in" in scene.status(name).get("message", ""))
        scene.server.delete("workflows", "deleted")
        scene.lets_pods_end = True
        monkeypatch.setattr(namespace_shares, "GRACE_SECONDS", 1e9)  # SQLite dates a close by the real clock.
        await scene.ended("heavy")
        assert "phase" not in scene.status("next")
        monkeypatch.setattr(namespace_shares, "GRACE_SECONDS", -1e9)
        assert (await scene.ended("next"))["phase"] == "Succeeded"
        assert scene.status("urgent")["startedAt"] <= scene.status("next")["startedAt"]
        scene.submit("last", spec_of())
        await scene.ended("last")
        assert (len(scene.kubelet.runs), scene.status("next").get("message"), scene.errors) == (4, None, [])

    play(script)


def test_a_running_workflow_that_would_fill_the_log_ends_and_says_why():
    text = "{{=join(map(1..9000, {string(# * (int(item) + 100003))}), '')}}"
    heavy = {"name": "heavy", "inputs": {"parameters": [{"name": "p"}]}, "container": {"image": "i", "command": ["c"]}}
    step = {"name": "s", "template": "heavy", "arguments": {"parameters": [{"name": "p", "value": text}]}}
    steps = [[{"name": "a", "template": "work"}], [step | {"withSequence": {"count": "12"}}]]

    async def script(scene):
        scene.submit("flood", spec_of({"name": "main", "steps": steps}, heavy))
        status = await scene.ended("flood")
        assert (status["phase"], "namespace ns has used up its share" in status["message"]) == ("Error", True)
        [(rule,)] = in_log(scene, "SELECT json_extract(body, '$.rule') FROM events WHERE kind = 'WorkflowFinished'")
        assert rule == "limits.log"
        scene.submit("small", spec_of())
        assert (await scene.ended("small"))["phase"] == "Succeeded"
        assert (len(scene.lives - {None}), scene.errors) == (1, [])

    play(script)


def test_one_that_waits_can_be_terminated_and_is_forgotten_once_it_is_deleted(monkeypatch):
    async def script(scene):
        scene.lets_pods_end = False
        scene.submit("heavy", weighing(500_000))
        await scene.running_pod()
        for name in "terminated", "deleted":
            scene.submit(name, spec_of())
            await scene.until(lambda name=name: "Waiting for room in" in scene.status(name).get("message", ""))
        scene.server.patch("workflows", "terminated", {"spec": {"shutdown": "Terminate"}})
        assert "Terminate" in (await scene.ended("terminated"))["message"]
        scene.server.delete("workflows", "deleted")
        await asyncio.sleep(30)
        monkeypatch.setattr(
            log_space_queue.LogSpaceQueue, "may_admit", lambda *_: pytest.fail("it is still being tried")
        )
        await asyncio.sleep(30)
        assert (len(scene.server.all("pods")), scene.errors) == (1, [])

    play(script)


def test_a_new_workflow_that_has_no_room_does_not_log_its_templates_anyway(tmp_path):
    async def script(scene):
        scene.submit("huge", weighing(900_000) | {"ttlStrategy": {"secondsAfterCompletion": 1000}})
        status = await scene.ended("huge")
        assert (status["phase"], "namespace ns has used up its share" in status["message"]) == ("Error", True)
        await scene.until(lambda: not scene.leader.process.workers.running)
        assert in_log(scene, "SELECT sum(bytes) FROM streams")[0][0] < 10_000
        assert in_log(scene, "SELECT count(*) FROM events WHERE kind = 'CleanUpPlanned'") == [(1,)]
        shutil.copytree(scene.hosts[0].log.parent, tmp_path / "copy")

    assert play(script).errors == []
    assert invoke(tmp_path / "copy" / "first.db", "verify", "--redecide").exit_code == 0


def test_a_workflow_that_has_no_room_to_be_adopted_stops_its_pods(monkeypatch):
    async def script(scene):
        scene.lets_pods_end = False
        scene.submit("heavy", weighing(500_000))
        name = (await scene.running_pod())["metadata"]["name"]
        await scene.lose_log(lambda: monkeypatch.setattr(volume, "volume_size", lambda _: 1 << 19))
        assert "has used up its share" in (await scene.ended("heavy"))["message"]
        assert has_ended(scene.server.get("pods", name))
        await scene.until(lambda: not scene.server.get("pods", name)["metadata"].get("finalizers"))
        assert scene.errors == []

    play(script)
