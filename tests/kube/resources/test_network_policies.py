"""Network policies, in the simulator. tests/cluster/steps/test_resources.py has a real network."""

import asyncio
import json

import pytest

from tests.simulation import network
from tests.simulation.api_server import Refusal
from tests.simulation.kubelet import is_probe
from tests.simulation.scenes import play, spec_of

MADE = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "made"}}
STEP = {
    "name": "main",
    "metadata": {"labels": {"team": "a"}},
    "resource": {"action": "create", "manifest": json.dumps(MADE)},
}
DENY = {"podSelector": {}, "policyTypes": ["Egress"]}
UNREACHABLE = 69


def probes(scene):
    """Each one that was created."""
    return [after for _, before, after in scene.server.history.get("pods", ()) if before is None and is_probe(after)]


def under_policy(scene, spec=DENY, plural="networkpolicies"):
    scene.server.create(plural, {"metadata": {"name": "p"}, "spec": spec})


async def outcome(scene, **fields):
    scene.submit("w", spec_of(STEP, **fields))
    return await ending(scene)


async def ending(scene):
    """The step's phase and message. It has acted only if it succeeded, and has left no pod."""
    (node,) = (await scene.ended("w"))["nodes"].values()
    await scene.until(lambda: not scene.server.all("pods"))
    assert bool(scene.server.find("configmaps", "made")) == (node["phase"] == "Succeeded")
    assert not scene.errors
    return node["phase"], node.get("message", "")


async def waiting_probe(scene):
    scene.kubelet.probe_exit = None
    under_policy(scene)
    scene.submit("w", spec_of(STEP))
    await scene.until(lambda: probes(scene))
    await asyncio.sleep(3)
    return probes(scene)[0]["metadata"]["name"]


def selecting(key, operator, *values):
    return DENY | {"podSelector": {"matchExpressions": [{"key": key, "operator": operator, "values": values}]}}


@pytest.mark.parametrize(
    ("spec", "applies"),
    [
        (DENY, True),
        (DENY | {"policyTypes": ["Ingress"]}, False),
        (DENY | {"podSelector": {"matchLabels": {"team": "a", "workflows.argoproj.io/completed": "false"}}}, True),
        (DENY | {"podSelector": {"matchLabels": {"team": "b"}}}, False),
        (selecting("team", "In", "a", "b"), True),
        (selecting("team", "NotIn", "a"), False),
        (selecting("other", "NotIn", "a"), True),
        (selecting("workflows.argoproj.io/workflow", "Exists"), True),
        (selecting("team", "DoesNotExist"), False),
    ],
)
def test_only_a_policy_that_selects_the_pod_for_egress_stops_the_step(spec, applies):
    async def script(scene):
        scene.kubelet.probe_exit = UNREACHABLE
        under_policy(scene, spec)
        phase, message = await outcome(scene)
        assert (phase, len(probes(scene))) == (("Error", 1) if applies else ("Succeeded", 0))
        assert ("cannot reach the API server" in message and message.endswith("NetworkPolicy p")) == applies

    play(script)


@pytest.mark.parametrize(
    ("namespaced", "spec", "phase"),
    [
        (True, {"egressDeny": [{"toEntities": ["kube-apiserver"]}]}, "Error"),
        (False, {"types": ["Egress"]}, "Error"),
        (False, {"ingress": [{}]}, "Succeeded"),
    ],
)
def test_a_plugin_s_policies_count_if_they_mention_egress(monkeypatch, namespaced, spec, phase):
    preferred, other = {"groupVersion": "cilium.io/v3"}, {"groupVersion": "cilium.io/v2"}
    kind = {"name": "ciliumnetworkpolicies", "kind": "CiliumNetworkPolicy", "namespaced": namespaced}
    monkeypatch.setitem(network._DISCOVERY, "/apis", {"groups": [{"versions": [other], "preferredVersion": preferred}]})
    monkeypatch.setitem(network._DISCOVERY, "/apis/cilium.io/v3", {"resources": []})
    monkeypatch.setitem(network._DISCOVERY, "/apis/cilium.io/v2", {"resources": [kind]})

    async def script(scene):
        scene.kubelet.probe_exit = UNREACHABLE
        under_policy(scene, spec, "ciliumnetworkpolicies")
        assert (await outcome(scene))[0] == phase

    play(script)


@pytest.mark.parametrize(("code", "phase"), [(0, "Succeeded"), (UNREACHABLE, "Error"), (1, "Error")])
def test_the_pod_decides_if_policies_cannot_be_listed(code, phase):
    async def script(scene):
        def forbidding(plural, *arguments, listed=scene.server.list):
            if plural == "networkpolicies":
                raise Refusal(403, "Forbidden")
            return listed(plural, *arguments)

        scene.server.list, scene.kubelet.probe_exit = forbidding, code
        ended, message = await outcome(scene)
        assert (ended, len(probes(scene)), "cannot list (Forbidden)" in message) == (phase, 1, code != 0)

    play(script)


def test_the_pod_has_the_step_s_placement_and_nothing_with_which_its_author_could_make_it_succeed():
    proxy = {"name": "https_proxy", "value": "proxy:3128"}
    main = {
        "name": "main",
        "command": ["true"],
        "env": [proxy, *({"name": name, "value": "mine"} for name in ("LD_PRELOAD", "KUBERNETES_SERVICE_HOST"))],
        "envFrom": [{"configMapRef": {"name": "mine"}}],
        "volumeMounts": [{"name": "mine", "mountPath": "/mine"}],
        "lifecycle": {"postStart": {"exec": {"command": ["mine"]}}},
    }
    patch = {
        "containers": [main, {"name": "side", "image": "mine"}],
        "initContainers": [{"name": "first", "image": "mine"}],
        "volumes": [{"name": "mine", "emptyDir": {}}],
        "nodeSelector": {"pool": "b"},
    }

    async def script(scene):
        under_policy(scene)
        assert (await outcome(scene, podSpecPatch=json.dumps(patch), serviceAccountName="robot"))[0] == "Succeeded"
        ((metadata, spec),) = [(pod["metadata"], pod["spec"]) for pod in probes(scene)]
        assert (metadata["labels"]["team"], spec["nodeSelector"], spec["serviceAccountName"]) == (
            "a",
            {"pool": "b"},
            "robot",
        )
        assert "mine" not in json.dumps(spec) and spec["containers"][0]["env"] == [proxy]
        assert "tiphys.controller.executor.api_probe" in spec["containers"][0]["command"]

    play(script)


@pytest.mark.parametrize("fault", ["restart", "lose_log"])
def test_a_pod_from_before_a_crash_is_replaced_and_not_believed(fault):
    async def script(scene):
        name = await waiting_probe(scene)

        def meanwhile():
            scene.kubelet.end_probe(scene.server.get("pods", name), 0)
            scene.kubelet.probe_exit = UNREACHABLE

        await getattr(scene, fault)(meanwhile)
        assert ((await ending(scene))[0], len(probes(scene))) == ("Error", 2)

    play(script)


def test_a_pod_that_is_deleted_is_made_again():
    async def script(scene):
        name = await waiting_probe(scene)
        scene.kubelet.probe_exit = 0
        scene.server.delete("pods", name, {"gracePeriodSeconds": 0})
        assert ((await ending(scene))[0], len(probes(scene))) == ("Succeeded", 2)

    play(script)


@pytest.mark.parametrize("while_down", [False, True])
def test_a_step_that_is_terminated_leaves_no_pod(while_down):
    async def script(scene):
        def terminate():
            scene.server.patch("workflows", "w", {"spec": {"shutdown": "Terminate"}})

        await waiting_probe(scene)
        await scene.restart(terminate) if while_down else terminate()
        assert (await ending(scene))[0] == "Failed"

    play(script)


def test_a_pod_that_outlived_its_step_is_deleted_at_the_next_start():
    async def script(scene):
        name = await waiting_probe(scene)
        pod = scene.server.get("pods", name)
        scene.kubelet.end_probe(pod, 0)
        await ending(scene)
        await scene.restart(lambda: scene.server.create("pods", pod))
        assert ((await ending(scene))[0], len(probes(scene))) == ("Succeeded", 2)

    play(script)


def test_a_step_says_why_its_pod_waits():
    async def script(scene):
        name = await waiting_probe(scene)
        condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no room"}
        scene.server.patch("pods", name, {"status": {"conditions": [condition]}})
        await scene.until(lambda: "no room" in scene.status("w")["nodes"]["w"].get("message", ""))
        scene.kubelet.end_probe(scene.server.get("pods", name), 0)
        assert await ending(scene) == ("Succeeded", "")

    play(script)


def test_a_policy_counts_from_the_very_next_step():
    async def script(scene):
        scene.submit("first", spec_of(STEP | {"resource": STEP["resource"] | {"action": "delete"}}))
        await scene.ended("first")
        scene.kubelet.probe_exit = UNREACHABLE
        under_policy(scene)
        assert (await outcome(scene))[0] == "Error"

    play(script)
