"""What Argo's UI reads of a template's runs, with the API server's own lists and watches."""

from tests.cluster.workflows import Space, alone
from tests.harness.conformance.replaying import replay_problems
from tiphys.controller.model.names import WORKFLOW_TEMPLATE_LABEL

RUN = {"workflowTemplateRef": {"name": "nightly"}}


async def test_a_templates_runs_are_labelled_and_estimated_within_their_namespace(space, controller):
    elsewhere = Space(space.api, await space.api.new_namespace("test-"))
    for each in (space, elsewhere):
        await each.create("WorkflowTemplate", "nightly", spec=alone({"suspend": {"duration": "2"}}))
    assert "estimatedDuration" not in await space.run(RUN, "first")
    second = await space.run(RUN, "second")
    assert second["estimatedDuration"] >= second["nodes"]["second"]["estimatedDuration"] >= 2
    assert "estimatedDuration" not in await elsewhere.run(RUN, "other")
    controller.kill()
    await space.submit(RUN, "third")
    controller.start()
    assert (await space.outcome("third"))["estimatedDuration"] >= 2
    third = await space.get("Workflow", "third")
    assert third["metadata"]["labels"][WORKFLOW_TEMPLATE_LABEL] == "nightly"
    assert await replay_problems(third, controller.log) == []
