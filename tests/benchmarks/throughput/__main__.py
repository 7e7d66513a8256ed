"""Time whichever controller is running on the test cluster that KUBECONFIG names, and print one line of JSON."""

import argparse
import asyncio
import json
import statistics
import sys

from tests.benchmarks.throughput import meters
from tests.benchmarks.throughput.kubelet import InstantKubelet
from tests.benchmarks.throughput.load import Load
from tests.benchmarks.throughput.shapes import SHAPES
from tests.harness.api import Api, Object, path


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.throughput", description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("size", type=int, help="steps, items, workflows or pods")
    parser.add_argument("--pid", type=int, help="the controller's process, for CPU and memory")
    parser.add_argument("--timeout", type=int, default=550, help="seconds for the whole run")
    args = parser.parse_args()
    if args.size < 1:
        parser.error("size must be at least 1")
    return args


async def measure(api: Api, shape: str, pods: int) -> Object:
    kubelet = None if await api.items(path("v1", "Node")) else InstantKubelet(api)
    load, objects = Load(api, await api.new_namespace("bench-"), kubelet), SHAPES[shape](pods)
    before = await meters.api_writes(api)
    seconds = await load.run(objects, pods)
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
    }
    if shape == "chain" and (gaps := load.gaps_ms()):
        figures |= {"gap_ms_median": statistics.median(gaps), "gap_ms_max": max(gaps)}
    return figures


async def main(args: argparse.Namespace) -> None:
    cpu_before = meters.cpu_seconds(args.pid) if args.pid else 0
    async with Api() as api, asyncio.timeout(args.timeout):
        figures = {"shape": args.shape, "size": args.size} | await measure(api, args.shape, args.size)
    if args.pid:
        cpu_ms = 1000 * (meters.cpu_seconds(args.pid) - cpu_before)
        figures |= {"cpu_ms_per_pod": cpu_ms / args.size, "peak_mib": meters.peak_mib(args.pid)}
    print(json.dumps({key: round(value, 2) if isinstance(value, float) else value for key, value in figures.items()}))


if __name__ == "__main__":
    asyncio.run(main(parse_arguments()))
