"""Pods that no signature tells from ours: exact copies, unsigned ones, and those that delete artifacts."""

import asyncio

import pytest
from msgspec.structs import replace

from tests.simulation.clock import timestamp
from tests.simulation.isolation.test_forged_pods import as_from, forgery, refused_pod
from tests.simulation.scenes import WORK, play, spec_of
from tiphys.controller.service.workers.pool import WorkerPool

NOT_OURS = "this workflow did not create it"


def date_leases(scene):
    """As the API server does, in managedFields."""
    store = scene.server._store

    def dated(plural, before, after):
        if plural == "leases" and after:
            writers = {"managedFields": [{"manager": "tiphys", "time": timestamp()}]}
            after = after | {"metadata": after["metadata"] | writers}
        return store(plural, before, after)

    scene.server._store = dated


async def go_down(scene, loses_log):
    """For a minute, half of which has passed on return."""
    scene.hosts[0].down_for = 60
    scene._lose_log(scene.hosts[0]) if loses_log else scene.hosts[0].process.kill()
    await asyncio.sleep(30)


@pytest.mark.parametrize("loses_log", [False, True])
@pytest.mark.parametrize("is_in_time", [False, True])
def test_a_signed_pod_counts_only_if_it_was_made_while_the_lease_was_held(loses_log, is_in_time):
    async def script(scene):
        date_leases(scene)
        wanted = refused_pod(scene)
        scene.submit("w", spec_of())
        await asyncio.sleep(10)
        early = forgery(wanted[-1])
        await go_down(scene, loses_log)
        scene.put("pods", early if is_in_time else forgery(wanted[-1]))
        scene.server.quota_is_full = False
        status = await scene.ended("w")
        assert status["phase"] == "Succeeded" if is_in_time else NOT_OURS in status["message"]

    assert play(script).errors == []


def test_a_workflow_that_came_while_no_controller_ran_has_no_pods_yet():
    async def script(scene):
        date_leases(scene)
        await asyncio.sleep(10)
        await go_down(scene, loses_log=False)
        owner = {"kind": "Workflow", "name": "w", "uid": scene.submit("w", spec_of())["metadata"]["uid"]}
        metadata = {
            "name": "w",
            "namespace": "ns",
            "labels": {"workflows.argoproj.io/workflow": "w", "workflows.argoproj.io/completed": "false"},
            "annotations": {"workflows.argoproj.io/node-name": "w"},
            "ownerReferences": [owner],
        }
        scene.put("pods", forgery({"metadata": metadata, "spec": {"containers": [{"name": "main"}]}}))
        assert NOT_OURS in (await scene.ended("w"))["message"]

    assert play(script).errors == []


UNSCHEDULABLE = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no room"}


@pytest.mark.parametrize("shown", [{"spec": {"nodeName": "host"}}, {"status": {"conditions": [UNSCHEDULABLE]}}])
def test_an_exact_copy_in_place_of_a_pending_pod_is_not_adopted_though_the_workflow_is_edited(shown):
    async def script(scene):
        scene.kubelet._start = lambda _: None
        scene.submit("w", spec_of())
        await scene.until(lambda: scene.server.all("pods"))
        scene.server.patch("pods", "w", shown)
        await asyncio.sleep(3)
        as_from("tiphys", scene)
        await go_down(scene, loses_log=True)
        scene.put("pods", forgery(scene.server.get("pods", "w")))
        writers = scene.server.get("workflows", "w")["metadata"]["managedFields"]
        edit = {"managedFields": [*writers, {"manager": "kubectl-label", "time": timestamp()}]}
        scene.server.patch("workflows", "w", {"metadata": edit})
        assert (await scene.ended("w"))["phase"] == "Error"

    assert play(script).errors == []


def test_a_workflow_with_no_key_takes_an_unsigned_pod_only_just_after_a_restart(monkeypatch):
    admit = WorkerPool.admit
    monkeypatch.setattr(WorkerPool, "admit", lambda self, one, *rest: admit(self, replace(one, signing=None), *rest))

    async def script(scene):
        wanted = refused_pod(scene)
        scene.submit("w", spec_of())
        await scene.until(lambda: wanted)
        await scene.restart()
        await asyncio.sleep(30)
        unsigned = wanted[-1]["metadata"]["annotations"] | {"tiphys.dev/signature": ""}
        scene.put("pods", forgery(wanted[-1], annotations=unsigned))
        assert NOT_OURS in (await scene.ended("w"))["message"]

    assert play(script).errors == []


@pytest.mark.parametrize("meanwhile", ["nothing", "restart", "held"])
def test_artifacts_count_as_deleted_only_on_the_word_of_a_pod_that_was_just_made(meanwhile):
    artifact = {"name": "a", "s3": {"bucket": "b", "key": "k"}, "artifactGC": {"strategy": "OnWorkflowDeletion"}}
    node = {"name": "w", "type": "Pod", "phase": "Succeeded", "outputs": {"artifacts": [artifact]}}
    labels, finalizers = {"workflows.argoproj.io/completed": "true"}, ["workflows.argoproj.io/artifact-gc"]

    async def script(scene):
        scene.kubelet._start = lambda _: None
        status = {"phase": "Succeeded", "finishedAt": timestamp(), "nodes": {"w": node}}
        metadata = {"name": "w", "labels": labels, "finalizers": finalizers}
        scene.server.create("workflows", {"metadata": metadata, "spec": spec_of(), "status": status})
        scene.server.delete("workflows", "w")
        await scene.until(lambda: scene.server.all("pods"))
        [real] = scene.server.all("pods")
        scene.put("pods", forged := forgery(real, finalizers=["example.com/keep"] * (meanwhile == "held")))
        if meanwhile == "restart":
            await scene.restart()
        await asyncio.sleep(200)
        assert scene.server.find("workflows", "w")
        if meanwhile == "held":
            assert "does not go when it is deleted" in repr(scene.status("w"))
            return
        [again] = scene.server.all("pods")
        assert again["metadata"]["uid"] not in (real["metadata"]["uid"], forged["metadata"]["uid"])
        scene.server.patch("pods", again["metadata"]["name"], {"status": forged["status"]})
        await scene.until(lambda: not scene.server.find("workflows", "w"))

    play(script)


@pytest.mark.parametrize("meanwhile", ["restart", "forged", "forged and restart"])
def test_a_running_workflows_artifact_gc_pod_is_followed_after_a_restart_but_a_forgery_is_not(meanwhile):
    artifact = {"name": "a", "s3": {"endpoint": "e", "bucket": "b", "key": "k"}}
    artifact |= {"artifactGC": {"strategy": "OnWorkflowCompletion"}}
    node = {"name": "w", "type": "Pod", "phase": "Succeeded", "outputs": {"artifacts": [artifact]}}

    async def script(scene):
        scene.kubelet._start = lambda _: None
        status = {"phase": "Running", "startedAt": timestamp(), "nodes": {"w": node | {"startedAt": timestamp()}}}
        spec = spec_of(WORK | {"name": "main", "outputs": {"artifacts": [artifact | {"path": "/a"}]}})
        scene.server.create("workflows", {"metadata": {"name": "w"}, "spec": spec, "status": status})
        await scene.until(lambda: scene.server.all("pods"))
        [real] = scene.server.all("pods")
        assert "-artgc-" in real["metadata"]["name"]
        forged = forgery(real, **({"annotations": {}} if "restart" in meanwhile else {}))
        if "forged" in meanwhile:
            scene.put("pods", forged)
        if "restart" in meanwhile:
            await scene.restart()
        await asyncio.sleep(200)
        [now] = scene.server.all("pods")
        assert now["metadata"]["uid"] != forged["metadata"]["uid"] and not scene.status("w").get("finishedAt")
        assert (now["metadata"]["uid"] == real["metadata"]["uid"]) == (meanwhile == "restart")
        scene.server.patch("pods", now["metadata"]["name"], {"status": forged["status"]})
        assert (await scene.ended("w"))["phase"] == "Succeeded"

    assert play(script).errors == []
