"""How quickly the web app loads from a log of 100,000 runs, and what 50 readers cost a controller that writes that log.

    python -m tests.benchmarks.serving build/runs.db

The log is that of `many_runs`, and is built if there is no such file. The benchmark works on a copy beside it.

First it times the list and a run of 50 steps in Chromium, for a tenant and for someone who may see every namespace.
Then it times `throughput many 2000` alone, twice with readers and alone again, each on a fresh cluster with no node.
Each reader has an account in one of the namespaces, the busy one among them, and repeats Chromium's requests.

The readers' CPU is that of the server, its workers and their own client. The controller meets its target if the share
of its throughput that it loses is at most the share of the machine's CPU that they take.
"""

import argparse
import asyncio
import contextlib
import json
import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import aiohttp

from tests.benchmarks import many_runs
from tests.benchmarks.serving import pages
from tests.benchmarks.serving.installation import Installation, installed
from tests.benchmarks.serving.readers import Visits, reading
from tests.benchmarks.throughput import meters
from tests.benchmarks.throughput.kubelet import InstantKubelet
from tests.benchmarks.throughput.load import Load
from tests.benchmarks.throughput.shapes import chain, many
from tests.harness.api import Object

STEPS = 50
MAX_SECONDS = 1
ROUND = False, True, True, False  # With readers or not, so that a machine that drifts favours neither.


def report(figures: Object) -> Object:
    print(json.dumps({name: round(v, 3) if isinstance(v, float) else v for name, v in figures.items()}), flush=True)
    return figures


def copy_log(log: Path, copy: Path) -> list[str]:
    """Returns its namespaces, the one with the most runs first."""
    with contextlib.closing(sqlite3.connect(log)) as source, contextlib.closing(sqlite3.connect(copy)) as target:
        source.backup(target)
        return [name for (name,) in target.execute("SELECT namespace FROM streams GROUP BY 1 ORDER BY count(*) DESC")]


async def newest_run(installation: Installation, token: str) -> Object:
    async with (
        aiohttp.ClientSession(headers={"Authorization": f"Bearer {token}"}, raise_for_status=True) as http,
        http.get(f"{installation.url}/api/v1/runs?limit=2", ssl=False) as reply,
    ):
        runs = (await reply.json())["runs"]
    if len(runs) < 2:
        sys.exit("the tenant sees none of the generated runs")
    return runs[0]


async def time_pages(installation: Installation, namespace: str, args: argparse.Namespace) -> tuple[float, Visits]:
    """Returns the highest of the medians, and the requests of a tenant's pages."""
    api, url = installation.api, installation.url
    (workflow,) = chain(STEPS)
    await Load(api, namespace, InstantKubelet(api)).run([workflow | {"metadata": {"name": "fifty-steps"}}], STEPS)
    tokens = {
        "tenant": await installation.new_token("tenant", namespace),
        "administrator": await installation.new_token("administrator", namespace, everywhere=True),
    }
    run = await newest_run(installation, await installation.new_token("another", namespace))
    addresses = {"list": ("/", run["name"]), "run": (f"/runs/{namespace}/{run['name']}", f"s{STEPS - 1}")}
    medians, requests = [], {}
    async with pages.chromium() as browser:
        await pages.time_loads(browser, url, "/healthz", "", "ok", 1)  # Chromium's own start is not the app's.
        for caller, token in tokens.items():
            for page, (address, text) in addresses.items():
                loads = await pages.time_loads(browser, url, address, token, text, args.repeats)
                medians.append(statistics.median(loads.seconds))
                seconds = {"median": medians[-1], "first": loads.seconds[0], "longest": max(loads.seconds)}
                report({"page": page, "caller": caller} | seconds | {"in_api": statistics.median(loads.in_api)})
                requests.setdefault(page, loads.requests)
    return max(medians), Visits(url, requests["list"], requests["run"], run, args.pause)


async def time_workflows(
    installation: Installation, namespaces: list[str], visits: Visits, readers: int, size: int
) -> Object:
    api = installation.api
    busy = await api.new_namespace("bench-")
    homes = [busy, *namespaces]
    tokens = [await installation.new_token(f"reader-{n}", homes[n % len(homes)]) for n in range(readers)]
    visits.url = installation.url
    async with reading(visits, tokens) as people:

        def cpu_seconds() -> list[float]:
            others = map(meters.cpu_seconds, (installation.controller.process.pid, people.pid))
            return [*others, installation.server_cpu_seconds()]

        before = cpu_seconds()
        seconds = await Load(api, busy, InstantKubelet(api)).run(many(size), size)
        controller, client, server = (after - start for after, start in zip(cpu_seconds(), before, strict=True))
        figures = {"readers": readers, "seconds": seconds, "pods_per_second": size / seconds}
        figures |= {"controller_cpu_seconds": controller, "server_cpu_seconds": server, "client_cpu_seconds": client}
        figures |= {"server_peak_mib": round(installation.server_peak_mib())}
        return report(figures | (await people.stop() if readers else {}))


def compared(runs: list[Object]) -> Object:
    alone = statistics.mean(run["seconds"] for run in runs if not run["readers"])
    read = [run for run in runs if run["readers"]]
    beside = statistics.mean(run["seconds"] for run in read)
    taken = statistics.mean(run["server_cpu_seconds"] + run["client_cpu_seconds"] for run in read)
    return {
        "share_of_throughput_lost": 1 - alone / beside,
        "share_of_cpu_taken": taken / (beside * len(os.sched_getaffinity(0))),
        "every_request_answered": all(run["statuses"].keys() == {200} for run in read),
    }


async def measure(folder: Path, args: argparse.Namespace) -> bool:
    namespaces = copy_log(args.log, log := folder / "log.db")
    async with installed(folder, log, namespaces) as installation:
        slowest, visits = await time_pages(installation, namespaces[0], args)
    runs = []
    for has_readers in ROUND * args.rounds:
        async with installed(folder, log, namespaces) as installation:
            runs.append(
                await time_workflows(installation, namespaces, visits, args.readers * has_readers, args.workflows)
            )
    result = {"slowest_page_seconds": slowest, "pages_within_target": slowest <= MAX_SECONDS}
    if runs:
        result |= (shares := compared(runs))
        result["throughput_within_target"] = shares["share_of_throughput_lost"] <= shares["share_of_cpu_taken"]
    return all(value for value in report(result).values() if isinstance(value, bool))


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m tests.benchmarks.serving", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("log", type=lambda text: Path(text).absolute())
    parser.add_argument("--runs", type=int, default=100_000, help="in a log that has to be built")
    parser.add_argument("--repeats", type=int, default=5, help="loads of each page")
    parser.add_argument("--workflows", type=int, default=2000)
    parser.add_argument("--readers", type=int, default=50)
    parser.add_argument("--pause", type=float, default=3, help="a reader's mean seconds between pages")
    parser.add_argument("--rounds", type=int, default=1, help="of four runs; 0 times only the pages")
    args = parser.parse_args()
    if min(args.runs, args.repeats, args.workflows, args.readers) < 1 or min(args.pause, args.rounds) < 0:
        parser.error("each count must be at least 1, and the pause and the rounds at least 0")
    if not args.log.exists():
        asyncio.run(many_runs.build(args.log, args.runs))
    subprocess.run(many_runs.tiphys(str(args.log), "index"), stdout=sys.stderr, check=True)
    with tempfile.TemporaryDirectory(prefix="serving-", dir=args.log.parent) as folder:
        sys.exit(0 if asyncio.run(measure(Path(folder), args)) else 1)


if __name__ == "__main__":
    main()
