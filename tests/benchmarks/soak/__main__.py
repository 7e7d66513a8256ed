"""Run many workflows on a private cluster with no node, strike the controller meanwhile, and print a line of JSON."""

import argparse
import asyncio
import contextlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.soak.replicas import measure, strike
from tests.benchmarks.soak.running import soak
from tests.harness.api import Api, Object
from tests.harness.cluster import Cluster
from tests.harness.fleet import Fleet
from tests.harness.postgres import Postgres
from tests.harness.processes import Controller
from tests.harness.provision import install_crds


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.soak", description=__doc__)
    parser.add_argument("--workflows", type=int, default=1000)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0, help="for the moments of the kills, and the pods' durations")
    parser.add_argument("--patience", type=float, default=120, help="seconds from one kill to the next, at most")
    parser.add_argument("--replicas", type=int, default=0, help="run this many on PostgreSQL, with their own faults")
    parser.add_argument("--calm", action="store_true", help="with replicas: no faults, to measure each one's CPU")
    args = parser.parse_args()
    if args.replicas == 1 and not args.calm:
        parser.error("one replica has nobody to take over from it, so it needs --calm")
    if args.workflows < 1 or not (args.replicas or 0 <= args.kills <= args.workflows):
        parser.error("there must be a workflow, and one for each kill")
    return args


async def run(args: argparse.Namespace, folder: Path) -> Object:
    cluster = Cluster(folder / "cluster")
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(cluster.down)
        cluster.up(node=False)
        install_crds(cluster)
        async with Api(cluster.kubeconfig) as api:
            namespace, common = await api.new_namespace("soak-"), (args.seed, args.patience)
            if not args.replicas:
                controller = cleanup.enter_context(contextlib.closing(Controller(cluster, folder)))
                return await soak(api, namespace, controller, args.workflows, args.kills, *common)
            server = cleanup.enter_context(Postgres(fsync=True))
            fleet = cleanup.enter_context(contextlib.closing(Fleet(cluster, api, folder, server, args.replicas)))
            return await (measure if args.calm else strike)(fleet, namespace, args.workflows, *common)


def main() -> None:
    args, folder = parse_arguments(), Path(tempfile.mkdtemp(prefix="soak-"))
    report = asyncio.run(run(args, folder))
    print(json.dumps({"seed": args.seed} | report))
    if report["problems"]:
        sys.exit(f"the controller's output, and a SQLite log, are in {folder}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
