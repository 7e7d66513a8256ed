"""Telling whether an Argo controller is at work in a namespace, wherever it runs and even if it is idle.

The probe is a Workflow that has finished, and whose `ttlStrategy` has run out. Argo deletes such a Workflow at once. It
does not run it, archive it or count it for `retentionPolicy`, and Argo Server does not list it.
"""

import contextlib

import anyio
import msgspec

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import decode_identity, root_of, workflow_path
from tiphys.controller.kube.pod_spec.manifest import DELETE_AT_ANNOTATION
from tiphys.controller.model import names
from tiphys.controller.model.times import SECOND
from tiphys.controller.service.workers.pool import wall_clock

ANSWER_SECONDS = 3.0
POLL_SECONDS = 0.25
NAME_PREFIX = "tiphys-argo-check-"

_LEFTOVER_SECONDS = 60  # After this Tiphys deletes it, in case the process that made it has died.


class _Resource(msgspec.Struct):
    name: str


class _Resources(msgspec.Struct):
    resources: list[_Resource] = []


async def argo_could_run(api: Api) -> bool:
    """It does not start without its CRDs, of which Tiphys does not install this one. Raises `ApiError`."""
    served = msgspec.json.decode(await api.find(root_of(names.API_VERSION)) or b"{}", type=_Resources)
    return _Resource("workflowtasksets") in served.resources


async def argo_answers(api: Api, namespace: str, instance: str, seconds: float | None = None) -> bool:
    """Raises `ApiError`."""
    made = decode_identity(await api.call("POST", workflow_path(namespace), _manifest(instance)))
    path = workflow_path(namespace, made.name)
    deadline = anyio.current_time() + (seconds or ANSWER_SECONDS)
    try:
        while anyio.current_time() < deadline:
            await anyio.sleep(POLL_SECONDS)
            if (raw := await api.find(path)) is None or decode_identity(raw).deletion_timestamp:
                return True
        return False
    finally:
        with anyio.move_on_after(1, shield=True), contextlib.suppress(ApiError):
            await api.call("DELETE", path)


def _manifest(instance: str) -> dict[str, object]:
    labels = {names.COMPLETED_LABEL: "true", names.ARCHIVING_LABEL: names.ARCHIVING_DONE}
    annotations = {names.HEAD_ANNOTATION: "", DELETE_AT_ANNOTATION: str(wall_clock() + _LEFTOVER_SECONDS * SECOND)}
    metadata = {
        "generateName": NAME_PREFIX,
        "labels": labels | ({names.INSTANCE_LABEL: instance} if instance else {}),
        "annotations": annotations,
    }
    return {
        "apiVersion": names.API_VERSION,
        "kind": "Workflow",
        "metadata": metadata,
        "spec": {"ttlStrategy": {"secondsAfterCompletion": 0}},
        "status": {"phase": "Succeeded", "finishedAt": "2000-01-01T00:00:00Z"},
    }
