"""Run many workflows on a private cluster with no node, kill the controller all the while, and print a line of JSON."""

import argparse
import asyncio
import contextlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

from tests.harness.api import Api, Object
from tests.harness.cluster import Cluster
from tests.harness.processes import Controller
from tests.harness.provision import CRDS
from tests.harness.soak.running import soak


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tests.harness.soak", description=__doc__)
    parser.add_argument("--workflows", type=int, default=1000)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0, help="for the moments of the kills, and the pods' durations")
    parser.add_argument("--patience", type=float, default=120, help="seconds from one kill to the next, at most")
    args = parser.parse_args()
    if not 0 <= args.kills <= args.workflows or args.workflows < 1:
        parser.error("there must be a workflow, and one for each kill")
    return args


async def run(args: argparse.Namespace, folder: Path) -> Object:
    cluster = Cluster(folder / "cluster")
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(cluster.down)
        cluster.up(node=False)
        cluster.kubectl("apply", "--kustomize", CRDS)
        cluster.wait_for("wait", "crd", "--all", "--for=condition=Established", "--timeout=5s")
        controller = cleanup.enter_context(contextlib.closing(Controller(cluster, folder)))
        async with Api(cluster.kubeconfig) as api:
            return await soak(api, await api.new_namespace("soak-"), controller, **vars(args))


def main() -> None:
    args, folder = parse_arguments(), Path(tempfile.mkdtemp(prefix="soak-"))
    report = asyncio.run(run(args, folder))
    print(json.dumps({"seed": args.seed} | report))
    if report["problems"]:
        sys.exit(f"the log and the controller's output are in {folder}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
