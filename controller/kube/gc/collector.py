"""The garbage collector, which schedules archiving, `ttlStrategy`, `podGC` and `artifactGC` for finished Workflows."""

from functools import partial

import anyio
import msgspec
from msgspec import Raw

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.objects import ObjectMeta, decode_metadata, pod_path, workflow_path
from tiphys.controller.kube.client.watch import Watch
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.kube.database.archiver import Archiver, is_owed
from tiphys.controller.kube.gc.annotations import DELETE_PODS_AT_ANNOTATION, annotated_time
from tiphys.controller.kube.gc.artifact_gc_on_delete import ArtifactFinalizer
from tiphys.controller.kube.gc.delay_queue import DelayQueue
from tiphys.controller.kube.gc.pod_gc import ReleasedPodWatcher, delete_pods_of
from tiphys.controller.kube.gc.ttl_strategy import delete_expired, expiry_time
from tiphys.controller.kube.pod_spec.manifest import POD_GC_LABEL
from tiphys.controller.model import names


class GarbageCollector:
    """Is given every finished Workflow, and deletes what is due. It keeps nothing that a new list would not restore."""

    def __init__(
        self, api: Api, artifact_finalizer: ArtifactFinalizer, archiver: Archiver, config_watcher: ConfigWatcher
    ) -> None:
        self._archiver = archiver
        self._api = api
        self._artifact_finalizer = artifact_finalizer
        self._config_watcher = config_watcher
        self._deletions = DelayQueue()
        self._artifact_deletions = DelayQueue()  # Apart, because these run pods and are slow.
        self._archiving = DelayQueue()  # Apart, because these wait for the database.

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._deletions.run)
            tasks.start_soon(self._artifact_deletions.run)
            tasks.start_soon(self._archiving.run)

    async def watch_pods(self, namespace: str, instance: str) -> None:
        """`instance` is the label selector for this controller's objects."""
        selector = {"labelSelector": f"{POD_GC_LABEL}=true,{instance}"}
        watcher = ReleasedPodWatcher(self._api, self._deletions, self._config_watcher)
        await Watch(self._api, pod_path(namespace), selector, watcher).run()

    def finished(self, raw: Raw, removed: bool) -> None:
        """A finished Workflow was seen, or was deleted or retried."""
        workflow = decode_metadata(raw)
        where = f"{workflow.namespace}/{workflow.name} ({workflow.uid})"
        for what, due, work in (
            (f"deleting {where}", expiry_time(workflow, raw), self._delete_workflow),
            (f"deleting the pods of {where}", annotated_time(workflow, DELETE_PODS_AT_ANNOTATION), self._delete_pods),
        ):
            self._deletions.drop(what)
            if due is not None and not removed and not workflow.deletion_timestamp:
                # A plan may be kept for weeks, and annotations may be large.
                trimmed = msgspec.structs.replace(workflow, annotations={}, owner_references=[])
                self._deletions.plan(workflow.namespace, what, due, partial(work, trimmed))
        if workflow.deletion_timestamp and names.ARTIFACT_FINALIZER in workflow.finalizers and not removed:
            self._delete_artifacts(workflow.namespace, workflow.name)
        if is_owed(workflow) and not removed:
            self._archive(workflow.namespace, workflow.name)

    def finalize(self, namespace: str, name: str) -> None:
        """For an unfinished Workflow that is being deleted, and has no worker."""
        self._delete_artifacts(namespace, name)
        self._archive(namespace, name)

    def _archive(self, namespace: str, name: str) -> None:
        if self._config_watcher.serves(namespace):
            self._archiving.drop(
                what := f"archiving {namespace}/{name}"
            )  # One that is under way read an older version.
            self._archiving.plan(namespace, what, 0, partial(self._archiver.settle, namespace, name))

    def _delete_artifacts(self, namespace: str, name: str) -> None:
        if self._config_watcher.serves(namespace):
            work = partial(self._artifact_finalizer.finalize, workflow_path(namespace, name))
            self._artifact_deletions.plan(namespace, f"deleting the artifacts of {namespace}/{name}", 0, work)

    async def _delete_workflow(self, workflow: ObjectMeta) -> None:
        if self._config_watcher.serves(workflow.namespace):
            await delete_expired(self._api, self._config_watcher, workflow)

    async def _delete_pods(self, workflow: ObjectMeta) -> None:
        if self._config_watcher.serves(workflow.namespace):
            await delete_pods_of(self._api, workflow, self._config_watcher.now.pod_gc_grace_period_seconds)
