"""Tiphys never works beside Argo's controller, whose pod and whose one habit that the probe relies on are imitated."""

import asyncio
import contextlib

import pytest

from tests.cluster.faults import not_ready, said, until
from tests.cluster.workflows import alone, is_running, shell
from tests.harness import provision
from tests.harness.api import ApiError
from tests.harness.rehearsal import argo

INSTANT = alone({"suspend": {"duration": "0"}})


async def start_argos_pod(space, *arguments):
    """It is never scheduled, so it needs no image."""
    template = argo.controller_deployment({}, "--namespaced", *arguments)["spec"]["template"]
    await space.create("Pod", "argo", metadata=template["metadata"], spec=template["spec"] | {"schedulerName": "none"})


async def delete_what_has_expired(space):
    async for event in space.api.watch(space.url("Workflow")):
        if event["type"] == "ADDED" and "ttlStrategy" in event["object"]["spec"]:
            with contextlib.suppress(ApiError):
                await space.delete("Workflow", event["object"]["metadata"]["name"])


@pytest.fixture
def argos_crds(cluster):
    provision.install_crds_of_argo_alone(cluster)
    yield
    cluster.kubectl("delete", "crd", *(f"{kind.lower()}s.argoproj.io" for kind in provision.KINDS_OF_ARGO_ALONE))


async def test_it_waits_for_a_pod_that_has_no_lease_and_stops_if_that_comes_back(install):
    space, controller = install.space, install.controller
    await start_argos_pod(space)
    await space.submit(INSTANT)
    install.launch()
    await not_ready(controller, f"the Argo controller that serves the same Workflows from the pod {space.name}/argo")
    await asyncio.sleep(1)
    assert await space.status() == {}
    await space.delete("Pod", "argo")
    assert (await space.outcome())["phase"] == "Succeeded"

    await start_argos_pod(space)
    await until(controller.process.poll)
    assert "gives way to the Argo controller" in controller.stderr.read_text()


@pytest.mark.parametrize("differs_in", ["instanceID", "namespace"])
async def test_it_works_beside_one_that_serves_other_workflows(install, differs_in):
    space = install.space
    await space.create("ConfigMap", "theirs", data={"instanceID": "other"} if differs_in == "instanceID" else {})
    await start_argos_pod(space, "--configmap=theirs", *(["--managed-namespace=other"] * (differs_in == "namespace")))
    await install.start()
    assert (await space.run(INSTANT))["phase"] == "Succeeded"


async def test_it_waits_for_one_that_has_no_pod_in_sight(install, argos_crds):
    space = install.space
    at_work = asyncio.create_task(delete_what_has_expired(space))
    await space.submit(INSTANT)
    install.launch()
    await not_ready(install.controller, f"the Argo controller that serves the Workflows of {space.name}")
    assert await space.status() == {}
    at_work.cancel()
    assert (await space.outcome())["phase"] == "Succeeded"
    assert [each["metadata"]["name"] for each in await space.api.items(space.url("Workflow"))] == ["w"]


@pytest.mark.parametrize("arguments", [["--configmap", argo.CONFIG_MAP], []], ids=["named", "Helm's"])
async def test_it_does_not_take_the_defaults_for_argos_settings(install, arguments):
    space = install.space
    if not arguments:
        await space.create("ConfigMap", argo.CONFIG_MAP)
    await space.submit(INSTANT)
    install.launch(*arguments)
    await said(install.controller, "nothing runs until there is a ConfigMap")
    await not_ready(install.controller, argo.CONFIG_MAP)
    assert await space.status() == {}
    name = argo.CONFIG_MAP if arguments else "workflow-controller-configmap"
    await space.create("ConfigMap", name, data={"workflowRestrictions": "templateReferencing: Strict"})
    assert "must use workflowTemplateRef" in (await space.outcome())["message"]


async def test_a_request_that_argos_agent_has_sent_is_waited_for_and_not_sent_again(install, argos_crds):
    space = install.space
    node = {"id": "w", "name": "w", "type": "HTTP", "phase": "Pending"}
    spec = alone({"http": {"url": "http://unused.invalid"}})
    made = await space.create("Workflow", "w", spec=spec, status={"phase": "Running", "nodes": {"w": node}})
    await space.create("WorkflowTaskSet", "w", spec={"tasks": {"w": {}}})
    labels = {"workflows.argoproj.io/workflow": "w", "workflows.argoproj.io/component": "agent"}
    owner = {key: (made | made["metadata"])[key] for key in ("apiVersion", "kind", "name", "uid")}
    pod = {"containers": [{"name": "main"} | shell("sleep 600")["container"]], "terminationGracePeriodSeconds": 0}
    await space.create("Pod", "agent", metadata={"labels": labels, "ownerReferences": [owner]}, spec=pod)
    await space.pod("agent", is_running)
    await install.start()
    await said(install.controller, "waits for Argo's agent")
    answer = {"status": {"nodes": {"w": {"phase": "Succeeded", "outputs": {"result": "pong"}}}}}
    await space.api.raw("PATCH", space.url("WorkflowTaskSet", "w") + "/status", answer)
    status = await space.outcome()
    assert (status["phase"], status["nodes"]["w"]["outputs"]["result"]) == ("Succeeded", "pong")
    await space.without("Pod", "agent")
    assert await space.pods() == []
