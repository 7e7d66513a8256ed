"""Large outputs from real pods, and a pod that only claims to be a step's."""

import asyncio
import base64
import contextlib
import json
import subprocess

import pytest

from tests.cluster.workflows import Space, alone, by_name, eventually, in_turn, is_released, shell, values
from tests.harness.api import ApiError
from tests.harness.conformance.replaying import replay_problems
from tests.harness.processes import TIPHYS
from tests.harness.relay import Relay
from tiphys.controller.model.names import node_id, pod_name

ARGO = "workflows.argoproj.io/"
RBAC = "rbac.authorization.k8s.io"
MOVED = "containers: [{name: wait, terminationMessagePath: /dev/elsewhere}]"
TEXT = "private\n" * 1000


def saving(script, *names):
    return shell(script, outputs={"parameters": [{"name": name, "valueFrom": {"path": f"/{name}"}} for name in names]})


LARGE = saving("yes private | head -n 1001 >/out", "out")


async def test_a_killed_step_keeps_the_parameter_that_it_wrote_to_a_volume(space, cluster):
    outputs = [{"name": name, "valueFrom": {"path": f"/{name}/out", "default": "none"}} for name in ("work", "tmp")]
    step = shell("echo 42 | tee /work/out /tmp/out; sleep 999", outputs={"parameters": outputs})
    step["container"]["volumeMounts"] = [{"name": "work", "mountPath": "/work"}]
    step["container"]["readinessProbe"] = {"exec": {"command": ["test", "-s", "/tmp/out"]}, "periodSeconds": 1}
    await space.submit(alone(step, volumes=[{"name": "work", "emptyDir": {}}]))

    async def has_written():
        statuses = (each for pod in await space.pods() for each in pod["status"].get("containerStatuses", ()))
        return next((each for each in statuses if each["name"] == "main" and each["ready"]), None)

    cluster.kill_container((await eventually(has_written))["containerID"])
    (node,) = (await space.outcome())["nodes"].values()
    assert (node["outputs"]["exitCode"], values(node)) == ("137", {"work": "42", "tmp": "none"})


async def add_executor(space):
    """An account with Argo's executor role."""
    await space.account("executor")
    rule = {"apiGroups": ["argoproj.io"], "resources": ["workflowtaskresults"], "verbs": ["create", "patch"]}
    await space.patch("Role", "executor", {"rules": [rule]}, f"{RBAC}/v1")


async def log_of(space, pod):
    return await space.api.raw("GET", space.url("Pod", pod) + "/log?container=wait")


async def test_outputs_travel_in_task_results_where_the_account_may_write_them(space, controller):
    await add_executor(space)
    await space.account("nobody")
    token = {"annotations": {"kubernetes.io/service-account.name": "executor"}}
    await space.create(
        "Secret", "executor.service-account-token", "v1", token, type="kubernetes.io/service-account-token"
    )
    largest = saving("for f in a b; do head -c 780000 /dev/urandom | base64 -w0 >/$f; done", "a", "b")
    apart = {"automountServiceAccountToken": False, "executor": {"serviceAccountName": "executor"}}
    specs = {
        "own": alone(LARGE, serviceAccountName="executor"),
        "apart": alone(LARGE, serviceAccountName="nobody", **apart),
        "moved": alone(LARGE, serviceAccountName="executor", podSpecPatch=MOVED),
        "parts": in_turn(largest, serviceAccountName="executor"),
        "no-rights": alone(LARGE, serviceAccountName="nobody"),
        "no-token": alone(LARGE, serviceAccountName="executor", automountServiceAccountToken=False),
    }
    statuses = dict(
        zip(specs, await asyncio.gather(*(space.run(spec, name) for name, spec in specs.items())), strict=True)
    )
    assert {status["phase"] for status in statuses.values()} == {"Succeeded"}
    del statuses["parts"]
    assert all(values(by_name(status)[name]) == {"out": TEXT + "private"} for name, status in statuses.items())
    for pod in await space.pods():
        log = await log_of(space, name := pod["metadata"]["name"])
        assert bool(log) == name.startswith("no-")
        assert b"private" not in log and base64.b64encode(TEXT[:24].encode()) not in log
        await space.pod(name, is_released)
    assert await space.api.items(space.url("WorkflowTaskResult")) == []
    assert await replay_problems(await space.get("Workflow", "own"), controller.log) == []


async def test_logs_that_do_not_answer_are_waited_for_and_hold_up_no_other_namespace(
    space, api, cluster, controller, tmp_path
):
    async with Relay(cluster, tmp_path) as relay:
        relay.silence = f"/namespaces/{space.name}/pods/.*/log"
        controller.environment["KUBECONFIG"] = str(relay.kubeconfig)
        controller.constants = {"tiphys.controller.kube.pods.watcher.READS_AT_ONCE": 1}
        controller.start()
        await space.submit(alone(LARGE, automountServiceAccountToken=False))
        await space.node("w", "Running", "waiting for the outputs in the log of container wait")
        other = Space(api, await api.new_namespace("other-"))
        assert (await other.run(alone(LARGE, automountServiceAccountToken=False)))["phase"] == "Succeeded"
        await api.raw("DELETE", f"/api/v1/namespaces/{other.name}")
        assert sum(f"{space.name}/pods/w/log" in request for request in relay.requests) == 1
        relay.silence = ""
        controller.restart()
        assert values(by_name(await space.outcome())["w"]) == {"out": TEXT + "private"}


@pytest.mark.parametrize("has_log", [True, False])
async def test_a_pod_with_a_forged_owner_is_not_the_steps(space, cluster, controller, has_log):
    await space.create("ResourceQuota", "none", spec={"hard": {"count/pods": "1"}})
    await space.submit(in_turn(shell("true"), shell("exit 1")))
    await space.node("s1", "Pending", "exceeded quota")
    controller.kill()
    (first,) = await space.pods()
    await space.delete("ResourceQuota", "none")
    id = node_id("w", "w[1].s1")
    requests = subprocess.check_output([TIPHYS, "events", "w", "-o", "json", "--log", controller.log], text=True)
    request = [each["seq"] for each in json.loads(requests) if each["kind"] == "PodRequested"][-1]
    stamp = f"{first['metadata']['ownerReferences'][0]['uid']}/{request}"
    marks = {f"{ARGO}node-name": "w[1].s1", f"{ARGO}node-id": id, "tiphys.dev/request": stamp}
    metadata = {
        "labels": {f"{ARGO}workflow": "w", f"{ARGO}completed": "false"},
        "annotations": first["metadata"]["annotations"] | marks,
        "ownerReferences": first["metadata"]["ownerReferences"],
    }
    spec = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "busybox", "command": ["true"]}]}

    async def forged():
        with contextlib.suppress(ApiError):  # Admission may still have the quota.
            return await space.create("Pod", pod_name("w", "t1", id), metadata=metadata, spec=spec)

    await eventually(forged)
    if not has_log:
        for file in controller.log.parent.glob(f"{controller.log.name}*"):
            file.unlink()
        cluster.kubectl("delete", "leases", "--all")
    controller.start()
    step = by_name(await space.outcome())["s1"]
    assert step["phase"] == "Error" and "this workflow did not create it" in step["message"]


async def test_the_lease_tells_by_the_api_servers_clock_when_no_controller_ran(space, cluster, controller):
    await space.run(alone(shell("true")))
    controller.terminate()
    metadata = {"name": "forged", "labels": {f"{ARGO}workflow": "forged", f"{ARGO}completed": "false"}}
    await asyncio.sleep(1)  # The API server's times are in whole seconds.
    await space.submit(alone(shell("exit 1")), "forged")
    uid = (await space.get("Workflow", "forged"))["metadata"]["uid"]
    metadata["annotations"] = {f"{ARGO}node-name": "forged"}
    metadata["ownerReferences"] = [
        {"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "name": "forged", "uid": uid}
    ]
    spec = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "busybox", "command": ["true"]}]}
    await space.create("Pod", "forged", metadata=metadata, spec=spec)
    await asyncio.sleep(3)
    controller.start()
    assert "this workflow did not create it" in (await space.outcome("forged"))["message"]
