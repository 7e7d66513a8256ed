"""Reading what is wrong with a Kubernetes node. Only fixed words are kept, since tenants may not read Nodes."""

import logging
from dataclasses import dataclass, field

import anyio
import msgspec
from msgspec import Struct

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import ObjectIdentity, path_of
from tiphys.controller.model.pods import HostCondition

# A pod's failure is not acted on until its node has been read, or this is over.
READ_TIMEOUT_SECONDS = 1.0
FRESH_SECONDS = 1.0
FORBIDDEN_SECONDS = 300.0

_PRESSURES = ("MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable")
_REMOVAL_TAINTS = (
    "ToBeDeletedByClusterAutoscaler",
    "aws-node-termination-handler/",
    "cloud.google.com/impending-node-termination",
    "karpenter.sh/disrupt",
    "node.cloudprovider.kubernetes.io/shutdown",
    "node.kubernetes.io/out-of-service",
)

logger = logging.getLogger(__name__)


class _Taint(Struct, frozen=True):
    key: str = ""


class _Spec(Struct, frozen=True):
    unschedulable: bool = False
    taints: tuple[_Taint, ...] = ()


class _Condition(Struct, frozen=True):
    type: str = ""
    status: str = ""


class _Status(Struct, frozen=True):
    conditions: tuple[_Condition, ...] = ()


class _Node(Struct):
    metadata: ObjectIdentity
    spec: _Spec = _Spec()
    status: _Status = _Status()


def conditions_in(raw: bytes) -> tuple[str, ...]:
    node = msgspec.json.decode(raw, type=_Node)
    statuses = {each.type: each.status for each in node.status.conditions}
    is_going = node.metadata.deletion_timestamp or any(
        each.key.startswith(_REMOVAL_TAINTS) for each in node.spec.taints
    )
    holding = {
        HostCondition.NOT_READY.value: statuses.get("Ready", "True") != "True",
        **{name: statuses.get(name) == "True" for name in _PRESSURES},
        HostCondition.BEING_REMOVED.value: is_going,
        HostCondition.CORDONED.value: node.spec.unschedulable and not is_going,
    }
    return tuple(name for name, holds in holding.items() if holds)


@dataclass(slots=True)
class _Reading:
    began: float
    done: anyio.Event = field(default_factory=anyio.Event)
    conditions: tuple[str, ...] = ()


class HostReader:
    """A node is read at most once a second, however many of its pods fail."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._readings: dict[str, _Reading] = {}  # Oldest first.
        self._forbidden_until: float | None = None

    async def conditions_of(self, host: str) -> tuple[str, ...]:
        """Empty if nothing is wrong, or if that cannot be known in time."""
        now = anyio.current_time()
        if self._forbidden_until is not None and now < self._forbidden_until:
            return ()
        while (oldest := next(iter(self._readings), "")) and self._readings[oldest].began < now - FRESH_SECONDS:
            del self._readings[oldest]
        if reading := self._readings.get(host):
            await reading.done.wait()
            return reading.conditions
        reading = self._readings[host] = _Reading(now)
        try:
            with anyio.move_on_after(READ_TIMEOUT_SECONDS):
                raw = await self._api.find(path_of("/api/v1", "nodes", "", host))
                reading.conditions = conditions_in(raw) if raw else (HostCondition.DELETED.value,)
        except ApiError as error:
            if error.status == 403:
                if self._forbidden_until is None:
                    logger.info("explanations will lack the state of Kubernetes nodes: %s", error)
                self._forbidden_until = now + FORBIDDEN_SECONDS
        finally:
            reading.done.set()
        return reading.conditions
