"""Several replicas on a real PostgreSQL."""

import asyncio
import contextlib
import json
import shutil

import pytest

from tests.benchmarks.soak.replicas import strike
from tests.cluster.faults import Stage, is_sound, not_ready, said, told
from tests.cluster.prometheus import scraping
from tests.cluster.workflows import Space, alone, eventually, shell
from tests.harness.cluster import REPOSITORY
from tests.harness.fleet import Fleet
from tests.harness.postgres import Postgres
from tests.service.metrics.reading import panel_queries
from tiphys.controller.kube.shard_key import SHARD_LABEL, SHARDS, shard_of

HURRIED = {
    "tiphys.controller.manager.sharding.membership.LEASE_SECONDS": 7,
    "tiphys.controller.manager.sharding.membership.WRITING_SECONDS": 5,
    "tiphys.controller.manager.sharding.membership.RENEW_SECONDS": 0.5,
    "tiphys.controller.manager.sharding.replica.BALANCE_SECONDS": 0.5,
}
DOOR = {"mutexes": [{"name": "door"}]}


@pytest.fixture
def fleet(request, cluster, api, tmp_path):
    with Postgres() as server, contextlib.closing(Fleet(cluster, api, tmp_path, server, request.param)) as fleet:
        for replica in fleet.replicas:
            replica.constants = HURRIED
        yield fleet
    cluster.kubectl("delete", "leases", "--all")
    for replica in fleet.replicas:
        print(replica.stderr.read_text(errors="replace"))


async def kinds(replica, workflow):
    return [json.loads(line).get("kind") for line in (await told(replica, "export", workflow)).splitlines()]


@pytest.mark.parametrize("fleet", [3], indirect=True)
async def test_a_kill_a_pause_a_database_crash_and_a_leaver_lose_and_repeat_nothing(fleet, namespace):
    report = await strike(fleet, namespace, workflows=36, seed=0, patience=120)
    assert (report["problems"], report["workflows"]) == ([], 36)
    assert min(report["unfinished_at_faults"]) > 0 and report["cron_runs"] >= 4


@pytest.mark.parametrize("fleet", [2], indirect=True)
async def test_each_replica_estimates_from_the_runs_of_every_shard(fleet, api, namespace):
    space, run = Space(api, namespace), {"workflowTemplateRef": {"name": "nightly"}}
    await space.create("WorkflowTemplate", "nightly", spec=alone({"suspend": {"duration": "1"}}))
    fleet.start()
    await fleet.balanced()
    await space.run(run, "first")
    later = await asyncio.gather(*(space.run(run, f"w{index}") for index in range(12)))
    assert all(status.get("estimatedDuration") for status in later)


@pytest.mark.parametrize("fleet", [2], indirect=True)
async def test_a_workflow_goes_on_from_sqlite_to_replicas_and_past_a_stale_log(
    fleet, controller, space, cluster, tmp_path
):
    stage, (first, second) = Stage(space, tmp_path / "stage"), fleet.replicas
    watching = asyncio.create_task(stage.watch())
    await stage.submit("a", "b", "c", synchronization=DOOR)
    await stage.started("a")
    assert controller.terminate() == 0
    await told(controller, "migrate", "--to", fleet.url)

    # As `argo resubmit` leaves it, with another workflow's label.
    elsewhere = Space(space.api, await space.api.new_namespace("test-"))
    spec = alone(shell("true"), synchronization={"mutexes": [{"name": "door", "namespace": space.name}]})
    uid = (await elsewhere.submit(spec, "next"))["metadata"]["uid"]
    await elsewhere.patch(
        "Workflow", "next", {"metadata": {"labels": {SHARD_LABEL: str((shard_of(uid) + 1) % SHARDS)}}}
    )
    fleet.start()
    async with scraping(tmp_path, first, second) as prometheus:
        await fleet.balanced()
        await prometheus.shows("argo_workflows_locks_pending == 1")
        stage.cue("a")
        await stage.started("b")
        assert not {"LogOutdated", "WorkflowAdopted"} & set(await kinds(first, "w"))
        await prometheus.shows("count(tiphys_shards_held == 12) == 2")
        for _, query in panel_queries("tiphys-replicas"):
            await prometheus.shows(query)

    await asyncio.to_thread(fleet.server.stop)
    await not_ready(first, "the log")
    await asyncio.to_thread(fleet.server.start)
    controller.start()  # Its log is the old one now, and it must not act beside the replicas.
    await said(controller, "standing by")
    controller.kill()

    assert [first.terminate(), second.terminate()] == [0, 0]
    cluster.kubectl("delete", "leases", "--all")  # After which no log is trusted.
    first.start()
    await said(first, "adopted anew")
    assert not (await elsewhere.status("next")).get("nodes")
    await stage.succeeds("a", "b", "c")
    watching.cancel()
    assert (await elsewhere.outcome("next"))["phase"] == "Succeeded"
    assert (await elsewhere.get("Workflow", "next"))["metadata"]["labels"][SHARD_LABEL] == str(shard_of(uid))
    assert "LogOutdated" in await kinds(first, "w") and await is_sound(first)


async def test_the_overlay_runs_three_replicas_with_the_rights_that_it_grants(cluster, api, namespace, tmp_path):
    home, space = Space(api, await api.new_namespace("replicas-")), Space(api, namespace)
    ours = ["--namespace", home.name, "--selector", "app.kubernetes.io/name=tiphys"]
    with Postgres() as server, contextlib.ExitStack() as cleanup:
        server.folder.chmod(0o755)
        await home.create("Secret", "tiphys-log", stringData={"url": server.new_database(socket=True)})
        cleanup.callback(
            cluster.kubectl, "delete", "clusterrolebinding,clusterrole,deployment", "--cascade=foreground", *ours
        )
        cluster.kubectl("apply", "--kustomize", _overlay(tmp_path, home.name, server.folder))
        cluster.kubectl("rollout", "status", "--namespace", home.name, "deployment/tiphys", "--timeout=120s")
        outcomes = await asyncio.gather(
            *(space.run(alone(shell("true"), synchronization=DOOR), name) for name in "abc")
        )
        assert [status["phase"] for status in outcomes] == ["Succeeded"] * 3

        async def shares():
            leases = await api.items(home.url("Lease", version="coordination.k8s.io/v1"))
            return [len(each["metadata"]["annotations"].get("tiphys.dev/shards", "").split()) for each in leases]

        async def are_equal():
            return sorted(await shares()) == [0, 8, 8, 8]

        await eventually(are_equal)
        listed = cluster.kubectl("exec", "--namespace", home.name, "deployment/tiphys", "--", "tiphys", "list")
        assert listed.count("Succeeded") == 3
    assert await shares() == [0]  # Each has deleted its own Lease.


def _overlay(folder, namespace, sockets):
    """The cluster has no route to the server, so its socket is mounted."""
    shutil.copytree(REPOSITORY / "deploy", folder / "deploy")
    additions = {
        "volumes": {"name": "server", "hostPath": {"path": str(sockets)}},
        "containers/0/volumeMounts": {"name": "server", "mountPath": str(sockets)},
    }
    patch = [
        {"op": "add", "path": f"/spec/template/spec/{where}/-", "value": what} for where, what in additions.items()
    ]
    patches = [{"target": {"kind": "Deployment"}, "patch": json.dumps(patch)}]
    (folder / "kustomization.yaml").write_text(
        json.dumps({"namespace": namespace, "resources": ["deploy/replicas"], "patches": patches})
    )
    return folder
