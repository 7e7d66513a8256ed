"""Giving each Workflow and pod its shard's label, by which only that shard's replica watches it.

Every replica sees those that have none, and labels the ones of its own shards.
"""

import logging
from collections import defaultdict

import anyio
import msgspec
from msgspec import Raw, Struct

from tiphys.controller.kube.client.api import MERGE_PATCH, Api
from tiphys.controller.kube.client.errors import ApiError, NoCluster
from tiphys.controller.kube.client.objects import pod_path, workflow_path
from tiphys.controller.kube.client.watch import Watcher
from tiphys.controller.kube.pod_spec.manifest import STAMP_ANNOTATION
from tiphys.controller.kube.pods.orphan_locks import OrphanLocks, locks_in_status
from tiphys.controller.kube.shard_key import LEADER_SHARD, SHARD_LABEL, selector_of, shard_of
from tiphys.controller.manager.wiring import Watched
from tiphys.controller.model.events.locks import HeldLocks
from tiphys.controller.model.names import PHASE_LABEL
from tiphys.controller.service.backoff import Backoff

SETTLING_SECONDS = 3.0
UNLABELLED = selector_of([LEADER_SHARD])

logger = logging.getLogger(__name__)


class _Owner(Struct):
    kind: str = ""
    uid: str = ""


class _Metadata(Struct, rename="camel"):
    namespace: str
    name: str
    uid: str
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: list[_Owner] = []
    held: HeldLocks = ()  # Not Kubernetes', but from a Workflow's status.

    def workflow_uid(self, kind: Watched) -> str:
        if kind is Watched.WORKFLOWS:
            return self.uid
        owner = next((each.uid for each in self.owner_references if each.kind == "Workflow"), "")
        return self.annotations.get(STAMP_ANNOTATION, "").partition("/")[0] or owner

    def is_under_way(self, kind: Watched) -> bool:
        return kind is Watched.PODS or PHASE_LABEL in self.labels

    def path(self, kind: Watched) -> str:
        return (workflow_path if kind is Watched.WORKFLOWS else pod_path)(self.namespace, self.name)


class _Object(Struct):
    metadata: _Metadata
    status: Raw = Raw()

    def owed(self, kind: Watched) -> _Metadata:
        self.metadata.held = locks_in_status(self.status) if kind is Watched.WORKFLOWS else ()
        return self.metadata


_decode = msgspec.json.Decoder(_Object).decode


_Owed = dict[tuple[Watched, str], _Metadata]


def _turn(debt: tuple[tuple[Watched, str], _Metadata]) -> tuple[bool, bool]:
    """Pods come first, since adopting a Workflow starts from those that are seen. New Workflows come last."""
    (kind, _), seen = debt
    return kind is not Watched.PODS, not seen.is_under_way(kind)


class Labeller:
    """Each namespace has a line of its own, since a webhook may refuse or delay all of one's writes."""

    def __init__(self, api: Api) -> None:
        self._api = api
        # By the shard whose holder is to do it, then by namespace.
        self._owed: dict[int, dict[str, _Owed]] = defaultdict(dict)
        self._arrivals: dict[int, anyio.Event] = defaultdict(anyio.Event)

    def owe(self, shard: int, kind: Watched, seen: _Metadata) -> None:
        self._owed[shard].setdefault(seen.namespace, {})[kind, seen.uid] = seen
        self._arrivals[shard].set()

    def waive(self, shard: int, kind: Watched, seen: _Metadata) -> None:
        owed = self._owed[shard].get(seen.namespace, {})
        if owed.pop((kind, seen.uid), None) and not owed:
            del self._owed[shard][seen.namespace]

    async def settled(self, shard: int, locks: OrphanLocks) -> None:
        """So that the shard's first lists hold all that it is to adopt, and no lock is granted that one of them has.

        It goes on without those that cannot be labelled, and keeps their locks for them.
        """
        left, deadline = self._under_way(shard), anyio.current_time() + SETTLING_SECONDS
        while left and anyio.current_time() < deadline:
            await anyio.sleep(SETTLING_SECONDS / 100)
            if (still := left & self._under_way(shard)) != left:
                left, deadline = still, anyio.current_time() + SETTLING_SECONDS
        for owed in self._owed[shard].values():
            for seen in owed.values():
                locks.keep(seen.namespace, seen.name, seen.uid, seen.held)

    def _under_way(self, shard: int) -> set[tuple[Watched, str]]:
        lines = self._owed[shard].values()
        return {(kind, uid) for owed in lines for (kind, uid), seen in owed.items() if seen.is_under_way(kind)}

    async def serve(self, shard: int) -> None:
        busy: set[str] = set()
        async with anyio.create_task_group() as lines:
            while True:
                self._arrivals[shard] = arrival = anyio.Event()
                for namespace in self._owed[shard].keys() - busy:
                    busy.add(namespace)
                    lines.start_soon(self._drain, shard, namespace, busy)
                await arrival.wait()

    async def _drain(self, shard: int, namespace: str, busy: set[str]) -> None:
        backoff = Backoff()
        while owed := self._owed[shard].get(namespace):
            if not await self._label_all(shard, owed):
                await backoff.wait(self._arrivals[shard])
        busy.remove(namespace)

    async def _label_all(self, shard: int, owed: _Owed) -> bool:
        all_done = True
        for (kind, uid), seen in sorted(owed.items(), key=_turn):
            try:
                await self._label(kind, seen)
            except ApiError as error:
                logger.warning("labelling %s with its shard: %s", seen.path(kind), error)
                all_done = False
            else:
                if owed.get((kind, uid)) is seen:  # Or else it has lost its label again.
                    self.waive(shard, kind, seen)
        return all_done

    async def _label(self, kind: Watched, seen: _Metadata) -> None:
        changes = {"uid": seen.uid, "labels": {SHARD_LABEL: str(shard_of(seen.workflow_uid(kind)))}}
        await self._api.call_unless_gone("PATCH", seen.path(kind), {"metadata": changes}, MERGE_PATCH)


class Unlabelled:
    """The `Watcher` of one kind of object that is in no shard's watch."""

    def __init__(self, labeller: Labeller, kind: Watched) -> None:
        self.caught_up = anyio.Event()
        self._labeller, self._kind = labeller, kind

    def listing(self) -> None:
        """A label for an object that has gone meanwhile does no harm."""

    async def listed(self) -> None:
        self.caught_up.set()

    def failed(self, error: ApiError) -> None:
        if not self.caught_up.is_set() and error.status in (401, 403, 404):
            raise NoCluster(
                f"cannot list {self._kind}: {'their CRD is not installed' if error.status == 404 else error}"
            )

    async def changed(self, raw: Raw, removed: bool) -> None:
        seen = _decode(raw).owed(self._kind)
        if workflow := seen.workflow_uid(self._kind):
            (self._labeller.waive if removed else self._labeller.owe)(shard_of(workflow), self._kind, seen)


class OfShard:
    """It keeps from a shard's `Watcher` whatever has that shard's label wrongly, as `argo resubmit` leaves it."""

    def __init__(self, labeller: Labeller, shard: int, kind: Watched, watcher: Watcher) -> None:
        self._labeller, self._shard, self._kind, self._watcher = labeller, shard, kind, watcher

    def listing(self) -> None:
        self._watcher.listing()

    async def listed(self) -> None:
        await self._watcher.listed()

    def failed(self, error: ApiError) -> None:
        self._watcher.failed(error)

    async def changed(self, raw: Raw, removed: bool) -> None:
        seen = _decode(raw)
        if (workflow := seen.metadata.workflow_uid(self._kind)) and shard_of(workflow) != self._shard:
            (self._labeller.waive if removed else self._labeller.owe)(self._shard, self._kind, seen.owed(self._kind))
        else:
            await self._watcher.changed(raw, removed)
