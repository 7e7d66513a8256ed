"""A stop is real: nothing is reported, passed on or started until the old containers have stopped."""

import pytest

from tests.cluster.faults import is_sound, until
from tests.cluster.policies import lost_node, policy
from tests.cluster.workflows import alone, eventually, is_running, shell

DOOR = {"synchronization": {"mutexes": [{"name": "door"}]}}
TERMINATE = {"spec": {"shutdown": "Terminate"}}


class Diary:
    """Steps that note their start and their end in one file. One that lingers takes two seconds over SIGTERM."""

    def __init__(self, folder):
        self._file = folder / "diary"
        self._file.touch()

    def spec(self, name, lingers=False, template=None, **more):
        script = f"trap 'sleep 2; echo {name} ends >> /diary; exit 1' TERM; echo {name} starts >> /diary"
        step = shell(script + "; while true; do sleep 0.1; done" * lingers)
        step["container"]["volumeMounts"] = [{"name": "diary", "mountPath": "/diary"}]
        volumes = [{"name": "diary", "hostPath": {"path": str(self._file)}}]
        return alone(step | (template or {}), volumes=volumes, **more)

    @property
    def lines(self):
        return self._file.read_text().splitlines()


@pytest.fixture
def diary(tmp_path):
    return Diary(tmp_path)


async def first_holds_and_second_waits(space, diary):
    await space.submit(diary.spec("first", lingers=True, **DOOR), "first")
    await until(lambda: diary.lines)
    await space.submit(diary.spec("second", **DOOR), "second")


async def test_a_pod_that_a_full_quota_keeps_from_being_patched_is_deleted_before_its_mutex_passes(
    space, diary, controller
):
    await space.create("ResourceQuota", "none", spec={"hard": {"pods": "0"}, "scopes": ["Terminating"]})

    async def is_counted():
        return (await space.get("ResourceQuota", "none")).get("status", {}).get("used")

    await eventually(is_counted)
    await first_holds_and_second_waits(space, diary)
    await space.patch("Workflow", "first", TERMINATE)
    assert (await space.outcome("first"))["message"] == "Stopped with strategy 'Terminate'"
    assert "first ends" in diary.lines
    assert (await space.outcome("second"))["phase"] == "Succeeded"
    assert diary.lines == ["first starts", "first ends", "second starts"]
    await space.without("Pod", "first")
    assert await is_sound(controller)


async def test_a_deleted_workflow_keeps_its_mutex_until_its_pod_has_stopped(space, diary):
    await first_holds_and_second_waits(space, diary)
    await space.delete("Workflow", "first")
    await space.outcome("second")
    assert diary.lines == ["first starts", "first ends", "second starts"]


async def test_an_attempt_that_timed_out_has_stopped_before_the_next_starts(space, diary):
    retried = {"timeout": "6s", "retryStrategy": {"limit": 1}}
    await space.submit(diary.spec("attempt", lingers=True, template=retried))
    await until(lambda: len(diary.lines) >= 3)
    assert diary.lines[:3] == ["attempt starts", "attempt ends", "attempt starts"]


async def test_a_stop_that_a_policy_refuses_outright_says_so_and_happens_once_it_is_lifted(space, diary):
    await space.submit(diary.spec("w", lingers=True))
    await space.pod("w", is_running)
    await space.create("ResourceQuota", "none", spec={"hard": {"pods": "0"}, "scopes": ["Terminating"]})
    async with policy(space, "pods", "DELETE", "false", ("DELETE", space.url("Pod", "w"), None)):
        await space.patch("Workflow", "w", TERMINATE)
        await space.node("w", "Running", "the platform team says no")
    assert (await space.outcome())["phase"] == "Failed" and diary.lines == ["w starts", "w ends"]


async def test_a_pod_on_a_lost_node_is_waited_for_until_it_is_deleted_by_force(space, diary, controller):
    controller.constants |= {
        "tiphys.controller.engine.pods.stop._USUAL_GRACE": 0,
        "tiphys.controller.engine.pods.stop._MARGIN": 2000,
    }
    controller.start()
    async with lost_node(space.api, space.name) as there:
        await space.submit(diary.spec("first", **DOOR, **there), "first")
        await space.pod("first")
        await space.submit(diary.spec("second", **DOOR), "second")
        await space.patch("Workflow", "first", TERMINATE)
        await space.node("first", "Pending", f"If the node {space.name} is lost", workflow="first")
        await space.pod("first", lambda pod: "deletionTimestamp" in pod["metadata"])
        assert [(await space.status(name))["phase"] for name in ("first", "second")] == ["Running", "Pending"]
        await space.delete("Pod", "first", gracePeriodSeconds=0)
        assert [(await space.outcome(name))["phase"] for name in ("first", "second")] == ["Failed", "Succeeded"]
