"""Tiphys as its users run it: from the image and the manifests, with its own service account."""

import asyncio
import json
import sys
from collections import defaultdict

import pytest

from tests.cluster.served_log import served_log
from tests.cluster.workflows import Space, alone, by_name, is_released, is_running
from tests.harness import provision, tools
from tests.harness.api import path
from tests.harness.cluster import REPOSITORY
from tests.harness.conformance.cases import CASES, SETTINGS, find_cases
from tests.harness.conformance.replaying import replay_problems
from tests.harness.managed import namespaces, webhook

DEPLOY = REPOSITORY / "deploy"
OURS = "app.kubernetes.io/name=tiphys"
IMAGE = "registry.example/team/tiphys:7"
RESTRICTED = {
    "runAsNonRoot": True,
    "runAsUser": webhook.FIRST_ID,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def _helm(cluster, *arguments):
    return tools.run(tools.helm(), "--kubeconfig", cluster.kubeconfig, *arguments)


@pytest.fixture(params=list(namespaces.PLATFORMS))
def platform(request):
    return request.param


@pytest.fixture
async def home(cluster, api, platform):
    """The namespace of an install that is ready. Afterwards nothing of it is left to act on other tests' workflows."""
    name = f"tiphys-{platform}"
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    await api.ensure({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
    await api.ensure(provision.volume_for_log(cluster, name))
    try:
        cluster.kubectl("apply", "--namespace", name, "--filename", SETTINGS)
        if platform == "openshift":
            await namespaces.start_webhook(cluster, api)
            await namespaces.mutate(api, name, "restricted-v2")
            repository, tag = IMAGE.split(":")
            settings = f"openShift=true,image.repository={repository},image.tag={tag}"
            _helm(cluster, "install", "tiphys", provision.CHART, "--namespace", name, "--set", settings)
        else:
            tools.run(DEPLOY / "install.sh", IMAGE, "cluster-wide", name)
        cluster.kubectl("rollout", "status", "--namespace", name, "deployment/tiphys", "--timeout=90s")
        yield Space(api, name)
    finally:
        print(cluster.kubectl("describe", "--namespace", name, "pods", "--selector", OURS))
        ours = ["--namespace", name, "--selector", OURS]
        cluster.kubectl("delete", "clusterrolebinding,clusterrole,deployment", "--cascade=foreground", *ours)
        cluster.kubectl("delete", "--namespace", name, "workflows", "--all", "--wait=false")
        cluster.kubectl("delete", f"namespace/{name}", f"persistentvolume/{name}", "--wait=false")


def _relay():
    """Three steps that pass a result along. The second ends when its pod is labelled `go`."""
    scripts = ["echo a", "until grep -q '^go=' /pod/labels; do sleep 0.2; done; echo $GIVEN-b", "echo $GIVEN-c"]
    given = ["", "{{steps.s0.outputs.result}}", "{{steps.s1.outputs.result}}"]
    steps = [
        [{"name": f"s{i}", "template": f"t{i}", "arguments": {"parameters": [{"name": "given", "value": value}]}}]
        for i, value in enumerate(given)
    ]
    labels = {
        "name": "pod",
        "downwardAPI": {"items": [{"path": "labels", "fieldRef": {"fieldPath": "metadata.labels"}}]},
    }
    outputs = {"parameters": [{"name": "all", "valueFrom": {"parameter": "{{steps.s2.outputs.result}}"}}]}
    spec = alone({"steps": steps, "outputs": outputs}, volumes=[labels])
    common = {
        "image": "busybox",
        "command": ["sh"],
        "env": [{"name": "GIVEN", "value": "{{inputs.parameters.given}}"}],
        "volumeMounts": [{"name": "pod", "mountPath": "/pod"}],
        "securityContext": RESTRICTED,
    }
    spec["templates"] += [
        {"name": f"t{i}", "inputs": {"parameters": [{"name": "given"}]}, "script": common | {"source": script}}
        for i, script in enumerate(scripts)
    ]
    return spec


async def _note_pods(home, uids):
    async for event in home.api.watch(home.url("Pod") + "?labelSelector=workflows.argoproj.io/workflow"):
        uids[event["object"]["metadata"]["name"]].add(event["object"]["metadata"]["uid"])


async def _pods(home, selector):
    return await home.api.items(path("v1", "Pod", home.name) + f"?labelSelector={selector}")


async def _replace_controller_during_second_step(cluster, home):
    await home.node("s1", "Running")
    (step,) = [pod for pod in await home.pods() if "-t1-" in pod["metadata"]["name"] and is_running(pod)]
    (first,) = await _pods(home, OURS)
    output = cluster.kubectl("logs", "--namespace", home.name, first["metadata"]["name"])
    await home.delete("Pod", first["metadata"]["name"])
    await home.patch("Pod", step["metadata"]["name"], {"metadata": {"labels": {"go": "now"}}})
    await home.without("Pod", first["metadata"]["name"])
    return output


async def test_the_deployment_passes_the_seeds_and_outlives_its_pod(cluster, home, platform, tmp_path):
    seeds = CASES / "seeds"
    command = [sys.executable, "-m", "tests.harness.conformance", seeds, "--jobs", "20", "--timeout", "300"]
    command += ["--platform", platform]
    uids = defaultdict(set)
    async with asyncio.TaskGroup() as group:
        noting = group.create_task(_note_pods(home, uids))
        verdicts = group.create_task(asyncio.to_thread(tools.run, *command, cwd=REPOSITORY))
        await home.submit(_relay())
        output = await _replace_controller_during_second_step(cluster, home)
        status = await home.outcome()
        noting.cancel()

    assert verdicts.result().splitlines()[-1] == f"{len(find_cases([seeds]))} passed, 0 failed"
    assert status["phase"] == "Succeeded"
    assert by_name(status)["w"]["outputs"]["parameters"][0]["value"] == "a-b-c"
    assert [len(made) for made in uids.values()] == [1, 1, 1]
    for name in uids:
        spec = (await home.pod(name, is_released))["spec"]
        assert {each["image"] for each in spec["initContainers"] + spec["containers"]} == {IMAGE, "busybox"}

    (second,) = await _pods(home, OURS)
    assert [each["restartCount"] for each in second["status"]["containerStatuses"]] == [0, 0]
    output += cluster.kubectl("logs", "--namespace", home.name, "deployment/tiphys")
    assert not [line for line in output.splitlines() if "forbidden" in line.lower() and "quota" not in line], output

    # An adoption would also have finished the workflow. The export shows that the second pod had the first one's log.
    export = tmp_path / "w.jsonl"
    export.write_text(
        cluster.kubectl("exec", "-n", home.name, "deployment/tiphys", "--", "tiphys", "export", f"{home.name}/w")
    )
    assert "WorkflowAdopted" not in {json.loads(line).get("kind") for line in export.read_text().splitlines()}
    assert await replay_problems(await home.get("Workflow", "w"), export) == []

    # The script's certificate verifies as the chart's does, and the server can read the log as any user.
    (administrator,) = json.loads(cluster.kubeconfig.read_text())["users"]
    uid = (await home.get("Workflow", "w"))["metadata"]["uid"]
    async with served_log(cluster, home.name, tmp_path) as server:
        assert await server.status_of(f"/api/v1/runs/{uid}", administrator["user"]["token"]) == 200


@pytest.mark.parametrize("install", ["single-namespace", "replicas", "record-only"])
async def test_the_other_installs_are_admitted(cluster, api, install):
    # A Deployment that breaks the level is only warned of, and a dry run makes no pod.
    labels = {"pod-security.kubernetes.io/warn": "restricted"}
    await api.ensure({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "argo", "labels": labels}})
    applied = cluster.kubectl("apply", "--kustomize", DEPLOY / install, "--dry-run=server", "--warnings-as-errors")
    assert "deployment.apps/tiphys" in applied


async def test_the_chart_adds_only_the_crds_that_are_missing_and_leaves_them_and_the_log(cluster, namespace):
    bindings, workflows = "crd/workfloweventbindings.argoproj.io", "crd/workflows.argoproj.io"
    cluster.kubectl("delete", bindings)
    columns = '[{"op": "replace", "path": "/spec/versions/0/additionalPrinterColumns/0/name", "value": "Theirs"}]'
    cluster.kubectl("patch", workflows, "--type=json", "--patch", columns)
    before = json.loads(cluster.kubectl("get", workflows, "-o", "json"))["spec"]
    _helm(cluster, "install", "tiphys", provision.CHART, "--namespace", namespace, "--set", "recordOnly=true")
    cluster.wait_for("wait", bindings, "--for=condition=Established", "--timeout=5s")
    _helm(cluster, "upgrade", "tiphys", provision.CHART, "--namespace", namespace, "--reuse-values")
    _helm(cluster, "uninstall", "tiphys", "--namespace", namespace)
    assert json.loads(cluster.kubectl("get", workflows, "-o", "json"))["spec"] == before
    assert (
        cluster.kubectl("get", "--namespace", namespace, bindings, "pvc/tiphys-recorder", "-o", "name").count("\n") == 2
    )
