"""Holding the locks of a running Workflow that has no worker to hold them.

It cannot be labelled, read or taken over, or its adoption is under way, or it was ended or deleted before anything
tracked its pods. Those may be running, so what its status or their annotations show is given to nobody else.
"""

import contextlib
import itertools
import logging
from collections.abc import Iterator

import anyio
import msgspec
from anyio.abc import TaskGroup
from msgspec import Raw, Struct

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import decode_workflow, workflow_path
from tiphys.controller.kube.pod_spec.manifest import LOCKS_ANNOTATION
from tiphys.controller.kube.pods.parse import ApiPod, summarize_pod
from tiphys.controller.kube.pods.stop import any_may_be_running
from tiphys.controller.kube.status.parse import PARSE_ERRORS
from tiphys.controller.model.events.locks import DATABASE, HeldLocks, Lock, LockKind, LockRequest, LocksRequested
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.phases import Phase
from tiphys.controller.service.isolation.error_boundary import with_error_boundary
from tiphys.controller.service.lock_manager import LockRequester, Release
from tiphys.controller.service.workers.pool import WorkerPool

POLL_SECONDS = 3.0
MAX_HOLDERS = 1000

logger = logging.getLogger(__name__)


class _Holding(Struct):
    mutex: str = ""
    holder: str = ""
    semaphore: str = ""
    holders: list[str] = []


class _Kind(Struct):
    holding: list[_Holding] = []


class _Status(Struct):
    phase: str = ""
    synchronization: dict[str, _Kind] = {}


# No request in a stream has one of these, so they never stand for a worker's lock request.
_request_numbers = itertools.count(-1, -1)
_decode = msgspec.json.Decoder(_Status).decode


def locks_in_status(status: Raw) -> HeldLocks:
    with contextlib.suppress(*PARSE_ERRORS):
        if status and (parsed := _decode(status)).phase == Phase.RUNNING:
            holdings = (each for kind in parsed.synchronization.values() for each in kind.holding)
            return tuple(held for each in holdings for held in _held(each))[:MAX_HOLDERS]
    return ()


def _held(holding: _Holding) -> Iterator[tuple[Lock, str]]:
    match (holding.mutex or holding.semaphore).split("/", 2):
        case namespace, LockKind.MUTEX, name:
            yield Lock(LockKind.MUTEX, namespace, name), holding.holder
        case namespace, kind, name if kind == DATABASE and holding.mutex:
            yield Lock(LockKind.DATABASE_MUTEX, namespace, name), holding.holder
        case namespace, kind, name if kind == DATABASE:
            yield from ((Lock(LockKind.DATABASE_SEMAPHORE, namespace, name), holder) for holder in holding.holders)
        case namespace, LockKind.SEMAPHORE, source:
            name, _, key = source.partition("/")
            yield from ((Lock(LockKind.SEMAPHORE, namespace, name, key), holder) for holder in holding.holders)


class OrphanLocks:
    """Holds locks on behalf of Workflows, and gives them up by itself once no pod can be running under them."""

    def __init__(self, api: Api, tasks: TaskGroup, workers: WorkerPool) -> None:
        self._api = api
        self._tasks = tasks
        self._workers = workers
        self._kept: dict[str, dict[tuple[Lock, str], Release]] = {}  # By the Workflow's UID.

    def keep(self, namespace: str, name: str, uid: str, held: HeldLocks) -> None:
        """Until a worker has requested them, or it has ended or gone and its pods have stopped."""
        if held and uid not in self._kept:
            self._kept[uid] = {}
            self._tasks.start_soon(self._release_when_unneeded, namespace, name, uid)
        for lock, holder in held:
            if (lock, holder) not in (kept := self._kept[uid]) and len(kept) < MAX_HOLDERS:
                request = LockRequest(
                    next(_request_numbers), LocksRequested(WORKFLOW, (lock,), held=True), granted=True
                )
                requester = LockRequester(uid, "", holder)
                kept[lock, holder] = self._workers.context.locks.request(request, requester, lambda _: None)

    def keep_for_pod(self, pod: ApiPod) -> None:
        """For a pod that is there at the start."""
        metadata = pod.metadata
        worker = self._workers.running.get(pod.workflow_uid)
        if not (text := metadata.annotations.get(LOCKS_ANNOTATION)) or (worker and not worker.state.finished):
            return
        if pod.workflow_uid and summarize_pod(pod).may_be_running:
            with contextlib.suppress(*PARSE_ERRORS):
                held = tuple(each for each in msgspec.json.decode(text, type=HeldLocks) if not each[0].is_slot)
                self.keep(metadata.namespace, pod.workflow_name, pod.workflow_uid, held)

    def kept_for(self, uid: str) -> HeldLocks:
        return tuple(self._kept.get(uid, ()))

    @with_error_boundary
    async def _release_when_unneeded(self, namespace: str, name: str, uid: str) -> None:
        while await self._is_needed(namespace, name, uid):
            await anyio.sleep(POLL_SECONDS)
        for release in self._kept.pop(uid).values():
            release()

    async def _is_needed(self, namespace: str, name: str, uid: str) -> bool:
        if worker := self._workers.running.get(uid):
            await worker.opened.wait()
            if not (state := worker.state).finished:  # Its rules get to the pods once what they need has been read.
                return bool(state.operations) and any(each.pod_uid for each in state.prior_nodes.values())
        try:
            if not worker and await self._still_holds(workflow_path(namespace, name), uid):
                return True
            return await any_may_be_running(self._api, namespace, name, uid)
        except ApiError as error:
            logger.warning("looking for %s/%s and its pods: %s", namespace, name, error)
            return True

    async def _still_holds(self, path: str, uid: str) -> bool:
        workflow = decode_workflow(raw) if (raw := await self._api.find(path)) else None
        return workflow is not None and workflow.metadata["uid"] == uid and bool(locks_in_status(workflow.status))
