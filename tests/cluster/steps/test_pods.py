"""What real pods do, and what their nodes then say."""

import asyncio

from tests.cluster.workflows import alone, by_name, in_turn, is_released, is_running, shell, values
from tests.harness import s3


def with_outputs(template, **paths):
    return template | {"outputs": {"parameters": [{"name": n, "valueFrom": {"path": p}} for n, p in paths.items()]}}


async def test_a_plain_step_is_a_plain_pod_with_the_templates_fields(space):
    await space.account("worker")
    await space.create("Secret", "key", stringData={"k": "hidden"})
    template = shell('test "$K $(cat /keys/k) $(id -u)" = "hidden hidden 1234"', metadata={"labels": {"team": "a"}})
    template["container"] |= {
        "env": [{"name": "K", "valueFrom": {"secretKeyRef": {"name": "key", "key": "k"}}}],
        "volumeMounts": [{"name": "keys", "mountPath": "/keys"}],
        "resources": {"requests": {"cpu": "10m"}},
    }
    template |= {"securityContext": {"runAsUser": 1234}, "nodeSelector": {"kubernetes.io/os": "linux"}}
    spec = alone(template, serviceAccountName="worker", volumes=[{"name": "keys", "secret": {"secretName": "key"}}])
    assert (await space.run(spec))["phase"] == "Succeeded"
    pod = await space.pod("w", is_released)
    [main] = pod["spec"]["containers"]
    assert (main["name"], main["resources"], pod["spec"].get("initContainers")) == (
        "main",
        {"requests": {"cpu": "10m"}},
        None,
    )
    assert (pod["spec"]["serviceAccountName"], pod["metadata"]["labels"]["team"]) == ("worker", "a")
    assert pod["spec"]["nodeSelector"] == {"kubernetes.io/os": "linux"}


async def test_outputs_of_any_size_arrive_under_the_restricted_level_with_no_rights(space, api):
    level = {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}
    await api.raw("PATCH", f"/api/v1/namespaces/{space.name}", level)
    template = with_outputs(
        shell("echo hi > /tmp/small; yes | head -c 300000 > /tmp/large"), small="/tmp/small", large="/tmp/large"
    )
    template["container"]["securityContext"] = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    context = {"runAsNonRoot": True, "runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}}
    status = await space.run(alone(template, securityContext=context, automountServiceAccountToken=False))
    assert values(by_name(status)["w"]) == {"small": "hi", "large": ("y\n" * 150000)[:-1]}


async def test_a_wrapped_container_takes_its_entrypoint_from_the_registry(space, cluster, controller, tmp_path):
    (root := tmp_path / "image").mkdir()
    cluster.add_image(
        "greeter", root, {"Entrypoint": ["sh", "-c"], "Cmd": ["echo $$ $(echo hi) > /tmp/out"]}, on_busybox=True
    )
    controller.start(inside=True)
    status = await space.run(alone(with_outputs({"container": {"image": "10.96.0.1:5000/greeter"}}, out="/tmp/out")))
    pid, greeting = values(by_name(status)["w"])["out"].split()
    assert (pid.isdigit(), greeting) == (True, "hi")


async def test_each_way_that_a_pod_can_fail(space, api):
    hungry = shell("x=a; while true; do x=$x$x; done")
    hungry["container"]["resources"] = {"limits": {"memory": "32Mi"}}
    await space.create("Pod", "taken", spec={"containers": [{"name": "c", "image": "missing"}]})
    cases = {
        "code": (shell("exit 3"), "Failed", "main: Error (exit code 3)"),
        "memory": (hungry, "Failed", "(exit code 137)"),
        "deadline": (shell("sleep 600", activeDeadlineSeconds=2), "Failed", "longer than the specified deadline"),
        "output": (with_outputs(shell("true"), out="/tmp/none"), "Error", "open /tmp/none: "),
        "invalid": (shell("true", metadata={"labels": {"a b": "c"}}), "Error", "metadata.labels: Invalid value"),
        "account": (shell("true", serviceAccountName="nobody"), "Error", 'serviceaccount "nobody" not found'),
        "taken": (shell("true"), "Error", "this workflow did not create it"),
    }
    outcomes = await asyncio.gather(*(space.run(alone(case[0]), name) for name, case in cases.items()))
    for (_, phase, message), status in zip(cases.values(), outcomes, strict=True):
        assert status["phase"] == phase, status["message"]
        assert message in status["message"]


async def test_an_unpullable_image_is_pending_until_the_workflow_is_terminated(space):
    await space.submit(alone({"container": {"image": "missing"}}))
    await space.node("w", "Pending", "ImagePull")
    await space.patch("Workflow", "w", {"spec": {"shutdown": "Terminate"}})
    assert (await space.outcome())["phase"] == "Failed"
    await space.pod("w", lambda pod: pod["status"]["phase"] == "Failed" and is_released(pod))


async def test_a_stopped_pod_ends_and_keeps_its_logs_and_an_unscheduled_one_is_deleted(space):
    await space.submit(alone({"container": {"image": "busybox", "command": ["sleep", "600"]}}))
    await space.submit(alone(shell("true", nodeSelector={"no": "where"})), "unplaced")
    await space.pod("w", is_running)
    await space.node("unplaced", "Pending", "Unschedulable", workflow="unplaced")
    for name in ("w", "unplaced"):
        await space.patch("Workflow", name, {"spec": {"shutdown": "Stop"}})
    pod = await space.pod("w", lambda pod: pod["status"]["phase"] == "Failed")
    assert pod["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 143
    await space.without("Pod", "unplaced")


async def test_an_evicted_pod_is_deleted_whatever_its_exit_code(space):
    await space.submit(alone(shell("trap 'exit 0' TERM; sleep 600 & wait")))
    await space.pod("w", is_running)
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "w"}}
    await space.api.raw("POST", space.url("Pod", "w") + "/eviction", eviction)
    status = await space.outcome()
    assert (status["phase"], status["message"]) == ("Error", "pod deleted")
    await space.without("Pod", "w")


async def test_a_pod_that_vanishes_during_a_gap_is_missing_and_not_made_again(space, controller):
    controller.start("--no-finalizer")
    await space.submit(alone(shell("sleep 600")))
    await space.node("w", "Running")
    controller.kill()
    await space.delete("Pod", "w", gracePeriodSeconds=0)
    await space.without("Pod", "w")
    controller.restart()
    assert ((await space.outcome())["message"], await space.pods()) == ("pod deleted", [])


async def test_a_pod_that_loses_its_labels_is_still_followed(space):
    await space.submit(alone(shell("sleep 3")))
    await space.pod("w")
    await space.patch("Pod", "w", {"metadata": {"labels": None}})
    assert (await space.outcome())["phase"] == "Succeeded"


async def test_steps_wait_their_turn_under_a_quota(space):
    await space.create("ResourceQuota", "one", spec={"hard": {"pods": "1"}})
    spec = in_turn(shell("sleep 2"))
    spec["templates"][0]["steps"][0][0]["withItems"] = [1, 2, 3]
    await space.submit(spec)
    assert (await space.outcome())["progress"] == "3/3"
    assert len(await space.pods()) == 3


async def test_artifacts_pass_and_are_collected_under_the_restricted_level_with_no_rights(space, api, cluster):
    await asyncio.to_thread(s3.start_s3, cluster)
    await space.create("Secret", "my-minio-cred", stringData={"accesskey": s3.ACCESS_KEY, "secretkey": s3.SECRET_KEY})
    level = {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}
    await api.raw("PATCH", f"/api/v1/namespaces/{space.name}", level)
    confined = {"allowPrivilegeEscalation": False, "readOnlyRootFilesystem": True, "capabilities": {"drop": ["ALL"]}}
    context = {"runAsNonRoot": True, "runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}}

    def copying(source, **target):
        return {
            "container": {"image": "distroless", "command": ["/echo"], "securityContext": confined},
            "inputs": {"artifacts": [{"name": "in", "path": "/in", "mode": 0o600} | source]},
            "outputs": {"artifacts": [{"name": "out", "path": "/in"} | target]},
        }

    place = {"s3": {"key": f"{space.name}/passed"}}
    first = copying({"raw": {"data": "hello"}}, **place, artifactGC={"strategy": "OnWorkflowCompletion"})
    second = with_outputs(copying(place), seen="/in")
    second["outputs"]["artifacts"] = []
    settings = {"securityContext": context, "automountServiceAccountToken": False}
    status = await space.run(in_turn(first, second, **settings))
    assert values(by_name(status)["s1"]) == {"seen": "hello"}
    pods = [pod for pod in await space.pods() if "deletionTimestamp" not in pod["metadata"]]
    secrets = {volume["name"] for pod in pods for volume in pod["spec"]["volumes"] if "projected" in volume}
    mounts = {mount["name"] for pod in pods for mount in pod["spec"]["containers"][0]["volumeMounts"]}
    assert (len(pods), len(secrets), secrets & mounts) == (2, 2, set())
    assert "artifact in failed to load" in (await space.run(alone(second, **settings), "later"))["message"]


async def test_a_pod_that_is_evicted_before_it_starts_is_replaced(space, api, cluster, controller):
    settings = {"data": {"failedPodRestart": "enabled: true"}, "metadata": {"name": space.name}}
    await api.call("POST", "/api/v1/namespaces/default/configmaps", settings)
    controller.start("--configmap", space.name)
    await space.submit(alone(shell("true", nodeSelector={"no": "where"})))
    first = (await space.pod("w"))["metadata"]["uid"]
    await api.raw("PATCH", space.url("Pod", "w") + "/status", {"status": {"phase": "Failed", "reason": "Evicted"}})
    await space.pod("w", lambda pod: pod["metadata"]["uid"] != first)
    await space.node("w", "Pending", "Unschedulable")


async def test_a_pod_that_is_deleted_before_it_has_started_is_created_again(space, api):
    template = shell("true", volumes=[{"name": "late", "configMap": {"name": "late"}}])
    template["container"]["volumeMounts"] = [{"name": "late", "mountPath": "/late"}]
    await space.submit(alone(template))
    first = await space.pod("w", lambda pod: pod["status"].get("containerStatuses"))
    await api.raw("DELETE", f"/api/v1/namespaces/{space.name}/pods/w")
    await space.pod("w", lambda pod: pod["metadata"]["uid"] != first["metadata"]["uid"])
    await space.create("ConfigMap", "late")
    assert (await space.outcome())["phase"] == "Succeeded"
