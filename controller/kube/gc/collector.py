"""The garbage collector, which schedules `ttlStrategy`, `podGC` and `artifactGC` for finished Workflows."""

from functools import partial

import anyio
import msgspec
from msgspec import Raw

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.objects import ObjectMeta, decode_metadata, pod_path, workflow_path
from tiphys.controller.kube.client.watch import Watch
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.kube.gc.annotations import DELETE_PODS_AT_ANNOTATION, annotated_time
from tiphys.controller.kube.gc.artifact_gc_on_delete import Reclaimer
from tiphys.controller.kube.gc.delay_queue import DelayQueue
from tiphys.controller.kube.gc.pod_gc import ReleasedPodWatcher, delete_pods_of
from tiphys.controller.kube.gc.ttl_strategy import delete_expired, expiry_time
from tiphys.controller.kube.pod_spec.manifest import DISCARD_LABEL
from tiphys.controller.model import names


class GarbageCollector:
    def __init__(self, api: Api, reclaimer: Reclaimer, config_watcher: ConfigWatcher) -> None:
        self._api, self._reclaimer, self._config_watcher = api, reclaimer, config_watcher
        self._deletions = DelayQueue()
        self._artifact_deletions = DelayQueue()  # Apart, because these run pods and are slow.

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._deletions.run)
            tasks.start_soon(self._artifact_deletions.run)

    async def follow_pods(self, namespace: str, instance: str) -> None:
        """`instance` is the label selector for this controller's objects."""
        selector = {"labelSelector": f"{DISCARD_LABEL}=true,{instance}"}
        watcher = ReleasedPodWatcher(self._api, self._deletions)
        await Watch(self._api, pod_path(namespace), selector, watcher).run()

    def finished(self, raw: Raw, removed: bool) -> None:
        """A finished Workflow was seen, or was deleted or retried."""
        seen = decode_metadata(raw)
        where = f"{seen.namespace}/{seen.name} ({seen.uid})"
        for what, due, work in (
            (f"deleting {where}", expiry_time(seen, raw), self._delete_workflow),
            (f"deleting the pods of {where}", annotated_time(seen, DELETE_PODS_AT_ANNOTATION), self._delete_pods),
        ):
            self._deletions.drop(what)
            if due is not None and not removed and not seen.deletion_timestamp:
                # A plan may be kept for weeks, and annotations may be large.
                trimmed = msgspec.structs.replace(seen, annotations={}, owner_references=[])
                self._deletions.plan(seen.namespace, what, due, partial(work, trimmed))
        if seen.deletion_timestamp and names.ARTIFACT_FINALIZER in seen.finalizers and not removed:
            self.reclaim(seen.namespace, seen.name)

    def reclaim(self, namespace: str, name: str) -> None:
        if self._config_watcher.serves(namespace):
            work = partial(self._reclaimer.reclaim, workflow_path(namespace, name))
            self._artifact_deletions.plan(namespace, f"deleting the artifacts of {namespace}/{name}", 0, work)

    async def _delete_workflow(self, workflow: ObjectMeta) -> None:
        if self._config_watcher.serves(workflow.namespace):
            await delete_expired(self._api, self._config_watcher, workflow)

    async def _delete_pods(self, workflow: ObjectMeta) -> None:
        if self._config_watcher.serves(workflow.namespace):
            await delete_pods_of(self._api, workflow)
