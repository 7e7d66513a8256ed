"""`artifactGC` for a Workflow that Argo finished, whose status does not repeat the workflow's policy."""

import pytest

from tests.simulation.clock import timestamp
from tests.simulation.scenes import play, spec_of


@pytest.mark.parametrize(("word", "accounts"), [("OnWorkflowDeletion", ["w-gc"]), ("Never", [])])
def test_the_policy_of_a_deleted_workflow_may_have_variables(word, accounts):
    artifact = {"name": "a", "s3": {"endpoint": "e", "bucket": "b", "key": "k"}}
    node = {"name": "w", "type": "Pod", "phase": "Succeeded", "outputs": {"artifacts": [artifact]}}
    policy = {"strategy": "{{workflow.parameters.gc}}", "serviceAccountName": "{{workflow.name}}-gc"}
    spec = spec_of(artifactGC=policy, arguments={"parameters": [{"name": "gc", "value": word}]})
    labels, finalizers = {"workflows.argoproj.io/completed": "true"}, ["workflows.argoproj.io/artifact-gc"]

    async def script(scene):
        scene.kubelet._start = lambda _: None
        status = {"phase": "Succeeded", "finishedAt": timestamp(), "nodes": {"w": node}}
        metadata = {"name": "w", "labels": labels, "finalizers": finalizers}
        scene.server.create("workflows", {"metadata": metadata, "spec": spec, "status": status})
        scene.server.delete("workflows", "w")
        await scene.until(lambda: scene.server.all("pods") or not scene.server.find("workflows", "w"))
        assert [pod["spec"]["serviceAccountName"] for pod in scene.server.all("pods")] == accounts

    assert play(script).errors == []
