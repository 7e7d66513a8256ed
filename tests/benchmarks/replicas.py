"""The CPU that the busiest of three replicas uses, as a share of what one needs to do the same work alone.

    python -m tests.benchmarks.replicas many 1000

Each run has a fresh cluster with no node, and a fresh PostgreSQL. It lasts from the first submission until the last pod
is released. A round is of one replica, three, three and one, so that a machine that drifts favours neither.
"""

import argparse
import asyncio
import contextlib
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks.soak.replicas import measure
from tests.benchmarks.soak.trial import COMPLETED
from tests.benchmarks.throughput import meters
from tests.benchmarks.throughput.kubelet import InstantKubelet
from tests.benchmarks.throughput.load import Load
from tests.benchmarks.throughput.shapes import many
from tests.harness.api import Api, Object, path
from tests.harness.cluster import Cluster
from tests.harness.fleet import Fleet
from tests.harness.postgres import Postgres
from tests.harness.provision import install_crds
from tiphys.controller.service.batch_tick import TICK_SECONDS

ROUND = 1, 3, 3, 1
PATIENCE_SECONDS = 600


async def one_pod_workflows(fleet: Fleet, namespace: str, size: int) -> list[float]:
    fleet.start()
    await fleet.ready()
    before, unreleased = (
        fleet.cpu_seconds(),
        f"{path('v1', 'Pod', namespace)}?limit=1&labelSelector={COMPLETED}%3Dfalse",
    )
    await Load(fleet.api, namespace, InstantKubelet(fleet.api)).run(many(size), size)
    while await fleet.api.items(unreleased):
        await asyncio.sleep(0.1)
    return fleet.cpu_seconds(since=before)


async def soak_workflows(fleet: Fleet, namespace: str, size: int) -> list[float]:
    report = await measure(fleet, namespace, size, seed=0, patience=PATIENCE_SECONDS)
    if report["problems"]:
        sys.exit("\n".join(report["problems"]))
    return report["cpu_seconds"]


WORK = {"many": one_pod_workflows, "mixed": soak_workflows}


async def run(work: str, size: int, replicas: int, same_tick: bool) -> Object:
    with contextlib.ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="replicas-")))
        cleanup.callback((cluster := Cluster(folder / "cluster")).down)
        cluster.up(node=False)
        install_crds(cluster)
        server = cleanup.enter_context(Postgres(fsync=True))
        async with asyncio.timeout(PATIENCE_SECONDS), Api(cluster.kubeconfig) as api:
            fleet = cleanup.enter_context(contextlib.closing(Fleet(cluster, api, folder, server, replicas)))
            if same_tick and replicas == 1:
                fleet.replicas[0].constants = {
                    "tiphys.controller.service.batch_tick.TICK_SECONDS": TICK_SECONDS * max(ROUND)
                }
            namespace, before, began = await api.new_namespace("bench-"), await meters.api_writes(api), time.monotonic()
            used = await WORK[work](fleet, namespace, size)
            writes = await meters.api_writes(api) - before
            return {"cpu_seconds": used, "seconds": round(time.monotonic() - began), "api_writes": writes}


def summary(alone: list[float], busiest: list[float]) -> Object:
    """The two lists are in the order of the runs, so those at one index were neighbours."""
    return {
        "alone": round(one := statistics.mean(alone), 2),
        "busiest_of_three": round(three := statistics.mean(busiest), 2),
        "share": round(three / one, 3),
        "share_of_each_run": [round(each / neighbour, 3) for each, neighbour in zip(busiest, alone, strict=True)],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", choices=WORK, help="workflows of one pod, or the soak's")
    parser.add_argument("size", type=int, help="workflows")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--same-tick", action="store_true", help="give the lone replica the longer batch tick of three")
    args = parser.parse_args()
    if min(args.size, args.rounds) < 1:
        parser.error("the size and the rounds must be at least 1")
    busiest: dict[int, list[float]] = {replicas: [] for replicas in ROUND}
    for replicas in ROUND * args.rounds:
        result = asyncio.run(run(args.work, args.size, replicas, args.same_tick))
        busiest[replicas].append(max(result["cpu_seconds"]))
        print(json.dumps(result), flush=True)
    print(json.dumps(summary(busiest[min(ROUND)], busiest[max(ROUND)])))


if __name__ == "__main__":
    main()
