"""Evidence across a restart, without the rights to it, from a node that is drained, and under the recorder."""

import contextlib
import subprocess

from tests.cluster.audit.test_recording import read_only_environment
from tests.cluster.incidents.test_incidents import INCIDENTS, act, condition_of, explain, spec_of
from tests.cluster.workflows import Space, eventually
from tests.harness.api import path
from tests.harness.processes import TIPHYS, Process
from tests.recorder.argo import node, workflow

NO_SECRET = INCIDENTS["missing-secret-volume"]


async def has_logged(log, space, text):
    async def found():
        command = [TIPHYS, "events", f"{space.name}/w", "--log", log]
        return text in subprocess.run(command, capture_output=True, text=True).stdout

    await eventually(found)


async def test_a_warning_from_while_the_controller_was_down_is_logged_and_changes_no_status(space, controller):
    gated = INCIDENTS["scheduling-gate"] | {"main": INCIDENTS["scheduling-gate"]["main"] | {"timeout": "1h"}}
    await space.submit(spec_of(gated))
    pod = await space.pod("w")
    await has_logged(controller.log, space, "PodObserved")
    await space.node("w", "Pending")
    controller.terminate()
    about = {"kind": "Pod", "namespace": space.name, "name": "w", "uid": pod["metadata"]["uid"]}
    await space.create("Event", "missed", involvedObject=about, type="Warning", reason="OverBudget", message="by 7")
    await space.create("Event", "routine", involvedObject=about, type="Normal", reason="Queued", message="as usual")
    before = (await space.get("Workflow", "w"))["metadata"]["resourceVersion"]
    controller.start()
    await has_logged(controller.log, space, "OverBudget: by 7")
    await space.create("Event", "live", involvedObject=about, type="Warning", reason="OverBudget", message="by 8")
    await has_logged(controller.log, space, "OverBudget: by 8")
    assert "as usual" not in explain(controller.log, space)
    assert (await space.get("Workflow", "w"))["metadata"]["resourceVersion"] == before


async def test_a_drain_is_put_down_to_the_node(space, controller):
    url = path("v1", "Node", name="node")
    await space.submit(spec_of(INCIDENTS["evicted"]))
    await space.node("w", "Running")
    await space.api.raw("PATCH", url, {"spec": {"unschedulable": True}})
    try:
        await act(space, {"evict": True})
        status = await space.outcome()
    finally:
        await space.api.raw("PATCH", url, {"spec": {"unschedulable": None}})
    assert "was evicted: its node node was cordoned" in condition_of(status)


@contextlib.asynccontextmanager
async def recorded_wait(cluster, space, folder, may_watch_events):
    """The test plays Argo, whose step waits for a Secret."""
    environment = await read_only_environment(cluster, space, folder)
    if may_watch_events:
        role = await space.get("Role", "recorder", rbac := "rbac.authorization.k8s.io/v1")
        events = {"apiGroups": [""], "resources": ["events"], "verbs": ["list", "watch"]}
        await space.patch("Role", "recorder", {"rules": [*role["rules"], events]}, rbac)
    spec = {"entrypoint": "main", "activeDeadlineSeconds": 30}
    running = await space.create("Workflow", "w", spec=spec, status=workflow(node("w", phase="Pending"))["status"])
    owner = {"apiVersion": running["apiVersion"], "kind": "Workflow", "name": "w", "uid": running["metadata"]["uid"]}
    metadata = {
        "labels": {"workflows.argoproj.io/workflow": "w"},
        "annotations": {"workflows.argoproj.io/node-name": "w"},
        "ownerReferences": [owner],
    }
    main = NO_SECRET["main"]
    pod = {"containers": [{"name": "main", **main["container"]}], "volumes": main["volumes"]}
    with (folder / "stderr").open("w") as stderr:
        recorder = Process([TIPHYS, "record", "--namespaced", "--managed-namespace", space.name], stderr, environment)
        try:
            await space.create("Pod", "w", metadata=metadata, spec=pod)
            await has_logged(folder / "log.db", space, "FailedMount" if may_watch_events else "ContainerCreating")
            late = node("w", phase="Failed", message="Step exceeded its deadline")
            await space.patch("Workflow", "w", {"status": workflow(late, phase="Failed")["status"]})
            await has_logged(folder / "log.db", space, "exceeded its deadline")
            yield explain(folder / "log.db", space).splitlines()[0]
        finally:
            recorder.kill()


async def test_the_recorder_logs_warnings(cluster, api, namespace, tmp_path):
    async with recorded_wait(cluster, Space(api, namespace), tmp_path, may_watch_events=True) as first_line:
        assert 'secret "warehouse-creds" not found' in first_line


async def test_without_the_right_to_watch_events_all_else_is_recorded(cluster, api, namespace, tmp_path):
    async with recorded_wait(cluster, Space(api, namespace), tmp_path, may_watch_events=False) as first_line:
        assert "its containers to be created" in first_line
    assert (tmp_path / "stderr").read_text().count("explanations will lack Kubernetes' warnings") == 1
