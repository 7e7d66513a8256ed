"""`podGC`: deleting pods, each at a time of its own or all of them once their Workflow has finished."""

from functools import partial

from msgspec import Raw

from tiphys.controller.kube.client.api import MERGE_PATCH, Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import ObjectMeta, decode_identity, decode_metadata, pod_path, workflow_path
from tiphys.controller.kube.client.paging import Pager
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.kube.gc.annotations import DELETE_PODS_AT_ANNOTATION, annotated_time
from tiphys.controller.kube.gc.delay_queue import DelayQueue
from tiphys.controller.kube.pod_spec.manifest import DELETE_AT_ANNOTATION, POD_GC_LABEL, POD_GC_WITH_WORKFLOW
from tiphys.controller.model import names


class ReleasedPodWatcher:
    """OnPodCompletion and OnPodSuccess: a `Watcher` of the pods that were released with a time for their deletion."""

    def __init__(self, api: Api, deletions: DelayQueue, config_watcher: ConfigWatcher) -> None:
        self._config_watcher = config_watcher
        self._api = api
        self._deletions = deletions

    def listing(self) -> None:
        """A plan for a pod that has gone meanwhile does no harm."""

    async def listed(self) -> None:
        pass

    def failed(self, error: ApiError) -> None:
        pass

    async def changed(self, raw: Raw, removed: bool) -> None:
        pod = decode_metadata(raw)
        what = f"deleting pod {pod.namespace}/{pod.name} ({pod.uid})"
        due = annotated_time(pod, DELETE_AT_ANNOTATION)
        if removed or pod.deletion_timestamp or due is None:
            self._deletions.drop(what)
        else:
            grace = self._config_watcher.now.pod_gc_grace_period_seconds
            deletion = partial(_delete_pod, self._api, pod.namespace, pod.name, pod.uid, grace)
            self._deletions.plan(pod.namespace, what, due, deletion)


async def delete_pods_of(api: Api, workflow: ObjectMeta, grace: int | None) -> None:
    """OnWorkflowCompletion and OnWorkflowSuccess. It does nothing if the Workflow has changed since."""
    namespace = workflow.namespace
    query = {"labelSelector": f"{names.WORKFLOW_LABEL}={workflow.name},{POD_GC_LABEL}={POD_GC_WITH_WORKFLOW}"}
    pods = [decode_identity(raw) async for raw in Pager(api, pod_path(namespace), query).items()]
    # The Workflow is read after the list, since only then is it certain that none of those pods is a retry's.
    path = workflow_path(namespace, workflow.name)
    raw = await api.find(path)
    if raw and decode_identity(raw).resource_version == workflow.resource_version:
        for pod in pods:
            await _delete_pod(api, namespace, pod.name, pod.uid, grace)
        done = {"resourceVersion": workflow.resource_version, "annotations": {DELETE_PODS_AT_ANNOTATION: None}}
        await api.call_unless_gone("PATCH", path, {"metadata": done}, MERGE_PATCH)


async def _delete_pod(api: Api, namespace: str, name: str, uid: str, grace: int | None) -> None:
    options = {"preconditions": {"uid": uid}} | ({} if grace is None else {"gracePeriodSeconds": grace})
    await api.call_unless_gone("DELETE", pod_path(namespace, name), options)
