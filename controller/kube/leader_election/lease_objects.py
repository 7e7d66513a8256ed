"""Leases as the API server holds them, and what can be told from them."""

import time
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.objects import path_of

_VERSION = "coordination.k8s.io/v1"
# Whose log is the current one, and how far it had got. Other holders count a transition, which voids it.
_LOG_ANNOTATION = "tiphys.dev/log"


class LeaseSpec(Struct, rename="camel", omit_defaults=True):
    holder_identity: str = ""
    lease_duration_seconds: int = 0
    acquire_time: str | None = None
    renew_time: str | None = None
    lease_transitions: int = 0


class LogWatermark(NamedTuple):
    """Which log a Lease's holder acted on, and how far that log had got."""

    identity: str
    progress: tuple[int, int]


class LeaseObject(Struct):
    """A Lease. One that does not exist yet has only a name."""

    metadata: dict[str, Any]
    spec: LeaseSpec = msgspec.field(default_factory=LeaseSpec)

    @property
    def exists(self) -> bool:
        return "resourceVersion" in self.metadata

    @property
    def annotations(self) -> dict[str, str]:
        annotations: dict[str, str] = self.metadata.setdefault("annotations", {})
        return annotations

    @property
    def watermark(self) -> LogWatermark | None:
        """The log that was last acted on, if nobody else has held the Lease since."""
        match self.annotations.get(_LOG_ANNOTATION, "").split():
            case [identity, transitions, first, second] if (transitions + first + second).isdecimal():
                if int(transitions) == self.spec.lease_transitions:
                    return LogWatermark(identity, (int(first), int(second)))
        return None

    def set_watermark(self, watermark: LogWatermark | None, transitions: int) -> None:
        words = (watermark.identity, transitions, *watermark.progress) if watermark else ()
        self.annotations[_LOG_ANNOTATION] = " ".join(map(str, words))

    def was_just_renewed_by(self, identity: str, seconds: float) -> bool:
        renewed = self.spec.renew_time if self.spec.holder_identity == identity else None
        return renewed is not None and time.time() - datetime.fromisoformat(renewed).timestamp() < seconds

    def transitions_for(self, identity: str) -> int:
        changes_hands = self.exists and self.spec.holder_identity != identity
        return self.spec.lease_transitions + (1 if changes_hands else 0)


class _List(Struct):
    items: list[LeaseObject] | None = None


class Leases:
    """A client for the Leases of one namespace."""

    def __init__(self, api: Api, namespace: str) -> None:
        self._api = api
        self._namespace = namespace

    async def read(self, name: str) -> LeaseObject:
        raw = await self._api.find(self._path(name))
        return msgspec.json.decode(raw, type=LeaseObject) if raw else LeaseObject({"name": name})

    async def selected(self, selector: str) -> list[LeaseObject]:
        raw = await self._api.call("GET", self._path(), query={"labelSelector": selector})
        return msgspec.json.decode(raw, type=_List).items or []

    async def write(self, lease: LeaseObject, spec: LeaseSpec) -> LeaseObject:
        """It fails if anyone has written since `lease` was read."""
        method, path = ("PUT", self._path(lease.metadata["name"])) if lease.exists else ("POST", self._path())
        body = {"apiVersion": _VERSION, "kind": "Lease", "metadata": lease.metadata, "spec": spec}
        return msgspec.json.decode(await self._api.call(method, path, body), type=LeaseObject)

    async def delete(self, lease: LeaseObject) -> None:
        """It fails if anyone has written since `lease` was read."""
        unchanged = {"preconditions": {"resourceVersion": lease.metadata["resourceVersion"]}}
        await self._api.call("DELETE", self._path(lease.metadata["name"]), unchanged)

    def _path(self, name: str = "") -> str:
        return path_of(f"/apis/{_VERSION}", "leases", self._namespace, name)


class ExpiryObserver:
    """Clocks differ, so a Lease has expired only when we have seen it stay unrenewed for its whole duration."""

    def __init__(self) -> None:
        self.latest = LeaseSpec()
        self._since = time.monotonic()

    def has_expired(self, spec: LeaseSpec) -> bool:
        if spec != self.latest:
            self.latest = spec
            self._since = time.monotonic()
        return time.monotonic() - self._since > spec.lease_duration_seconds


def released_spec(transitions: int) -> LeaseSpec:
    """As client-go leaves a Lease: with no holder, and a duration of one second."""
    return LeaseSpec("", 1, lease_time(), lease_time(), transitions)


def name_for(instance: str) -> str:
    return f"workflow-controller-{instance}".removesuffix("-").lower().replace("_", "-")


def lease_time() -> str:
    return datetime.fromtimestamp(time.time(), UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
