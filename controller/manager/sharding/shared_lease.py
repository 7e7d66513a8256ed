"""The sole controller's Lease, which the replicas of one log hold together, and any of them renews.

It keeps out Argo and every other log, and tells whether this log is current. Each time that it is found not to be, a
new *era* begins, and each shard that was last served in another has its workflows adopted anew.
"""

import copy
import logging
import secrets
from collections.abc import Callable

import anyio

from tiphys.controller.kube.leader_election import lease as timing
from tiphys.controller.kube.leader_election.lease import LeaseLost, Progress, is_free, taking
from tiphys.controller.kube.leader_election.lease_objects import (
    ExpiryObserver,
    LeaseObject,
    Leases,
    LeaseSpec,
    LogWatermark,
    lease_time,
    name_for,
)
from tiphys.controller.kube.leader_election.vacancy import Vacancy, vacancy_between
from tiphys.store.capabilities import LogIdentity

_ERA_ANNOTATION = "tiphys.dev/era"

logger = logging.getLogger(__name__)


class CommonLease:
    def __init__(self, leases: Leases, instance: str, log: LogIdentity, progress: Progress) -> None:
        self.name, self.era = name_for(instance), ""
        self.vacancy = Vacancy()  # Before it was joined.
        self._leases, self._log, self._progress = leases, log, progress
        self._identity = f"{log.name}-replicas"

    async def join(self, stand_by: Callable[[str], None]) -> None:
        theirs = ExpiryObserver()
        while True:
            with taking(self.name):
                if is_free(lease := await self._leases.read(self.name), self._identity, theirs):
                    await self._take(lease)
                    return
                stand_by(f"the Lease {self.name}, which {lease.spec.holder_identity} holds")
            await anyio.sleep(timing.RETRY_SECONDS)

    async def _take(self, lease: LeaseObject) -> None:
        voucher, progress = lease.voucher, await self._progress()
        vouched_for = voucher.identity if voucher and voucher.progress <= progress else None
        if vouched_for == self._identity:
            self.era = lease.annotations.get(_ERA_ANNOTATION, "")
        else:  # A log that has just been migrated goes on in the era that its shards start with.
            self.era = "" if vouched_for == self._log.predecessor else secrets.token_hex(8)
        found = copy.deepcopy(lease)
        self.vacancy = vacancy_between(found, await self._write(lease, progress), progress)
        logger.info("holding the Lease %s with any other replicas, as %s", self.name, self._identity)

    async def renew(self) -> None:
        lease = await self._leases.read(self.name)
        voucher, progress = lease.voucher, None
        if lease.exists and not self._is_ours(lease):
            taker = lease.spec.holder_identity or "another controller"
            raise LeaseLost(f"{taker} has taken the Lease {self.name}, so this replica stops")
        with anyio.move_on_after(timing.RETRY_SECONDS):  # The database may be away, and the Lease must outlast that.
            progress = await self._progress()
        if progress and voucher and progress < voucher.progress:
            raise LeaseLost(f"the log has lost events that the Lease {self.name} knows of, so this replica stops")
        await self._write(lease, progress or (voucher.progress if voucher else None))

    def _is_ours(self, lease: LeaseObject) -> bool:
        """A replica may have released it, believing itself the last."""
        holder = lease.spec.holder_identity or (lease.voucher and lease.voucher.identity)
        return (holder, lease.annotations.get(_ERA_ANNOTATION, "")) == (self._identity, self.era)

    async def release(self) -> None:
        """For the last replica to leave."""
        if self._is_ours(lease := await self._leases.read(self.name)):
            transitions, before = lease.spec.lease_transitions, lease.voucher.progress if lease.voucher else (0, 0)
            # It never goes back, or a log that has lost events would be trusted.
            lease.vouch_for(LogWatermark(self._identity, max(before, await self._progress())), transitions)
            await self._leases.write(lease, LeaseSpec("", 1, lease_time(), lease_time(), transitions))

    async def _write(self, lease: LeaseObject, progress: tuple[int, int] | None) -> LeaseObject:
        transitions, is_held = lease.transitions_for(self._identity), lease.spec.holder_identity == self._identity
        lease.annotations[_ERA_ANNOTATION] = self.era
        if progress:
            lease.vouch_for(LogWatermark(self._identity, progress), transitions)
        since = lease.spec.acquire_time if is_held else lease_time()
        return await self._leases.write(
            lease, LeaseSpec(self._identity, timing.LEASE_SECONDS, since, lease_time(), transitions)
        )
