"""Faults of the network, the API server, the Lease and the log's disk, each in the middle of a workflow."""

import asyncio
import contextlib
import errno
import json
import shutil
import sqlite3
from datetime import timedelta

import aiohttp
import pytest

from tests.benchmarks.soak.running import soak
from tests.cluster.faults import HURRIED, Stage, is_sound, metric, not_ready, probe, said, told, until
from tests.cluster.workflows import Space, eventually
from tests.harness import tools
from tests.harness.api import RBAC, path
from tests.harness.processes import Controller
from tests.harness.relay import Relay

IN_CLUSTER = "kubernetes_asyncio.config.incluster_config"
POD_WATCH = r"GET /api/v1/pods\?.*watch=1"


@pytest.fixture
def controllers(cluster, namespace, tmp_path):
    """Makes controllers that are hurried, and not yet started."""
    made = []

    def make():
        (folder := tmp_path / f"controller{len(made)}").mkdir()
        made.append(controller := Controller(cluster, folder))
        controller.constants |= HURRIED
        return controller

    yield make
    for controller in made:
        controller.close()
        print(controller.stderr.read_text(errors="replace"))
    cluster.wait_for("delete", "leases", "--all")


@pytest.fixture
def controller(controllers):
    return controllers()


@pytest.fixture
async def relay(cluster, controller, tmp_path):
    async with Relay(cluster, tmp_path) as relay:
        controller.environment["KUBECONFIG"] = str(relay.kubeconfig)
        yield relay


@pytest.fixture
async def stage(space, tmp_path):
    stage = Stage(space, tmp_path / "stage")
    watching = asyncio.create_task(stage.watch())
    yield stage
    watching.cancel()


async def test_a_lost_reply_under_a_full_quota_and_a_silent_watch(space, stage, controller, relay):
    controller.constants |= {
        "tiphys.controller.kube.client.watch.WATCH_SECONDS": 2,
        "tiphys.controller.kube.client.watch._GRACE_SECONDS": 1,
        "tiphys.controller.kube.client.api._REQUEST_TIMEOUT": aiohttp.ClientTimeout(total=3),
    }
    await space.create("ResourceQuota", "one", spec={"hard": {"pods": "1"}})
    controller.start()
    await said(controller, "watching the Workflows")

    async def quota_is_counted():
        return (await space.get("ResourceQuota", "one"))["status"].get("used")

    await eventually(quota_is_counted)
    relay.silence = f"{POD_WATCH}|POST .*/pods"
    await stage.submit("a", "b")
    await until(lambda: b"201 Created" in relay.swallowed)
    assert (await quota_is_counted()) == {"pods": "1"}
    await until(lambda: any(f"GET {space.url('Pod')}/w-" in request for request in relay.requests))
    await not_ready(controller, "watching /api/v1/pods: no answer")
    stage.cue("a")
    await until(lambda: b'"phase":"Succeeded"' in relay.swallowed)
    assert b"exceeded quota" not in relay.swallowed  # Which is the answer to a second try.
    assert stage.starts() == ["a"]

    relay.silence = ""  # The connections that went silent stay so.
    await stage.succeeds("a", "b")


async def token_bound_to(space, secret):
    """Deleting the Secret revokes it."""
    await space.create("Secret", secret)
    request = {"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Secret", "name": secret}}}
    return (await space.api.call("POST", space.url("ServiceAccount", "default") + "/token", request))["status"]["token"]


@pytest.fixture
async def token(cluster, api, space, controller, relay, tmp_path):
    """The file from which the controller takes its token, as in a pod."""
    binding = {
        "apiVersion": f"{RBAC}/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": space.name},
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": "default", "namespace": space.name}],
    }
    await api.ensure(binding)
    (tmp_path / "namespace").write_text("default")
    (token := tmp_path / "token").write_text(await token_bound_to(space, "first"))
    controller.environment = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(relay.port)}
    controller.constants = {
        f"{IN_CLUSTER}.SERVICE_TOKEN_FILENAME": str(token),
        f"{IN_CLUSTER}.SERVICE_CERT_FILENAME": str(cluster.state / "api.crt"),
        f"{IN_CLUSTER}.TOKEN_REFRESH_PERIOD": timedelta(seconds=1),
    } | controller.constants
    yield token
    cluster.wait_for("delete", "clusterrolebinding", space.name)


async def test_a_restarted_control_plane_a_compacted_version_and_a_rotated_token(
    cluster, space, stage, controller, relay, token
):
    controller.start()
    await stage.submit("a", "b")
    await space.node("s0", "Running")
    relay.silence = "watch=1"
    stage.cue("a")
    await stage.pod_succeeded()
    await space.delete("Secret", "first")
    cluster.compact()
    before = [cluster.daemon_pid(daemon) for daemon in ("etcd", "apiserver")]
    cluster.kill_daemon("etcd")
    cluster.kill_daemon("apiserver")
    relay.silence = ""
    await relay.hang_up()
    await asyncio.to_thread(cluster.wait_for, "get", "--raw", "/readyz")
    assert not {cluster.daemon_pid(daemon) for daemon in ("etcd", "apiserver")} & {None, *before}

    await not_ready(controller, "watching /api/v1/pods: Unauthorized")
    assert (await probe(controller, "healthz"))[0] == 200
    assert (stage.starts(), await metric(controller, "tiphys_watch_relists_total", resource="pods")) == (["a"], 0)
    token.with_name("next").write_text(await token_bound_to(space, "second"))
    token.with_name("next").replace(token)
    await stage.succeeds("a", "b")
    assert await metric(controller, "tiphys_watch_relists_total", resource="pods") > 0
    assert await metric(controller, "tiphys_watch_gaps_total") > 0


async def test_a_deleted_namespace_and_a_workflow_recreated_unseen(api, space, stage, controller, tmp_path):
    doomed = Stage(Space(api, await api.new_namespace("doomed-")), tmp_path / "doomed")
    watching = asyncio.create_task(doomed.watch())
    controller.start()
    first, _ = await stage.submit("old", "never"), await doomed.submit("a", "never", name="doomed")
    await asyncio.gather(stage.started("old"), doomed.started("a"))
    await api.raw("DELETE", namespace := path("v1", "Namespace", name=doomed.space.name))
    controller.kill()
    await space.delete("Workflow", "w")
    await stage.submit("new", "next")
    stage.cue("old", "new", "next", "never")  # So the old pod, whose name the new one needs, may even succeed.
    controller.restart()

    assert (await space.outcome())["progress"] == "2/2"
    await stage.ran_once("old", "new", "next")
    old = json.loads(await told(controller, "replay", first["metadata"]["uid"], "-o", "json"))
    assert old["phase"] in ("Failed", "Error")  # By whether it hears first of its pod's deletion or of its own.

    async def namespace_is_gone():
        return not await api.items(f"{namespace.rpartition('/')[0]}?fieldSelector=metadata.name={doomed.space.name}")

    await eventually(namespace_is_gone)  # A pod that kept its finalizer would hold it for good.
    await said(controller, f"{doomed.space.name}/doomed: ")
    await doomed.ran_once("a")
    watching.cancel()


async def test_a_controller_that_cannot_renew_its_lease_writes_nothing_and_gives_way(
    space, stage, controller, controllers, relay
):
    lease = {"LEASE_SECONDS": 3, "WRITING_SECONDS": 2, "ATTEMPT_SECONDS": 1.5}
    controller.constants |= {
        f"tiphys.controller.kube.leader_election.lease.{name}": seconds for name, seconds in lease.items()
    }
    controller.start()
    await stage.submit("a", "b")
    await space.node("s0", "Running")
    relay.silence = "/leases"
    await not_ready(controller, "the Lease could not be renewed")
    relay.requests.clear()
    stage.cue("a")

    async def wants_the_next_pod():
        return await metric(controller, "tiphys_events_appended_total", event="PodRequested") == 2

    await eventually(wants_the_next_pod)
    (successor := controllers()).start()
    await said(successor, "standing by")
    await said(successor, "holding the Lease")
    await stage.succeeds("a", "b")
    await space.api.raw("DELETE", space.url("Pod"))  # Now only the Lease keeps the first from making that pod.
    relay.silence = ""
    await until(controller.process.poll)
    assert controller.process.poll() == 1
    assert "has taken the Lease" in controller.stderr.read_text()
    assert [request for request in relay.requests if not request.startswith("GET ")] == []
    await stage.ran_once("a", "b")


@pytest.fixture
def disk(controller, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    tools.run("mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk)
    controller.log = disk / "log.db"
    yield disk
    tools.run("umount", "--lazy", disk)


def fill(disk):
    with pytest.raises(OSError) as refusal, (disk / "filler").open("ab", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))
    assert refusal.value.errno == errno.ENOSPC


async def is_held_up_and_says_so(controller):
    await not_ready(controller, "is full")
    assert (await probe(controller, "healthz"))[0] == 200
    assert await metric(controller, "tiphys_log_free_bytes") == 0
    assert await metric(controller, "tiphys_events_waiting") > 0


async def test_a_full_disk_holds_everything_up_until_there_is_room(space, stage, controller, disk):
    controller.start()
    await stage.submit("a", "b", "c")
    await space.node("s0", "Running")
    fill(disk)
    stage.cue("a")
    await said(controller, f"disk is full; {space.name}/w waits for it", times=3)
    await is_held_up_and_says_so(controller)

    controller.kill()
    fill(disk)
    refusals = controller.stderr.read_text().count("waits for it")
    controller.restart()
    await said(controller, "waits for it", times=refusals + 3)
    await is_held_up_and_says_so(controller)
    (pod,) = await space.pods()
    assert pod["metadata"]["finalizers"] and (await space.status())["progress"] == "0/1"
    (disk / "filler").unlink()
    await space.node("s1", "Running")

    # With no files beside it, as after a restore, the log cannot even be opened.
    assert controller.terminate() == 0
    with contextlib.closing(sqlite3.connect(controller.log)) as last_user:
        last_user.execute("PRAGMA wal_checkpoint")
    assert not list(disk.glob("*-shm"))
    fill(disk)
    controller.restart()
    await not_ready(controller, "waiting for the log: the disk of the log")
    assert [(await probe(controller, name))[0] for name in ("startupz", "healthz")] == [200, 200]
    (disk / "filler").unlink()
    await stage.succeeds("a", "b", "c")
    assert (await probe(controller, "readyz"))[0] == 200
    assert await is_sound(controller)


async def test_a_backup_restored_under_a_running_workflow_repeats_no_step(api, space, stage, controller, tmp_path):
    controller.start()
    await stage.submit("a", "b", "c")
    await space.node("s0", "Running")
    await told(controller, "backup", backup := tmp_path / "backup.db")
    stage.cue("a", "b")
    await space.node("s2", "Running")
    for pod in await space.pods():  # Or their names alone would keep them from being made again.
        if "-t2-" not in (name := pod["metadata"]["name"]):
            await space.delete("Pod", name)
            await space.without("Pod", name)
    controller.kill()
    for suffix in ("-wal", "-shm"):
        with contextlib.suppress(FileNotFoundError):
            controller.log.with_name(controller.log.name + suffix).unlink()
    shutil.move(backup, controller.log)
    controller.restart()
    await said(controller, "the log is out of date, so its 1 unfinished workflows are adopted anew")
    await stage.succeeds("a", "b", "c")
    assert await is_sound(controller)


async def test_a_small_soak(api, namespace, controller):
    report = await soak(api, namespace, controller, workflows=18, kills=2, seed=0, patience=120)
    assert (report["problems"], report["kills"], report["redecided"]) == ([], 2, 18)
