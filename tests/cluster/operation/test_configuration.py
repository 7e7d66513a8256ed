"""The controller as its operator meets it: the ConfigMap, the flags, the Lease, the probes and Events."""

import asyncio
import contextlib
import json

import aiohttp
import pytest
import yaml

from tests.cluster.workflows import Space, alone, eventually, in_turn, shell
from tests.harness.api import path
from tests.harness.processes import Controller

ARGO = "workflows.argoproj.io/"
WAITS = alone({"suspend": {}})
INSTANT = alone({"suspend": {"duration": "0"}})


async def said(controller, text, times=1):
    async def found():
        return controller.stderr.read_text().count(text) >= times

    await eventually(found)


async def probed(controller, probe, status, text=""):
    async def answers():
        with contextlib.suppress(aiohttp.ClientError):
            async with aiohttp.request("GET", f"http://127.0.0.1:{controller.health_port}/{probe}") as reply:
                return reply.status == status and text in await reply.text()

    await eventually(answers)


@pytest.fixture
async def configure(cluster, space, controller):
    """Has the controller follow a ConfigMap of this test's own, and returns once it has read the change."""
    home, changes = Space(space.api, cluster.kubectl("config", "view", "-o", "jsonpath={..namespace}") or "default"), 1
    await home.create("ConfigMap", space.name)
    controller.start("--configmap", space.name, "--log-format", "json")
    await said(controller, f"ConfigMap {space.name} is ")

    async def change(**settings):
        nonlocal changes
        await home.patch("ConfigMap", space.name, {"data": {k: yaml.safe_dump(v) for k, v in settings.items()}})
        await said(controller, f"ConfigMap {space.name} is ", changes := changes + 1)

    return change


async def test_the_settings_reach_workflows_pods_and_events(space, controller, configure):
    await configure(
        workflowDefaults={
            "metadata": {"labels": {"team": "a", "tier": "b"}},
            "spec": {"podMetadata": {"labels": {"by": "default"}}},
        },
        mainContainer={"env": [{"name": "A", "value": "3"}, {"name": "B", "value": "lost"}]},
        executor={"resources": {"requests": {"cpu": "7m"}}, "args": ["-v"]},
        nodeEvents={"sendAsPod": True},
    )
    await configure(parallelism="many")
    script = {"image": "busybox", "command": ["sh"], "source": "exit $A$B", "env": [{"name": "B", "value": "4"}]}
    await space.submit(alone({"script": script}), labels={"tier": "own"})
    message = (await space.outcome())["message"]
    workflow, pod = await space.get("Workflow", "w"), await space.pod("w")
    assert "exit code 34" in message
    assert workflow["metadata"]["labels"].items() >= {"team": "a", "tier": "own"}.items()
    assert pod["metadata"]["labels"]["by"] == "default"
    assert pod["spec"]["initContainers"][0]["resources"] == {"requests": {"cpu": "7m"}}

    async def announced():
        events = {e["reason"]: e for e in await space.api.items(space.url("Event")) if "Workflow" in e["reason"]}
        return len(events) == 4 and events

    events = await eventually(announced)
    assert {reason: (e["type"], e["involvedObject"]["kind"], e["message"]) for reason, e in events.items()} == {
        "WorkflowRunning": ("Normal", "Workflow", "Workflow Running"),
        "WorkflowNodeRunning": ("Normal", "Pod", "Running node w"),
        "WorkflowNodeFailed": ("Warning", "Pod", f"Failed node w: {message}"),
        "WorkflowFailed": ("Warning", "Workflow", message),
    }
    assert events["WorkflowNodeFailed"]["metadata"]["annotations"][f"{ARGO}workflow-uid"] == workflow["metadata"]["uid"]
    await said(controller, '"workflow": "w"')
    lines = [json.loads(line) for line in controller.stderr.read_text().splitlines() if line.startswith("{")]
    warnings = [line["msg"] for line in lines if line["level"] == "WARN"]
    assert "the last good one stays in force" in warnings[0]


async def test_limits_and_the_instance_change_while_it_runs(space, configure):
    await configure(parallelism=1)
    await space.submit(WAITS, "first")
    await space.node("first", "Running", workflow="first")
    await space.submit(INSTANT, "second")

    async def postponed():
        return "postponed" in (await space.status("second")).get("message", "")

    await eventually(postponed)
    await configure(parallelism=2)
    assert (await space.outcome("second"))["phase"] == "Succeeded"

    await configure(instanceID="blue")
    await space.submit(INSTANT, "unlabelled")
    await space.submit(alone(shell("true")), "blue", labels={f"{ARGO}controller-instanceid": "blue"})
    await space.patch("Workflow", "first", {"spec": {"shutdown": "Stop"}})
    assert [(await space.outcome(name))["phase"] for name in ("first", "blue")] == ["Failed", "Succeeded"]
    assert (await space.pod("blue"))["metadata"]["labels"][f"{ARGO}controller-instanceid"] == "blue"
    assert await space.status("unlabelled") == {}
    leases = await space.api.items(path("coordination.k8s.io/v1", "Lease"))
    held = {lease["metadata"]["name"] for lease in leases if "tiphys" in lease["spec"].get("holderIdentity", "")}
    assert held == {"workflow-controller-blue"}


async def test_one_controller_acts_at_a_time(space, controller, cluster, tmp_path):
    await space.submit(in_turn({"suspend": {}}, shell("true")))
    waiting = await space.node("s0", "Running")
    (tmp_path / "other").mkdir()
    with contextlib.closing(Controller(cluster, tmp_path / "other")) as standby:
        standby.start("--namespaced", "--managed-namespace", space.name)
        await probed(standby, "readyz", 503, "waiting for the Lease")
        await asyncio.gather(probed(standby, "startupz", 200), probed(standby, "healthz", 200))
        controller.restart()
        await probed(controller, "readyz", 200)
        assert "standing by" not in controller.stderr.read_text()
        assert "watching" not in standby.stderr.read_text()

        assert controller.terminate() == 0
        await probed(standby, "readyz", 200)
        await space.patch("Workflow", "w", {"status": {"nodes": {waiting["id"]: {"phase": "Succeeded"}}}})
        outcome = await space.outcome()
        await space.delete("Pod", (await space.pods())[0]["metadata"]["name"])
        cluster.kubectl("patch", "lease", "workflow-controller", "-p", '{"spec": {"holderIdentity": "argo"}}')
        await said(standby, "Error: argo has taken the Lease workflow-controller")

    # The first one's log still has the workflow waiting.
    cluster.kubectl("delete", "leases", "--all")
    controller.start()
    await said(controller, "the log is out of date")
    await probed(controller, "readyz", 200)
    assert (await space.status(), await space.pods()) == (outcome, [])
