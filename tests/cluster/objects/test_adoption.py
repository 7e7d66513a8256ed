"""Workflows that come with nodes. The edits and objects are those that Argo's own binaries make."""

import json
import subprocess

import pytest

from tests.cluster.workflows import by_name, eventually, in_turn, is_released, is_running, shell, values
from tests.harness.conformance.replaying import replay_problems
from tests.harness.processes import TIPHYS
from tiphys.controller.model.names import node_id

ARGO = "workflows.argoproj.io/"
SAVES = {"outputs": {"parameters": [{"name": "out", "valueFrom": {"path": "/tmp/out"}}]}}


def strictly_in_turn(*templates, **spec):
    spec = in_turn(*templates, **spec)
    for (step,) in spec["templates"][0]["steps"]:
        del step["continueOn"]
    return spec


def told(controller, *arguments):
    return subprocess.check_output([TIPHYS, *arguments, "--log", controller.log], text=True)


async def retry_as_argo_does(space, parameter):
    workflow = await space.get("Workflow", "w")
    status = workflow["status"]
    wiped = [node for node in status["nodes"].values() if node["type"] == "Pod" and node["phase"] == "Failed"]
    for pod in await space.pods():
        if pod["metadata"]["annotations"][f"{ARGO}node-id"] in [node["id"] for node in wiped]:
            await space.delete("Pod", pod["metadata"]["name"])
    for node in list(status["nodes"].values()):
        if node in wiped:
            del status["nodes"][node["id"]]
        elif node["phase"] == "Failed":
            node |= {"phase": "Running", "message": "", "finishedAt": None}
    status |= {"phase": "", "message": "", "finishedAt": None, "conditions": [{"type": "Completed", "status": "False"}]}
    del workflow["metadata"]["labels"][f"{ARGO}completed"]
    workflow["spec"]["arguments"]["parameters"] = [parameter]
    await space.api.call("PUT", space.url("Workflow", "w"), workflow)


async def test_a_manual_retry_runs_only_what_failed_and_the_log_keeps_both_runs(space, controller):
    flaky = shell("echo no luck; exit {{workflow.parameters.code}}")
    first = await space.run(
        strictly_in_turn(shell("true"), flaky, arguments={"parameters": [{"name": "code", "value": "3"}]})
    )
    head = (await space.get("Workflow", "w"))["metadata"]["annotations"]["tiphys.dev/log-head"]
    await retry_as_argo_does(space, {"name": "code", "value": "0"})
    second = await space.outcome()
    assert (first["phase"], second["phase"]) == ("Failed", "Succeeded")
    assert by_name(second)["s0"] == by_name(first)["s0"]
    assert json.loads(told(controller, "replay", "w", "--at", head.split(":")[0], "-o", "json")) == first
    assert '"last_output":"no luck"' in told(controller, "events", "w", "-o", "json").replace(": ", ":")
    assert await replay_problems(await space.get("Workflow", "w"), controller.log) == []


async def test_a_manual_retry_keeps_the_template_of_a_finished_step(space, controller):
    flaky = shell("test {{workflow.parameters.first}} = t1")
    spec = strictly_in_turn(shell("true"), flaky, arguments={"parameters": [{"name": "first", "value": "t0"}]})
    spec["templates"][0]["steps"][0][0]["template"] = "{{workflow.parameters.first}}"
    first = await space.run(spec)
    await retry_as_argo_does(space, {"name": "first", "value": "t1"})
    second = await space.outcome()
    assert (first["phase"], second["phase"]) == ("Failed", "Succeeded")
    assert by_name(second)["s0"] == by_name(first)["s0"]


async def test_a_workflow_outlives_its_log(space, controller, cluster):
    await space.submit(strictly_in_turn(shell("true"), shell("sleep 5; echo kept > /tmp/out", **SAVES), shell("true")))
    await space.node("s1", "Running")
    controller.kill()
    before = {pod["metadata"]["uid"] for pod in await space.pods()}
    for file in controller.log.parent.glob(f"{controller.log.name}*"):
        file.unlink()
    cluster.kubectl("delete", "leases", "--all")  # With a new log it would wait for the old one's to expire.
    controller.start()
    status = await space.outcome()
    assert (status["phase"], values(by_name(status)["s1"])) == ("Succeeded", {"out": "kept"})
    assert len(before) == 2 and len({pod["metadata"]["uid"] for pod in await space.pods()} | before) == 3

    async def all_released():
        return all(is_released(pod) for pod in await space.pods() if "-t0-" not in pod["metadata"]["name"])

    await eventually(all_released)


@pytest.mark.parametrize("recorded", ["nothing", "its end, without its outputs"])
async def test_a_pod_that_argo_started_is_followed_to_its_task_result(space, controller, recorded):
    controller.kill()
    check = shell("test {{inputs.parameters.seen}} = theirs", inputs={"parameters": [{"name": "seen"}]})
    spec = strictly_in_turn(shell("exit 1", **SAVES), check)
    seen = {"name": "seen", "value": "{{steps.s0.outputs.parameters.out}}"}
    spec["templates"][0]["steps"][1][0]["arguments"] = {"parameters": [seen]}
    owner = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "name": "w"}
    owner["uid"], id = (await space.submit(spec))["metadata"]["uid"], node_id("w", "w[0].s0")
    metadata = {
        "labels": {f"{ARGO}workflow": "w", f"{ARGO}completed": "false"},
        "annotations": {f"{ARGO}node-name": "w[0].s0", f"{ARGO}node-id": id},
        "ownerReferences": [owner],
    }
    containers = [{"name": name, "image": "busybox", "command": ["sleep", "4"]} for name in ("wait", "main")]
    await space.create("Pod", id, metadata=metadata, spec={"restartPolicy": "Never", "containers": containers})
    await space.create("WorkflowTaskResult", id, outputs={"parameters": [{"name": "out", "value": "theirs"}]})
    await space.pod(id, is_running)
    if recorded != "nothing":
        await space.pod(id, lambda pod: pod["status"]["phase"] == "Succeeded")
        node = {"id": id, "name": "w[0].s0", "type": "Pod", "phase": "Succeeded", "outputs": {"exitCode": "0"}}
        status = {"phase": "Running", "nodes": {id: node | {"taskResultSynced": False}}}
        await space.api.call("PUT", space.url("Workflow", "w"), await space.get("Workflow", "w") | {"status": status})
    controller.start()
    assert (await space.outcome())["phase"] == "Succeeded"
    assert len(await space.pods()) == 2
    await space.pod(id, is_released)
