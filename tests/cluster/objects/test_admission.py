"""What Argo's controller admits, and the API server or a pod is the first to meet."""

from tests.cluster.faults import is_sound
from tests.cluster.workflows import alone, by_name, eventually, resource, shell

CONFIG_MAP = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "made"}}


# Each template, and a word that its node's message must have.
FAULTS = {
    "unnamed-sidecar": (shell("true", sidecars=[{"image": "busybox"}]), "name"),
    "sidecar-named-main": (shell("true", sidecars=[{"name": "main", "image": "busybox"}]), "main"),
    "no-image": (shell("true", initContainers=[{"name": "first"}]), "image"),
    "patch": (shell("true", podSpecPatch="hostname: [a]"), "podSpecPatch"),
    "no-url": ({"http": {}}, "URL"),
    "manifest": (resource("get", "{"), "manifest"),
    "filter": (resource("create", CONFIG_MAP, outputs={"o": {"jqFilter": ".["}}), "syntax error"),
}


async def test_each_fault_fails_its_own_step_with_the_cause(space, controller):
    forgiven = {"failed": True, "error": True}
    spec = alone({"dag": {"tasks": [{"name": name, "template": name, "continueOn": forgiven} for name in FAULTS]}})
    spec["templates"] += [{"name": name} | template for name, (template, _) in FAULTS.items()]
    status = await space.run(spec)
    assert status["phase"] == "Succeeded", status.get("message")
    nodes = by_name(status)
    for name, (_, cause) in FAULTS.items():
        assert nodes[name]["phase"] in ("Failed", "Error") and cause in nodes[name]["message"], nodes[name]
        assert "internal error" not in nodes[name]["message"]
    assert await is_sound(controller)


async def test_unknown_fields_do_not_reach_the_api_server_which_would_refuse_them(space):
    step = shell('test "$A" = b', podSpecPatch="{hostNam: a, Hostname: named}", volumes=[{"name": "v", "size": 1}])
    step["container"] |= {"env": [{"name": "A", "value": "b", "about": "c"}], "restart": "Never"}
    status = await space.run(alone(step, parameters=[]))
    (warning,) = (each["message"] for each in status["conditions"] if each["type"] == "SpecWarning")
    assert status["phase"] == "Succeeded" and "edits" not in warning
    assert all(f"'{field}'" in warning for field in ("hostNam", "size", "about", "restart", "parameters"))
    assert (await space.pod("w"))["spec"]["hostname"] == "named"


async def test_a_cron_workflow_names_its_unknown_fields(space):
    async def conditions():
        return (await space.get("CronWorkflow", "tick")).get("status", {}).get("conditions")

    spec = {"schedules": ["@yearly"], "retries": 1, "workflowSpec": alone({"suspend": {}})}
    await space.create("CronWorkflow", "tick", spec=spec)
    (condition,) = await eventually(conditions)
    assert condition["type"] == "SpecWarning" and "'retries'" in condition["message"]
