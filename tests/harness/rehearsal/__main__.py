"""Rehearse a switch from Argo to Tiphys and back, on a private cluster, with the commands of the guide."""

import argparse
import asyncio
import contextlib
import json
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import yaml

from tests.cluster.workflows import Space, by_name, values
from tests.harness import provision, tools
from tests.harness.api import Api
from tests.harness.argo_database import ArgoDatabase
from tests.harness.cluster import Cluster
from tests.harness.mariadb import MariaDb
from tests.harness.postgres import Postgres
from tests.harness.processes import TIPHYS
from tests.harness.rehearsal import argo, slow_server
from tests.harness.rehearsal.argo import CONTROLLER, HOME, TEAM, ArgoServer
from tests.harness.tools import ClusterError

WORKLOADS = Path(__file__).with_name("workloads.yaml")
PATIENCE = 180
STEPS = {
    "relay": ["first", "second", "third", "exit"],
    "queued": ["first", "second", "third", "exit"],
    "mixed": ["first", "server", "loop-a", "loop-b", "retried-0", "retried-1", "unwritten", "saves", "last"],
    "requests": ["first", "second"],
    "stopped": ["first", "server", "loop-a", "loop-b", "retried-0", "unwritten", "saves"],
}
RELAYED = "+first+second=+first+second+third"


def check(claim: str, holds: object, found: object = "") -> None:
    print(f"{time.strftime('%X')} {'ok  ' if holds else 'FAIL'} {claim}", flush=True)
    if not holds:
        raise ClusterError(f"not so: {claim}\n{found}")


async def until(claim: str, probe: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    found: object = None
    problem = ""
    while not found and time.monotonic() < deadline:
        await asyncio.sleep(0.5)
        try:
            found = probe()
        except ClusterError as error:
            problem = str(error)
    check(claim, found, problem)


async def until_second(second: int) -> None:
    """So that a cron run falls due while no controller is at work."""
    await asyncio.sleep((second - time.time()) % 60)


class Rehearsal:
    def __init__(self, cluster: Cluster, api: Api, server: ArgoServer, stage: Path) -> None:
        self.cluster, self.api, self.argo, self.stage = cluster, api, server, stage
        self.team = Space(api, TEAM)
        self.values = stage / "values.yaml"
        self.quick_runs: list[str] = []

    def starts(self) -> list[str]:
        return (self.stage / "starts").read_text().split()

    def logs(self, deployment: str = "tiphys") -> str:
        return self.cluster.kubectl("logs", "-n", HOME, f"deploy/{deployment}")

    def scale_argo(self, replicas: int) -> None:
        self.cluster.kubectl("scale", "-n", HOME, f"deploy/{CONTROLLER}", f"--replicas={replicas}")

    def helm(self, *arguments: str | Path) -> None:
        tools.run(tools.helm(), "--kubeconfig", self.cluster.kubeconfig, "-n", HOME, *arguments)

    def archived(self) -> dict[str, str]:
        listed = json.loads(self.argo("archive", "list", "-o", "json")) or []
        return {each["metadata"]["name"]: each["metadata"]["uid"] for each in listed}

    def nodes_shown(self, name: str) -> dict[str, dict]:
        return by_name(json.loads(self.argo("get", name, "-o", "json"))["status"])

    def submit(self, template: str, name: str) -> None:
        self.argo("submit", "--from", f"workflowtemplate/{template}", "--name", name)

    async def run_and_delete(self, name: str) -> None:
        """It is then only in the archive."""
        self.submit("quick", name)
        self.quick_runs.append(name)
        await until(f"{name} is archived", lambda: name in self.archived())
        await self.team.delete("Workflow", name)

    async def under_argo(self, offload: bool) -> None:
        variables = {"DEFAULT_REQUEUE_TIME": "2s", "ALWAYS_OFFLOAD_NODE_STATUS": json.dumps(offload)}
        await self.api.ensure(argo.controller_deployment(variables), HOME)
        await until("Argo has accepted its database", lambda: "Starting Workflow Controller" in self.logs(CONTROLLER))
        await until("Argo runs CronWorkflows", lambda: "Starting CronWorkflow controller" in self.logs(CONTROLLER))
        self.argo.start()
        self.cluster.start_inside("slow-server", sys.executable, slow_server.__file__, self.stage)
        await until("Argo Server answers", lambda: self.argo("archive", "list", "-o", "json"))
        for each in yaml.safe_load_all(WORKLOADS.read_text().replace("STAGE", str(self.stage))):
            await self.api.ensure(each, TEAM)
        for name, template in (("relay", "relay"), ("mixed", "mixed"), ("stopped", "mixed"), ("requests", "requests")):
            self.submit(template, name)
            await until(f"{name} runs under Argo", lambda name=name: f"{name}/first" in self.starts())
        self.submit("relay", "queued")
        await self.run_and_delete("before")

    async def switch(self) -> None:
        self.values.write_text(tools.run(TIPHYS, "preflight", "--kubeconfig", self.cluster.kubeconfig, "-o", "values"))
        print(tools.run(TIPHYS, "preflight", "--kubeconfig", self.cluster.kubeconfig))
        await self.api.ensure(provision.volume_for_log(self.cluster, HOME))
        self.helm("install", "tiphys", provision.CHART, "-f", self.values)
        await until("Tiphys waits for Argo", lambda: "waiting for the Argo controller" in self.logs())
        await until_second(57)
        self.scale_argo(0)
        self.cluster.kubectl("wait", "-n", HOME, "deploy/tiphys", "--for=condition=Available", "--timeout=5m")
        check("Tiphys has taken over", "watching the Workflows" in self.logs())
        (self.stage / "switched").touch()
        running = ["relay/second", "requests/second"]
        running += [*(f"{name}/{step}" for name in ("mixed", "stopped") for step in STEPS["stopped"])]
        await until("the next steps run under Tiphys", lambda: {*running} <= {*self.starts()})
        check("the mutex that Argo granted is still held", "queued/first" not in self.starts())
        await until("Argo Server shows what Tiphys runs", lambda: "second" in self.nodes_shown("relay"))
        await self.run_and_delete("during")
        await self.resubmit("before")

    async def resubmit(self, name: str) -> None:
        uid = self.archived()[name]
        shown = json.loads(self.argo("archive", "get", uid, "-o", "json"))
        check(f"Argo Server shows {name}", values(by_name(shown["status"])["only"]) == {"out": "+only"}, shown)
        again = json.loads(self.argo("archive", "resubmit", uid, "-o", "json"))["metadata"]["name"]
        self.quick_runs.append(again)
        check(f"{name} is resubmitted", (await self.team.outcome(again))["phase"] == "Succeeded")

    async def switch_back(self) -> None:
        await until_second(52)
        upgrade = ["upgrade", "tiphys", provision.CHART, "--reuse-values", "--set", "handBack=true", "--wait"]
        upgraded = asyncio.create_task(asyncio.to_thread(self.helm, *upgrade))
        await until("the hand-back waits for a request", lambda: "waiting for the step" in self.logs())
        (self.stage / "answered").touch()
        await upgraded
        self.cluster.kubectl("delete", "pods", "-n", HOME, "-l", "app.kubernetes.io/name=tiphys")
        await until("a restarted hand-back is ready again", lambda: "may start now" in self.logs())
        self.scale_argo(1)
        await until("Argo has taken over", lambda: "is at work" in self.logs())
        self.argo("terminate", "stopped")
        check("argo terminate ends a workflow", (await self.team.outcome("stopped"))["phase"] == "Failed")
        for name in self.asked():
            self.cluster.kubectl("patch", "-n", TEAM, name, "--type=merge", "-p", '{"data": {"answer": "given"}}')
        self.argo("resume", "mixed")
        (self.stage / "back").touch()
        await until("nothing is left to hand back", lambda: "nothing is left" in self.logs())
        print(self.logs())
        self.helm("uninstall", "tiphys")
        await self.run_and_delete("after")

    def asked(self) -> list[str]:
        return self.cluster.kubectl("get", "configmaps", "-n", TEAM, "-l", "asked", "-o", "name").split()

    async def judge(self) -> None:
        results = {"relay": RELAYED, "queued": RELAYED, "mixed": '["+loop-a","+loop-b"] given saved saved'}
        results["requests"] = "switchedanswered"
        for name, expected in results.items():
            status = await self.team.outcome(name)
            root = self.nodes_shown(name)[name]
            check(f"{name} has its result", status["phase"] == "Succeeded" and values(root) == {"all": expected}, root)
        check("each resource template acted once", len(self.asked()) == 2)
        for name in ("before", "during", "after"):
            await self.resubmit(name)
        await self.team.patch("CronWorkflow", "minutely", {"spec": {"suspend": True}})
        workflows = await self.api.items(self.team.url("Workflow"))
        runs = sorted(name for each in workflows if (name := each["metadata"]["name"]).startswith("minutely-"))
        first, last = (int(runs[index].rpartition("-")[2]) for index in (0, -1))
        every_minute = [f"minutely-{due}" for due in range(first, last + 1, 60)]
        check(f"no cron run is lost, of {len(runs)}", runs == every_minute and time.time() - last < 75, runs)
        await until("everything is archived", lambda: {*runs, *self.quick_runs, *STEPS} <= self.archived().keys())
        expected = [f"{name}/only" for name in (*runs, *self.quick_runs)]
        expected += [f"{name}/{step}" for name, steps in STEPS.items() for step in steps]
        check(f"each of {len(expected)} steps ran once", Counter(self.starts()) == Counter(expected), self.starts())
        left = [*await self.team.pods(), *await self.api.items(self.team.url("Workflow"))]
        held = [each["metadata"]["name"] for each in left if each["metadata"].get("finalizers")]
        check("no finalizer is left", not held, held)
        running = [each["metadata"]["name"] for each in left if each["status"]["phase"] in ("Pending", "Running")]
        check("nothing is left running", not running, running)


async def rehearse(cluster: Cluster, server: Postgres | MariaDb, stage: Path, args: argparse.Namespace) -> None:
    programs, ours = args.programs.absolute(), ArgoDatabase(server)
    await ours.make_tables_as_tiphys()
    database = ours if args.tables_by_tiphys else ArgoDatabase(server)
    async with Api(cluster.kubeconfig) as api:
        await argo.install(cluster, api, programs, database)
        rehearsal = Rehearsal(cluster, api, ArgoServer(cluster, programs), stage)
        await rehearsal.under_argo(args.offload)
        if database is not ours:
            differences = sorted({*ours.schema()} ^ {*database.schema()})
            check("Tiphys makes the same tables as Argo", not differences, "\n".join(differences))
        for part in (rehearsal.switch, rehearsal.switch_back, rehearsal.judge):
            await part()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.harness.rehearsal", description=__doc__)
    parser.add_argument("programs", type=Path, help="a folder with Argo's workflow-controller, argoexec and argo")
    parser.add_argument("--database", choices=["postgresql", "mysql"], default="postgresql")
    parser.add_argument("--tables-by-tiphys", action="store_true", help="Argo then starts on the tables of Tiphys")
    parser.add_argument("--offload", action="store_true", help="keep every status's nodes in the database")
    parser.add_argument("--pause", action="store_true", help="after a failure, keep the cluster until interrupted")
    args = parser.parse_args()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rehearsal-")))
        (stage := folder / "stage").mkdir()
        (stage / "starts").touch()
        server = stack.enter_context(Postgres() if args.database == "postgresql" else MariaDb())
        cluster = Cluster(folder / "cluster")
        stack.callback(cluster.down)
        cluster.up()
        try:
            asyncio.run(rehearse(cluster, server, stage, args))
        except Exception as error:
            if args.pause:
                print(f"{error!r}\nexport KUBECONFIG={cluster.kubeconfig}", flush=True)
                time.sleep(1e6)
            sys.exit(f"the rehearsal failed: {error!r}")
    print("the rehearsal passed")


if __name__ == "__main__":
    main()
