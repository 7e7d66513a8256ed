"""Run generated workflows under Argo and under Tiphys on a private test cluster, and compare what comes of them."""

import argparse
import asyncio
import contextlib
import shutil
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path

import yaml

from tests.harness.api import Api, Object
from tests.harness.cluster import Cluster
from tests.harness.differential import controllers
from tests.harness.differential.comparison import Comparison, Verdict
from tests.harness.differential.generator.workflows import generate
from tests.harness.differential.kubelet import StandInKubelet
from tests.harness.differential.planted import PLANTED
from tests.harness.differential.runs import Side, key_of
from tests.harness.differential.shrink import shrink
from tests.harness.processes import Process

_DIFFERENCES_SHOWN = 6
_CASES_PER_CLUSTER = 500  # Argo lists its namespace's pods after each workflow, so a cluster slows as it fills.


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tests.harness.differential", description=__doc__)
    parser.add_argument("argo", type=Path, help="the path of Argo's workflow-controller")
    parser.add_argument("--argoexec", type=Path, help="the path of a static argoexec; with it, pods really run")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100, help="how many seeds")
    parser.add_argument("--case", type=Path, nargs="+", default=[], help="run these saved cases instead")
    parser.add_argument("--jobs", type=int, help="cases at once (default: 60, or 10 where pods really run)")
    parser.add_argument("--shrink", type=int, default=3, metavar="N", help="shrink the first N kinds of difference")
    parser.add_argument("--plant", choices=PLANTED, help="give Tiphys this fault, to check the tester itself")
    parser.add_argument("--saved-runs", type=Path, metavar="DIR", help="keep Argo's runs here, and use them again")
    parser.add_argument("--out", type=Path, default=Path("build/differential"), help="for logs and failing cases")
    return parser.parse_args()


class Campaign:
    """Compares many cases, and reports on them."""

    def __init__(self, args: argparse.Namespace) -> None:
        self._args = args
        self._outcomes = Counter[str]()
        self._accepted = Counter[str]()
        self._examples: dict[str, tuple[str, Object]] = {}  # By the kind of difference.
        self.judged: set[str] = set()

    async def run(self, comparison: Comparison, cases: dict[str, Object]) -> None:
        self._comparison = comparison
        self._slots = asyncio.Semaphore(self._args.jobs or (10 if self._args.argoexec else 60))
        known = len(self._examples)
        await asyncio.gather(*(self._compare(name, case) for name, case in cases.items()))
        for kind, (name, case) in list(self._examples.items())[known : self._args.shrink]:
            await self._shrink(kind, name, case)

    def drop_what_ended_argo(self, cases: dict[str, Object]) -> None:
        """Argo's controller exits on some workflows, and names the workflow in its last line."""
        last_line = (self._args.out / controllers.ARGO_OUTPUT).read_text().splitlines()[-1]
        named = [name for name, case in cases.items() if f"workflow=w{key_of(case)[:10]}" in last_line]
        if not named:
            raise ChildProcessError(f"Argo's controller exited, and its last line was: {last_line}")
        self.judged.add(named[0])
        self._outcomes["dropped because Argo's controller exits"] += 1
        print(f"Argo's controller exits on {named[0]}", flush=True)

    def conclude(self) -> bool:
        """Print the totals. False if any difference is unlisted."""
        for rule, count in self._accepted.most_common():
            print(f"accepted in {count} cases: {rule}")
        outcomes = ", ".join(f"{count} {what}" for what, count in sorted(self._outcomes.items()))
        print(f"{self._outcomes.total()} cases: {outcomes}")
        return not self._examples

    async def _compare(self, name: str, case: Object) -> None:
        async with self._slots:
            verdict = await self._comparison.verdict(case)
        self.judged.add(name)
        if verdict.is_dropped:
            self._outcomes["dropped because Argo's runs disagree"] += 1
        elif verdict.unlisted:
            self._outcomes["with an unlisted difference"] += 1
            self._examples.setdefault(verdict.unlisted[0].kind, (name, case))
        else:
            self._outcomes[f"alike ({verdict.argo.get(('workflow', 'phase'))} in Argo)"] += 1
            self._accepted.update(verdict.accepted.keys())
        if verdict.unlisted:
            self._report("dropped" if verdict.is_dropped else "FAIL", name, case, verdict)

    async def _shrink(self, kind: str, name: str, case: Object) -> None:
        async def still_differs(smaller: Object) -> bool:
            verdict = await self._comparison.first_look(smaller)
            return any(each.kind == kind for each in verdict.unlisted) and is_valid(verdict) == was_valid

        def is_valid(verdict: Verdict) -> list[bool]:
            runs = verdict.argo, verdict.tiphys
            return [not each.get(("workflow", "message"), "").startswith("invalid spec") for each in runs]

        was_valid = is_valid(await self._comparison.first_look(case))
        small = await shrink(case, still_differs)
        self._report("shrunk", f"{name}-small", small, await self._comparison.first_look(small))

    def _report(self, word: str, name: str, case: Object, verdict: Verdict) -> None:
        file = self._args.out / f"{name}.yaml"
        file.write_text(yaml.safe_dump(case, sort_keys=False, default_flow_style=None, width=160, allow_unicode=True))
        print(f"{word} {file}", *verdict.unlisted[:_DIFFERENCES_SHOWN], sep="\n    ", flush=True)


class ArgoExited(Exception):
    pass


async def _fail_on_exit(argo: Process, tiphys: Process) -> None:
    """Every later case would look like a hang."""
    while tiphys.poll() is None:
        if argo.poll() is not None:
            raise ArgoExited
        await asyncio.sleep(0.5)
    raise ChildProcessError(f"Tiphys exited with {tiphys.poll()}; its output is in the folder of --out")


async def compare(campaign: Campaign, cluster: Cluster, cases: dict[str, Object], args: argparse.Namespace) -> None:
    kubelet = None if args.argoexec else StandInKubelet
    async with contextlib.AsyncExitStack() as stack:
        api = await stack.enter_async_context(Api(cluster.kubeconfig))
        await controllers.prepare(api)
        processes = [
            stack.enter_context(controllers.running_argo(cluster, args.out, args.argo.absolute())),
            stack.enter_context(controllers.running_tiphys(cluster, args.out / "tiphys", PLANTED.get(args.plant, {}))),
        ]
        sides = [Side(api, name, kubelet) for name in (controllers.ARGO_NAMESPACE, controllers.TIPHYS_NAMESPACE)]
        for side in sides:
            await stack.enter_async_context(side.watching())
        group = await stack.enter_async_context(asyncio.TaskGroup())
        stack.callback(group.create_task(_fail_on_exit(*processes)).cancel)
        await campaign.run(Comparison(*sides, args.saved_runs), cases)


def main(args: argparse.Namespace) -> int:
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))  # So that the cluster is taken down.
    seeds = range(args.first, args.first + args.count)
    cases = {file.stem: yaml.safe_load(file.read_text()) for file in args.case}
    cases = cases or {f"seed-{seed}": generate(seed, is_real=bool(args.argoexec)) for seed in seeds}
    for folder in filter(None, (args.out, args.saved_runs)):
        folder.mkdir(parents=True, exist_ok=True)
    campaign = Campaign(args)
    while left := [each for each in cases.items() if each[0] not in campaign.judged]:
        batch = dict(left[:_CASES_PER_CLUSTER])
        shutil.rmtree(args.out / "tiphys", ignore_errors=True)  # Its log belongs to an earlier cluster.
        with tempfile.TemporaryDirectory() as folder:
            cluster = Cluster(Path(folder, "cluster"))
            try:
                controllers.start_cluster(cluster, Path(folder), args.argoexec)
                asyncio.run(compare(campaign, cluster, batch, args))
            except* ArgoExited:
                campaign.drop_what_ended_argo(batch)
            finally:
                cluster.down()
    return 0 if campaign.conclude() else 1


if __name__ == "__main__":
    sys.exit(main(parse_arguments()))
