"""Running a case under one controller, and collecting its Workflow, its pods and what their processes saw."""

import asyncio
import contextlib
import hashlib
import json
import time
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from tests.harness.api import ARGO, Api, ApiError, Object, path
from tests.harness.differential.generator.workflows import LIBRARY

PREFIX = "workflows.argoproj.io/"
_IDLE_SECONDS = 12  # With nothing to wait for, a controller that is silent for this long hangs.
_BUSY_SECONDS = 90
_MAX_PODS = 150


@dataclass
class Run:
    workflow: Object = field(default_factory=dict)
    pods: dict[str, Object] = field(default_factory=dict)  # As they were created, by their nodes' names.
    logs: dict[str, str] = field(default_factory=dict)  # Of each `main` container, likewise.


@dataclass
class Progress:
    """A run that is under way."""

    run: Run = field(default_factory=Run)
    latest_pods: dict[str, Object] = field(default_factory=dict)  # By their names.
    changed_at: float = field(default_factory=time.monotonic)
    is_over: bool = False

    def phase_of(self, pod: Object) -> str:
        nodes = self.run.workflow.get("status", {}).get("nodes", {})
        return nodes.get(pod["metadata"]["annotations"][PREFIX + "node-id"], {}).get("phase", "")

    @property
    def has_finished(self) -> bool:
        return bool(self.run.workflow.get("status", {}).get("finishedAt"))

    @property
    def hangs(self) -> bool:
        pods = self.latest_pods.values()
        is_busy = any(_is_working(pod) for pod in pods) or not self.run.workflow.get("status")
        return (
            time.monotonic() - self.changed_at > (_BUSY_SECONDS if is_busy else _IDLE_SECONDS) or len(pods) > _MAX_PODS
        )


def key_of(case: Object) -> str:
    return hashlib.sha256(json.dumps(case).encode()).hexdigest()[:24]


def variables_of(container: Object) -> dict[str, str]:
    return {each["name"]: each.get("value", "") for each in container.get("env", ())}


def main_of(pod: Object) -> Object:
    return next((each for each in pod["spec"]["containers"] if each["name"] == "main"), {})


def _is_working(pod: Object) -> bool:
    is_daemon = variables_of(main_of(pod)).get("ROLE", "").endswith("daemon")
    return pod["status"]["phase"] == "Pending" or (pod["status"]["phase"] == "Running" and not is_daemon)


class Side:
    """The namespace of one controller. With no `kubelet` to stand in, pods really run."""

    def __init__(self, api: Api, namespace: str, kubelet: type | None) -> None:
        self._api, self._namespace = api, namespace
        self._kubelet = kubelet(api) if kubelet else None
        self._runs = Counter[str]()  # Of each case.
        self._running: dict[str, Progress] = {}

    @contextlib.asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(self._watch_workflows()), group.create_task(self._watch_pods(group))]
            yield
            for task in tasks:
                task.cancel()

    async def run(self, case: Object) -> Run:
        """The first run of a case has the same name on both sides, since values may depend on the name."""
        key = key_of(case)
        name = f"w{key[:10]}{self._runs[key]:02}"
        self._runs[key] += 1
        specs = json.loads(json.dumps(case).replace(LIBRARY, name))
        progress = self._running[name] = Progress()
        try:
            if "library" in specs:
                await self._create("WorkflowTemplate", name, specs["library"])
                await asyncio.sleep(1)  # A controller may read it from a cache.
            await self._create("Workflow", name, specs["workflow"])
            while not (progress.has_finished or progress.hangs):
                await asyncio.sleep(0.2)
            await asyncio.sleep(0.3)  # For the pods' watch to catch up.
        finally:
            progress.is_over = True
            del self._running[name]
        if not self._kubelet:
            await self._read_logs(progress)
        # Deleting is most of the API server's work, and a pod that never really ran takes up nothing.
        if not (self._kubelet and progress.has_finished):
            await self._api.raw("DELETE", path(ARGO, "Workflow", self._namespace, name))
        return progress.run

    async def _create(self, kind: str, name: str, spec: Object) -> None:
        await self._api.ensure(
            {"apiVersion": ARGO, "kind": kind, "metadata": {"name": name}, "spec": spec}, self._namespace
        )

    async def _read_logs(self, progress: Progress) -> None:
        for node, pod in progress.run.pods.items():
            url = path("v1", "Pod", self._namespace, pod["metadata"]["name"])
            with contextlib.suppress(ApiError):  # Its container never started.
                progress.run.logs[node] = (await self._api.raw("GET", f"{url}/log?container=main")).decode()

    async def _watch_workflows(self) -> None:
        async for event in self._api.watch(path(ARGO, "Workflow", self._namespace)):
            workflow = event["object"]
            if (progress := self._running.get(workflow["metadata"]["name"])) and not progress.has_finished:
                if workflow.get("status") != progress.run.workflow.get("status"):
                    progress.changed_at = time.monotonic()
                progress.run.workflow = workflow

    async def _watch_pods(self, group: asyncio.TaskGroup) -> None:
        async for event in self._api.watch(path("v1", "Pod", self._namespace)):
            pod = event["object"]
            metadata = pod["metadata"]
            if not (progress := self._running.get(metadata["labels"].get(PREFIX + "workflow"))):
                continue
            progress.changed_at = time.monotonic()
            progress.latest_pods[metadata["name"]] = pod
            if event["type"] == "DELETED":
                del progress.latest_pods[metadata["name"]]
            elif event["type"] == "ADDED":
                progress.run.pods[metadata["annotations"][PREFIX + "node-name"]] = pod
                if self._kubelet:
                    group.create_task(self._kubelet.run(pod, progress))
