"""Which entries of the index to find."""

from collections.abc import Collection, Mapping
from typing import Literal

from msgspec import Struct

from tiphys.store.records import Stream

_MAX_INTEGER = (1 << 63) - 1


class LabelRequirement(Struct, frozen=True):
    """One clause of a label selector, with the meaning that Kubernetes gives it."""

    key: str
    operator: Literal["in", "notin", "exists", "!", "<", ">"]
    values: tuple[str, ...] = ()

    def holds(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "in" | "notin":
                return (value in self.values) == (self.operator == "in")
            case "exists" | "!":
                return (value is not None) == (self.operator == "exists")
        if not (value and len(value) < 64 and value.isascii() and value.isdigit() and int(value) <= _MAX_INTEGER):
            return False
        return int(value) > int(self.values[0]) if self.operator == ">" else int(value) < int(self.values[0])


class IndexQuery(Struct, frozen=True):
    """All that is given must hold. None allows anything, and an empty collection nothing."""

    # These also apply to pending streams.
    namespaces: Collection[str] | None = None
    origin: str | None = None
    except_origin: str | None = None
    # These apply only to the entries of closed streams. One that lacks a time passes the test of it.
    series: Collection[str] | None = None
    statuses: Collection[str] | None = None
    labels: tuple[LabelRequirement, ...] = ()
    finished_since: int | None = None
    started_until: int | None = None

    def covers(self, stream: Stream) -> bool:
        in_namespace = self.namespaces is None or stream.namespace in self.namespaces
        return in_namespace and self.origin in (None, stream.origin) and self.except_origin != stream.origin
