"""A soak of replicas: one is killed, one is paused past its Lease, PostgreSQL crashes, and one leaves."""

import asyncio
import os
import signal
import time
from collections import defaultdict

from tests.benchmarks.soak.trial import Trial
from tests.harness.api import ARGO, Object, path
from tests.harness.fleet import Fleet
from tests.harness.processes import Controller
from tiphys.controller.kube.shard_key import LEADER_SHARD, SHARD_LABEL

OUTAGE_SECONDS = 3
LANDING_SECONDS = 5
_TICKER = {
    "apiVersion": ARGO,
    "kind": "CronWorkflow",
    "metadata": {"name": "tick"},
    "spec": {
        "schedules": ["@every 2s"],
        "successfulJobsHistoryLimit": 0,  # Only a run that has been deleted can be created twice.
        "workflowSpec": {"entrypoint": "main", "templates": [{"name": "main", "suspend": {"duration": "0"}}]},
    },
}


async def measure(fleet: Fleet, namespace: str, workflows: int, seed: int, patience: float) -> Object:
    """With no faults: the CPU that each replica uses from the first submission to the last release."""
    trial, used = Trial(fleet.api, namespace, fleet.replicas, seed, patience), list[float]()

    async def script() -> None:
        fleet.start()
        await fleet.ready(patience)
        before = fleet.cpu_seconds()
        await trial.submit(workflows)
        await trial.settle()
        used.extend(fleet.cpu_seconds(since=before))

    return await trial.run(script) | {"cpu_seconds": used}


async def strike(fleet: Fleet, namespace: str, workflows: int, seed: int, patience: float) -> Object:
    return await _Strikes(fleet, namespace, workflows, seed, patience).run()


class _Strikes:
    def __init__(self, fleet: Fleet, namespace: str, workflows: int, seed: int, patience: float) -> None:
        self._fleet, self._api, self._namespace, self._workflows = fleet, fleet.api, namespace, workflows
        self._trial = Trial(fleet.api, namespace, fleet.replicas, seed, patience)
        self._limit = max(workflows // 40, 4)  # Low enough to be reached.
        self._runs: dict[str, set[str]] = defaultdict(set)
        self._found: Object = {"unfinished_at_faults": []}

    async def run(self) -> Object:
        label = {"workflows.argoproj.io/parallelism-limit": str(self._limit)}
        await self._api.raw("PATCH", path("v1", "Namespace", name=self._namespace), {"metadata": {"labels": label}})
        self._fleet.start()
        await self._fleet.balanced(self._trial.patience)
        ticking = await self._api.new_namespace("soak-cron-")
        await self._api.ensure(_TICKER, ticking)
        async with asyncio.TaskGroup() as tasks:
            witness = tasks.create_task(self._watch_runs(ticking))
            report = await self._trial.run(self._script)
            witness.cancel()
        await self._api.raw("DELETE", path("v1", "Namespace", name=ticking))
        most, problems = self._trial.kubelet.most_workflows, report["problems"]
        problems += [f"the cron run {name} was created twice" for name, uids in self._runs.items() if len(uids) > 1]
        if most > self._limit:
            problems.append(f"{most} workflows ran at once under a limit of {self._limit}")
        return report | self._found | {"limit": self._limit, "most_at_once": most, "cron_runs": len(self._runs)}

    async def _watch_runs(self, namespace: str) -> None:
        async for event in self._api.watch(path(ARGO, "Workflow", namespace)):
            self._runs[event["object"]["metadata"]["name"]].add(event["object"]["metadata"]["uid"])

    async def _script(self) -> None:
        trial, faults = self._trial, (self._kill, self._pause, self._crash_database, self._leave)
        for number, fault in enumerate(faults):
            leader, earlier = await self._fleet.balanced(trial.patience), trial.pods_due()
            await trial.submit(self._workflows * (number + 1) // len(faults) - self._workflows * number // len(faults))
            await trial.until_pods((2 * earlier + trial.pods_due()) // 3)
            await fault(leader)
            await self._until_cron_runs()

    async def _note_the_unfinished(self) -> None:
        self._found["unfinished_at_faults"].append(len(await self._trial.unfinished(self._trial.workflows)))

    async def _until_cron_runs(self) -> None:
        before = len(self._runs)
        async with asyncio.timeout(self._trial.patience):
            while len(self._runs) == before:
                await self._trial.pause(0.1)

    async def _kill(self, leader: Controller) -> None:
        self._trial.living.remove(leader)
        self._found["seconds_after_the_kill"] = await self._until_taken_over(leader, signal.SIGKILL)
        leader.restart()
        self._trial.living.append(leader)

    async def _pause(self, leader: Controller) -> None:
        self._found["seconds_after_the_pause"] = await self._until_taken_over(leader, signal.SIGSTOP)
        await self._trial.pause(2)  # By when some of what it was about to do has been done, and cleared away.
        self._trial.living.remove(leader)
        os.kill(leader.process.pid, signal.SIGCONT)
        async with asyncio.timeout(self._trial.patience):
            while (code := leader.process.poll()) is None:
                await self._trial.pause(0.1)
        if code != 1:
            self._trial.problems.append(f"the paused replica exited with code {code}")
        leader.restart()
        self._trial.living.append(leader)

    async def _until_taken_over(self, replica: Controller, how: signal.Signals) -> Object:
        """Seconds until each shard in which it held pods has made or released one, and until all are released."""
        trial, shards = self._trial, (await self._fleet.holdings())[replica]
        os.kill(replica.process.pid, how)
        struck = time.monotonic()
        await self._note_the_unfinished()
        pods = [pod["metadata"] for pod in await trial.unfinished(trial.pods)]
        held = {pod["uid"]: shard for pod in pods if (shard := int(pod["labels"][SHARD_LABEL])) in shards}
        async with asyncio.timeout(trial.patience):
            while not (held.keys() <= trial.kubelet.releases.keys() and await self._is_led_by_other_than(replica)):
                await trial.pause(0.3)
        # What it had sent may still land, or be seen, for a moment.
        acts = [(shard, when - struck) for shard, when in trial.kubelet.acts if when > struck + LANDING_SECONDS]
        resumed = (min((after for each, after in acts if each == str(shard)), default=0) for shard in held.values())
        released = (trial.kubelet.releases[uid] - struck for uid in held)
        return {"resumed": round(max(resumed, default=0), 1), "all_released": round(max(released, default=0), 1)}

    async def _is_led_by_other_than(self, replica: Controller) -> bool:
        return any(
            LEADER_SHARD in shards for each, shards in (await self._fleet.holdings()).items() if each is not replica
        )

    async def _crash_database(self, _: Controller) -> None:
        await asyncio.to_thread(self._fleet.server.stop, immediate=True)
        await self._note_the_unfinished()
        await self._trial.pause(OUTAGE_SECONDS)
        await asyncio.to_thread(self._fleet.server.start)

    async def _leave(self, leader: Controller) -> None:
        self._trial.living.remove(leader)
        await self._note_the_unfinished()
        if code := await asyncio.to_thread(leader.terminate):
            self._trial.problems.append(f"the replica that was told to leave exited with code {code}")
        await self._fleet.balanced(self._trial.patience)
