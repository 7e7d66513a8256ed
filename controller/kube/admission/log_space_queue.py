"""Keeping a new Workflow waiting while its namespace has used up its share of the log."""

import logging
import time
from collections import Counter
from dataclasses import dataclass, field

from tiphys.controller.kube.admission.priority import queue_priority_of
from tiphys.controller.kube.client.api import MERGE_PATCH, Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import WorkflowObject, decode_workflow
from tiphys.controller.service.backoff import MAX_DELAY
from tiphys.controller.service.log.namespace_shares import LogShares

# Between two that have waited. Admitting all of them at once would hold up the other namespaces.
RELEASE_SECONDS = 0.25

_QUEUED_MESSAGE = "Waiting for room in the controller's log, behind other workflows of its namespace"

logger = logging.getLogger(__name__)


class NoLogSpace(ApiError):
    """It is to be tried again, and that is not worth a warning each time."""

    def __init__(self) -> None:
        super().__init__(429, "it waits for room in the log")


@dataclass(slots=True)
class _Waiting:
    priority: int
    version: str
    has_message: bool


@dataclass(slots=True)
class _Queue:
    waiting: dict[str, _Waiting] = field(default_factory=dict)  # By UID.
    counts: Counter[int] = field(default_factory=Counter)  # By priority, so that a try need not look at each.
    tried_at: dict[int, float] = field(default_factory=dict)  # By priority.
    next_release: float = 0.0

    def join(self, uid: str, waiting: _Waiting) -> None:
        self.leave(uid)
        self.waiting[uid] = waiting
        self.tried_at[waiting.priority] = time.monotonic()
        self.counts[waiting.priority] += 1

    def leave(self, uid: str) -> None:
        if gone := self.waiting.pop(uid, None):
            self.counts[gone.priority] -= 1
            if not self.counts[gone.priority]:
                del self.counts[gone.priority], self.tried_at[gone.priority]

    def holds_back(self, priority: int) -> bool:
        """For one of a higher priority that is still trying, or for the last that was admitted."""
        now = time.monotonic()
        return now < self.next_release or any(
            other > priority and now - tried_at < 3 * MAX_DELAY for other, tried_at in self.tried_at.items()
        )


class LogSpaceQueue:
    """Says whether a Workflow may be admitted now.

    The caller retries those that may not, and priority decides among them.
    """

    def __init__(self, api: Api, shares: LogShares) -> None:
        self._api = api
        self._shares = shares
        self._queues: dict[str, _Queue] = {}  # By namespace.

    async def may_admit(self, seen: WorkflowObject) -> bool:
        """False if it was deleted while it waited. Raises `NoLogSpace`, or another transient `ApiError`."""
        uid, namespace, version = (seen.metadata[key] for key in ("uid", "namespace", "resourceVersion"))
        queue = self._queues.get(namespace)
        priority, is_shut_down = queue_priority_of(seen.spec)
        waiting = queue.waiting.get(uid) if queue else None
        if waiting and waiting.version != version and not await self._exists(seen):  # A deletion is a new version.
            self._leave(namespace, uid)
            return False
        if queue and not is_shut_down and queue.holds_back(priority):
            reason = _QUEUED_MESSAGE
        else:
            reason = await self._shares.reason_to_wait(namespace, len(seen.spec), is_shut_down)
        if reason:
            if not waiting:  # Its first try holds up the namespace's other new Workflows, so the status comes later.
                logger.warning("%s/%s: %s", namespace, seen.metadata["name"], reason)
            elif not waiting.has_message:
                await self._set_message(seen, reason)
            self._queues.setdefault(namespace, _Queue()).join(uid, _Waiting(priority, version, bool(waiting)))
            raise NoLogSpace
        if not (queue and waiting):
            return True
        queue.next_release = time.monotonic() + RELEASE_SECONDS
        exists = await self._exists(seen)
        self._leave(namespace, uid)
        return exists

    async def _exists(self, seen: WorkflowObject) -> bool:
        found = await self._api.find(seen.path)
        return found is not None and decode_workflow(found).metadata["uid"] == seen.metadata["uid"]

    def _leave(self, namespace: str, uid: str) -> None:
        queue = self._queues[namespace]
        queue.leave(uid)
        if not queue.waiting:
            del self._queues[namespace]

    async def _set_message(self, seen: WorkflowObject, message: str) -> None:
        """The version keeps it from overwriting anything newer, and a conflict brings that version here."""
        patch = {"metadata": {"resourceVersion": seen.metadata["resourceVersion"]}, "status": {"message": message}}
        try:
            await self._api.call("PATCH", seen.path, patch, content_type=MERGE_PATCH)
        except ApiError as error:
            if error.transient or error.status == 409:
                raise NoLogSpace from error
