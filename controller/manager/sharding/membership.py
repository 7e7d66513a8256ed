"""Who the replicas are. Each has a Lease of its own, and may write to the cluster only while it keeps that renewed."""

import logging
import re
import secrets
import socket
import time
from collections.abc import Collection

from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.rate_limit import RequestGate
from tiphys.controller.kube.leader_election import lease as timing
from tiphys.controller.kube.leader_election.lease import LeaseHolder, LeaseLost, Obstacle, StandBy, retry_until_acquired
from tiphys.controller.kube.leader_election.lease_objects import (
    ExpiryObserver,
    LeaseObject,
    Leases,
    LeaseSpec,
    lease_time,
)
from tiphys.controller.manager.sharding.shared_lease import SharedLease

# Shorter than the sole controller's, since a dead replica's work waits this long. Writes under way have 5 s to land.
LEASE_SECONDS = 12
WRITING_SECONDS = 7.0
RENEW_SECONDS = 2.0

_LOG_LABEL = "tiphys.dev/replica-of"
_SHARDS_ANNOTATION = "tiphys.dev/shards"  # For people. The log's own table decides.
# It stands for the Lease of a shard's holder that has none, which may yet be writing if someone has just deleted it.
_MISSING = "missing"

logger = logging.getLogger(__name__)


class Membership(LeaseHolder):
    """Holds this replica's own Lease and the shared one, and finds the replicas whose Leases have expired."""

    def __init__(
        self, leases: Leases, shared: SharedLease, gate: RequestGate, log_name: str, shards: Collection[int] = ()
    ) -> None:
        """`shards` is a live view of those that the replica runs."""
        super().__init__(gate)
        host = re.sub("[^a-z0-9]+", "-", socket.gethostname().lower())[:63].strip("-")
        self.name = f"{host}-{secrets.token_hex(4)}".lstrip("-")  # Never used again, so it can be a fence.
        self._shards = shards
        self.reaches_log = True  # If not, its Lease is left to expire, for any replica that does to take its shards.
        self._leases = leases
        self._shared = shared
        self._log_name = log_name
        self._expiries: dict[str, ExpiryObserver] = {}
        self._checked_at = 0.0

    async def _acquire(self, stand_by: StandBy, obstacle: Obstacle) -> float:
        await self._shared.join(stand_by, obstacle)
        await retry_until_acquired(self.name, self._create_own_lease)
        return 0  # Only a renewal opens the gate.

    async def _create_own_lease(self) -> bool:
        await self._others()  # If it may not list Leases, it is better to find out now.
        await self._write(await self._leases.read(self.name))
        logger.info("joined the replicas as %s", self.name)
        return True

    async def _renew(self) -> float:
        started_at = time.monotonic()
        renews_own = self.reaches_log
        lease = await self._leases.read(self.name)
        if not lease.exists:
            raise LeaseLost(f"the Lease {self.name} has expired or was deleted, so this replica stops")
        if renews_own:
            await self._write(lease)
        await self._renew_shared()
        if not renews_own:
            return timing.RETRY_SECONDS
        self._gate.allow_writes(until=started_at + WRITING_SECONDS)
        return RENEW_SECONDS

    async def _renew_shared(self) -> None:
        while True:
            try:
                return await self._shared.renew()
            except ApiError as error:
                if error.status != 409:  # A conflict means that another replica renewed it at the same moment.
                    raise

    def _warn_not_renewed(self, problem: str) -> None:
        effect = "" if self._gate.may_write else "; nothing is written until they are renewed"
        logger.warning("renewing this replica's Leases: %s%s", problem, effect)

    async def _write(self, lease: LeaseObject) -> None:
        lease.metadata["labels"] = {_LOG_LABEL: self._log_name}
        lease.annotations[_SHARDS_ANNOTATION] = " ".join(map(str, sorted(self._shards)))
        since = lease.spec.acquire_time or lease_time()
        await self._leases.write(lease, LeaseSpec(self.name, LEASE_SECONDS, since, lease_time()))

    async def check_replicas(self, holders: set[str]) -> tuple[set[str], set[str]]:
        """The replicas that have a Lease, and those that can write no more. `holders` are those that have a shard."""
        leases = await self._others()
        if time.monotonic() - self._checked_at > timing.ATTEMPT_SECONDS:
            self.restart_expiry_timers()
        self._checked_at = time.monotonic()
        dead = set()
        self._expiries = {
            name: self._expiries.get(name) or ExpiryObserver() for name in {*leases, *holders} - {self.name}
        }
        for name, expiry in self._expiries.items():
            lease = leases.get(name)
            if expiry.has_expired(lease.spec if lease else LeaseSpec(_MISSING, LEASE_SECONDS)):
                if lease:
                    await self._leases.delete(lease)  # From now on its renewals fail.
                    logger.warning("the Lease of the replica %s has expired", name)
                dead.add(name)
        return {self.name, *leases} - dead, dead

    def restart_expiry_timers(self) -> None:
        """What has stopped this replica from looking or renewing may have stopped them too."""
        self._expiries = {}

    async def _others(self) -> dict[str, LeaseObject]:
        leases = await self._leases.selected(f"{_LOG_LABEL}={self._log_name}")
        return {each.metadata["name"]: each for each in leases if each.metadata["name"] != self.name}

    async def _release(self) -> None:
        if (lease := await self._leases.read(self.name)).exists:
            await self._leases.delete(lease)
            if not await self._others():
                await self._shared.release()
