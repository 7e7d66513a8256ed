"""The Lease that keeps a second controller from acting. Its name and timing are Argo's, so it keeps Argo out too.

`LeaseHolder` has the loops that acquire, renew and release. `Lease` uses them for a sole controller, and
`manager.sharding.membership` for a replica.
"""

import contextlib
import copy
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable

import anyio

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError, NoCluster
from tiphys.controller.kube.client.rate_limit import RequestGate
from tiphys.controller.kube.leader_election.lease_objects import (
    ExpiryObserver,
    LeaseObject,
    Leases,
    LeaseSpec,
    LogWatermark,
    lease_time,
    name_for,
    released_spec,
)
from tiphys.controller.kube.leader_election.vacancy import Vacancy, vacancy_between
from tiphys.store.errors import LogError

LEASE_SECONDS = 15
# How long a renewal allows writes, from before it was sent. The rest of the Lease is for those in flight to land.
WRITING_SECONDS = 10.0
RENEW_SECONDS = 3.0
RETRY_SECONDS = 1.0
ATTEMPT_SECONDS = 5.0  # The timeout of one attempt to acquire or renew.

Progress = Callable[[], Awaitable[tuple[int, int]]]  # Reads how far the log has got.
StandBy = Callable[[str], None]  # Is told what a standby is waiting for.
# Asked before a free Lease is taken, with whether it has been ours all along. Gives what to wait for, if anything.
Obstacle = Callable[[bool], Awaitable[str]]

logger = logging.getLogger(__name__)


class LeaseLost(NoCluster):
    """Another controller may be acting, so this process must exit."""


async def retry_until_acquired(name: str, attempt: Callable[[], Awaitable[bool]]) -> None:
    """Call `attempt` until it returns True. Raises `NoCluster` for an error that another attempt would not cure."""
    while True:
        try:
            with anyio.fail_after(ATTEMPT_SECONDS):
                if await attempt():
                    return
        except (ApiError, TimeoutError) as error:
            status = error.status if isinstance(error, ApiError) else 0
            if status in (400, 401, 403, 404, 422):
                raise NoCluster(f"cannot take the Lease {name}: {error}") from error
            if status != 409:  # A conflict only means that someone else was quicker.
                logger.warning("taking the Lease %s: %s", name, str(error) or "timed out")
        await anyio.sleep(RETRY_SECONDS)


async def acquire_when_free(
    leases: Leases,
    name: str,
    identity: str,
    take: Callable[[LeaseObject], Awaitable[None]],
    stand_by: StandBy,
    obstacle: Obstacle,
) -> None:
    """Stand by until the Lease is released, expired or already `identity`'s, and then `take` it.

    An obstacle is waited out first, since a standby of Argo's that could not get the Lease would leave nobody at work.
    """
    expiry = ExpiryObserver()
    found = LeaseObject({})
    is_taken = False

    async def is_free() -> bool:
        nonlocal found
        found = await leases.read(name)
        if not (free := _is_free(found, identity, expiry)):
            stand_by(f"the Lease {name}, which {found.spec.holder_identity} holds")
        return free

    async def take_if_free() -> bool:
        nonlocal is_taken
        if await is_free():
            await take(found)
            is_taken = True
        return True

    while not is_taken:
        await retry_until_acquired(name, is_free)
        await wait_out(obstacle, stand_by, found.was_just_renewed_by(identity, LEASE_SECONDS))
        await retry_until_acquired(name, take_if_free)


async def wait_out(obstacle: Obstacle, stand_by: StandBy, is_resuming: bool = False) -> None:
    said = ""
    while reason := await obstacle(is_resuming and not said):
        stand_by(reason)
        if reason != said:
            logger.warning("standing by: waiting for %s", reason)
        said = reason
        await anyio.sleep(RETRY_SECONDS)


async def no_obstacle(_is_resuming: bool) -> str:
    return ""


def _is_free(lease: LeaseObject, identity: str, expiry: ExpiryObserver) -> bool:
    holder = lease.spec.holder_identity
    if holder in ("", identity):
        return True
    if holder != expiry.latest.holder_identity:
        logger.info("standing by: %s holds the Lease %s", holder, lease.metadata["name"])
    return expiry.has_expired(lease.spec)


class LeaseHolder(ABC):
    """Acquires, renews and releases. The gate stays closed to writes except for as long as a renewal opens it."""

    def __init__(self, gate: RequestGate) -> None:
        self._gate = gate
        self._renew_now = anyio.Event()

    @abstractmethod
    async def _acquire(self, stand_by: StandBy, obstacle: Obstacle) -> float:
        """Gives the seconds until the first renewal."""

    @abstractmethod
    async def _renew(self) -> float:
        """Opens the gate, and gives the seconds until the next renewal. Raises `LeaseLost` or `ApiError`."""

    @abstractmethod
    async def _release(self) -> None:
        """It is called even if `_acquire` never returned."""

    @abstractmethod
    def _warn_not_renewed(self, problem: str) -> None: ...

    @contextlib.asynccontextmanager
    async def held(self, stand_by: StandBy, obstacle: Obstacle = no_obstacle) -> AsyncIterator[None]:
        """Wait for it as a standby. The block is cancelled, and `LeaseLost` raised, if someone else takes it."""
        self._gate.allow_writes(until=0)
        try:
            delay = await self._acquire(stand_by, obstacle)
            async with anyio.create_task_group() as renewals:
                renewals.start_soon(self._keep_renewing, delay)
                yield
                renewals.cancel_scope.cancel()
        finally:
            self._gate.allow_writes(until=0)
            with anyio.move_on_after(RETRY_SECONDS * 2, shield=True), contextlib.suppress(ApiError, LogError):
                await self._release()

    async def _keep_renewing(self, delay: float) -> None:
        while True:
            with anyio.move_on_after(delay):
                await self._renew_now.wait()
                self._renew_now = anyio.Event()
            try:
                with anyio.fail_after(ATTEMPT_SECONDS):
                    delay = await self._renew()
            except (ApiError, TimeoutError) as error:
                self._warn_not_renewed(str(error) or "timed out")
                delay = RETRY_SECONDS


class Lease(LeaseHolder):
    """The Lease of a sole controller. It also records how far the log has got, to detect one that is out of date.

    A restart takes it over at once: the identity is kept beside the log, whose file lock proves that the earlier
    process has ended.
    """

    def __init__(
        self, api: Api, gate: RequestGate, namespace: str, instance: str, identity: str, progress: Progress
    ) -> None:
        """`api` must not be held up by `gate`."""
        super().__init__(gate)
        self.name = name_for(instance)
        self.log_is_current = False  # No other log has been acted on since this one's last append.
        self.vacancy = Vacancy()  # Before it was taken.
        self._leases = Leases(api, namespace)
        self._identity = identity
        self._progress = progress
        self._watermark_written = anyio.Event()
        self._ours = LeaseSpec()

    async def mark_current(self) -> None:
        """The log holds nothing that is out of date any more. Returns once the Lease says so."""
        self.log_is_current = True
        self._renew_now.set()
        await self._watermark_written.wait()

    async def _acquire(self, stand_by: StandBy, obstacle: Obstacle) -> float:
        await acquire_when_free(self._leases, self.name, self._identity, self._take, stand_by, obstacle)
        return RENEW_SECONDS

    async def _take(self, lease: LeaseObject) -> None:
        self.log_is_current = False
        if (watermark := lease.watermark) and watermark.identity == self._identity:
            self.log_is_current = watermark.progress <= await self._progress()
        self._ours = LeaseSpec(self._identity, LEASE_SECONDS, lease_time(), None, lease.transitions_for(self._identity))
        found = copy.deepcopy(lease)
        progress = await self._progress()
        self.vacancy = vacancy_between(found, await self._write(lease), progress)
        logger.info("holding the Lease %s as %s", self.name, self._identity)

    async def _renew(self) -> float:
        lease = await self._leases.read(self.name)
        if lease.exists and not self._is_ours(lease):
            taker = lease.spec.holder_identity or "another controller"
            raise LeaseLost(f"{taker} has taken the Lease {self.name}, so this controller stops")
        await self._write(lease)
        return RENEW_SECONDS

    def _warn_not_renewed(self, problem: str) -> None:
        effect = "" if self._gate.may_write else "; nothing is written until it is renewed"
        logger.warning("renewing the Lease %s: %s%s", self.name, problem, effect)

    async def _release(self) -> None:
        if self._ours.acquire_time and self._is_ours(lease := await self._leases.read(self.name)):
            await self._update_watermark(lease)
            await self._leases.write(lease, released_spec(self._ours.lease_transitions))

    def _is_ours(self, lease: LeaseObject) -> bool:
        """A clone of our volume has our identity, but took the Lease at another time."""
        return (lease.spec.holder_identity, lease.spec.acquire_time) == (self._identity, self._ours.acquire_time)

    async def _write(self, lease: LeaseObject) -> LeaseObject:
        has_watermark = self.log_is_current
        await self._update_watermark(lease)
        sent_at = time.monotonic()
        self._ours.renew_time = lease_time()
        written = await self._leases.write(lease, self._ours)
        if has_watermark:
            self._watermark_written.set()
        self._gate.allow_writes(until=sent_at + WRITING_SECONDS)
        return written

    async def _update_watermark(self, lease: LeaseObject) -> None:
        watermark = LogWatermark(self._identity, await self._progress()) if self.log_is_current else None
        lease.set_watermark(watermark, self._ours.lease_transitions)
