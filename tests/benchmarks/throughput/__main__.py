"""Time whichever controller is running on the test cluster that KUBECONFIG names, and print one line of JSON."""

import argparse
import asyncio
import contextlib
import json
import statistics
import sys

from tests.benchmarks.throughput import meters
from tests.benchmarks.throughput.data_shapes import DATA_SHAPES, IN_TWO_PODS
from tests.benchmarks.throughput.footprint import Footprint
from tests.benchmarks.throughput.kubelet import InstantKubelet
from tests.benchmarks.throughput.load import Load
from tests.benchmarks.throughput.shapes import SHAPES
from tests.benchmarks.throughput.store import repository
from tests.harness.api import Api, Object, path
from tests.harness.cluster import Cluster


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.throughput", description=__doc__)
    parser.add_argument("shape", choices=SHAPES | DATA_SHAPES)
    parser.add_argument("size", type=int, help="steps, items, workflows, pods, MiB, files or artifacts")
    parser.add_argument("--pid", type=int, help="the controller's process, for CPU and memory")
    parser.add_argument("--timeout", type=int, default=550, help="seconds for the whole run")
    parser.add_argument("--delay-ms", type=float, default=0, help="the time of a round trip to the artifact store")
    parser.add_argument("--footprint", action="store_true", help="also measure the helpers' memory and volumes")
    args = parser.parse_args()
    if args.size < 1:
        parser.error("size must be at least 1")
    return args


async def measure(api: Api, args: argparse.Namespace, pods: int) -> Object:
    kubelet = None if await api.items(path("v1", "Node")) else InstantKubelet(api)
    if kubelet and args.shape in DATA_SHAPES:
        sys.exit(f"{args.shape} needs a cluster with a node")
    namespace = await api.new_namespace("bench-")
    load, objects = Load(api, namespace, kubelet), (SHAPES | DATA_SHAPES)[args.shape](args.size)
    footprint = Footprint(Cluster()) if args.footprint else None
    async with contextlib.AsyncExitStack() as stack:
        if args.shape in DATA_SHAPES:
            await stack.enter_async_context(repository(api, namespace, args.delay_ms / 1000))
        if footprint:
            stack.callback(asyncio.create_task(footprint.follow()).cancel)
        before, cpu_before = await meters.api_writes(api), meters.machine_cpu_seconds()
        seconds = await load.run(objects, pods)
        machine_cpu = meters.machine_cpu_seconds() - cpu_before
    writes = await meters.api_writes(api) - before
    if len(load.created) != pods:
        sys.exit(f"{len(load.created)} pods were created, not {pods}")
    our_writes = len(objects) + (pods if kubelet else 0)
    figures = {
        "kubelet": "instant" if kubelet else "real",
        "seconds": seconds,
        "pods_per_second": pods / seconds,
        "pods_per_second_until_succeeded": pods / load.seconds_until_succeeded,
        "api_writes_per_pod": (writes["objects"] - our_writes) / pods,
        "events_per_pod": writes["events"] / pods,
        "machine_cpu_seconds": machine_cpu,
    } | (footprint.figures if footprint else {})
    if args.shape == "chain" and (gaps := load.gaps_ms()):
        figures |= {"gap_ms_median": statistics.median(gaps), "gap_ms_max": max(gaps)}
    return figures


async def main(args: argparse.Namespace) -> None:
    pods = 2 if args.shape in IN_TWO_PODS else args.size
    cpu_before = meters.cpu_seconds(args.pid) if args.pid else 0
    async with Api() as api, asyncio.timeout(args.timeout):
        figures = {"shape": args.shape, "size": args.size} | await measure(api, args, pods)
    if args.pid:
        cpu_ms = 1000 * (meters.cpu_seconds(args.pid) - cpu_before)
        figures |= {"cpu_ms_per_pod": cpu_ms / pods, "peak_mib": meters.peak_mib(args.pid)}
    print(json.dumps({key: round(value, 2) if isinstance(value, float) else value for key, value in figures.items()}))


if __name__ == "__main__":
    asyncio.run(main(parse_arguments()))
