"""Run workflows on the test cluster that KUBECONFIG names, and compare their outcomes with the expected ones."""

import argparse
import asyncio
import shlex
import signal
import sys
from pathlib import Path

from tests.harness.api import Api, documents
from tests.harness.cluster import Cluster
from tests.harness.conformance.cases import SETTINGS, Case, find_cases
from tests.harness.conformance.runner import Runner
from tests.harness.managed.namespaces import PLATFORMS, start_webhook
from tests.harness.processes import Process
from tests.harness.s3 import start_s3


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tests.harness.conformance", description=__doc__)
    parser.add_argument("cases", nargs="+", type=Path, help="workflow files, or folders of them")
    parser.add_argument("--controller", help="start the controller with this command; without it, one must be running")
    parser.add_argument("--kill-every", type=float, metavar="SECONDS", help="SIGKILL and restart it about this often")
    parser.add_argument("--ready", metavar="URL", help="count the time to each kill from when this answers 200")
    parser.add_argument("--replay-log", type=Path, metavar="PATH", help="this log must replay to each final status")
    parser.add_argument("--platform", choices=list(PLATFORMS), help="give each case's namespace these restrictions")
    parser.add_argument("--jobs", type=int, default=8, help="cases at once")
    parser.add_argument("--timeout", type=int, default=240, help="seconds for one case")
    parser.add_argument("--dump", type=Path, help="write each final Workflow into this folder")
    parser.add_argument("--keep", action="store_true", help="leave each case's namespace in place")
    args = parser.parse_args()
    if args.kill_every and not args.controller:
        parser.error("--kill-every needs --controller")
    return args


async def run(cases: list[Case], args: argparse.Namespace) -> int:
    async with Api() as api:
        await api.ensure(documents(SETTINGS)[0], "default")
        if any(case.expectation.get("s3") for case in cases):
            start_s3(Cluster(api.kubeconfig.parent))
        if args.platform:
            await start_webhook(Cluster(api.kubeconfig.parent), api)
        controller = Process(shlex.split(args.controller), sys.stderr) if args.controller else None
        try:
            return await Runner(api, args, controller).run(cases)
        finally:
            if controller:
                controller.terminate()  # So that it gives up the Lease.
                print(f"the controller was killed {controller.restarts} times")


def main(args: argparse.Namespace) -> int:
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))  # So that the controller is stopped.
    cases = find_cases(args.cases)
    passed = asyncio.run(run(cases, args))
    print(f"{passed} passed, {len(cases) - passed} failed")
    return 0 if cases and passed == len(cases) else 1


if __name__ == "__main__":
    sys.exit(main(parse_arguments()))
