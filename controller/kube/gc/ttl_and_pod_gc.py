"""What is owed after a stream has closed: `ttlStrategy`, `podGC`, and `artifactGC` on deletion.

The engine's plans are written on the objects themselves, so they outlive a restart, and the log's retention too.
"""

import contextlib
from datetime import datetime
from functools import partial

import anyio
import msgspec
from msgspec import Raw, Struct

from tiphys.controller.engine.policies.gc_and_volumes import seconds_to_live
from tiphys.controller.kube.admission.intake import workflow_path
from tiphys.controller.kube.client.api import MERGE_PATCH, Api, ApiError
from tiphys.controller.kube.client.paging import Pager
from tiphys.controller.kube.client.watch import Watch
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.kube.gc.artifact_gc_on_delete import Reclaimer
from tiphys.controller.kube.gc.delay_queue import DelayQueue
from tiphys.controller.kube.guards.archive import PENDING, delete_finished
from tiphys.controller.kube.pod_spec.manifest import DELETE_AT_ANNOTATION, DISCARD_LABEL, DISCARD_WITH_WORKFLOW
from tiphys.controller.kube.pods.watcher import pod_path
from tiphys.controller.kube.workflows.status_parse import milliseconds
from tiphys.controller.model import names
from tiphys.controller.model.events.workflow import CleanUpPlanned, WorkflowAdmitted
from tiphys.controller.model.spec.workflow import TtlStrategy
from tiphys.controller.model.times import SECOND

DELETE_PODS_AT_ANNOTATION = "tiphys.dev/delete-pods-at"
TTL_ANNOTATION = "tiphys.dev/ttl-strategy"  # The Workflow's own, as it was admitted, so that an edit shows.


def annotations_for(plan: CleanUpPlanned | None, workflow: WorkflowAdmitted) -> dict[str, str]:
    times = {DELETE_AT_ANNOTATION: plan.workflow_at, DELETE_PODS_AT_ANNOTATION: plan.pods_at} if plan else {}
    annotations = {key: str(time) for key, time in times.items() if time is not None}
    with contextlib.suppress(msgspec.ValidationError):
        own = msgspec.convert(workflow.spec if workflow.written is None else workflow.written, _Spec).ttl_strategy
        annotations[TTL_ANNOTATION] = msgspec.json.encode(own).decode()
    return annotations


class _Part(Struct, rename="camel", frozen=True):
    pass


class _Metadata(_Part, frozen=True):
    name: str
    namespace: str
    uid: str
    creation_timestamp: datetime
    annotations: dict[str, str] = {}
    labels: dict[str, str] = {}
    finalizers: list[str] = []
    deletion_timestamp: str = ""
    resource_version: str = ""

    def time(self, annotation: str) -> int | None:
        text = self.annotations.get(annotation, "")
        return int(text) if text.isascii() and text.isdigit() and len(text) < 20 else None


class _Object(_Part, frozen=True):
    metadata: _Metadata


class _Spec(_Part, frozen=True):
    ttl_strategy: TtlStrategy | None = None


class _Status(_Part, frozen=True):
    phase: str
    finished_at: datetime
    stored_workflow_template_spec: _Spec = _Spec()


class _Finished(_Part, frozen=True):
    spec: _Spec
    status: _Status


_decode = msgspec.json.Decoder(_Object).decode


class GarbageCollector:
    def __init__(self, api: Api, reclaimer: Reclaimer, config_watcher: ConfigWatcher) -> None:
        self._api, self._reclaimer, self._config_watcher = api, reclaimer, config_watcher
        self._deletions, self._reclaims = DelayQueue(), DelayQueue()  # The second is slow, since it runs pods.

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._deletions.run)
            tasks.start_soon(self._reclaims.run)

    async def follow_pods(self, namespace: str, instance: str) -> None:
        """`instance` is the label selector for this controller's objects."""
        selector = {"labelSelector": f"{DISCARD_LABEL}=true,{instance}"}
        await Watch(self._api, pod_path(namespace), selector, _Discards(self._api, self._deletions)).run()

    def finished(self, raw: Raw, removed: bool) -> None:
        """A finished Workflow was seen, or was deleted or retried."""
        seen = _decode(raw).metadata
        where = f"{seen.namespace}/{seen.name} ({seen.uid})"
        for what, due, work in (
            (f"deleting {where}", _expiry(seen, raw), self._expire),
            (f"deleting the pods of {where}", seen.time(DELETE_PODS_AT_ANNOTATION), self._delete_pods),
        ):
            self._deletions.drop(what)
            if due is not None and not removed and not seen.deletion_timestamp:
                self._deletions.plan(seen.namespace, what, due, partial(work, _essentials(seen)))
        if seen.deletion_timestamp and names.ARTIFACT_FINALIZER in seen.finalizers and not removed:
            self.reclaim(seen.namespace, seen.name)

    def reclaim(self, namespace: str, name: str) -> None:
        if self._config_watcher.serves(namespace):
            work = partial(self._reclaimer.reclaim, workflow_path(namespace, name))
            self._reclaims.plan(namespace, f"deleting the artifacts of {namespace}/{name}", 0, work)

    async def _expire(self, seen: _Metadata) -> None:
        """If it has changed, as by a retry, the watch brings the new version."""
        try:
            if self._config_watcher.serves(seen.namespace):
                await delete_finished(self._api, self._config_watcher, msgspec.to_builtins(seen))
        except ApiError as error:
            if error.status not in (404, 409):
                raise

    async def _delete_pods(self, seen: _Metadata) -> None:
        namespace, name, version = seen.namespace, seen.name, seen.resource_version
        if not self._config_watcher.serves(namespace):
            return
        query = {"labelSelector": f"{names.WORKFLOW_LABEL}={name},{DISCARD_LABEL}={DISCARD_WITH_WORKFLOW}"}
        listed = (_decode(raw).metadata async for raw in Pager(self._api, pod_path(namespace), query).items())
        pods = [(pod.name, pod.uid) async for pod in listed]
        # Only now is it certain that none of those is a retry's.
        raw = await self._api.find(path := workflow_path(namespace, name))
        if raw and _decode(raw).metadata.resource_version == version:
            for pod in pods:
                await _delete_pod(self._api, namespace, *pod)
            done = {"metadata": {"resourceVersion": version, "annotations": {DELETE_PODS_AT_ANNOTATION: None}}}
            await self._api.call_unless_gone("PATCH", path, done, MERGE_PATCH)


def _essentials(seen: _Metadata) -> _Metadata:
    """A plan may be kept for weeks, and annotations may be large."""
    return msgspec.structs.replace(seen, annotations={})


def _expiry(seen: _Metadata, raw: Raw) -> int | None:
    """By our plan, unless `ttlStrategy` has been edited since. One that Argo finished has only its spec."""
    if (archiving := seen.labels.get(names.ARCHIVING_LABEL)) == PENDING:
        return None
    is_planned = names.HEAD_ANNOTATION in seen.annotations or (archiving and DELETE_AT_ANNOTATION in seen.annotations)
    with contextlib.suppress(msgspec.DecodeError):
        workflow = msgspec.json.decode(raw, type=_Finished)
        if not is_planned:
            return _due(
                workflow.spec.ttl_strategy or workflow.status.stored_workflow_template_spec.ttl_strategy, workflow
            )
        if (
            msgspec.json.decode(seen.annotations.get(TTL_ANNOTATION, ""), type=TtlStrategy | None)
            != workflow.spec.ttl_strategy
        ):
            return _due(workflow.spec.ttl_strategy, workflow)
    return seen.time(DELETE_AT_ANNOTATION) if is_planned else None


def _due(ttl: TtlStrategy | None, workflow: _Finished) -> int | None:
    seconds = seconds_to_live(ttl, workflow.status.phase) if ttl else None
    return None if seconds is None else (milliseconds(workflow.status.finished_at) or 0) + seconds * SECOND


async def _delete_pod(api: Api, namespace: str, name: str, uid: str) -> None:
    await api.call_unless_gone("DELETE", pod_path(namespace, name), {"preconditions": {"uid": uid}})


class _Discards:
    """Watches the pods that were released with a time for their deletion."""

    def __init__(self, api: Api, agenda: DelayQueue) -> None:
        self._api, self._agenda = api, agenda

    def listing(self) -> None:
        """A plan for a pod that has gone meanwhile does no harm."""

    async def listed(self) -> None:
        pass

    def failed(self, error: ApiError) -> None:
        pass

    async def changed(self, raw: Raw, removed: bool) -> None:
        pod = _decode(raw).metadata
        what = f"deleting pod {pod.namespace}/{pod.name} ({pod.uid})"
        if removed or pod.deletion_timestamp or (due := pod.time(DELETE_AT_ANNOTATION)) is None:
            self._agenda.drop(what)
        else:
            deletion = partial(_delete_pod, self._api, pod.namespace, pod.name, pod.uid)
            self._agenda.plan(pod.namespace, what, due, deletion)
