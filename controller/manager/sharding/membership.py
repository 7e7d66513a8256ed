"""Who the replicas are. Each has a Lease of its own, and may write to the cluster only while it keeps that renewed."""

import contextlib
import logging
import re
import secrets
import socket
import time
from collections.abc import AsyncIterator, Callable, Iterable

import anyio

from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.rate_limit import RequestGate
from tiphys.controller.kube.leader_election import lease as timing
from tiphys.controller.kube.leader_election.lease import LeaseLost, taking
from tiphys.controller.kube.leader_election.lease_objects import (
    ExpiryObserver,
    LeaseObject,
    Leases,
    LeaseSpec,
    lease_time,
)
from tiphys.controller.manager.sharding.shared_lease import CommonLease
from tiphys.store.errors import LogError

# Shorter than the sole controller's, since a dead replica's work waits this long. Writes under way have 5 s to land.
LEASE_SECONDS = 12
WRITING_SECONDS = 7.0
RENEW_SECONDS = 2.0

_LOG_LABEL = "tiphys.dev/replica-of"
_SHARDS_ANNOTATION = "tiphys.dev/shards"  # For people. The log's own table decides.
# It stands for the Lease of a shard's holder that has none, which may yet be writing if someone has just deleted it.
_MISSING = "missing"

logger = logging.getLogger(__name__)


class Membership:
    def __init__(self, leases: Leases, common: CommonLease, traffic: RequestGate, log_name: str) -> None:
        host = re.sub("[^a-z0-9]+", "-", socket.gethostname().lower())[:63].strip("-")
        self.name = f"{host}-{secrets.token_hex(4)}".lstrip("-")  # Never used again, so it can be a fence.
        self.shards: Iterable[int] = ()
        self.reaches_log = True  # If not, its Lease is left to expire, for any replica that does to take its shards.
        self._leases, self._common, self._traffic, self._log_name = leases, common, traffic, log_name
        self._silences: dict[str, ExpiryObserver] = {}
        self._looked = 0.0

    @contextlib.asynccontextmanager
    async def held(self, stand_by: Callable[[str], None]) -> AsyncIterator[None]:
        """The block is cancelled, and `LeaseLost` raised, if either Lease is lost."""
        self._traffic.allow_writes(until=0)
        try:
            await self._common.join(stand_by)
            await self._enrol()
            async with anyio.create_task_group() as renewals:
                renewals.start_soon(self._keep)
                yield
                renewals.cancel_scope.cancel()
        finally:
            self._traffic.allow_writes(until=0)
            await self._leave()

    async def _enrol(self) -> None:
        while True:
            with taking(self.name):
                await self._others()  # Better to find out now that it may not.
                await self._write(await self._leases.read(self.name))
                logger.info("joined the replicas as %s", self.name)
                return
            await anyio.sleep(timing.RETRY_SECONDS)

    async def _keep(self) -> None:
        while True:
            asked, pause = time.monotonic(), timing.RETRY_SECONDS
            try:
                with anyio.fail_after(timing.PATIENCE_SECONDS):
                    await self._renew(with_own := self.reaches_log)
                if with_own:
                    self._traffic.allow_writes(until=asked + WRITING_SECONDS)
                    pause = RENEW_SECONDS
            except (ApiError, TimeoutError) as error:
                effect = "" if self._traffic.may_write else "; nothing is written until they are renewed"
                logger.warning("renewing this replica's Leases: %s%s", str(error) or "timed out", effect)
            await anyio.sleep(pause)

    async def _renew(self, with_own: bool) -> None:
        if not (lease := await self._leases.read(self.name)).exists:
            raise LeaseLost(f"the Lease {self.name} has expired or was deleted, so this replica stops")
        if with_own:
            await self._write(lease)
        while True:
            try:
                return await self._common.renew()
            except ApiError as error:
                if error.status != 409:  # Another replica renewed it at the same moment.
                    raise

    async def _write(self, lease: LeaseObject) -> None:
        lease.metadata["labels"] = {_LOG_LABEL: self._log_name}
        lease.annotations[_SHARDS_ANNOTATION] = " ".join(map(str, sorted(self.shards)))
        since = lease.spec.acquire_time or lease_time()
        await self._leases.write(lease, LeaseSpec(self.name, LEASE_SECONDS, since, lease_time()))

    async def roll_call(self, holders: set[str]) -> tuple[set[str], set[str]]:
        """The replicas that have a Lease, and those that can write no more. `holders` are those that have a shard."""
        leases = await self._others()
        if time.monotonic() - self._looked > timing.PATIENCE_SECONDS:
            self.give_others_time()
        self._looked, dead = time.monotonic(), set()
        self._silences = {
            name: self._silences.get(name) or ExpiryObserver() for name in {*leases, *holders} - {self.name}
        }
        for name, silence in self._silences.items():
            lease = leases.get(name)
            if silence.outlasts(lease.spec if lease else LeaseSpec(_MISSING, LEASE_SECONDS)):
                if lease:
                    await self._leases.delete(lease)  # From now on its renewals fail.
                    logger.warning("the Lease of the replica %s has expired", name)
                dead.add(name)
        return {self.name, *leases} - dead, dead

    def give_others_time(self) -> None:
        """What has stopped this replica from looking or renewing may have stopped them too."""
        self._silences = {}

    async def _others(self) -> dict[str, LeaseObject]:
        leases = await self._leases.selected(f"{_LOG_LABEL}={self._log_name}")
        return {each.metadata["name"]: each for each in leases if each.metadata["name"] != self.name}

    async def _leave(self) -> None:
        with anyio.move_on_after(timing.RETRY_SECONDS * 2, shield=True), contextlib.suppress(ApiError, LogError):
            if (lease := await self._leases.read(self.name)).exists:
                await self._leases.delete(lease)
                if not await self._others():
                    await self._common.release()
