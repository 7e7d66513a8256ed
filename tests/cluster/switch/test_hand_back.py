"""What `--hand-back` leaves for Argo's controller. The rehearsal shows that the real one goes on from there."""

import time

import pytest

from tests.cluster.faults import not_ready, probe, said
from tests.cluster.policies import policy
from tests.cluster.workflows import alone, by_name, eventually, is_running, resource, shell, values
from tests.harness.argo_database import ArgoDatabase
from tests.harness.managed import namespaces

COMPLETED = "workflows.argoproj.io/report-outputs-completed"
OUT = {"outputs": {"parameters": [{"name": "out", "valueFrom": {"path": "/tmp/out"}}]}}


async def hand_back(install):
    install.controller.kill()
    install.controller.constants["tiphys.controller.kube.leader_election.lease.LEASE_SECONDS"] = 2
    install.launch("--hand-back")

    async def is_ready():
        return (await probe(install.controller, "readyz"))[0] == 200

    await eventually(is_ready)


def at_once(install, **templates):
    """Steps that all start together. A container's script goes on after the cue `go`."""
    stage = install.stage.folder
    for template in (each for each in templates.values() if "container" in each):
        container = template["container"]
        container["command"][-1] = "until [ -e /stage/go ]; do sleep 0.1; done; " + container["command"][-1]
        container["volumeMounts"] = [{"name": "stage", "mountPath": "/stage"}]
    spec = alone(
        {"steps": [[{"name": name, "template": name} for name in templates], [{"name": "next", "template": "next"}]]},
        volumes=[{"name": "stage", "hostPath": {"path": str(stage)}}],
        podSpecPatch="terminationGracePeriodSeconds: 1",
    )
    spec["templates"] += [{"name": name} | each for name, each in (templates | {"next": shell("true")}).items()]
    return spec


async def result_of(space, node, completed):
    async def found():
        result = await space.get("WorkflowTaskResult", node["id"])
        return result and result["metadata"]["labels"][COMPLETED] == completed and result

    return await eventually(found)


async def pod_of(space, node):
    (pod,) = [each for each in await space.pods() if node["name"] in each["metadata"]["annotations"].values()]
    return pod


async def edit_as_argo(space, node, **changes):
    url = space.url("Workflow", "w") + "?fieldManager=workflow-controller"
    await space.api.raw("PATCH", url, {"status": {"nodes": {node["id"]: changes}}})


async def test_outputs_reach_argo_as_task_results_and_no_finalizer_is_left(install):
    space = install.space
    await install.start()
    steps = {
        "writes": shell("echo -n kept > /tmp/out", **OUT),
        "forgets": shell("true", **OUT),
        "fails": shell("exit 3"),
    }
    await space.submit(at_once(install, **steps))
    nodes = {name: await space.node(name, "Running") for name in steps}
    await hand_back(install)
    for node in nodes.values():
        await result_of(space, node, "false")
    await edit_as_argo(space, nodes["writes"], message="seen by Argo")
    await hand_back(install)  # A restart must not write its status again.
    install.stage.cue("go")

    assert values(await result_of(space, nodes["writes"], "true")) == {"out": "kept"}
    assert (await result_of(space, nodes["fails"], "true"))["outputs"]["exitCode"] == "3"
    await result_of(space, nodes["forgets"], "true")
    status = by_name(await space.status())
    assert status["writes"]["message"] == "seen by Argo"
    # Argo would take this pod for a success, so it is told otherwise, and must not see the pod again.
    assert [status[name]["phase"] for name in steps] == ["Running", "Error", "Running"]
    labels = [(await pod_of(space, nodes[name]))["metadata"]["labels"] for name in steps]
    assert [each["workflows.argoproj.io/completed"] for each in labels] == ["false", "true", "false"]

    async def are_free():
        return not any(pod["metadata"].get("finalizers") for pod in await space.pods())

    await eventually(are_free)
    assert len(await space.pods()) == len(steps)


async def test_a_daemon_is_stopped_when_argo_ends_it_and_a_resource_template_is_not_repeated(install):
    space = install.space
    await install.start()
    made = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"generateName": "made-", "labels": {"made": "it"}}}
    asks = resource(
        "create", made, successCondition="data.answer == yes", outputs={"answer": {"jsonPath": "{.data.answer}"}}
    )
    await space.submit(at_once(install, server=shell("true", daemon=True), asks=asks))
    server = await space.node("server", "Running")

    async def config_maps():
        return await space.api.items(space.url("ConfigMap") + "?labelSelector=made")

    (config_map,) = await eventually(config_maps)
    await hand_back(install)
    parked = by_name(await space.status())["asks"]
    assert parked["phase"] == "Running" and "startedAt" not in parked  # Argo makes no pod for it, and misses none.
    await space.patch("ConfigMap", config_map["metadata"]["name"], {"data": {"answer": "yes"}})
    assert values(await space.node("asks", "Succeeded")) == {"answer": "yes"}
    assert len(await config_maps()) == 1

    pod = await pod_of(space, server)
    assert is_running(pod)
    await edit_as_argo(space, server, phase="Succeeded", daemoned=None)
    await space.pod(pod["metadata"]["name"], lambda pod: not is_running(pod) and "finalizers" not in pod["metadata"])


@pytest.mark.parametrize("log", ["sqlite", "postgresql"])
async def test_the_status_catches_up_with_the_log_and_the_log_is_then_out_of_date(install, log, postgres):
    space, stage, controller = install.space, install.stage, install.controller
    if log == "postgresql":
        controller.log = postgres.new_database()
    controller.constants["tiphys.controller.manager.wiring.PUBLISH_INTERVAL"] = 1000
    await install.start()
    await stage.submit("a", "b", "c")
    stage.cue("a")
    await stage.started("b")
    assert "s1" not in by_name({"nodes": {}} | await space.status())
    await hand_back(install)
    assert [node["phase"] for name, node in by_name(await space.status()).items() if name == "s0"] == ["Succeeded"]

    controller.terminate()
    controller.constants.pop("tiphys.controller.manager.wiring.PUBLISH_INTERVAL")
    await install.start()
    await said(controller, "the log is out of date")
    stage.cue("b", "c")
    assert (await space.outcome())["phase"] == "Succeeded"
    assert stage.starts() == ["a", "b", "c"]


async def test_a_step_that_argo_ends_is_stopped_and_keeps_its_outputs(install):
    space = install.space
    await install.start()
    spec = alone(shell("echo -n early > /tmp/out; sleep 600", **OUT), podSpecPatch="terminationGracePeriodSeconds: 20")
    await space.submit(spec)
    node = await space.node("w", "Running")
    await hand_back(install)
    await edit_as_argo(space, node, phase="Failed")
    assert values(await result_of(space, node, "true")) == {"out": "early"}


async def test_argo_never_sees_the_stop_of_a_sidecar_that_outlasts_a_step_with_a_lock(cluster, install):
    space = install.space
    await namespaces.start_webhook(cluster, space.api)
    await namespaces.mutate(space.api, space.name, "container-sidecar")
    await install.start()
    await space.submit(at_once(install, step=shell("true", synchronization={"mutexes": [{"name": "m"}]})))
    node = await space.node("step", "Running")
    await hand_back(install)
    install.stage.cue("go")
    async for event in space.api.watch(space.url("Pod") + "?labelSelector=workflows.argoproj.io/completed%3Dfalse"):
        assert "activeDeadlineSeconds" not in event["object"]["spec"]
        if event["type"] == "DELETED":
            break
    assert (await space.node("step", "Succeeded"))["startedAt"] == node["startedAt"]


async def test_a_workflow_that_cannot_be_made_ready_is_named_and_holds_up_no_other(install):
    space, controller = install.space, install.controller
    await install.start()
    await space.submit(at_once(install, writes=shell("echo -n kept > /tmp/out", **OUT)))
    await space.submit(alone({"http": {"url": "http://unused.invalid"}}, schedulerName="none"), "stuck")
    node = await space.node("writes", "Running")
    await space.node("stuck", workflow="stuck")
    controller.terminate()
    controller.constants["tiphys.controller.switch.hand_back.run.PREPARE_SECONDS"] = 1
    install.launch("--hand-back")
    await not_ready(controller, f"1 workflows to be made ready for Argo: {space.name}/stuck")
    install.stage.cue("go")
    assert values(await result_of(space, node, "true")) == {"out": "kept"}
    await space.delete("Workflow", "stuck")
    await said(controller, "may start now")


async def test_a_final_status_that_was_not_published_is_left_to_be_archived_and_frees_its_lock(install, postgres):
    space, database = install.space, ArgoDatabase(postgres)
    await install.start(
        persistence=database.settings(archive=True), synchronization=database.settings(controllerName="c")
    )
    await install.stage.submit("a", synchronization={"mutexes": [{"name": "m", "database": True}]})
    await install.stage.started("a")
    (row,) = database.rows("SELECT name, workflowkey FROM sync_state")
    url = space.url("Workflow", "w")
    ended = {"status": {"finishedAt": "2020-01-01T00:00:00Z"}}
    async with policy(space, "workflows", "UPDATE", "!has(object.status.finishedAt)", ("PATCH", url, ended)):
        install.stage.cue("a")
        await said(install.controller, "the platform team says no")
        install.controller.terminate()
    lock, holder = row.split("|")
    database.rows(f"DELETE FROM sync_state; INSERT INTO sync_state VALUES ('{lock}', '{holder}', 'c', true, 0, now())")
    await hand_back(install)
    workflow = await space.get("Workflow", "w")
    assert workflow["metadata"]["labels"]["workflows.argoproj.io/workflow-archiving-status"] == "Pending"
    assert database.rows("SELECT 1 FROM sync_state") == []


async def test_a_cron_run_that_falls_due_before_argo_starts_is_made(install):
    space = install.space
    await install.start()
    await hand_back(install)
    began = time.time()
    spec = {"schedules": ["@every 2s"], "workflowSpec": alone(shell("true"))}
    await space.create("CronWorkflow", "often", spec=spec)

    async def runs():
        return await space.api.items(space.url("Workflow") + "?labelSelector=workflows.argoproj.io/cron-workflow")

    run = (await eventually(runs))[0]
    assert "status" not in run and int(run["metadata"]["name"].rpartition("-")[2]) >= int(began)
