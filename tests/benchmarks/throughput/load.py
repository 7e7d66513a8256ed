"""Submitting a benchmark's work, and noting when each pod comes and goes."""

import asyncio
import time
from itertools import pairwise

from tests.benchmarks.throughput.kubelet import InstantKubelet
from tests.harness.api import ARGO, Api, Object, path

CLIENTS = 8


class Load:
    def __init__(self, api: Api, namespace: str, kubelet: InstantKubelet | None) -> None:
        self._api, self._namespace, self._kubelet = api, namespace, kubelet
        self.created: dict[str, float] = {}
        self.seconds_until_succeeded = 0.0
        self._ended: dict[str, float] = {}
        self._released: set[str] = set()
        self._failed = ""

    async def run(self, objects: list[Object], pods: int) -> float:
        """Return the seconds from the first submission until everything has succeeded and every pod is released."""
        async with asyncio.TaskGroup() as group:
            following = group.create_task(self._follow_pods())
            await asyncio.sleep(0.3)  # Lets the watch connect before the clock starts.
            start = time.monotonic()
            await asyncio.gather(*(self._submit(objects[client::CLIENTS]) for client in range(CLIENTS)))
            while len(self._ended) < pods:
                if self._failed:
                    raise RuntimeError(f"the pod {self._failed} failed")
                await asyncio.sleep(0.02)
            has_controller = objects[0]["kind"] == "Workflow"
            if has_controller:
                await self._await_workflows()
            self.seconds_until_succeeded = time.monotonic() - start
            while has_controller and len(self._released) < pods:
                await asyncio.sleep(0.02)
            following.cancel()
            return time.monotonic() - start

    def gaps_ms(self) -> list[float]:
        """From each pod's success to the next pod's creation."""
        return [1000 * (self.created[later] - self._ended[earlier]) for earlier, later in pairwise(self.created)]

    async def _follow_pods(self) -> None:
        async with asyncio.TaskGroup() as group:
            async for event in self._api.watch(path("v1", "Pod", self._namespace)):
                pod = event["object"]
                uid = pod["metadata"]["uid"]
                if uid not in self.created:
                    self.created[uid] = time.monotonic()
                    if self._kubelet:
                        group.create_task(self._kubelet.finish(pod))
                if pod["status"]["phase"] == "Succeeded":
                    self._ended.setdefault(uid, time.monotonic())
                elif pod["status"]["phase"] == "Failed":
                    self._failed = pod["metadata"]["name"]
                # Both controllers set this label last, and Tiphys removes its finalizer in the same write.
                if pod["metadata"].get("labels", {}).get("workflows.argoproj.io/completed") == "true":
                    self._released.add(uid)

    async def _submit(self, objects: list[Object]) -> None:
        for obj in objects:
            await self._api.ensure(obj, self._namespace)

    async def _await_workflows(self) -> None:
        unfinished = "?limit=1&labelSelector=workflows.argoproj.io/phase!%3DSucceeded"
        while left := await self._api.items(path(ARGO, "Workflow", self._namespace) + unfinished):
            status = left[0].get("status", {})
            if status.get("phase") in ("Failed", "Error"):
                raise RuntimeError(f"a workflow ended {status['phase']}: {status.get('message')}")
            await asyncio.sleep(0.1)
