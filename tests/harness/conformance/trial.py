"""Taking one case from an empty namespace to a finished Workflow."""

import asyncio
import time

from tests.harness import s3
from tests.harness.api import ARGO, Api, Object, path
from tests.harness.conformance.cases import Case
from tests.harness.processes import Process


class Trial:
    def __init__(self, api: Api, case: Case, namespace: str, controller: Process | None) -> None:
        self._api, self._case, self._namespace, self._controller = api, case, namespace, controller
        self._needed, self._workflow = case.objects()
        self._url = path(ARGO, "Workflow", namespace, self._workflow["metadata"]["name"])

    async def run(self, timeout: float) -> Object:
        """Return the Workflow once it has finished, or as it is when time runs out."""
        await self._provide_storage()
        await self._submit()
        actions = list(self._case.expectation.get("actions", []))
        deadline = time.monotonic() + timeout
        while True:
            workflow = await self._api.call("GET", self._url)
            if workflow.get("status", {}).get("finishedAt") or time.monotonic() > deadline:
                return workflow
            # Their times count from its start, which a controller that is down puts off.
            if actions and workflow.get("status") and await self._act_if_due(actions[0]):
                del actions[0]
            await asyncio.sleep(0.4)

    async def _provide_storage(self) -> None:
        if self._case.expectation.get("s3"):
            keys = {"accesskey": s3.ACCESS_KEY, "secretkey": s3.SECRET_KEY}
            await self._create("Secret", "my-minio-cred", stringData=keys)
        for number in range(self._case.expectation.get("volumes", 0)):
            name = f"{self._namespace}-{number}"
            spec = {
                "capacity": {"storage": "1Ti"},
                "accessModes": ["ReadWriteOnce", "ReadWriteMany"],
                "hostPath": {"path": f"/var/lib/volumes/{name}", "type": "DirectoryOrCreate"},
            }
            await self._create("PersistentVolume", name, spec=spec)

    async def _create(self, kind: str, name: str, **fields: Object) -> None:
        await self._api.ensure(
            {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}, self._namespace
        )

    async def _submit(self) -> None:
        for needed in self._needed:
            await self._api.ensure(needed, self._namespace)
            if needed["kind"] == "CustomResourceDefinition":
                await asyncio.sleep(1)  # The API server takes a moment to serve a new kind.
        if self._needed:
            await asyncio.sleep(0.5)  # A controller may read them from a cache.
        await self._api.ensure(self._workflow, self._namespace)

    async def _act_if_due(self, action: Object) -> bool:
        pod = None
        if "whenRunning" in action and not (pod := await self._running_pod(action["whenRunning"])):
            return False
        await asyncio.sleep(action.get("after", 0))
        await self._act(action, pod)
        return True

    async def _running_pod(self, node_name: str) -> str | None:
        for pod in await self._api.items(path("v1", "Pod", self._namespace)):
            node = pod["metadata"].get("annotations", {}).get("workflows.argoproj.io/node-name")
            if node == node_name and pod["status"]["phase"] == "Running":
                return pod["metadata"]["name"]
        return None

    async def _act(self, action: Object, pod: str | None) -> None:
        match action:
            case {"deletePod": grace} if pod:
                await self._api.raw("DELETE", path("v1", "Pod", self._namespace, pod), {"gracePeriodSeconds": grace})
            case {"patchSpec": spec}:
                await self._api.raw("PATCH", self._url, {"spec": spec})
            case {"patch": obj}:
                url = path(obj["apiVersion"], obj["kind"], self._namespace, obj["metadata"]["name"])
                await self._api.raw("PATCH", url, obj)
            case {"restartController": True} if self._controller:
                self._controller.restart()
            case _:
                raise LookupError(f"cannot do {action}: deletePod needs whenRunning, restartController --controller")
