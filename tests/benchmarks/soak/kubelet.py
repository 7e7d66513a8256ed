"""A stand-in for a kubelet that runs `test A = B`, and is the witness to every pod."""

import asyncio
import random
import time
from collections import defaultdict
from datetime import UTC, datetime

from tests.benchmarks.soak.shapes import GUARDED_LABEL
from tests.harness.api import Api, ApiError, Object, path
from tiphys.controller.kube.shard_key import SHARD_LABEL

LONGEST_SECONDS = 0.4


class Kubelet:
    def __init__(self, api: Api, namespace: str, chance: random.Random) -> None:
        self.uids: dict[str, set[str]] = defaultdict(set)  # By the name of the pod's node.
        self.most_guarded = 0  # The most pods that were under the semaphore at once.
        self.most_workflows = 0  # The most that had a pod running at once.
        self.releases: dict[str, float] = {}  # When each pod was first seen without its finalizer, by UID.
        self.acts: list[tuple[str, float]] = []  # The shard of each pod that was made or released, and when.
        self._running: dict[str, str] = {}  # The pods' workflows.
        self._api, self._url, self._chance = api, path("v1", "Pod", namespace), chance
        self._guarded: set[str] = set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as runs:
            async for event in self._api.watch(self._url):
                metadata = (pod := event["object"])["metadata"]
                uid, known = metadata["uid"], self.uids[metadata["annotations"]["workflows.argoproj.io/node-name"]]
                if uid not in known:
                    known.add(uid)
                    self._note_act(metadata)
                    runs.create_task(self._run(pod))
                self._count(pod)
                if GUARDED_LABEL in metadata["labels"]:
                    (self._guarded.discard if pod["status"]["phase"] == "Succeeded" else self._guarded.add)(uid)
                    self.most_guarded = max(self.most_guarded, len(self._guarded))

    def _count(self, pod: Object) -> None:
        metadata = pod["metadata"]
        if pod["status"]["phase"] == "Pending":
            self._running[metadata["uid"]] = metadata["labels"]["workflows.argoproj.io/workflow"]
            self.most_workflows = max(self.most_workflows, len(set(self._running.values())))
        else:
            self._running.pop(metadata["uid"], None)
        if "finalizers" not in metadata and metadata["uid"] not in self.releases:
            self.releases[metadata["uid"]] = time.monotonic()
            self._note_act(metadata)

    def _note_act(self, metadata: Object) -> None:
        self.acts.append((metadata["labels"].get(SHARD_LABEL, ""), time.monotonic()))

    async def _run(self, pod: Object) -> None:
        (container,) = pod["spec"]["containers"]
        _, left, _, right = container["command"]
        await asyncio.sleep(self._chance.uniform(0, LONGEST_SECONDS))
        status = _ended(container, exit_code=int(left != right))
        try:
            await self._api.raw("PATCH", f"{self._url}/{pod['metadata']['name']}/status", {"status": status})
        except ApiError as error:
            if error.status != 404:  # A pod that was deleted too soon shows in its workflow's outcome.
                raise


def _ended(container: Object, exit_code: int) -> Object:
    now, reason = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"), "Error" if exit_code else "Completed"
    state = {"terminated": {"exitCode": exit_code, "reason": reason, "startedAt": now, "finishedAt": now}}
    status = {"name": container["name"], "image": container["image"], "imageID": "", "ready": False, "restartCount": 0}
    phase = "Failed" if exit_code else "Succeeded"
    return {"phase": phase, "startTime": now, "containerStatuses": [status | {"state": state}]}
