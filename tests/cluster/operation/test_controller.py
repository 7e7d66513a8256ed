"""The controller's life, and its dealings with Workflow objects."""

import asyncio
import base64
import gzip
import json
import os
import subprocess

import pytest

from tests.cluster.workflows import alone, by_name, eventually, in_turn, is_released, is_running, shell, values
from tests.harness.api import documents
from tests.harness.cluster import REPOSITORY
from tests.harness.conformance.replaying import replay_problems
from tests.harness.processes import TIPHYS


async def test_the_examples_run_on_a_cluster(space, controller):
    files = sorted((REPOSITORY / "examples").glob("*.yaml"))
    specs = {file.stem: documents(file)[-1]["spec"] for file in files if "suspend: {}" not in file.read_text()}
    outcomes = await asyncio.gather(*(space.run(spec, name) for name, spec in specs.items()))
    assert {name: status["phase"] for name, status in zip(specs, outcomes, strict=True)} == dict.fromkeys(
        specs, "Succeeded"
    )
    for name in specs:
        assert await replay_problems(await space.get("Workflow", name), controller.log) == []


@pytest.mark.parametrize("how", ["terminate", "kill"])
async def test_a_pod_that_finishes_while_the_controller_is_away_counts_once(space, controller, how):
    await space.submit(alone(shell("sleep 2")))
    pod = await space.pod("w", is_running)
    assert getattr(controller, how)() in (0, None)
    await space.pod("w", lambda pod: pod["status"]["phase"] == "Succeeded")
    controller.start()
    assert (await space.outcome())["phase"] == "Succeeded"
    assert (await space.pod("w", is_released))["metadata"]["uid"] == pod["metadata"]["uid"]


async def test_invalid_workflows_name_their_fields_and_hold_up_no_other(space):
    faults = {
        "spec.templates[0].contaner": alone({"contaner": {"image": "busybox"}}),
        "spec.templates[0].plugin": alone({"plugin": {"hello": {}}}),
        "spec.entrypoint": alone(shell("true"), entrypoint="nowhere"),
        "spec.templates": {"entrypoint": "main", "templates": "many"},
        "spec.workflowTemplateRef": {"workflowTemplateRef": {"name": "absent"}},
    }
    runs = [space.run(spec, f"bad{i}") for i, spec in enumerate(faults.values())]
    *bad, good = await asyncio.gather(*runs, space.run(alone(shell("true"))))
    for field, status in zip(faults, bad, strict=True):
        assert status["phase"] == "Failed"
        assert field in status["message"]
    assert good["phase"] == "Succeeded"


async def test_a_suspend_node_is_resumed_as_argo_resume_does_it(space):
    asks = {"suspend": {}, "outputs": {"parameters": [{"name": "answer", "valueFrom": {"supplied": {}}}]}}
    await space.submit(in_turn(asks))
    node = await space.node("s0", "Running")
    edit = {"phase": "Succeeded", "outputs": {"parameters": [{"name": "answer", "value": "yes"}]}}
    await space.patch("Workflow", "w", {"status": {"nodes": {node["id"]: edit}}})
    status = await space.outcome()
    assert (status["phase"], values(by_name(status)["s0"])) == ("Succeeded", {"answer": "yes"})


async def test_edits_made_while_the_controller_is_away_are_heard(space, controller):
    await asyncio.gather(*(space.submit(in_turn({"suspend": {}}, shell("true")), name) for name in ("a", "b", "c")))
    resumed, *_ = [await space.node("s0", "Running", workflow=name) for name in "abc"]
    controller.kill()
    await space.patch("Workflow", "a", {"status": {"nodes": {resumed["id"]: {"phase": "Succeeded"}}}})
    await space.patch("Workflow", "b", {"spec": {"shutdown": "Stop", "serviceAccountName": "other"}})
    await space.delete("Workflow", "c")
    controller.start()
    assert (await space.outcome("a"))["phase"] == "Succeeded"
    stopped = await space.outcome("b")
    assert by_name(stopped)["s0"]["message"] == "Stopped with strategy 'Stop'"
    assert "spec.serviceAccountName" in json.dumps(stopped["conditions"])
    replayed = subprocess.check_output([TIPHYS, "replay", "c", "-o", "json", "--log", controller.log])
    assert json.loads(replayed)["message"] == "workflow deleted"
    assert len(await space.pods()) == 1


async def test_a_deleted_workflow_takes_its_pod_along_and_its_name_can_be_used_again(space):
    await space.submit(alone(shell("sleep 600")))
    first = await space.pod("w", is_running)
    await space.delete("Workflow", "w")
    assert (await space.run(alone(shell("true"))))["phase"] == "Succeeded"
    assert (await space.pod("w"))["metadata"]["uid"] != first["metadata"]["uid"]


async def test_a_workflow_runs_its_template_as_it_was_when_admitted(space):
    spec = in_turn({"suspend": {"duration": "2"}}, shell("exit {{workflow.parameters.code}}"))
    await space.create(
        "WorkflowTemplate", "lib", spec=spec | {"arguments": {"parameters": [{"name": "code", "value": "1"}]}}
    )
    await space.submit(
        {"workflowTemplateRef": {"name": "lib"}, "arguments": {"parameters": [{"name": "code", "value": "7"}]}}
    )
    await space.node("s0")
    await space.delete("WorkflowTemplate", "lib")
    status = await space.outcome()
    assert by_name(status)["s1"]["outputs"]["exitCode"] == "7"
    assert status["storedWorkflowTemplateSpec"]["entrypoint"] == "main"


async def test_a_large_status_is_compressed(space):
    skipped = {"name": "s", "template": "t0", "withSequence": {"count": "4000"}, "when": "{{item}} < 0"}
    spec = in_turn(shell("true"))
    spec["templates"][0]["steps"] = [[skipped]]
    status = await space.run(spec)
    assert "nodes" not in status
    assert len(json.loads(gzip.decompress(base64.b64decode(status["compressedNodes"])))) == 4002


async def test_work_that_we_cannot_take_over_is_left_alone(space):
    await space.submit(alone(shell("true")), "theirs", labels={"workflows.argoproj.io/controller-instanceid": "other"})
    running = {
        "phase": "Running",
        "nodes": {"begun": {"id": "begun", "name": "begun", "type": "Plugin", "phase": "Running"}},
    }
    await space.create("Workflow", "begun", spec=alone({"plugin": {"hello": {}}}), status=running)

    async def explained():
        return (await space.status("begun")).get("message")

    assert "leaves it alone: spec.templates[0].plugin" in await eventually(explained)
    assert (await space.run(alone({"suspend": {"duration": "0"}})))["phase"] == "Succeeded"
    assert (await space.status("theirs"), await space.pods()) == ({}, [])
    assert (await space.status("begun"))["nodes"] == running["nodes"]


async def test_a_second_controller_on_the_same_log_is_refused_in_one_line(space, controller):
    await space.run(alone({"suspend": {"duration": "0"}}))
    second = subprocess.run(
        [TIPHYS, "controller"], env=os.environ | {"TIPHYS_LOG": str(controller.log)}, capture_output=True, text=True
    )
    assert second.returncode == 1
    assert second.stderr == f"Error: the log {controller.log} is locked: another process is its controller writer\n"
