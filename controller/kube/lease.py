"""The Lease that keeps a second controller from acting. Its name and timing are Argo's, so it keeps Argo out too."""

import contextlib
import hashlib
import logging
import os
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import anyio
import msgspec
from msgspec import Struct

from controller.kube.api import Api, ApiError, NoCluster, path_of
from controller.kube.traffic import Traffic
from store.connecting import named_errors
from store.errors import LogError

LEASE_SECONDS = 15
# Counted from before the renewal was sent. The rest of the Lease is for the writes under way to land.
WRITING_SECONDS = 10.0
RENEW_SECONDS = 3.0
RETRY_SECONDS = 1.0
PATIENCE_SECONDS = 5.0

_VERSION = "coordination.k8s.io/v1"
# Whose log is the current one, and how far it had got. Other holders count a transition, which voids it.
_LOG_ANNOTATION = "tiphys.dev/log"

Progress = Callable[[], Awaitable[tuple[int, int]]]

logger = logging.getLogger(__name__)


class LeaseLost(NoCluster):
    pass


class _Spec(Struct, rename="camel", omit_defaults=True):
    holder_identity: str = ""
    lease_duration_seconds: int = 0
    acquire_time: str | None = None
    renew_time: str | None = None
    lease_transitions: int = 0


class _Lease(Struct):
    metadata: dict[str, Any]
    spec: _Spec = msgspec.field(default_factory=_Spec)


def identity_of(log: Path) -> str:
    """Call it only with the log locked, which proves that whoever had this identity before has ended.

    The inode tells a copy of the folder from the original.
    """
    with named_errors(log), Path(f"{log.resolve()}-identity").open("a+b") as file:
        file.seek(0)
        if not (token := file.read()):
            file.write(token := secrets.token_hex().encode())
        return f"tiphys-{hashlib.sha256(b'%b %d' % (token, os.fstat(file.fileno()).st_ino)).hexdigest()[:16]}"


class Lease:
    def __init__(
        self, api: Api, traffic: Traffic, namespace: str, instance: str, identity: str, progress: Progress
    ) -> None:
        """`api` must not be held up by `traffic`."""
        self.name = f"workflow-controller-{instance}".removesuffix("-").lower().replace("_", "-")
        self._api, self._traffic, self._identity = api, traffic, identity
        self._collection = path_of(f"/apis/{_VERSION}", "leases", namespace)
        self._path = path_of(f"/apis/{_VERSION}", "leases", namespace, self.name)
        self.log_is_current = False  # No other log has been acted on since this one's last append.
        self._progress, self._hurry, self._vouched = progress, anyio.Event(), anyio.Event()
        self._ours = _Spec()
        self._theirs, self._theirs_since = _Spec(), 0.0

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

    async def vouch(self) -> None:
        """The log holds nothing that is out of date any more."""
        self.log_is_current = True
        self._hurry.set()
        await self._vouched.wait()

    async def _acquire(self, stand_by: Callable[[str], None]) -> None:
        while True:
            try:
                with anyio.fail_after(PATIENCE_SECONDS):
                    if self._is_free(lease := await self._read()):
                        await self._take(lease)
                        return
                stand_by(f"the Lease {self.name}, which {lease.spec.holder_identity} holds")
            except (ApiError, TimeoutError) as error:
                if isinstance(error, ApiError) and error.status in (400, 401, 403, 404, 422):
                    raise NoCluster(f"cannot take the Lease {self.name}: {error}") from error
                logger.warning("taking the Lease %s: %s", self.name, str(error) or "timed out")
            await anyio.sleep(RETRY_SECONDS)

    def _is_free(self, lease: _Lease) -> bool:
        """Clocks differ, so it has expired only when we have seen it stay unrenewed for its whole duration."""
        spec = lease.spec
        if spec.holder_identity in ("", self._identity):
            return True
        if spec.holder_identity != self._theirs.holder_identity:
            logger.info("standing by: %s holds the Lease %s", spec.holder_identity, self.name)
        if spec != self._theirs:
            self._theirs, self._theirs_since = spec, time.monotonic()
        return time.monotonic() - self._theirs_since > spec.lease_duration_seconds

    async def _take(self, lease: _Lease) -> None:
        match lease.metadata.get("annotations", {}).get(_LOG_ANNOTATION, "").split():
            case [self._identity, *numbers] if len(numbers) == 3 and all(map(str.isdecimal, numbers)):
                transitions, *progress = map(int, numbers)
                is_unbroken = transitions == lease.spec.lease_transitions
                self.log_is_current = is_unbroken and tuple(progress) <= await self._progress()
            case _:
                self.log_is_current = False
        changed_hands = lease.spec.holder_identity != self._identity and "resourceVersion" in lease.metadata
        self._ours = _Spec(self._identity, LEASE_SECONDS, _now(), None, lease.spec.lease_transitions + changed_hands)
        await self._renew(lease)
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
                    if "resourceVersion" in lease.metadata and not self._is_ours(lease):
                        taker = lease.spec.holder_identity or "another controller"
                        raise LeaseLost(f"{taker} has taken the Lease {self.name}, so this controller stops")
                    await self._renew(lease)
                pause = RENEW_SECONDS
            except (ApiError, TimeoutError) as error:
                effect = "" if self._traffic.may_write else "; nothing is written until it is renewed"
                logger.warning("renewing the Lease %s: %s%s", self.name, str(error) or "timed out", effect)
                pause = RETRY_SECONDS

    def _is_ours(self, lease: _Lease) -> bool:
        """A clone of our volume has our identity, but took the Lease at another time."""
        return (lease.spec.holder_identity, lease.spec.acquire_time) == (self._identity, self._ours.acquire_time)

    async def _renew(self, lease: _Lease) -> None:
        vouches = self.log_is_current
        await self._note_progress(lease)
        asked, self._ours.renew_time = time.monotonic(), _now()
        await self._write(lease, self._ours)
        if vouches:
            self._vouched.set()
        self._traffic.allow_writes(until=asked + WRITING_SECONDS)

    async def _note_progress(self, lease: _Lease) -> None:
        words = (self._identity, self._ours.lease_transitions, *await self._progress()) if self.log_is_current else ()
        lease.metadata.setdefault("annotations", {})[_LOG_ANNOTATION] = " ".join(map(str, words))

    async def _release(self) -> None:
        with anyio.move_on_after(RETRY_SECONDS * 2, shield=True), contextlib.suppress(ApiError, LogError):
            if self._ours.acquire_time and self._is_ours(lease := await self._read()):
                await self._note_progress(lease)
                await self._write(lease, _Spec("", 1, _now(), _now(), self._ours.lease_transitions))

    async def _read(self) -> _Lease:
        raw = await self._api.find(self._path)
        return msgspec.json.decode(raw, type=_Lease) if raw else _Lease({"name": self.name})

    async def _write(self, lease: _Lease, spec: _Spec) -> None:
        """It fails if anyone has written since `lease` was read."""
        method, path = ("PUT", self._path) if "resourceVersion" in lease.metadata else ("POST", self._collection)
        await self._api.call(
            method, path, {"apiVersion": _VERSION, "kind": "Lease", "metadata": lease.metadata, "spec": spec}
        )


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
