"""Keeping a new Workflow waiting while its namespace has used up its share of the log."""

import contextlib
import logging
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec

from controller.kube.api import MERGE_PATCH, Api, ApiError
from controller.kube.statuses import UNREADABLE
from controller.service.backoff import LONGEST_DELAY
from controller.service.log_shares import Shares

if TYPE_CHECKING:
    from controller.kube.arrivals import WorkflowObject

# Between two that have waited. Admitting all of them at once would hold up the other namespaces.
RELEASE_SECONDS = 0.25

_IN_LINE = "Waiting for room in the controller's log, behind other workflows of its namespace"

logger = logging.getLogger(__name__)


class NoRoom(ApiError):
    """It is to be tried again, and that is not worth a warning each time."""

    def __init__(self) -> None:
        super().__init__(429, "it waits for room in the log")


@dataclass(slots=True)
class _Waiting:
    priority: int = 0
    tried_at: float = 0.0
    says_so: bool = False


class _Ranked(msgspec.Struct):
    priority: int | None = None


class LogRoom:
    def __init__(self, api: Api, shares: Shares) -> None:
        self._api, self._shares = api, shares
        self._waiting: dict[str, dict[str, _Waiting]] = {}  # By namespace and UID.
        self._next_release: dict[str, float] = {}

    async def lets_in(self, seen: "WorkflowObject") -> bool:
        """False if it was deleted while it waited. Raises `NoRoom`, or another transient `ApiError`."""
        uid, namespace = seen.metadata["uid"], seen.metadata["namespace"]
        waiting = self._waiting.get(namespace, {}).get(uid)
        reason = _IN_LINE if self._must_give_way(seen) else await self._shares.reason_to_wait(namespace, len(seen.spec))
        if reason:
            if not waiting:  # Its first try holds up the namespace's other new Workflows, so the status comes later.
                logger.warning("%s/%s: %s", namespace, seen.metadata["name"], reason)
            elif not waiting.says_so:
                await self._say(seen, reason)
            self._waiting.setdefault(namespace, {})[uid] = _Waiting(_priority_of(seen), time.monotonic(), bool(waiting))
            raise NoRoom
        if not waiting:
            return True
        self._next_release[namespace] = time.monotonic() + RELEASE_SECONDS
        found = await self._api.find(seen.path)
        del self._waiting[namespace][uid]
        if not self._waiting[namespace]:
            del self._waiting[namespace], self._next_release[namespace]
        return found is not None and msgspec.json.decode(found, type=type(seen)).metadata["uid"] == uid

    def _must_give_way(self, seen: "WorkflowObject") -> bool:
        """To one of a higher priority that is still trying, or to the last that was let in."""
        namespace, now = seen.metadata["namespace"], time.monotonic()
        if not (line := self._waiting.get(namespace)):
            return False
        priority = _priority_of(seen)
        return now < self._next_release.get(namespace, 0) or any(
            other.priority > priority and now - other.tried_at < 3 * LONGEST_DELAY for other in line.values()
        )

    async def _say(self, seen: "WorkflowObject", message: str) -> None:
        """The version keeps it from overwriting anything newer, and a conflict brings that version here."""
        patch = {"metadata": {"resourceVersion": seen.metadata["resourceVersion"]}, "status": {"message": message}}
        try:
            await self._api.call("PATCH", seen.path, patch, content_type=MERGE_PATCH)
        except ApiError as error:
            if error.transient or error.status == 409:
                raise NoRoom from error


def _priority_of(seen: "WorkflowObject") -> int:
    with contextlib.suppress(*UNREADABLE):
        return msgspec.json.decode(seen.spec, type=_Ranked).priority or 0
    return 0
