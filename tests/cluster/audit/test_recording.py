"""`tiphys record` under an account that may only read. The test plays Argo."""

import json
import os
import subprocess

import yaml

from tests.cluster.workflows import Space, eventually
from tests.harness.processes import TIPHYS, Process
from tests.recorder.argo import node, workflow

READ = ["get", "list", "watch"]


async def read_only_environment(cluster, space, folder):
    await space.account("recorder")
    rules = [
        {"apiGroups": ["argoproj.io"], "resources": ["workflows"], "verbs": READ},
        {"apiGroups": [""], "resources": ["pods"], "verbs": READ},
        {"apiGroups": [""], "resources": ["pods/log"], "verbs": ["get"]},
    ]
    await space.patch("Role", "recorder", {"rules": rules}, "rbac.authorization.k8s.io/v1")
    token = await space.api.call("POST", space.url("ServiceAccount", "recorder") + "/token", {"spec": {}})
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": token["status"]["token"]}
    (folder / "kubeconfig").write_text(yaml.safe_dump(config))
    return os.environ | {"KUBECONFIG": str(folder / "kubeconfig"), "TIPHYS_LOG": str(folder / "log.db")}


async def test_a_failure_is_explained_after_its_pod_and_workflow_are_gone(cluster, api, namespace, tmp_path):
    space = Space(api, namespace)
    environment = await read_only_environment(cluster, space, tmp_path)

    def tiphys(*arguments):
        return subprocess.run([TIPHYS, *arguments], env=environment, capture_output=True, text=True, timeout=120)

    async def logged(text):
        async def found():
            return text in tiphys("events", "w", "-o", "json").stdout

        await eventually(found)

    refused = tiphys("record")
    assert (refused.returncode, "cannot list workflows" in refused.stderr) == (1, True), refused.stderr

    running = await space.create("Workflow", "w", spec={"entrypoint": "main"}, status=workflow(node("w"))["status"])
    owner = {"apiVersion": running["apiVersion"], "kind": "Workflow", "name": "w", "uid": running["metadata"]["uid"]}
    metadata = {
        "labels": {"workflows.argoproj.io/workflow": "w"},
        "annotations": {"workflows.argoproj.io/node-name": "w"},
        "ownerReferences": [owner],
    }
    main = {"name": "main", "image": "busybox", "command": ["sh", "-c", "seq 101 105; exit 3"]}
    command = [TIPHYS, "record", "--namespaced", "--managed-namespace", namespace, "--output-lines", "2"]
    with (tmp_path / "stderr").open("w") as stderr:
        recorder = Process(command, stderr, environment)
        try:
            deep = '{"apiVersion": "%s", "kind": "Workflow", "metadata": {"name": "deep"}, "spec": {"x": %s}}'
            (tmp_path / "deep.json").write_text(deep % (running["apiVersion"], "[" * 5000 + "]" * 5000))
            cluster.kubectl("create", "--raw", space.url("Workflow"), "--filename", tmp_path / "deep.json")
            await space.create("Pod", "w", metadata=metadata, spec={"restartPolicy": "Never", "containers": [main]})
            await logged("104\\n105")
            recorder.kill()
            await space.delete("Pod", "w", gracePeriodSeconds=0)
            failed = workflow(node("w", phase="Failed"), phase="Failed")["status"]
            await space.patch("Workflow", "w", {"status": failed})
            recorder.restart()
            await logged("PodRemoved")
            await space.delete("Workflow", "w")
            await logged("WorkflowDeleted")
            assert recorder.terminate() == 0
        finally:
            recorder.kill()
            cluster.kubectl("delete", "workflow", "deep", "--namespace", namespace)  # Too deep for the fixtures.

    assert "nested more than" in tiphys("events", "deep", "-o", "json").stdout
    assert json.loads(tiphys("replay", "w", "-o", "json").stdout)["nodes"]["w"]["phase"] == "Failed"
    explanation = " ".join(tiphys("explain", "w").stdout.split())
    for said in ("main exited with code 3", "| 104 | 105", "missing after a gap"):
        assert said in explanation
    assert "| 103" not in explanation
    assert "WARNING" not in (tmp_path / "stderr").read_text()
