"""Workflows that go wrong for a reason that their status does not give, and what `tiphys explain` says of them.

An incident has its entrypoint as `main`, and may have more `templates`, `spec` fields, `labels`, `namespaceLabels` and
`objects` to create first. `then` is what is done to it once its pod runs. The first line must match `cause`, and the
explanation must not match `never`. `output` is something that a step wrote, which the condition must not hold.
"""

import asyncio
import contextlib
import json
import re
import subprocess
from pathlib import Path

import yaml

from tests.cluster.workflows import Space, eventually, is_running
from tests.harness.api import ARGO, ApiError, path
from tests.harness.processes import TIPHYS

INCIDENTS = {
    name: incident
    for file in sorted(Path(__file__).parent.glob("*.yaml"))
    for name, incident in yaml.safe_load(file.read_text()).items()
}
AT_ONCE = 12  # The timers are short, and leave no time for a queue at the kubelet.
GPU = "example.com/gpu"
PRIORITY_CLASSES = "/apis/scheduling.k8s.io/v1/priorityclasses"


def explain(log, space, *more):
    command = [TIPHYS, "explain", f"{space.name}/w", "--log", log, *more]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def condition_of(status):
    return next((each["message"] for each in status["conditions"] if each["type"] == "RootCause"), "")


def spec_of(incident):
    templates = [{"name": "main", **incident["main"]}, *incident.get("templates", ())]
    return {"entrypoint": "main", "templates": templates, **incident.get("spec", {})}


async def set_up(space, incident):
    if labels := incident.get("namespaceLabels"):
        await space.api.raw("PATCH", path("v1", "Namespace", name=space.name), {"metadata": {"labels": labels}})
    for each in incident.get("objects", ()):
        await space.api.ensure(each, space.name)
        if each["kind"] == "ResourceQuota":

            async def is_counted(name=each["metadata"]["name"]):
                return (await space.get("ResourceQuota", name)).get("status")

            await eventually(is_counted)
    if name := incident.get("then", {}).get("node"):
        status = {"conditions": [{"type": "Ready", "status": "Unknown"}]}
        node = {"metadata": {"name": name}, "spec": {"unschedulable": True}, "status": status}
        await space.api.raw("POST", path("v1", "Node"), node)


async def act(space, then):
    if then.get("forceDelete"):
        await space.node("w", message="Waiting for its pod to stop")
        await space.delete("Pod", "w", gracePeriodSeconds=0)
        await space.api.raw("DELETE", path("v1", "Node", name=then["node"]))
        return
    await space.pod("w", is_running)
    await space.node("w", "Running")
    if patch := then.get("patch"):
        await space.api.raw("PATCH", f"{space.url('Workflow', 'w')}?fieldManager={then.get('manager', 'argo')}", patch)
    if then.get("delete"):
        await space.delete("Pod", "w")
    if then.get("evict"):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "w"}}
        await space.api.raw("POST", f"{space.url('Pod', 'w')}/eviction", eviction)
    if then.get("preempt"):
        container = {"name": "c", "image": "busybox", "command": ["true"], "resources": {"limits": {GPU: 1}}}
        spec = {"priorityClassName": "urgent", "restartPolicy": "Never", "containers": [container]}
        await space.create("Pod", "urgent", spec=spec)


async def stage(space, incident):
    await set_up(space, incident)
    await space.submit(spec_of(incident), labels=incident.get("labels", {}))
    if then := incident.get("then"):
        await act(space, then)
    return await space.outcome()


def faults_in(incident, status, text, explained):
    first, condition, cause = text.partition("\n")[0], condition_of(status), explained["cause"] or {}
    checks = {
        "the first line misses the cause": re.search(incident["cause"], first),
        "it is of another kind": incident.get("kind") in (None, cause.get("kind")),
        "it has another subject": incident.get("subject") in (None, cause.get("subject")),
        "it offers what is beside the point": not re.search(incident.get("never", "(?!)"), text),
        "the Workflow has no condition": condition,
        "the condition holds a step's output": incident.get("output", "\0") not in condition,
        "the condition misses the cause": "output" in incident or condition[:30] in first,
    }
    return [fault for fault, holds in checks.items() if not holds]


@contextlib.asynccontextmanager
async def with_one_gpu(api):
    status = f"{path('v1', 'Node', name='node')}/status"
    await api.raw("PATCH", status, {"status": {"capacity": {GPU: "1"}}})
    await api.raw("POST", PRIORITY_CLASSES, {"metadata": {"name": "urgent"}, "value": 1000})
    try:
        yield
    finally:
        await api.raw("DELETE", f"{PRIORITY_CLASSES}/urgent")
        await api.raw("PATCH", status, {"status": {"capacity": {GPU: None}}})


async def test_each_incident_is_put_down_to_its_cause(api, controller):
    slots = asyncio.Semaphore(AT_ONCE)

    async def run(name, incident):
        async with slots:
            space = Space(api, await api.new_namespace("incident-"))
            try:
                return name, space, await stage(space, incident)
            finally:
                with contextlib.suppress(ApiError):
                    await api.raw("DELETE", path(ARGO, "Workflow", space.name, "other"))

    async with with_one_gpu(api):
        ended = await asyncio.gather(*(run(name, incident) for name, incident in INCIDENTS.items()))
    wrong = {}
    for name, space, status in ended:
        text = explain(controller.log, space)
        explained = json.loads(explain(controller.log, space, "-o", "json"))
        print(f"{name}\n  {text.splitlines()[0]}\n  {condition_of(status)}")
        if faults := faults_in(INCIDENTS[name], status, text, explained):
            wrong[name] = faults
            print(text)
        await api.raw("DELETE", path("v1", "Namespace", name=space.name))
    assert not wrong
    subprocess.run([TIPHYS, "verify", "--redecide", "--log", controller.log], check=True)
