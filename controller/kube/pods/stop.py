"""Stopping a pod: with a deadline, which keeps its logs, or else by deleting it."""

import logging

import msgspec
from msgspec import Struct

from tiphys.controller.kube.client.api import STRATEGIC_PATCH, Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import pod_path
from tiphys.controller.kube.client.paging import Pager
from tiphys.controller.kube.pods.parse import decode_pod, summarize_pod
from tiphys.controller.model import names

logger = logging.getLogger(__name__)


class _Spec(Struct, rename="camel"):
    active_deadline_seconds: int | None = None
    termination_grace_period_seconds: int | None = None


class _Pod(Struct):
    spec: _Spec


_decode = msgspec.json.Decoder(_Pod).decode


async def set_deadline(api: Api, path: str, uid: str) -> bool:
    """False if a quota, a policy or a webhook stands in the way. Raises `ApiError` if the API server is only busy."""
    patch = {"metadata": {"uid": uid}, "spec": {"activeDeadlineSeconds": 1}}
    try:
        patched = await api.call("PATCH", path, patch, content_type=STRATEGIC_PATCH)
    except ApiError as error:
        if error.is_gone or (error.transient and not error.is_from_webhook):
            raise
        logger.warning("%s is deleted, since it cannot be given a deadline: %s", path, error)
        return False
    return _decode(patched).spec.active_deadline_seconds == 1


async def delete(api: Api, path: str, uid: str) -> None:
    """With a grace period of 0, the pod would go with no word from its kubelet."""
    options: dict[str, object] = {"preconditions": {"uid": uid}}
    if _decode(await api.get(path)).spec.termination_grace_period_seconds == 0:
        options["gracePeriodSeconds"] = 1
    await api.call("DELETE", path, options)


async def any_may_be_running(api: Api, namespace: str, workflow: str, uid: str = "") -> bool:
    """Of the pods of a Workflow that has no worker to ask. Raises `ApiError`."""
    query = {"labelSelector": f"{names.WORKFLOW_LABEL}={workflow}"}
    pods = (decode_pod(raw) async for raw in Pager(api, pod_path(namespace), query).items())
    facts = [summarize_pod(pod) async for pod in pods if pod.workflow_uid and uid in ("", pod.workflow_uid)]
    return any(pod.may_be_running for pod in facts)
