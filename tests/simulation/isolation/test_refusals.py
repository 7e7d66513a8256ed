"""What the API server will always refuse ends, and what it refuses for now is tried again politely."""

import asyncio
import itertools

import pytest

from tests.simulation.api_server import Refusal
from tests.simulation.network import RETRY_AFTER
from tests.simulation.scenes import WORK, play, spec_of

MUTEX = {"mutexes": [{"name": "m"}]}
TOO_LARGE = Refusal(500, "", "etcdserver: request is too large")


def refusing(scene, kind, refusal, applies=lambda written: True):
    """Returns the times at which it did."""
    times = []

    def policy(plural, written):
        if plural == kind and applies(written):
            times.append(asyncio.get_running_loop().time())
            raise refusal

    scene.server.policies.append(policy)
    return times


@pytest.mark.parametrize(
    "refusal",
    [
        TOO_LARGE,
        Refusal(500, "", "rpc error: code = ResourceExhausted desc = trying to send message larger than max (3 vs. 2)"),
        Refusal(500, "", 'admission webhook "no.example.com" denied the request: never'),
    ],
)
def test_a_pod_that_is_always_refused_with_500_ends_its_step(refusal):
    async def script(scene):
        times = refusing(scene, "pods", refusal)
        scene.submit("w", spec_of())
        status = await scene.ended("w")
        assert (status["phase"], len(times)) == ("Error", 1) and refusal.status["message"] in status["message"]

    play(script)


@pytest.mark.parametrize(
    ("refusal", "applies", "has_nodes"),
    [
        (Refusal(422, "Invalid", "no teams"), lambda written: "team" in written["metadata"]["labels"], True),
        (TOO_LARGE, lambda written: "nodes" in written["status"], False),
    ],
)
def test_a_status_that_is_always_refused_ends_the_workflow_and_stops_its_pods(refusal, applies, has_nodes):
    async def script(scene):
        scene.lets_pods_end = False
        refusing(scene, "workflows", refusal, applies)
        scene.submit("w", spec_of(workflowMetadata={"labels": {"team": "a"}}))
        status = await scene.ended("w")
        assert (status["phase"], "nodes" in status) == ("Error", has_nodes)
        assert status["message"] == f"the API server refuses this workflow's status: {refusal.status['message']}"
        await scene.until(lambda: not scene.server.get("pods", "w")["metadata"]["finalizers"])
        assert scene.server.get("pods", "w")["status"]["phase"] == "Failed"

    assert play(script).errors == []


@pytest.mark.parametrize("finalizers", [[], ["foregroundDeletion"]])
def test_a_workflow_whose_every_status_is_refused_lets_its_pods_go_when_it_is_deleted(finalizers):
    async def script(scene):
        refusing(scene, "workflows", Refusal(403, "Forbidden", "frozen"))
        scene.submit("w", spec_of())
        await asyncio.sleep(30)
        assert scene.server.get("pods", "w")["metadata"]["finalizers"]
        scene.server.patch("workflows", "w", {"metadata": {"finalizers": finalizers}})
        scene.server.delete("workflows", "w")
        await scene.until(lambda: not any(pod["metadata"]["finalizers"] for pod in scene.server.all("pods")))
        await scene.until(lambda: not scene.leader.process.workers.running)

    play(script)


@pytest.mark.parametrize("refusals", range(1, 6))
def test_a_policy_that_is_lifted_at_any_moment_costs_the_workflow_nothing(refusals):
    async def script(scene):
        left = itertools.count(refusals, -1)
        refusing(scene, "workflows", Refusal(403, "Forbidden", "frozen"), lambda _: next(left) > 0)
        scene.submit("w", spec_of(workflowMetadata={"labels": {"team": "a"}}))
        assert (await scene.ended("w"))["nodes"]["w"]["phase"] == "Succeeded"
        assert scene.server.get("workflows", "w")["metadata"]["labels"]["team"] == "a"

    play(script)


@pytest.mark.parametrize(
    "metadata",
    [
        {"labels": {"example..com/team": "a"}},
        {"labels": {"example.-com/team": "a"}},
        {"labels": {f"{'a.' * 127}a/team": "a"}},
        {"annotations": {"note": "x" * (256 << 10)}},
    ],
)
def test_metadata_that_kubernetes_cannot_hold_ends_the_workflow_before_any_pod(metadata):
    async def script(scene):
        scene.submit("w", spec_of(workflowMetadata=metadata))
        assert "workflowMetadata: " in (await scene.ended("w"))["message"] and not scene.server.all("pods")

    play(script)


def test_retry_after_is_waited_out_and_those_who_failed_together_come_back_apart():
    async def script(scene):
        times = refusing(scene, "pods", Refusal(429, "TooManyRequests"))
        for number in range(8):
            scene.submit(f"w{number}", spec_of())
        await scene.until(lambda: len(times) >= 16)
        first, second = times[:8], times[8:16]
        assert min(second) - min(first) >= RETRY_AFTER
        assert max(second) - min(second) > 4 * (max(first) - min(first))

    play(script)


def test_backoff_has_jitter():
    async def script(scene):
        times = refusing(scene, "pods", Refusal(500, "Internal"))
        scene.submit("w", spec_of())
        await scene.until(lambda: len(times) >= 16)
        longest = [later - earlier for earlier, later in itertools.pairwise(times[8:])]
        assert max(longest) - min(longest) > 1

    play(script)


def test_a_pod_whose_labels_are_frozen_still_loses_its_finalizer():
    async def script(scene):
        scene.submit("w", spec_of())
        await scene.until(lambda: scene.server.all("pods"))
        refusing(scene, "pods", Refusal(403, "Forbidden", "frozen"), lambda written: "labels" in written["metadata"])
        await scene.until(lambda: not scene.server.get("pods", "w")["metadata"]["finalizers"])
        await scene.until(lambda: not scene.leader.process.workers.running)

    play(script)


def test_a_running_workflow_that_cannot_be_taken_over_keeps_its_mutex_until_it_is_deleted():
    async def script(scene):
        holding = {"mutex": {"holding": [{"mutex": "ns/Mutex/m", "holder": "ns/argos"}]}}
        status = {"phase": "Running", "offloadNodeStatusVersion": "1", "synchronization": holding}
        spec = spec_of(WORK | {"name": "main"}, synchronization=MUTEX)
        scene.server.create("workflows", {"metadata": {"name": "argos"}, "spec": spec, "status": status})
        scene.submit("w", spec)
        await asyncio.sleep(30)
        await scene.restart()
        await asyncio.sleep(30)
        assert scene.status("w")["synchronization"]["mutex"]["waiting"][0]["holder"] == "ns/argos"
        scene.server.delete("workflows", "argos")
        assert (await scene.ended("w"))["phase"] == "Succeeded"

    assert play(script).errors == []
