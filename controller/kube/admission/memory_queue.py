"""Workflows that wait for their namespace's share of memory. Only their names are kept, and each is read again later.

It stands between the watch and `WorkflowWatcher`, so it also charges each unfinished Workflow for its size.
"""

import contextlib
import heapq
import itertools
from dataclasses import dataclass, field
from typing import Protocol

import anyio
import msgspec
from anyio.abc import TaskGroup
from msgspec import Raw, Struct

from tiphys.controller.engine.core.memory_use import SPEC_COPIES
from tiphys.controller.kube.admission.priority import queue_priority_of
from tiphys.controller.kube.client.api import MERGE_PATCH, Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import ObjectIdentity, workflow_path
from tiphys.controller.kube.client.watch import Watcher
from tiphys.controller.kube.pods.orphan_locks import OrphanLocks, locks_in_status
from tiphys.controller.kube.status.parse import PARSE_ERRORS, parse_status
from tiphys.controller.model.json_size import decoded_size
from tiphys.controller.service.isolation.error_boundary import error_boundary
from tiphys.controller.service.isolation.memory_budget import WORKER_OVERHEAD_BYTES, MemoryBudget

RECHECK_SECONDS = 1.0
MESSAGE = "Waiting for memory: the workflows of this namespace take its whole share of the controller's"


class _WorkflowWatcher(Watcher, Protocol):
    """What the queue needs of the watcher that it passes Workflows on to."""

    caught_up: anyio.Event
    orphan_locks: OrphanLocks


class _Object(Struct):
    metadata: Raw
    spec: Raw = Raw(b"null")
    status: Raw = Raw()


_decode_object = msgspec.json.Decoder(_Object).decode
_decode_identity = msgspec.json.Decoder(ObjectIdentity).decode


@dataclass(slots=True, order=True)
class _Waiting:
    rank: tuple[bool, int, int]  # Those that are only to be ended come first, then by priority, then by arrival.
    identity: ObjectIdentity = field(compare=False)
    size: int = field(compare=False)


@dataclass(slots=True)
class _Queue:
    waiting: dict[str, _Waiting] = field(default_factory=dict)  # By UID.
    heap: list[_Waiting] = field(default_factory=list)  # It may also hold some that have left, or been ranked anew.
    without_message: dict[str, None] = field(default_factory=dict)  # The UIDs of those whose status has yet to say so.

    def first(self) -> _Waiting | None:
        if len(self.heap) > 2 * len(self.waiting):
            self.heap = sorted(self.waiting.values())
        while self.heap and self.waiting.get(self.heap[0].identity.uid) is not self.heap[0]:
            heapq.heappop(self.heap)
        return self.heap[0] if self.heap else None


class MemoryQueue:
    """A `Watcher` that passes a Workflow on only when its namespace has the memory for it."""

    def __init__(self, api: Api, tasks: TaskGroup, budget: MemoryBudget, workflows: _WorkflowWatcher) -> None:
        self._api = api
        self._tasks = tasks
        self._budget = budget
        self._workflows = workflows
        self._queues: dict[str, _Queue] = {}  # By namespace.
        self._known: dict[str, str] = {}  # The namespace of each that is charged or waits, by UID.
        self._unlisted: set[str] = set()
        self._arrival_order = itertools.count()
        tasks.start_soon(self._release_at_end)

    def listing(self) -> None:
        self._unlisted = set(self._known)
        self._workflows.listing()

    async def listed(self) -> None:
        while self._unlisted:
            self._forget(self._unlisted.pop())
        await self._workflows.listed()

    def failed(self, error: ApiError) -> None:
        self._workflows.failed(error)

    async def changed(self, raw: Raw, removed: bool) -> None:
        seen = _decode_object(raw)
        identity = _decode_identity(seen.metadata)
        uid = identity.uid
        namespace = identity.namespace
        self._unlisted.discard(uid)
        if removed:
            self._forget(uid)
        elif (account := self._budget.account(namespace, uid)).abort:
            self._known[uid] = namespace
            self._budget.charge(account, object_size=_size_of_object(raw, seen))
        elif self._may_start(identity, seen, size := _size_of_object(raw, seen) + _size_of_worker(seen)):
            await self._admit(identity, raw, seen)
            return
        else:
            self._wait(identity, seen, size)
            removed = True  # An earlier and smaller version may be on its way in.
        await self._workflows.changed(raw, removed)

    def _may_start(self, identity: ObjectIdentity, seen: _Object, size: int) -> bool:
        account = self._budget.account(identity.namespace, identity.uid)
        if account.size:
            return size <= account.size or self._budget.has_room(identity.namespace, size - account.size)
        if not self._workflows.caught_up.is_set() and _has_begun(seen):  # It may hold locks.
            return self._budget.can_hold(identity.namespace, size)
        return identity.namespace not in self._queues and self._budget.has_room(identity.namespace, size)

    async def _admit(self, identity: ObjectIdentity, raw: Raw, seen: _Object) -> None:
        self._known[identity.uid] = identity.namespace
        account = self._budget.account(identity.namespace, identity.uid)
        self._budget.charge(account, object_size=_size_of_object(raw, seen), worker_size=_size_of_worker(seen))
        await self._workflows.changed(raw.copy(), False)  # Or it would keep a whole page of the list in memory.

    def _wait(self, identity: ObjectIdentity, seen: _Object, size: int) -> None:
        uid = identity.uid
        namespace = identity.namespace
        self._release(namespace, uid)
        self._workflows.orphan_locks.keep(namespace, identity.name, uid, locks_in_status(seen.status))
        if namespace not in self._queues:
            self._queues[namespace] = _Queue()
            self._tasks.start_soon(self._serve, namespace)
        queue = self._queues[namespace]
        self._known[uid] = namespace
        if not (before := queue.waiting.get(uid)):
            queue.without_message[uid] = None
        arrival = before.rank[-1] if before else next(self._arrival_order)
        rank = (*_rank_of(identity, seen), arrival)
        queue.waiting[uid] = _Waiting(rank, identity, size)
        heapq.heappush(queue.heap, queue.waiting[uid])

    def _forget(self, uid: str) -> None:
        if namespace := self._known.pop(uid, None):
            self._release(namespace, uid)
            if queue := self._queues.get(namespace):
                queue.waiting.pop(uid, None)

    def _release(self, namespace: str, uid: str) -> None:
        account = self._budget.account(namespace, uid)
        self._budget.charge(account, object_size=0, worker_size=None if account.abort else 0)

    async def _release_at_end(self) -> None:
        """The budget outlasts a shard."""
        try:
            await anyio.sleep_forever()
        finally:
            for uid in list(self._known):
                self._forget(uid)

    async def _serve(self, namespace: str) -> None:
        queue = self._queues[namespace]
        await self._workflows.caught_up.wait()
        while first := queue.first():
            has_progressed = False
            with error_boundary(f"the Workflows of {namespace} that wait for memory"), contextlib.suppress(ApiError):
                has_progressed = await self._serve_one(queue, first)
            if not has_progressed:
                await anyio.sleep(RECHECK_SECONDS)
        del self._queues[namespace]

    async def _serve_one(self, queue: _Queue, first: _Waiting) -> bool:
        identity = first.identity
        is_to_run = first.rank[0]
        fits = self._budget.has_room if is_to_run else self._budget.can_hold
        if fits(identity.namespace, first.size):
            found = await self._api.find(workflow_path(identity.namespace, identity.name))
            if queue.waiting.get(identity.uid) is first:  # Otherwise what was read may be out of date.
                del queue.waiting[identity.uid], self._known[identity.uid]
                if found:
                    seen = _decode_object(found)
                    if _decode_identity(seen.metadata).uid == identity.uid:
                        await self._admit(identity, Raw(found), seen)
        elif queue.without_message:
            if waiting := queue.waiting.get(uid := next(iter(queue.without_message))):
                await self._set_message(waiting.identity)
            queue.without_message.pop(uid, None)
        else:
            return False
        return True

    async def _set_message(self, identity: ObjectIdentity) -> None:
        patch = {"metadata": {"resourceVersion": identity.resource_version}, "status": {"message": MESSAGE}}
        try:
            await self._api.call("PATCH", workflow_path(identity.namespace, identity.name), patch, None, MERGE_PATCH)
        except ApiError as error:
            if error.transient or error.status == 409:
                raise


def _size_of_object(raw: Raw, seen: _Object) -> int:
    return 2 * len(raw) + decoded_size(bytes(seen.metadata))


def _size_of_worker(seen: _Object) -> int:
    """A forecast, until it has one."""
    return WORKER_OVERHEAD_BYTES + SPEC_COPIES * decoded_size(bytes(seen.spec))


def _has_begun(seen: _Object) -> bool:
    with contextlib.suppress(*PARSE_ERRORS):
        return bool(parse_status(seen.status).phase)
    return False


def _rank_of(identity: ObjectIdentity, seen: _Object) -> tuple[bool, int]:
    priority, is_shut_down = queue_priority_of(seen.spec)
    return not (identity.deletion_timestamp or is_shut_down), -priority
