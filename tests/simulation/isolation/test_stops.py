"""A stop is real also where it meets a lost log, unread outputs, or a CronWorkflow's replacement."""

import asyncio

import pytest

from tests.kube.guards.scenes import configure, pods_made
from tests.simulation.api_server import Refusal, has_ended
from tests.simulation.isolation.test_outputs import FOR_EVER, SAVES, has_its_output, node, sealed, submit, waiting
from tests.simulation.scenes import WORK, play, spec_of
from tiphys.controller.service.workers.pool import WorkerPool

LOCKED = WORK | {"name": "locked", "synchronization": {"mutexes": [{"name": "m"}]}}
CLAIMS = {"volumeClaimTemplates": [{"metadata": {"name": "v"}, "spec": {}}]}


def make_deaf(scene):
    """Pods outlast any stop, until what this returns is called."""
    end, held = scene.kubelet.end, []
    scene.kubelet.end = lambda pod, *how: held.append((pod, how))

    def relent():
        scene.kubelet.end = end
        for pod, how in held:
            scene.kubelet._later(0, end, "pods", pod, *how)

    return relent


def hide_claims(scene):
    """For longer than the Lease lasts, so that an adoption cannot get to its nodes at once."""
    get, until = scene.server.get, asyncio.get_running_loop().time() + 25

    def failing(plural, name):
        if plural == "persistentvolumeclaims" and asyncio.get_running_loop().time() < until:
            raise Refusal(500, "Internal")
        return get(plural, name)

    scene.server.get = failing


def shut_down(scene, strategy, name="w"):
    scene.server.patch("workflows", name, {"spec": {"shutdown": strategy}})


def forbid(scene):
    return configure(scene, workflowRestrictions={"templateReferencing": "Strict"})


async def holder_and_waiter(scene, **fields):
    relent = make_deaf(scene)
    scene.submit("w", spec_of(LOCKED, **fields))
    await scene.running_pod()
    scene.server.create("workflowtemplates", {"metadata": {"name": "t"}, "spec": spec_of(LOCKED)})
    scene.submit("next", {"workflowTemplateRef": {"name": "t"}})
    await asyncio.sleep(5)
    return relent


async def lock_passes_only_after(scene, relent):
    await asyncio.sleep(20)
    assert len(pods_made(scene)) == 1
    relent()
    assert (await scene.ended("next"))["phase"] == "Succeeded"
    await scene.ended("w")


@pytest.mark.parametrize("strategy", ["Stop", "Terminate"])
def test_a_step_that_is_stopping_keeps_its_mutex_through_a_lost_log(strategy):
    async def script(scene):
        relent = await holder_and_waiter(scene)
        shut_down(scene, strategy)
        await asyncio.sleep(5)
        await scene.lose_log()
        await lock_passes_only_after(scene, relent)

    assert play(script).errors == []


def test_a_step_keeps_its_mutex_while_its_adoption_waits_for_the_workflows_claims():
    async def script(scene):
        relent = await holder_and_waiter(scene, **CLAIMS)
        hide_claims(scene)
        await scene.lose_log()
        await lock_passes_only_after(scene, relent)

    assert play(script).errors == []


def test_a_workflow_that_is_forbidden_as_it_is_adopted_keeps_its_mutex_until_its_pod_has_stopped():
    async def script(scene):
        relent = await holder_and_waiter(scene)
        await scene.lose_log(lambda: asyncio.ensure_future(forbid(scene)))
        await lock_passes_only_after(scene, relent)
        assert scene.status("w")["phase"] == "Error"

    assert play(script).errors == []


@pytest.mark.parametrize("whose", ["template", "workflow"])
def test_a_deleted_workflows_pod_keeps_its_mutex_through_a_lost_log_and_a_restart(whose):
    async def script(scene):
        relent = make_deaf(scene)
        lock = {"synchronization": LOCKED["synchronization"]}
        scene.submit("w", spec_of(LOCKED) if whose == "template" else spec_of(**lock))
        await scene.running_pod()
        scene.submit("next", spec_of(LOCKED))
        await scene.lose_log(lambda: scene.server.delete("workflows", "w"))
        await asyncio.sleep(5)
        await scene.restart()
        await asyncio.sleep(20)
        assert len(pods_made(scene)) == 1
        relent()
        assert (await scene.ended("next"))["phase"] == "Succeeded"

    assert play(script).errors == []


@pytest.mark.parametrize("is_argos", [False, True])
def test_a_forbidden_workflows_pod_keeps_its_mutex_through_a_restart(is_argos):
    async def script(scene):
        relent = await holder_and_waiter(scene)
        if is_argos:
            del scene.server.objects["pods"]["w"]["metadata"]["annotations"]["tiphys.dev/locks"]
        await scene.lose_log(lambda: asyncio.ensure_future(forbid(scene)))
        assert (await scene.ended("w"))["phase"] == "Error"
        await asyncio.sleep(1)
        await scene.restart()
        await lock_passes_only_after(scene, relent)

    assert play(script).errors == []


def test_a_workflow_that_is_too_large_to_resume_keeps_its_mutex_until_its_pod_has_stopped(monkeypatch):
    async def script(scene):
        relent = await holder_and_waiter(scene)
        monkeypatch.setattr(WorkerPool, "_shortage", lambda _, state, logged: "no room" * (state.workflow.name == "w"))
        await scene.restart()
        await lock_passes_only_after(scene, relent)
        assert scene.status("w")["message"] == "no room"

    assert play(script).errors == []


def test_a_stop_hears_of_an_adopted_pod_that_ended_before_its_node_began():
    async def script(scene):
        scene.lets_pods_end = False
        scene.submit("w", spec_of(**CLAIMS))
        pod = await scene.running_pod()
        hide_claims(scene)
        await scene.lose_log(lambda: shut_down(scene, "Stop"))
        await asyncio.sleep(1)
        scene._end(pod, 0)
        assert (await scene.ended("w"))["phase"] == "Failed"

    assert play(script).errors == []


@pytest.mark.parametrize("how", ["deleted", "forbidden", "Terminate"])
def test_a_workflow_ends_at_once_if_all_that_it_waits_for_is_a_stopped_steps_outputs(how):
    async def script(scene):
        scene.lets_pods_end = False
        scene.kubelet.hand_over = lambda pod, report: sealed(scene, pod, report, FOR_EVER)
        scene.submit("w", spec_of(SAVES, onExit="work"))
        await scene.running_pod()
        shut_down(scene, "Stop")
        await asyncio.sleep(5)
        if how == "deleted":
            scene.server.delete("workflows", "w")
        elif how == "forbidden":
            await forbid(scene)
        else:
            shut_down(scene, how)
        await asyncio.sleep(10)
        assert not scene.leader.process.workers.running and len(pods_made(scene)) == 1

    assert play(script).errors == []


def test_a_step_that_ended_within_its_timeout_waits_beyond_that_for_its_outputs():
    async def script(scene):
        scene.kubelet.hand_over = lambda pod, report: sealed(scene, pod, report, 100)
        scene.submit("w", spec_of(SAVES | {"timeout": "30s"}))
        assert await has_its_output(scene)

    assert play(script).errors == []


@pytest.mark.parametrize(("unreadable_for", "phase"), [(20, "Succeeded"), (FOR_EVER, "Failed")])
def test_a_step_that_had_ended_before_a_stop_keeps_its_outcome_if_its_outputs_come_soon(unreadable_for, phase):
    async def script(scene):
        submit(scene, sealed, unreadable_for)
        await waiting(scene)
        shut_down(scene, "Stop")
        await scene.ended("w")
        assert (node(scene)["phase"], "outputs" in node(scene)) == (phase, phase == "Succeeded")

    assert play(script).errors == []


def replacing(scene):
    spec = {"schedules": ["* * * * *"], "concurrencyPolicy": "Replace", "workflowSpec": spec_of()}
    return scene.server.create("cronworkflows", {"metadata": {"name": "c"}, "spec": spec})


def cron_conditions(scene):
    return [each["type"] for each in scene.server.get("cronworkflows", "c").get("status", {}).get("conditions", ())]


def test_a_replacement_waits_for_the_pods_of_a_run_that_was_deleted():
    async def script(scene):
        relent = make_deaf(scene)
        replacing(scene)
        pod = await scene.running_pod()
        await scene.until(lambda: cron_conditions(scene) == ["Replacing"])
        scene.server.delete("workflows", pod["metadata"]["name"])
        await asyncio.sleep(20)
        assert (scene.server.all("workflows"), cron_conditions(scene)) == ([], ["Replacing"])
        relent()
        await scene.until(lambda: len(pods_made(scene)) == 2 and has_ended(scene.server.all("pods")[-1]))

    assert play(script).errors == []


def test_a_run_that_cannot_be_taken_over_does_not_keep_its_replacement_waiting():
    async def script(scene):
        owner = {"kind": "CronWorkflow", "name": "c", "uid": replacing(scene)["metadata"]["uid"], "controller": True}
        metadata = {"name": "old", "labels": {"workflows.argoproj.io/cron-workflow": "c"}, "ownerReferences": [owner]}
        status = {"phase": "Running", "offloadNodeStatusVersion": "1"}
        scene.server.create("workflows", {"metadata": metadata, "spec": spec_of(), "status": status})
        await scene.until(lambda: len(pods_made(scene)) == 2)
        assert scene.server.get("workflows", "old")["spec"]["shutdown"] == "Terminate"

    assert play(script).errors == []
