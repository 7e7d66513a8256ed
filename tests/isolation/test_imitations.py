"""A pod that has all the labels and annotations of one of ours, and says that it has failed, changes nothing."""

import asyncio

import pytest

from tests.isolation.scenes import play, spec_of

_FAILED = {"phase": "Failed", "containerStatuses": [{"name": "main", "state": {"terminated": {"exitCode": 7}}}]}


def imitation(pod, **identity):
    metadata = {key: pod["metadata"][key] for key in ("name", "namespace", "labels", "annotations")}
    return {"metadata": metadata | {"uid": f"fake-{identity}"} | identity, "spec": pod["spec"], "status": _FAILED}


def imitate(scene, pod):
    owners = pod["metadata"]["ownerReferences"]
    scene.put("pods", imitation(pod, name="z-beside"))
    scene.put("pods", imitation(pod, namespace="other", ownerReferences=owners))


@pytest.mark.parametrize("when", ["running", "restart", "lose_log"])
def test_beside_the_real_one(when):
    async def script(scene):
        scene.lets_pods_end = False
        scene.submit("w", spec_of())
        pod = await scene.running_pod()
        if when != "running":
            await getattr(scene, when)(lambda: imitate(scene, pod))
        imitate(scene, pod)
        await asyncio.sleep(5)
        assert scene.status("w")["phase"] == "Running"
        scene.lets_pods_end = True
        assert (await scene.ended("w"))["phase"] == "Succeeded"

    scene = play(script)
    assert (scene.errors, [*scene.kubelet.runs.values()]) == ([], [1])


def test_before_the_real_one_can_be_made():
    """One that has taken the very name fails the step, but its word is not taken for how the step went."""
    wanted = []

    async def script(scene):
        create, scene.server.quota_is_full = scene.server.create, True
        scene.server.create = lambda plural, body: wanted.append(body) or create(plural, body)
        scene.submit("w", spec_of())
        await scene.until(lambda: wanted[-1].get("kind") == "Pod")
        imitate(scene, pod := wanted[-1] | {"metadata": wanted[-1]["metadata"] | {"namespace": "ns"}})
        await asyncio.sleep(5)
        assert scene.status("w")["nodes"]["w"]["phase"] == "Pending"
        scene.put("pods", imitation(pod))
        scene.server.quota_is_full = False
        status = await scene.ended("w")
        assert status["phase"] == "Error" and "this workflow did not create it" in status["message"]

    assert play(script).errors == []
