"""How soon a killed controller is acting again, with many workflows running and a long history in its log.

    python -m tests.benchmarks.restart build/restart

The folder gets a private cluster with no node, and a log. Each workflow has two steps, and its first pod runs. For each
start, the pod of the youngest one ends while the controller is down, and the time is that until its next pod exists.
With --keep the cluster stays up, and the next run skips the set-up.
"""

import argparse
import asyncio
import contextlib
import json
import shutil
import time
from datetime import UTC, datetime
from pathlib import Path

from tests.benchmarks import log_reading
from tests.benchmarks.throughput.kubelet import InstantKubelet
from tests.benchmarks.throughput.meters import cpu_seconds, peak_mib
from tests.benchmarks.throughput.shapes import chain
from tests.harness.api import ARGO, Api, Object, path
from tests.harness.cluster import Cluster
from tests.harness.processes import Controller
from tests.harness.provision import install_crds

NAMESPACE = "default"
PODS, WORKFLOWS = path("v1", "Pod", NAMESPACE), path(ARGO, "Workflow", NAMESPACE)
CLIENTS = 8
PATIENCE_SECONDS = 1200
SETTLING_SECONDS = 15  # By then the controller has done all that a start sets off.


async def fill(api: Api, workflows: int) -> None:
    """Return once every workflow shows that its first pod runs."""
    (workflow,) = chain(2)

    async def submit(numbers: range) -> None:
        for number in numbers:
            await api.ensure(workflow | {"metadata": {"name": f"w{number}"}}, NAMESPACE)

    async with asyncio.TaskGroup() as group, contextlib.aclosing(api.watch(WORKFLOWS)) as changes:
        kubelet, running = group.create_task(_start_pods(api)), set()
        for client in range(CLIENTS):
            group.create_task(submit(range(client, workflows, CLIENTS)))
        while len(running) < workflows:
            seen = (await anext(changes))["object"]
            if {"type": "PodRunning", "status": "True"} in seen.get("status", {}).get("conditions", ()):
                running.add(seen["metadata"]["name"])
        kubelet.cancel()


async def _start_pods(api: Api) -> None:
    async with asyncio.TaskGroup() as group:
        async for change in api.watch(PODS):
            if change["type"] == "ADDED":
                url = f"{PODS}/{change['object']['metadata']['name']}/status"
                group.create_task(api.raw("PATCH", url, {"status": _running(change["object"])}))


def _running(pod: Object) -> Object:
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    state = {"state": {"running": {"startedAt": now}}, "ready": True, "restartCount": 0, "imageID": ""}
    statuses = [{"name": each["name"], "image": each["image"], **state} for each in pod["spec"]["containers"]]
    return {"phase": "Running", "startTime": now, "containerStatuses": statuses}


async def _youngest_running_pod(api: Api) -> Object:
    pods = await api.items(f"{PODS}?fieldSelector=status.phase%3DRunning")
    return max(pods, key=lambda pod: pod["metadata"]["creationTimestamp"])


async def _status_writes(api: Api) -> int:
    lines = (await api.raw("GET", "/metrics")).decode().splitlines()
    wanted = "apiserver_request_total{", 'resource="workflows"', 'verb="PUT"'
    return sum(int(float(line.split()[-1])) for line in lines if all(each in line for each in wanted))


async def restart(api: Api, cluster: Cluster, controller: Controller) -> dict[str, float]:
    controller.kill()
    pod = await _youngest_running_pod(api)
    await InstantKubelet(api).finish(pod)
    workflow, writes = pod["metadata"]["ownerReferences"][0]["name"], await _status_writes(api)
    daemons = {name: cluster.daemon_pid(name) for name in ("apiserver", "etcd")}
    async with contextlib.aclosing(
        api.watch(f"{PODS}?labelSelector=workflows.argoproj.io/workflow%3D{workflow}")
    ) as changes:
        await anext(changes)  # The pod that has ended.
        before, began = {name: cpu_seconds(pid) for name, pid in daemons.items()}, time.monotonic()
        controller.start(inside=True)
        while (await anext(changes))["type"] != "ADDED":
            pass
    result = {"seconds": time.monotonic() - began, "controller_cpu_seconds": cpu_seconds(controller.process.pid)}
    result |= {f"{name}_cpu_seconds": cpu_seconds(pid) - before[name] for name, pid in daemons.items()}
    await asyncio.sleep(SETTLING_SECONDS)
    pid = controller.process.pid
    result |= {"controller_cpu_seconds_to_settle": cpu_seconds(pid), "peak_mib": peak_mib(pid)}
    return result | {"status_writes": await _status_writes(api) - writes}


async def measure(cluster: Cluster, controller: Controller, args: argparse.Namespace) -> None:
    if not (filled := cluster.state / "filled").exists():
        cluster.up(node=False)
        install_crds(cluster)
        for file in args.folder.glob(f"{controller.log.name}*"):
            file.unlink()
        if not (history := args.folder / f"history-{args.events}.db").exists():
            await log_reading.build(history, args.events)
        shutil.copy(history, controller.log)
    async with asyncio.timeout(PATIENCE_SECONDS), Api(cluster.kubeconfig) as api:
        if not filled.exists():
            controller.start(inside=True)
            await fill(api, args.workflows)
            filled.touch()
        for _ in range(args.starts):
            result = await restart(api, cluster, controller)
            print(json.dumps({key: round(value, 2) for key, value in result.items()}), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=lambda text: Path(text).absolute())
    parser.add_argument("--workflows", type=int, default=5000)
    parser.add_argument("--events", type=int, default=1_000_000, help="of finished workflows")
    parser.add_argument("--starts", type=int, default=3)
    parser.add_argument("--keep", action="store_true", help="leave the cluster up; a run without it takes it down")
    args = parser.parse_args()
    if not 0 <= args.starts <= args.workflows:
        parser.error("each start needs a workflow of its own")
    args.folder.mkdir(parents=True, exist_ok=True)
    cluster = Cluster(args.folder / "cluster")
    try:
        with contextlib.closing(Controller(cluster, args.folder)) as controller:
            asyncio.run(measure(cluster, controller, args))
    finally:
        if not args.keep:
            cluster.down()


if __name__ == "__main__":
    main()
