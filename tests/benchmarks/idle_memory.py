"""Run one-pod workflows through a real controller on a private cluster with no node, and print its idle memory."""

import argparse
import asyncio
import contextlib
import sys
import tempfile
from pathlib import Path

import aiohttp

from tests.benchmarks.throughput.kubelet import InstantKubelet
from tests.benchmarks.throughput.load import Load
from tests.benchmarks.throughput.shapes import many
from tests.harness.api import ARGO, Api, path
from tests.harness.cluster import Cluster
from tests.harness.conformance.cases import SETTINGS
from tests.harness.processes import Controller
from tests.harness.provision import provision

START_SECONDS = 60
BATCH_SECONDS = 300
SETTLING_SECONDS = 2


async def until_ready(controller: Controller) -> None:
    async with aiohttp.ClientSession(raise_for_status=True) as session:
        while controller.process.poll() is None:
            with contextlib.suppress(aiohttp.ClientError):
                async with session.get(f"http://127.0.0.1:{controller.health_port}/readyz"):
                    return
            await asyncio.sleep(0.1)


async def run_batch(api: Api, size: int) -> None:
    """It is deleted afterwards, so that the cluster does not grow either."""
    namespace = await api.new_namespace("memory-")
    await Load(api, namespace, InstantKubelet(api)).run(many(size), size)
    held = path("v1", "Pod", namespace) + "?limit=1&labelSelector=workflows.argoproj.io/completed%3Dfalse"
    while await api.items(held):
        await asyncio.sleep(0.1)
    for api_version, kind in ("v1", "Pod"), (ARGO, "Workflow"):
        await api.raw("DELETE", path(api_version, kind, namespace))


async def print_idle(controller: Controller, finished: int) -> None:
    await asyncio.sleep(SETTLING_SECONDS)
    if controller.process.poll() is not None:
        sys.exit(f"the controller has stopped:\n{controller.stderr.read_text()[-2000:]}")
    status = Path(f"/proc/{controller.process.pid}/status").read_text()
    resident = int(status.split("VmRSS:")[1].split()[0]) / 1024
    print(f"{finished:9}  {resident:12.1f}  {controller.log.stat().st_size / (1 << 20):7.1f}", flush=True)


async def measure(cluster: Cluster, controller: Controller, workflows: int, batch: int) -> None:
    async with asyncio.timeout(START_SECONDS):
        await until_ready(controller)
    print("workflows  resident MiB  log MiB")
    await print_idle(controller, 0)
    async with Api(cluster.kubeconfig) as api:
        for done in range(0, workflows, batch):
            size = min(batch, workflows - done)
            async with asyncio.timeout(BATCH_SECONDS):
                await run_batch(api, size)
            await print_idle(controller, done + size)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.idle_memory", description=__doc__)
    parser.add_argument("workflows", type=int, nargs="?", default=10_000)
    parser.add_argument("--batch", type=int, default=250, help="workflows that are submitted together")
    args = parser.parse_args()
    if min(args.workflows, args.batch) < 1:
        parser.error("the numbers must be at least 1")
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cluster = Cluster(folder / "cluster")
        stack.callback(cluster.down)
        cluster.up(node=False)
        provision(cluster)
        cluster.kubectl("apply", "--filename", SETTINGS)
        controller = stack.enter_context(contextlib.closing(Controller(cluster, folder)))
        controller.start()
        asyncio.run(measure(cluster, controller, args.workflows, args.batch))


if __name__ == "__main__":
    main()
