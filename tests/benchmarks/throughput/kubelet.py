"""A stand-in for a kubelet whose pods take no time, so that the controller is what is measured."""

import asyncio
from datetime import UTC, datetime

from tests.harness.api import ARGO, Api, Object, path

PREFIX = "workflows.argoproj.io/"


class InstantKubelet:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._slots = asyncio.Semaphore(16)

    async def finish(self, pod: Object) -> None:
        metadata = pod["metadata"]
        async with self._slots:
            if any("argoexec" in container["image"] for container in pod["spec"]["containers"]):
                await self._report_as_argoexec(metadata)
            url = path("v1", "Pod", metadata["namespace"], metadata["name"])
            await self._api.raw("PATCH", f"{url}/status", {"status": _succeeded(pod["spec"])})

    async def _report_as_argoexec(self, pod: Object) -> None:
        """Argo's sidecar makes these two writes for every pod, and its controller waits for them."""
        name, completed = pod["annotations"][PREFIX + "node-id"], PREFIX + "report-outputs-completed"
        labels = {PREFIX + "workflow": pod["labels"][PREFIX + "workflow"], completed: "false"}
        metadata = {"name": name, "labels": labels, "ownerReferences": pod["ownerReferences"]}
        result = {"apiVersion": ARGO, "kind": "WorkflowTaskResult", "metadata": metadata}
        await self._api.ensure(result, pod["namespace"])
        url = path(ARGO, "WorkflowTaskResult", pod["namespace"], name)
        await self._api.raw("PATCH", url, {"metadata": {"labels": {completed: "true"}}})


def _succeeded(spec: Object) -> Object:
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    state = {"terminated": {"exitCode": 0, "reason": "Completed", "startedAt": now, "finishedAt": now}}
    ended = {"state": state, "ready": False, "restartCount": 0, "imageID": ""}

    def statuses(key: str) -> list[Object]:
        return [{"name": container["name"], "image": container["image"], **ended} for container in spec.get(key, [])]

    return {
        "phase": "Succeeded",
        "startTime": now,
        "containerStatuses": statuses("containers"),
        "initContainerStatuses": statuses("initContainers"),
    }
