"""The Lease that keeps a second controller from acting. Its name and timing are Argo's, so it keeps Argo out too."""

import contextlib
import copy
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator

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
)
from tiphys.controller.kube.leader_election.vacancy import Vacancy, vacancy_between
from tiphys.store.errors import LogError

LEASE_SECONDS = 15
# Counted from before the renewal was sent. The rest of the Lease is for the writes under way to land.
WRITING_SECONDS = 10.0
RENEW_SECONDS = 3.0
RETRY_SECONDS = 1.0
PATIENCE_SECONDS = 5.0

Progress = Callable[[], Awaitable[tuple[int, int]]]

logger = logging.getLogger(__name__)


class LeaseLost(NoCluster):
    pass


@contextlib.contextmanager
def taking(name: str) -> Iterator[None]:
    """One attempt. It raises only what another attempt would not cure."""
    try:
        with anyio.fail_after(PATIENCE_SECONDS):
            yield
    except (ApiError, TimeoutError) as error:
        if isinstance(error, ApiError) and error.status in (400, 401, 403, 404, 422):
            raise NoCluster(f"cannot take the Lease {name}: {error}") from error
        if not (isinstance(error, ApiError) and error.status == 409):  # Someone else was quicker.
            logger.warning("taking the Lease %s: %s", name, str(error) or "timed out")


def is_free(lease: LeaseObject, identity: str, silence: ExpiryObserver) -> bool:
    if (holder := lease.spec.holder_identity) in ("", identity):
        return True
    if holder != silence.latest.holder_identity:
        logger.info("standing by: %s holds the Lease %s", holder, lease.metadata["name"])
    return silence.outlasts(lease.spec)


class Lease:
    def __init__(
        self, api: Api, traffic: RequestGate, namespace: str, instance: str, identity: str, progress: Progress
    ) -> None:
        """`api` must not be held up by `traffic`."""
        self.name = name_for(instance)
        self._leases, self._traffic, self._identity = Leases(api, namespace), traffic, identity
        self.log_is_current = False  # No other log has been acted on since this one's last append.
        self.vacancy = Vacancy()  # Before it was taken.
        self._progress, self._hurry, self._vouched = progress, anyio.Event(), anyio.Event()
        self._ours, self._theirs = LeaseSpec(), ExpiryObserver()

    @contextlib.asynccontextmanager
    async def held(self, stand_by: Callable[[str], None]) -> AsyncIterator[None]:
        """Wait for it as a standby. The block is cancelled, and `LeaseLost` raised, if someone else takes it."""
        self._traffic.allow_writes(until=0)
        try:
            await self._acquire(stand_by)
            async with anyio.create_task_group() as renewals:
                renewals.start_soon(self._keep)
                yield
                renewals.cancel_scope.cancel()
        finally:
            self._traffic.allow_writes(until=0)
            await self._release()

    async def mark_current(self) -> None:
        """The log holds nothing that is out of date any more."""
        self.log_is_current = True
        self._hurry.set()
        await self._vouched.wait()

    async def _acquire(self, stand_by: Callable[[str], None]) -> None:
        while True:
            with taking(self.name):
                if is_free(lease := await self._read(), self._identity, self._theirs):
                    await self._take(lease)
                    return
                stand_by(f"the Lease {self.name}, which {lease.spec.holder_identity} holds")
            await anyio.sleep(RETRY_SECONDS)

    async def _take(self, lease: LeaseObject) -> None:
        self.log_is_current = False
        if (voucher := lease.voucher) and voucher.identity == self._identity:
            self.log_is_current = voucher.progress <= await self._progress()
        self._ours = LeaseSpec(self._identity, LEASE_SECONDS, lease_time(), None, lease.transitions_for(self._identity))
        found, progress = copy.deepcopy(lease), await self._progress()
        self.vacancy = vacancy_between(found, await self._renew(lease), progress)
        logger.info("holding the Lease %s as %s", self.name, self._identity)

    async def _keep(self) -> None:
        pause = RENEW_SECONDS
        while True:
            with anyio.move_on_after(pause):
                await self._hurry.wait()
                self._hurry = anyio.Event()
            try:
                with anyio.fail_after(PATIENCE_SECONDS):
                    lease = await self._read()
                    if lease.exists and not self._is_ours(lease):
                        taker = lease.spec.holder_identity or "another controller"
                        raise LeaseLost(f"{taker} has taken the Lease {self.name}, so this controller stops")
                    await self._renew(lease)
                pause = RENEW_SECONDS
            except (ApiError, TimeoutError) as error:
                effect = "" if self._traffic.may_write else "; nothing is written until it is renewed"
                logger.warning("renewing the Lease %s: %s%s", self.name, str(error) or "timed out", effect)
                pause = RETRY_SECONDS

    def _is_ours(self, lease: LeaseObject) -> bool:
        """A clone of our volume has our identity, but took the Lease at another time."""
        return (lease.spec.holder_identity, lease.spec.acquire_time) == (self._identity, self._ours.acquire_time)

    async def _renew(self, lease: LeaseObject) -> LeaseObject:
        vouches = self.log_is_current
        await self._note_progress(lease)
        asked, self._ours.renew_time = time.monotonic(), lease_time()
        written = await self._leases.write(lease, self._ours)
        if vouches:
            self._vouched.set()
        self._traffic.allow_writes(until=asked + WRITING_SECONDS)
        return written

    async def _note_progress(self, lease: LeaseObject) -> None:
        voucher = LogWatermark(self._identity, await self._progress()) if self.log_is_current else None
        lease.vouch_for(voucher, self._ours.lease_transitions)

    async def _release(self) -> None:
        with anyio.move_on_after(RETRY_SECONDS * 2, shield=True), contextlib.suppress(ApiError, LogError):
            if self._ours.acquire_time and self._is_ours(lease := await self._read()):
                await self._note_progress(lease)
                free = LeaseSpec("", 1, lease_time(), lease_time(), self._ours.lease_transitions)
                await self._leases.write(lease, free)

    async def _read(self) -> LeaseObject:
        return await self._leases.read(self.name)
