"""A soak's workflows: submitting them, waiting for them, and judging what is left."""

import asyncio
import json
import random
import subprocess
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence

from tests.benchmarks.soak.kubelet import Kubelet
from tests.benchmarks.soak.shapes import SEMAPHORE, SEMAPHORE_LIMIT, SHAPES, Shape
from tests.harness.api import ARGO, Api, Object, path
from tests.harness.conformance.outcomes import broken_invariants
from tests.harness.processes import TIPHYS, Controller

COMPLETED = "workflows.argoproj.io/completed"
PROBLEMS_SHOWN = 20
CLIENTS = 16  # So that workflows come faster than they end.


class Trial:
    def __init__(self, api: Api, namespace: str, controllers: Sequence[Controller], seed: int, patience: float):
        """`patience` is the seconds that one wait may take."""
        self.chance, self.patience, self.problems = random.Random(seed), patience, list[str]()
        self.kubelet, self.living = Kubelet(api, namespace, self.chance), list(controllers)
        self.workflows, self.pods = path(ARGO, "Workflow", namespace), path("v1", "Pod", namespace)
        self._api, self._namespace, self._log = api, namespace, controllers[0].log
        self._submitted: dict[str, Shape] = {}

    async def run(self, script: Callable[[], Awaitable[None]]) -> Object:
        began = time.monotonic()
        await self._api.ensure(SEMAPHORE, self._namespace)
        async with asyncio.TaskGroup() as tasks:
            kubelet = tasks.create_task(self.kubelet.run())
            try:
                await script()
                await self.settle()
            except TimeoutError:
                self.problems.append(f"it was stuck for {self.patience} s")
            except ChildProcessError as error:
                self.problems.append(str(error))
            kubelet.cancel()
        return await self._report(self.problems) | {"seconds": round(time.monotonic() - began)}

    async def submit(self, count: int) -> None:
        workflows = []
        for number in range(len(self._submitted), len(self._submitted) + count):
            kind = list(SHAPES)[number % len(SHAPES)]
            self._submitted[name := f"{kind}-{number}"] = SHAPES[kind]
            workflows.append(SHAPES[kind].workflow(name, self.chance.random() < 0.75))

        async def client(first: int) -> None:
            for workflow in workflows[first::CLIENTS]:
                await self._api.ensure(workflow, self._namespace)

        await asyncio.gather(*map(client, range(CLIENTS)))

    def pods_due(self) -> int:
        return sum(len(shape.pods) for shape in self._submitted.values())

    async def until_pods(self, count: int) -> None:
        async with asyncio.timeout(self.patience):
            while len(self.kubelet.uids) < count:
                await self.pause(0.005)

    async def pause(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
        for controller in self.living:
            if (code := controller.process.poll()) is not None:
                raise ChildProcessError(f"a controller exited by itself, with code {code}")

    async def unfinished(self, url: str, limit: int = 0) -> list[Object]:
        return await self._api.items(f"{url}?labelSelector={COMPLETED}!%3Dtrue&limit={limit}")

    async def settle(self) -> None:
        async with asyncio.timeout(self.patience):
            while await self.unfinished(self.workflows, 1) or await self.unfinished(self.pods, 1):
                await self.pause(0.3)

    async def _report(self, problems: list[str]) -> Object:
        workflows, uids = await self._api.items(self.workflows), self.kubelet.uids
        held = [pod["metadata"]["name"] for pod in await self._api.items(self.pods) if "finalizers" in pod["metadata"]]
        wrong = [found for workflow in workflows if (found := list(self._faults_of(workflow)))]
        twice = [node for node in uids if len(uids[node]) > 1]
        due = {name + node for name, shape in self._submitted.items() for node in shape.pods}
        verdict = await asyncio.to_thread(self._verify)
        problems += [f"the pod of {node} was created twice" for node in twice]
        problems += [line for found in wrong for line in found]
        problems += [f"{node} had {'no' if node in due else 'a'} pod" for node in sorted(due ^ uids.keys())]
        problems += [f"pod {name} keeps a finalizer" for name in held]
        problems += [f"verify: {problem}" for problem in verdict["problems"]]
        if not len(self._submitted) == len(workflows) <= verdict["redecided"]:
            problems.append(f"{len(workflows)} workflows are left, and {verdict['redecided']} were decided again")
        if self.kubelet.most_guarded > SEMAPHORE_LIMIT:
            problems.append(f"{self.kubelet.most_guarded} pods held a semaphore of {SEMAPHORE_LIMIT}")
        return {
            "workflows": len(workflows),
            "phases": Counter(workflow.get("status", {}).get("phase", "") for workflow in workflows),
            "pods": sum(map(len, uids.values())),
            "wrong_outcomes": len(wrong),
            "pods_created_twice": len(twice),
            "finalizers_left": len(held),
            "most_under_semaphore": self.kubelet.most_guarded,
            "events": verdict["events"],
            "redecided": verdict["redecided"],
            "problems": problems[:PROBLEMS_SHOWN],
        }

    def _faults_of(self, workflow: Object) -> Iterator[str]:
        name, status = workflow["metadata"]["name"], workflow.setdefault("status", {})
        shape, nodes = self._submitted[name], status.get("nodes", {}).values()
        pods = {node["name"].removeprefix(name): node["phase"] for node in nodes if node["type"] == "Pod"}
        if (status.get("phase"), pods) != (shape.phase, shape.pods):
            yield f"{name}: want {shape.phase} with {shape.pods}, got {status.get('phase')} with {pods}"
        yield from (f"{name}: {line}" for line in broken_invariants(workflow, {}))

    def _verify(self) -> Object:
        command = [TIPHYS, "verify", "--redecide", "-o", "json", "--log", self._log]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)
