"""Giving each Workflow and pod its shard's label, by which only that shard's replica watches it.

Every replica sees those that have none, and labels the ones of its own shards.
"""

import logging
from collections import defaultdict
from dataclasses import dataclass

import anyio
import msgspec
from msgspec import Raw, Struct

from tiphys.controller.kube.client.api import MERGE_PATCH, Api
from tiphys.controller.kube.client.errors import ApiError, NoCluster
from tiphys.controller.kube.client.objects import ObjectMeta, pod_path, workflow_path
from tiphys.controller.kube.client.watch import Watcher
from tiphys.controller.kube.pod_spec.manifest import STAMP_ANNOTATION
from tiphys.controller.kube.pods.orphan_locks import OrphanLocks, locks_in_status
from tiphys.controller.kube.shard_key import LEADER_SHARD, SHARD_LABEL, selector_of, shard_of
from tiphys.controller.manager.wiring import WatchedKind
from tiphys.controller.model.events.locks import HeldLocks
from tiphys.controller.model.names import PHASE_LABEL
from tiphys.controller.service.backoff import Backoff

SETTLING_SECONDS = 3.0
UNLABELLED = selector_of([LEADER_SHARD])

logger = logging.getLogger(__name__)


class _Object(Struct):
    metadata: ObjectMeta
    status: Raw = Raw()


_decode = msgspec.json.Decoder(_Object).decode


def _workflow_uid(kind: WatchedKind, metadata: ObjectMeta) -> str:
    """That of the Workflow itself, or of the pod's. Empty for a pod that has none."""
    if kind is WatchedKind.WORKFLOWS:
        return metadata.uid
    owner = next((each.uid for each in metadata.owner_references if each.kind == "Workflow"), "")
    return metadata.annotations.get(STAMP_ANNOTATION, "").partition("/")[0] or owner


_Key = tuple[WatchedKind, str]  # With the object's UID.


@dataclass(frozen=True, slots=True)
class _ToLabel:
    """A Workflow or a pod whose shard label is missing or wrong."""

    kind: WatchedKind
    metadata: ObjectMeta
    held: HeldLocks  # The locks that a Workflow's status shows.

    @property
    def key(self) -> _Key:
        return self.kind, self.metadata.uid

    @property
    def has_started(self) -> bool:
        return self.kind is WatchedKind.PODS or PHASE_LABEL in self.metadata.labels

    @property
    def path(self) -> str:
        path_of = workflow_path if self.kind is WatchedKind.WORKFLOWS else pod_path
        return path_of(self.metadata.namespace, self.metadata.name)


def _labelling_order(item: _ToLabel) -> tuple[bool, bool]:
    """Pods come first, since adopting a Workflow starts from those that are seen. New Workflows come last."""
    return item.kind is not WatchedKind.PODS, not item.has_started


class ShardLabeller:
    """Patches the shard label onto the objects that the watches report, retrying until each is labelled or gone.

    Each namespace has a queue of its own, since a webhook may refuse or delay all of one's writes.
    """

    def __init__(self, api: Api) -> None:
        self._api = api
        # By the shard whose holder is to do it, then by namespace.
        self._queues: dict[int, dict[str, dict[_Key, _ToLabel]]] = defaultdict(dict)
        self._arrivals: dict[int, anyio.Event] = defaultdict(anyio.Event)

    def on_event(self, shard: int, kind: WatchedKind, seen: _Object, removed: bool) -> None:
        """Queue an object for whoever runs `shard` to label, or take it off the queue if it has left the watch."""
        item = _ToLabel(kind, seen.metadata, locks_in_status(seen.status) if kind is WatchedKind.WORKFLOWS else ())
        if removed:
            self._dequeue(shard, item)
        else:
            self._queues[shard].setdefault(item.metadata.namespace, {})[item.key] = item
            self._arrivals[shard].set()

    def _dequeue(self, shard: int, item: _ToLabel) -> None:
        queue = self._queues[shard].get(item.metadata.namespace, {})
        if queue.pop(item.key, None) and not queue:
            del self._queues[shard][item.metadata.namespace]

    async def settled(self, shard: int, locks: OrphanLocks) -> None:
        """Wait until the shard's pods and started Workflows are labelled, for as long as that makes progress.

        Then its first lists hold all that it is to adopt, and no lock is granted that one of them has. It goes on
        without those that cannot be labelled, and keeps their locks for them.
        """
        left = self._started(shard)
        deadline = anyio.current_time() + SETTLING_SECONDS
        while left and anyio.current_time() < deadline:
            await anyio.sleep(SETTLING_SECONDS / 100)
            still_left = left & self._started(shard)
            if still_left != left:
                left = still_left
                deadline = anyio.current_time() + SETTLING_SECONDS
        for queue in self._queues[shard].values():
            for item in queue.values():
                locks.keep(item.metadata.namespace, item.metadata.name, item.metadata.uid, item.held)

    def _started(self, shard: int) -> set[_Key]:
        return {key for queue in self._queues[shard].values() for key, item in queue.items() if item.has_started}

    async def run(self, shard: int) -> None:
        """Label what is queued for one shard, until cancelled."""
        busy: set[str] = set()
        async with anyio.create_task_group() as tasks:
            while True:
                self._arrivals[shard] = arrival = anyio.Event()
                for namespace in self._queues[shard].keys() - busy:
                    busy.add(namespace)
                    tasks.start_soon(self._drain, shard, namespace, busy)
                await arrival.wait()

    async def _drain(self, shard: int, namespace: str, busy: set[str]) -> None:
        backoff = Backoff()
        while queue := self._queues[shard].get(namespace):
            if not await self._label_all(shard, queue):
                await backoff.wait(self._arrivals[shard])
        busy.remove(namespace)

    async def _label_all(self, shard: int, queue: dict[_Key, _ToLabel]) -> bool:
        all_done = True
        for item in sorted(queue.values(), key=_labelling_order):
            try:
                await self._label(item)
            except ApiError as error:
                logger.warning("labelling %s with its shard: %s", item.path, error)
                all_done = False
            else:
                if queue.get(item.key) is item:  # Or else it has lost its label again.
                    self._dequeue(shard, item)
        return all_done

    async def _label(self, item: _ToLabel) -> None:
        shard = shard_of(_workflow_uid(item.kind, item.metadata))
        changes = {"uid": item.metadata.uid, "labels": {SHARD_LABEL: str(shard)}}
        await self._api.call_unless_gone("PATCH", item.path, {"metadata": changes}, MERGE_PATCH)


class UnlabelledWatcher:
    """The `Watcher` of one kind of object that is in no shard's watch."""

    def __init__(self, labeller: ShardLabeller, kind: WatchedKind) -> None:
        self.caught_up = anyio.Event()
        self._labeller = labeller
        self._kind = kind

    def listing(self) -> None:
        """A label for an object that has gone meanwhile does no harm."""

    async def listed(self) -> None:
        self.caught_up.set()

    def failed(self, error: ApiError) -> None:
        if not self.caught_up.is_set() and error.status in (401, 403, 404):
            cause = "their CRD is not installed" if error.status == 404 else error
            raise NoCluster(f"cannot list {self._kind}: {cause}")

    async def changed(self, raw: Raw, removed: bool) -> None:
        seen = _decode(raw)
        if workflow := _workflow_uid(self._kind, seen.metadata):
            self._labeller.on_event(shard_of(workflow), self._kind, seen, removed)


class ShardFilter:
    """Wraps a shard's `Watcher`. What has the shard's label wrongly, as `argo resubmit` leaves it, is relabelled."""

    def __init__(self, labeller: ShardLabeller, shard: int, kind: WatchedKind, watcher: Watcher) -> None:
        self._labeller = labeller
        self._shard = shard
        self._kind = kind
        self._watcher = watcher

    def listing(self) -> None:
        self._watcher.listing()

    async def listed(self) -> None:
        await self._watcher.listed()

    def failed(self, error: ApiError) -> None:
        self._watcher.failed(error)

    async def changed(self, raw: Raw, removed: bool) -> None:
        seen = _decode(raw)
        workflow = _workflow_uid(self._kind, seen.metadata)
        if workflow and shard_of(workflow) != self._shard:
            self._labeller.on_event(self._shard, self._kind, seen, removed)
        else:
            await self._watcher.changed(raw, removed)
