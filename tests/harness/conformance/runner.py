"""Running many cases at once, while watching the pods and minding the controller."""

import argparse
import asyncio
import contextlib
import itertools
import json
import random
from collections import defaultdict

import aiohttp

from tests.harness.api import Api, ApiError, Object, path
from tests.harness.conformance.cases import Case
from tests.harness.conformance.outcomes import broken_invariants, differences, outcome
from tests.harness.conformance.replaying import replay_problems
from tests.harness.conformance.trial import Trial
from tests.harness.managed.namespaces import PLATFORMS, restrict
from tests.harness.processes import Process

PROBLEMS_SHOWN = 6


async def _answers(url: str) -> bool:
    with contextlib.suppress(aiohttp.ClientError):
        async with aiohttp.request("GET", url) as response:
            return response.ok
    return False


class Runner:
    def __init__(self, api: Api, args: argparse.Namespace, controller: Process | None) -> None:
        self._api, self._args, self._controller = api, args, controller
        self._pod_uids: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        self._slots = asyncio.Semaphore(args.jobs)
        self._passed = 0
        self._mutations = itertools.cycle(PLATFORMS.get(args.platform, ()))

    async def run(self, cases: list[Case]) -> int:
        """Print a verdict on each case, and return how many passed."""
        try:
            async with asyncio.TaskGroup() as group:
                operations = self._count_pods(), self._kill_now_and_then(), self._mind_controller()
                background = [group.create_task(operation) for operation in operations]
                await asyncio.gather(*map(self._run_case, cases))
                for task in background:
                    task.cancel()
        except* ChildProcessError as crashes:
            print("FAIL", crashes.exceptions[0])
        return self._passed

    async def _count_pods(self) -> None:
        async for event in self._api.watch(path("v1", "Pod")):
            metadata = event["object"]["metadata"]
            self._pod_uids[metadata["namespace"]][metadata["name"]].add(metadata["uid"])

    async def _kill_now_and_then(self) -> None:
        while self._controller and self._args.kill_every:
            while self._args.ready and not await _answers(self._args.ready):
                await asyncio.sleep(0.3)
            await asyncio.sleep(self._args.kill_every * random.uniform(0.5, 1.5))
            self._controller.restart()

    async def _mind_controller(self) -> None:
        """A crash ends the run at once, or every later case would wait out its timeout."""
        while self._controller:
            if (code := self._controller.poll()) is not None:
                raise ChildProcessError(f"the controller exited by itself, with code {code}")
            await asyncio.sleep(0.5)

    async def _run_case(self, case: Case) -> None:
        async with self._slots:
            namespace = await self._api.new_namespace("case-")
            try:
                if mutation := next(self._mutations, ""):
                    groups = [each["spec"]["group"] for each in case.objects()[0] if "group" in each.get("spec", ())]
                    await restrict(self._api, namespace, mutation, groups)
                workflow = await Trial(self._api, case, namespace, self._controller).run(self._args.timeout)
                problems = await self._judge(case, workflow)
                self._dump(case, workflow, problems)
            except (ApiError, LookupError) as error:
                problems = [str(error)]
            if not self._args.keep:
                await self._api.raw("DELETE", path("v1", "Namespace", name=namespace))
        verdict = f"FAIL {case.name}" if problems else f"ok   {case.name}"
        print(verdict, *problems[:PROBLEMS_SHOWN], sep="\n       ", flush=True)
        self._passed += not problems

    async def _judge(self, case: Case, workflow: Object) -> list[str]:
        problems = differences(case.expectation["want"], outcome(workflow))
        if not workflow.get("status", {}).get("finishedAt"):
            return [f"not finished after {self._args.timeout} s", *problems]
        problems += broken_invariants(workflow, self._pod_uids[workflow["metadata"]["namespace"]])
        if self._args.replay_log:
            problems += await replay_problems(workflow, self._args.replay_log)
        return problems

    def _dump(self, case: Case, workflow: Object, problems: list[str]) -> None:
        if self._args.dump:
            self._args.dump.mkdir(parents=True, exist_ok=True)
            dump = {"outcome": outcome(workflow), "problems": problems, "workflow": workflow}
            (self._args.dump / f"{case.file.stem}.json").write_text(json.dumps(dump, indent=1))
