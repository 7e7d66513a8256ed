"""The sole controller's Lease, which the replicas of one log hold together, and any of them renews.

It keeps out Argo and every other log, and tells whether this log is current. Each time that it is found not to be, a
new *era* begins, and each shard that was last served in another has its workflows adopted anew.
"""

import copy
import logging
import secrets

import anyio

from tiphys.controller.kube.leader_election import lease as timing
from tiphys.controller.kube.leader_election.lease import (
    LeaseLost,
    Obstacle,
    Progress,
    StandBy,
    acquire_when_free,
    no_obstacle,
)
from tiphys.controller.kube.leader_election.lease_objects import (
    LeaseObject,
    Leases,
    LeaseSpec,
    LogWatermark,
    lease_time,
    name_for,
    released_spec,
)
from tiphys.controller.kube.leader_election.vacancy import Vacancy, vacancy_between
from tiphys.store.capabilities import LogIdentity

_ERA_ANNOTATION = "tiphys.dev/era"

logger = logging.getLogger(__name__)


class SharedLease:
    """Acquired with `join` and then renewed by `Membership`. `era` says whether the shards' streams can be trusted."""

    def __init__(self, leases: Leases, instance: str, log: LogIdentity, progress: Progress) -> None:
        self.name = name_for(instance)
        self.era = ""
        self.vacancy = Vacancy()  # Before it was joined.
        self._leases = leases
        self._log = log
        self._progress = progress
        self._identity = f"{log.name}-replicas"

    async def join(self, stand_by: StandBy, obstacle: Obstacle = no_obstacle) -> None:
        await acquire_when_free(self._leases, self.name, self._identity, self._take, stand_by, obstacle)

    async def _take(self, lease: LeaseObject) -> None:
        watermark = lease.watermark
        progress = await self._progress()
        last_current_log = watermark.identity if watermark and watermark.progress <= progress else None
        if last_current_log == self._identity:
            self.era = lease.annotations.get(_ERA_ANNOTATION, "")
        else:  # A log that has just been migrated goes on in the era that its shards start with.
            self.era = "" if last_current_log == self._log.predecessor else secrets.token_hex(8)
        found = copy.deepcopy(lease)
        self.vacancy = vacancy_between(found, await self._write(lease, progress), progress)
        logger.info("holding the Lease %s with any other replicas, as %s", self.name, self._identity)

    async def renew(self) -> None:
        lease = await self._leases.read(self.name)
        watermark = lease.watermark
        progress = None
        if lease.exists and not self._is_ours(lease):
            taker = lease.spec.holder_identity or "another controller"
            raise LeaseLost(f"{taker} has taken the Lease {self.name}, so this replica stops")
        with anyio.move_on_after(timing.RETRY_SECONDS):  # The database may be away, and the Lease must outlast that.
            progress = await self._progress()
        if progress and watermark and progress < watermark.progress:
            raise LeaseLost(f"the log has lost events that the Lease {self.name} knows of, so this replica stops")
        await self._write(lease, progress or (watermark.progress if watermark else None))

    def _is_ours(self, lease: LeaseObject) -> bool:
        """A replica may have released it, believing itself the last."""
        holder = lease.spec.holder_identity or (lease.watermark and lease.watermark.identity)
        return (holder, lease.annotations.get(_ERA_ANNOTATION, "")) == (self._identity, self.era)

    async def release(self) -> None:
        """For the last replica to leave."""
        if self._is_ours(lease := await self._leases.read(self.name)):
            transitions = lease.spec.lease_transitions
            before = lease.watermark.progress if lease.watermark else (0, 0)
            # It never goes back, or a log that has lost events would be trusted.
            lease.set_watermark(LogWatermark(self._identity, max(before, await self._progress())), transitions)
            await self._leases.write(lease, released_spec(transitions))

    async def _write(self, lease: LeaseObject, progress: tuple[int, int] | None) -> LeaseObject:
        transitions = lease.transitions_for(self._identity)
        is_held = lease.spec.holder_identity == self._identity
        lease.annotations[_ERA_ANNOTATION] = self.era
        if progress:
            lease.set_watermark(LogWatermark(self._identity, progress), transitions)
        since = lease.spec.acquire_time if is_held else lease_time()
        spec = LeaseSpec(self._identity, timing.LEASE_SECONDS, since, lease_time(), transitions)
        return await self._leases.write(lease, spec)
