"""The requests that a hand-back makes for pods and their results. Each is safe to repeat, and raises `ApiError`."""

import contextlib
import logging
from collections.abc import Awaitable, Callable, Iterator
from typing import TypeVar

from tiphys.controller.kube.client.api import MERGE_PATCH, STRATEGIC_PATCH, Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import path_of, pod_path, root_of
from tiphys.controller.kube.pod_spec.manifest import FINALIZER, owner_reference
from tiphys.controller.kube.pods import stop as pod_stop
from tiphys.controller.kube.pods.parse import ApiPod, decode_pod
from tiphys.controller.kube.status.parse import PARSE_ERRORS
from tiphys.controller.model import names
from tiphys.controller.model.events.values import Outputs
from tiphys.controller.model.events.workflow import WorkflowAdmitted
from tiphys.controller.service.backoff import Backoff
from tiphys.controller.service.runtime import RetryableError, TerminalError

COMPLETED_RESULT_LABEL = f"{names.ARGO}report-outputs-completed"

T = TypeVar("T")

logger = logging.getLogger(__name__)


async def until_done(what: str, attempt: Callable[[], Awaitable[T]]) -> T:
    """Whatever stands in the way is for the operator to mend, since giving up would leave a workflow stuck."""
    backoff = Backoff()
    said = ""
    while True:
        try:
            return await attempt()
        except (ApiError, RetryableError, TerminalError, *PARSE_ERRORS) as error:
            if str(error) != said and not (isinstance(error, ApiError) and error.status == 409):
                logger.warning("%s: %s", what, said := str(error))
        await backoff.wait()


@contextlib.contextmanager
def _unless_gone() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if not error.is_gone:
            raise


class PodRequests:
    def __init__(self, api: Api, pod: ApiPod) -> None:
        self._api = api
        self._uid = pod.metadata.uid
        self._path = pod_path(pod.metadata.namespace, pod.metadata.name)

    async def read(self) -> ApiPod | None:
        pod = decode_pod(raw) if (raw := await self._api.find(self._path)) else None
        return pod if pod and pod.metadata.uid == self._uid else None

    async def has_ended(self) -> bool:
        return not (pod := await self.read()) or pod.status.phase in ("Succeeded", "Failed")

    async def remove_finalizer(self) -> None:
        await self._patch({"$deleteFromPrimitiveList/finalizers": [FINALIZER]})

    async def hide(self) -> None:
        """Argo watches only the pods that are not completed, and lets their phases overrule their nodes'."""
        await self._patch({"labels": {names.COMPLETED_LABEL: "true"}})

    async def stop(self) -> None:
        with _unless_gone():
            pod = decode_pod(await self._api.get(self._path))
            if pod.status.phase not in ("Succeeded", "Failed") and not (
                pod.spec.node_name and await pod_stop.set_deadline(self._api, self._path, self._uid)
            ):
                await pod_stop.delete(self._api, self._path, self._uid)

    async def delete(self) -> None:
        with _unless_gone():
            await pod_stop.delete(self._api, self._path, self._uid)

    async def remove(self) -> None:
        """It returns only once the pod's name is free."""
        await self.remove_finalizer()
        with _unless_gone():
            await self._api.call("DELETE", self._path, {"preconditions": {"uid": self._uid}})
            raise RetryableError("")

    async def _patch(self, changes: dict[str, object]) -> None:
        with _unless_gone():
            await self._api.update("PATCH", self._path, {"metadata": {"uid": self._uid} | changes}, STRATEGIC_PATCH)


class TaskResult:
    """The WorkflowTaskResult that Argo's executor would have written for a node."""

    def __init__(self, api: Api, workflow: WorkflowAdmitted, node_id: str) -> None:
        self._api = api
        self._workflow = workflow
        self._name = node_id
        self._collection = path_of(root_of(names.API_VERSION), "workflowtaskresults", workflow.namespace)

    async def announce(self) -> None:
        """Argo then does not take the pod's end for the node's until the result is complete."""
        labels = {names.WORKFLOW_LABEL: self._workflow.name, COMPLETED_RESULT_LABEL: "false"}
        if instance := self._workflow.labels.get(names.INSTANCE_LABEL):
            labels[names.INSTANCE_LABEL] = instance
        owner = owner_reference(self._workflow) | {"controller": False, "blockOwnerDeletion": False}
        metadata = {"name": self._name, "labels": labels, "ownerReferences": [owner]}
        body = {"apiVersion": names.API_VERSION, "kind": "WorkflowTaskResult", "metadata": metadata}
        try:
            await self._api.call("POST", self._collection, body)
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise

    async def complete(self, outputs: Outputs | None) -> None:
        patch = {"metadata": {"labels": {COMPLETED_RESULT_LABEL: "true"}}, "outputs": outputs}
        with _unless_gone():
            await self._api.update("PATCH", f"{self._collection}/{self._name}", patch, MERGE_PATCH)

    async def withdraw(self) -> None:
        with _unless_gone():
            await self._api.call("DELETE", f"{self._collection}/{self._name}")
