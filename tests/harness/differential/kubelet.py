"""A stand-in for the kubelet, for `stand-ins/probe` and for both controllers' helper containers."""

import asyncio
import contextlib
import json
from collections.abc import Callable
from datetime import UTC, datetime

from tests.harness.api import ARGO, Api, ApiError, Object, path
from tests.harness.differential.runs import PREFIX, Progress, main_of, variables_of
from tiphys.controller.executor.report import Record, report_of

_OUTPUT_PATH = "/tmp/out/text"


class StandInKubelet:
    def __init__(self, api: Api) -> None:
        self._api = api

    async def run(self, pod: Object, progress: Progress) -> None:
        with contextlib.suppress(ApiError):  # The pod was deleted.
            await self._run(pod, progress)

    async def _run(self, pod: Object, progress: Progress) -> None:
        first = next((each for each in pod["spec"].get("initContainers", ()) if _exit_code(each)), None)
        if first:
            await self._set_status(pod, _failed_to_initialize(pod, first))
            return
        role = variables_of(main_of(pod)).get("ROLE", "")
        if role:
            await self._set_status(pod, _running(pod))
            await _until(progress, lambda: progress.phase_of(pod) not in ("", "Pending"))
        if role == "daemon":
            return  # Tiphys deletes a pod that is on no node, and Argo does not wait for it to stop.
        if role == "mortal-daemon":
            await _until(progress, lambda: any(map(_is_stopping_daemons, progress.latest_pods.values())))
            await asyncio.sleep(1.5)
        elif role == "daemon-stopper":
            daemons = [each for each in progress.run.pods.values() if "mortal-daemon" in str(main_of(each))]
            await _until(progress, lambda: all(progress.phase_of(each) != "Running" for each in daemons))
        if role:
            await asyncio.sleep(2)  # For the controller to act on what it has just shown.
        if not progress.is_over:
            await self._end(pod)

    async def _end(self, pod: Object) -> None:
        messages = {}
        if template := _argo_template(pod):
            await self._report_as_argoexec(pod, template)
        else:
            messages["wait"] = _tiphys_report(pod)
        codes = {each["name"]: _exit_code(each) for each in pod["spec"]["containers"]}
        status = {
            "phase": "Failed" if any(codes.values()) else "Succeeded",
            "initContainerStatuses": [_ended(each, 0) for each in pod["spec"].get("initContainers", ())],
            "containerStatuses": [
                _ended(each, codes[each["name"]], messages.get(each["name"], "")) for each in pod["spec"]["containers"]
            ],
        }
        await self._set_status(pod, status)

    async def _report_as_argoexec(self, pod: Object, template: Object) -> None:
        metadata, variables = pod["metadata"], variables_of(main_of(pod))
        outputs = template.get("outputs", {})
        for parameter in outputs.get("parameters", ()):
            parameter["value"] = variables.get("WRITE", "")
        for artifact in outputs.get("artifacts", ()):
            artifact["s3"] = {"key": f"{template['archiveLocation']['s3']['key']}/{artifact['name']}.tgz"}
        if variables["ARGO_INCLUDE_SCRIPT_OUTPUT"] == "true":
            outputs["result"] = variables.get("PRINT", "")
        labels = {PREFIX + "workflow": metadata["labels"][PREFIX + "workflow"]}
        labels[PREFIX + "report-outputs-completed"] = "true"
        name = metadata["annotations"][PREFIX + "node-id"]
        own = {"name": name, "labels": labels, "ownerReferences": metadata["ownerReferences"]}
        result = {"apiVersion": ARGO, "kind": "WorkflowTaskResult", "metadata": own, "outputs": outputs}
        await self._api.ensure(result, metadata["namespace"])
        await asyncio.sleep(0.5)  # As with a real pod, the controller should see the result first.

    async def _set_status(self, pod: Object, status: Object) -> None:
        url = path("v1", "Pod", pod["metadata"]["namespace"], pod["metadata"]["name"])
        await self._api.raw("PATCH", f"{url}/status", {"status": status | {"startTime": _now()}})


async def _until(progress: Progress, holds: Callable[[], bool]) -> None:
    while not (progress.is_over or holds()):
        await asyncio.sleep(0.1)


def _is_stopping_daemons(pod: Object) -> bool:
    return variables_of(main_of(pod)).get("ROLE") == "daemon-stopper" and pod["status"]["phase"] == "Running"


def _argo_template(pod: Object) -> Object | None:
    for container in pod["spec"].get("initContainers", ()):
        if "argoexec" in container["image"]:
            return json.loads(variables_of(container)["ARGO_TEMPLATE"])
    return None


def _tiphys_report(pod: Object) -> str:
    variables = variables_of(main_of(pod))
    records: list[Record] = [("file", _OUTPUT_PATH, variables.get("WRITE", "") + "\n"), ("saved", "art")]
    if variables["ARGO_INCLUDE_SCRIPT_OUTPUT"] == "true":
        records.append(("stdout", variables.get("PRINT", "") + "\n"))
    return report_of(records)


def _exit_code(container: Object) -> int:
    """An `EXIT` that is no number means that a variable was not substituted, and a shell then exits with 2."""
    code = variables_of(container).get("EXIT", "0")
    return int(code) if code.isdigit() else 2


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _status(container: Object, state: Object) -> Object:
    return {
        "name": container["name"],
        "image": container["image"],
        "imageID": "",
        "restartCount": 0,
        "ready": "running" in state,
        "state": state,
    }


def _ended(container: Object, code: int, message: str = "") -> Object:
    ending = {"exitCode": code, "reason": "Error" if code else "Completed", "message": message}
    return _status(container, {"terminated": ending | {"startedAt": _now(), "finishedAt": _now()}})


def _running(pod: Object) -> Object:
    return {
        "phase": "Running",
        "podIP": "10.88.0.2",
        "initContainerStatuses": [_ended(each, 0) for each in pod["spec"].get("initContainers", ())],
        "containerStatuses": [_status(each, {"running": {"startedAt": _now()}}) for each in pod["spec"]["containers"]],
    }


def _failed_to_initialize(pod: Object, failed: Object) -> Object:
    waiting = {"waiting": {"reason": "PodInitializing"}}
    return {
        "phase": "Failed",
        "initContainerStatuses": [
            _ended(each, _exit_code(failed) if each is failed else 0) for each in pod["spec"]["initContainers"]
        ],
        "containerStatuses": [_status(each, waiting) for each in pod["spec"]["containers"]],
    }
