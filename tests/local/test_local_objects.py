"""What stands in for a cluster's ConfigMaps and WorkflowTemplates."""

import pytest

from tests.local.workflows import for_each, shell, workflow, writing

PARAMETER = {"workflows.argoproj.io/configmap-type": "Parameter"}


def config_map(labels: dict, **data: str) -> dict:
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings", "labels": labels}, "data": data}


@pytest.mark.parametrize(("labels", "line"), [(PARAMETER, "given given"), ({}, "default given")])
async def test_a_config_map_gives_variables_and_with_its_label_parameters(run, labels, line):
    source = {"configMapKeyRef": {"name": "settings", "key": "a"}}
    template = shell(
        "echo {{inputs.parameters.a}} $A",
        container={"env": [{"name": "A", "valueFrom": source}]},
        inputs={"parameters": [{"name": "a", "valueFrom": source | {"default": "default"}}]},
    )
    assert (await run(workflow(template), beside=(config_map(labels, a="given"),))).lines == [line]


async def test_a_config_map_gives_a_semaphore_its_limit(run):
    limited = {"semaphores": [{"configMapKeyRef": {"name": "settings", "key": "limit"}}]}
    document = for_each([1, 2], shell("echo in; sleep 0.05; echo out", synchronization=limited))
    assert (await run(document, beside=(config_map({}, limit="1"),))).lines == ["in", "out"] * 2


@pytest.mark.parametrize(("name", "lines", "message"), [("shared", ["1"], ""), ("other", [], '"other" not found')])
async def test_a_template_may_be_named_late(run, name, lines, message):
    step = {"name": "a", "templateRef": {"name": "{{item}}", "template": "work"}, "withItems": [name]}
    shared = workflow(shell("echo 1"), name="shared") | {"kind": "WorkflowTemplate"}
    outcome = await run(workflow({"name": "main", "steps": [[step]]}), beside=(shared,))
    assert outcome.lines == lines
    assert message in " ".join(node.message for node in outcome.state.nodes.values())


async def test_a_memoized_step_is_not_run_again_by_a_later_run(run):
    memoize = {"key": "{{inputs.parameters.n}}", "cache": {"configMap": {"name": "cache"}}}
    template = shell("echo {{inputs.parameters.n}} | tee out", memoize=memoize, outputs=writing("out"))
    assert (await run(for_each(["a"], template))).lines == ["a"]
    again = await run(for_each(["a", "b"], template))
    assert (again.lines, [pod.outputs.parameters[0].value for pod in again.pods]) == (["b"], ["a", "b"])
