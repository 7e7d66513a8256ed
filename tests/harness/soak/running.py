"""Submitting a soak's workflows in rounds, killing the controller in each, and judging what is left."""

import asyncio
import json
import random
import subprocess
import time
from collections import Counter
from collections.abc import Iterator

from tests.harness.api import ARGO, Api, Object, path
from tests.harness.conformance.outcomes import broken_invariants
from tests.harness.processes import TIPHYS, Controller
from tests.harness.soak.kubelet import Kubelet
from tests.harness.soak.shapes import SEMAPHORE, SEMAPHORE_LIMIT, SHAPES, Shape

COMPLETED = "workflows.argoproj.io/completed"
PROBLEMS_SHOWN = 20


async def soak(
    api: Api, namespace: str, controller: Controller, workflows: int, kills: int, seed: int, patience: float
) -> Object:
    """`patience` is the seconds that one round, or the end, may take."""
    return await _Soak(api, namespace, controller, random.Random(seed), patience).run(workflows, kills)


class _Soak:
    def __init__(self, api: Api, namespace: str, controller: Controller, chance: random.Random, patience: float):
        self._api, self._namespace, self._controller = api, namespace, controller
        self._chance, self._patience, self._kubelet = chance, patience, Kubelet(api, namespace, chance)
        self._workflows, self._pods = path(ARGO, "Workflow", namespace), path("v1", "Pod", namespace)
        self._submitted: dict[str, Shape] = {}
        self._unfinished_at_kills: list[int] = []

    async def run(self, workflows: int, kills: int) -> Object:
        began, problems = time.monotonic(), []
        await self._api.ensure(SEMAPHORE, self._namespace)
        self._controller.start()
        async with asyncio.TaskGroup() as tasks:
            kubelet = tasks.create_task(self._kubelet.run())
            try:
                for number in range(rounds := kills or 1):
                    await self._round(
                        range(workflows * number // rounds, workflows * (number + 1) // rounds), kills > 0
                    )
                await self._settle()
            except TimeoutError:
                problems.append(f"it was stuck for {self._patience} s")
            except ChildProcessError as error:
                problems.append(str(error))
            kubelet.cancel()
        return await self._report(problems) | {"seconds": round(time.monotonic() - began)}

    async def _round(self, numbers: range, kill: bool) -> None:
        """The kill comes just after a pod that only the present process can have made, so it is at work."""
        earlier = self._pods_due()
        for number in numbers:
            kind = list(SHAPES)[number % len(SHAPES)]
            self._submitted[name := f"{kind}-{number}"] = SHAPES[kind]
            await self._api.ensure(SHAPES[kind].workflow(name, self._chance.random() < 0.75), self._namespace)
        if kill:
            mark = self._chance.randint(earlier + 1, self._pods_due() - 1)
            async with asyncio.timeout(self._patience):
                while len(self._kubelet.uids) < mark:
                    await self._pause(0.005)
            await self._pause(self._chance.uniform(0, 0.05))
            self._controller.restart()
            self._unfinished_at_kills.append(len(await self._unfinished(self._workflows)))

    def _pods_due(self) -> int:
        return sum(len(shape.pods) for shape in self._submitted.values())

    async def _pause(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
        if (code := self._controller.process.poll()) is not None:
            raise ChildProcessError(f"the controller exited by itself, with code {code}")

    async def _unfinished(self, url: str) -> list[Object]:
        return await self._api.items(f"{url}?labelSelector={COMPLETED}!%3Dtrue")

    async def _settle(self) -> None:
        async with asyncio.timeout(self._patience):
            while await self._unfinished(self._workflows) or await self._unfinished(self._pods):
                await self._pause(0.3)

    async def _report(self, problems: list[str]) -> Object:
        workflows, uids = await self._api.items(self._workflows), self._kubelet.uids
        held = [pod["metadata"]["name"] for pod in await self._api.items(self._pods) if "finalizers" in pod["metadata"]]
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
        if self._kubelet.most_guarded > SEMAPHORE_LIMIT:
            problems.append(f"{self._kubelet.most_guarded} pods held a semaphore of {SEMAPHORE_LIMIT}")
        return {
            "workflows": len(workflows),
            "phases": Counter(workflow.get("status", {}).get("phase", "") for workflow in workflows),
            "pods": sum(map(len, uids.values())),
            "kills": self._controller.process.restarts,
            "fewest_unfinished_at_a_kill": min(self._unfinished_at_kills, default=None),
            "wrong_outcomes": len(wrong),
            "pods_created_twice": len(twice),
            "finalizers_left": len(held),
            "most_under_semaphore": self._kubelet.most_guarded,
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
        command = [TIPHYS, "verify", "--redecide", "-o", "json", "--log", self._controller.log]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)
