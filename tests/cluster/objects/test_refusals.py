"""What the real API server will always refuse."""

from tests.cluster.faults import is_sound
from tests.cluster.policies import policy
from tests.cluster.workflows import alone, eventually, is_released, shell


def labelling(space, labels):
    return "PATCH", space.url("Workflow", "probe"), {"metadata": {"labels": labels}}


async def test_a_label_that_a_policy_forbids_ends_the_workflow_and_stops_its_pod(space, controller):
    await space.run(alone({"suspend": {"duration": "0"}}), "probe")
    allowed = "!has(object.metadata.labels) || !('team' in object.metadata.labels)"
    async with policy(space, "workflows", "UPDATE", allowed, labelling(space, {"team": "a"})):
        status = await space.run(alone(shell("sleep 600"), workflowMetadata={"labels": {"team": "a"}}))
    assert status["phase"] == "Error" and "the platform team says no" in status["message"]
    assert (await space.pod("w", is_released))["status"]["phase"] == "Failed"
    assert await is_sound(controller)


async def test_a_policy_that_forbids_every_write_is_told_in_an_event_and_costs_the_workflow_nothing(space):
    async def warned():
        return [each for each in await space.api.items(space.url("Event")) if each["reason"] == "WorkflowStatusRefused"]

    await space.run(alone({"suspend": {"duration": "0"}}), "probe")
    async with policy(space, "workflows", "UPDATE", "false", labelling(space, {"a": "b"})):
        await space.submit(alone(shell("true")))
        assert "the platform team says no" in (await eventually(warned))[0]["message"]
    assert (await space.outcome())["phase"] == "Succeeded"


async def test_a_pod_that_is_too_large_for_etcd_ends_its_step(space):
    step = shell("true")
    step["container"]["env"] = [{"name": f"E{n}", "value": "{{workflow.parameters.p}}"} for n in range(18)]
    status = await space.run(alone(step, arguments={"parameters": [{"name": "p", "value": "x" * 100_000}]}))
    assert status["phase"] == "Error" and "request is too large" in status["message"]
