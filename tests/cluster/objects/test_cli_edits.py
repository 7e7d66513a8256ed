"""The edits that Argo's CLI and Server make to a Workflow. `argo retry` is in test_adoption.py."""

import asyncio

from tests.cluster.workflows import alone, by_name, eventually, in_turn, shell, values
from tiphys.controller.model.names import node_id

ASKS = {"suspend": {}, "outputs": {"parameters": [{"name": "answer", "valueFrom": {"supplied": {}}}]}}
LONG_AGO = "2020-01-01T00:00:00Z"


async def edit_node(space, workflow, **changes):
    node = await space.node("s0", "Running", workflow=workflow)
    await space.patch("Workflow", workflow, {"status": {"nodes": {node["id"]: changes}}})


async def suspend_set_and_resume(space):
    await space.submit(in_turn(ASKS, {"suspend": {"duration": "0"}}), "set")
    await edit_node(space, "set", message="hi; ", outputs={"parameters": [{"name": "answer", "value": "yes"}]})
    await space.patch("Workflow", "set", {"spec": {"suspend": True}})
    await edit_node(space, "set", phase="Succeeded")

    async def is_heard():
        return by_name(status := await space.status("set"))["s0"].get("finishedAt") and status

    assert "s1" not in by_name(await eventually(is_heard))
    await space.patch("Workflow", "set", {"spec": {"suspend": None}})
    nodes = by_name(await space.outcome("set"))
    assert (nodes["s0"]["message"], values(nodes["s0"]), nodes["s1"]["phase"]) == (
        "hi; ",
        {"answer": "yes"},
        "Succeeded",
    )


async def stop_one_node(space):
    spec = in_turn(ASKS)
    del spec["templates"][0]["steps"][0][0]["continueOn"]
    await space.submit(spec, "selected")
    await edit_node(space, "selected", phase="Failed")
    assert (await space.outcome("selected"))["phase"] == "Failed"


async def shut_down(space, strategy):
    spec = in_turn(ASKS, {"suspend": {"duration": "0"}}, onExit="t1")
    del spec["templates"][0]["steps"][0][0]["continueOn"]
    await space.submit(spec, name := strategy.lower())
    await space.node("s0", "Running", workflow=name)
    await space.patch("Workflow", name, {"spec": {"shutdown": strategy}})
    status = await space.outcome(name)
    assert status["message"] == f"Stopped with strategy '{strategy}'"
    assert (f"{name}.onExit" in by_name(status)) == (strategy == "Stop")


def shown(workflow, *nodes):
    named = ({"id": node_id(workflow, node["name"]), "startedAt": LONG_AGO} | node for node in nodes)
    return {node["id"]: node for node in named}


async def resubmit_memoized(space):
    outputs = {"parameters": [{"name": "out", "value": "kept"}]}
    saves = shell("exit 1", outputs={"parameters": [{"name": "out", "valueFrom": {"path": "/out"}}]})
    spec = in_turn(saves, {"suspend": {"duration": "0"}, "inputs": {"parameters": [{"name": "p"}]}})
    argument = {"name": "p", "value": "{{steps.s0.outputs.parameters.out}}"}
    spec["templates"][0]["steps"][1][0]["arguments"] = {"parameters": [argument]}
    done = {"name": "again[0].s0", "type": "Skipped", "phase": "Skipped", "message": "original pod: w-1"}
    nodes = shown("again", {"name": "again", "type": "Steps", "phase": "Pending"}, done | {"outputs": outputs})
    await space.create("Workflow", "again", spec=spec, status={"nodes": nodes})
    assert by_name(await space.outcome("again"))["s1"]["inputs"]["parameters"] == [{"name": "p", "value": "kept"}]


async def adopt_with_a_deleted_template(space):
    spec = alone({"steps": [[{"name": "s0", "templateRef": {"name": "deleted", "template": "wait"}}]]})
    stored = {"namespaced/deleted/wait": {"name": "wait", "suspend": {"duration": "0"}}}
    nodes = shown("moved", {"name": "moved", "type": "Steps", "phase": "Running"})
    status = {"phase": "Running", "startedAt": LONG_AGO, "nodes": nodes, "storedTemplates": stored}
    await space.create("Workflow", "moved", spec=spec, status=status)
    status = await space.outcome("moved")
    assert (status["phase"], status["startedAt"]) == ("Succeeded", LONG_AGO)


async def test_each_edit_has_the_effect_that_it_has_under_argo(space):
    await asyncio.gather(
        *(each(space) for each in (suspend_set_and_resume, stop_one_node, resubmit_memoized)),
        *(shut_down(space, strategy) for strategy in ("Stop", "Terminate")),
        adopt_with_a_deleted_template(space),
    )
    assert await space.pods() == []
