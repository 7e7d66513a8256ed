"""A pod that has all the labels and annotations of one of ours, and says that it has failed, changes nothing."""

import asyncio

import pytest

from tests.simulation.api_server import Refusal
from tests.simulation.clock import timestamp
from tests.simulation.scenes import play, spec_of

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


TWO_STEPS = spec_of({"name": "main", "steps": [[{"name": name, "template": "work"}] for name in "ab"]})
_SUCCEEDED = {"phase": "Succeeded", "containerStatuses": [{"name": "main", "state": {"terminated": {"exitCode": 0}}}]}


def forgery(pod, **metadata):
    """It has the owner too, and says that it has succeeded."""
    given = {"ownerReferences": pod["metadata"]["ownerReferences"], "creationTimestamp": timestamp()}
    return imitation(pod) | {"metadata": imitation(pod)["metadata"] | given | metadata, "status": _SUCCEEDED}


def refused_pod(scene):
    """Fills the quota, and gives what the controller has asked for since."""
    wanted, create, scene.server.quota_is_full = [], scene.server.create, True

    def note(plural, body):
        if plural == "pods":
            wanted.append(body | {"metadata": body["metadata"] | {"namespace": "ns"}})
        return create(plural, body)

    scene.server.create = note
    return wanted


@pytest.mark.parametrize("when", ["running", "restart", "lose_log"])
def test_a_forged_owner_does_not_make_it_the_next_steps_pod(when):
    """The forger knows all that follows from the spec, and has the signature of the step before."""

    async def script(scene):
        scene.lets_pods_end = False
        scene.submit("w", TWO_STEPS)
        first = await scene.running_pod()
        wanted, scene.lets_pods_end = refused_pod(scene), True
        await scene.until(lambda: wanted)
        await asyncio.sleep(2)
        known = {key: value for key, value in first["metadata"]["annotations"].items() if "signature" in key}
        forged = forgery(wanted[-1], annotations=wanted[-1]["metadata"]["annotations"] | known)
        if when == "running":
            scene.put("pods", forged)
        else:
            await getattr(scene, when)(lambda: scene.put("pods", forged))
        scene.server.quota_is_full = False
        assert "this workflow did not create it" in str(await scene.ended("w"))

    assert play(script).errors == []


def test_not_even_an_exact_copy_of_a_pod_that_was_refused_is_believed():
    async def script(scene):
        wanted = refused_pod(scene)
        scene.submit("w", spec_of())
        await scene.until(lambda: wanted)
        await asyncio.sleep(5)
        scene.put("pods", forgery(wanted[-1]))
        await asyncio.sleep(1)
        scene.server.quota_is_full = False
        assert "this workflow did not create it" in (await scene.ended("w"))["message"]

    assert play(script).errors == []


def as_from(manager, scene):
    """The Workflow was last written by `manager`. Argo's pods have none of our annotations."""
    scene.server.patch("workflows", "w", {"metadata": {"managedFields": [{"manager": manager, "time": timestamp()}]}})
    for pod in scene.server.all("pods") if manager == "workflow-controller" else ():
        ours = {key: None for key in pod["metadata"]["annotations"] if key.startswith("tiphys.dev/")}
        scene.server.patch("pods", pod["metadata"]["name"], {"metadata": {"annotations": ours}})


@pytest.mark.parametrize("manager", ["tiphys", "workflow-controller"])
def test_the_real_one_is_adopted_beside_forgeries_and_again_after_another_loss(manager):
    def forge(scene, pod):
        as_from(manager, scene)
        number = pod["metadata"]["name"].rpartition("-")[2]
        for name in ("z", f"w-{number}", f"w-z-{number}"):
            scene.put("pods", forgery(scene.server.get("pods", pod["metadata"]["name"]), name=name, uid=name))

    async def script(scene):
        scene.lets_pods_end = False
        scene.submit("w", TWO_STEPS)
        pod = await scene.running_pod()
        await scene.lose_log(lambda: forge(scene, pod))
        await asyncio.sleep(5)
        await scene.lose_log(lambda: as_from("tiphys", scene))
        await asyncio.sleep(5)
        assert (scene.status("w")["progress"], len(scene.kubelet.runs)) == ("0/1", 1)
        scene.lets_pods_end = True
        assert (await scene.ended("w"))["phase"] == "Succeeded"

    scene = play(script)
    assert (scene.errors, [*scene.kubelet.runs.values()]) == ([], [1, 1])


@pytest.mark.parametrize("manager", ["tiphys", "workflow-controller"])
def test_an_exact_copy_in_place_of_a_running_pod_is_not_adopted(manager):
    async def script(scene):
        scene.lets_pods_end = False
        scene.submit("w", spec_of())
        await scene.running_pod()
        scene.hosts[0].down_for = 10
        scene._lose_log(scene.hosts[0])
        as_from(manager, scene)
        await asyncio.sleep(5)
        scene.put("pods", forgery(scene.server.get("pods", "w")))
        assert (await scene.ended("w"))["message"] == "pod deleted"

    assert play(script).errors == []


def test_a_pod_made_between_two_lost_logs_is_adopted_though_no_status_had_its_key():
    async def script(scene):
        wanted, scene.lets_pods_end = refused_pod(scene), False
        scene.submit("w", spec_of())
        await scene.until(lambda: wanted and scene.status("w"))
        replace = scene.server.replace

        def refuse_statuses(plural, name, body):
            if plural == "workflows":
                raise Refusal(500, "InternalError")
            return replace(plural, name, body)

        scene.server.replace, scene.server.quota_is_full = refuse_statuses, False
        await scene.lose_log()
        await scene.running_pod()
        scene.server.replace = replace
        await scene.lose_log()
        scene.lets_pods_end = True
        assert (await scene.ended("w"))["phase"] == "Succeeded"

    scene = play(script)
    assert (scene.errors, [*scene.kubelet.runs.values()]) == ([], [1])
