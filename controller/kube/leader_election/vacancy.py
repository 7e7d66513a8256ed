"""The time for which nobody held the Lease. No controller made a pod then, whatever the pod says of itself.

Its ends, like a pod's creationTimestamp, are by the API server's clock.
"""

from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from tiphys.controller.kube.leader_election.lease_objects import LeaseObject
from tiphys.controller.model.times import SECOND, time_of

ARGO_MANAGER = "workflow-controller"
TIPHYS_MANAGER = "tiphys"
CLOCK_SKEW = 2 * SECOND  # Between API servers, whose times are in whole seconds.
_WRITE_WINDOW = 15 * SECOND  # After a renewal, for the holder to send writes and for those to land.


class _ManagedFieldsEntry(Struct):
    manager: str = ""
    time: datetime | None = None


class Vacancy(NamedTuple):
    """A span of time in milliseconds. The default is empty."""

    start: int = 0
    end: int = 0
    released: int = 0  # When the last holder gave the Lease up, if it did.

    def covers(self, time: int) -> bool:
        return self.start < time < self.end

    def for_workflow(self, metadata: dict[str, Any]) -> "Vacancy":
        created = msgspec.convert(metadata.get("creationTimestamp"), datetime | None)
        is_new = created and 0 < self.released < time_of(created)  # So no write for it was still under way.
        vacancy = self._replace(start=self.released) if is_new else self
        writes = last_writes(metadata)
        ran_without_lease = any(vacancy.covers(writes.get(each, 0)) for each in (ARGO_MANAGER, TIPHYS_MANAGER))
        return Vacancy() if ran_without_lease else vacancy


def last_writes(metadata: dict[str, Any]) -> dict[str, int]:
    """By field manager, the latest last."""
    writers = msgspec.convert(metadata.get("managedFields") or [], list[_ManagedFieldsEntry])
    return dict(sorted(((each.manager, time_of(each.time)) for each in writers if each.time), key=lambda pair: pair[1]))


def is_last_written_by_argo(metadata: dict[str, Any]) -> bool:
    """Anyone who may write the object can make it seem so."""
    if not any(each.get("manager") == ARGO_MANAGER for each in metadata.get("managedFields") or ()):
        return False
    writes = last_writes(metadata)
    return writes.get(ARGO_MANAGER, 0) > writes.get(TIPHYS_MANAGER, 0)


def vacancy_between(found: LeaseObject, taken: LeaseObject, progress: tuple[int, int]) -> Vacancy:
    """Only after Tiphys. Argo is often run with no leader election, and an old Lease then says nothing."""
    if not (watermark := found.watermark) or not (renewed := last_writes(found.metadata).get(TIPHYS_MANAGER)):
        return Vacancy()
    released = 0 if found.spec.holder_identity else renewed
    if released and progress > watermark.progress:  # Tiphys has since run without the Lease.
        return Vacancy()
    end = last_writes(taken.metadata).get(TIPHYS_MANAGER, 0)
    return Vacancy(renewed + _WRITE_WINDOW + CLOCK_SKEW, end - CLOCK_SKEW, released)
