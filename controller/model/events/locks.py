"""Mutexes, semaphores and the controller's own parallelism, and the events about them.

A lock request is for all its locks at once. It ends when its node or its workflow does, with no event of its own, so
no path through the rules can forget to release it.
"""

from dataclasses import dataclass
from enum import StrEnum

from msgspec import Struct, field

from tiphys.controller.model.events.workflow import Decision, Observation

DATABASE = "Database"  # A status calls both kinds of database lock so.


class LockKind(StrEnum):
    MUTEX = "Mutex"
    SEMAPHORE = "ConfigMap"
    DATABASE_MUTEX = "DatabaseMutex"
    DATABASE_SEMAPHORE = "DatabaseSemaphore"
    CONTROLLER = "Controller"
    NAMESPACE = "Namespace"


class Lock(Struct, frozen=True, omit_defaults=True):
    """Identifies a mutex, a semaphore or one of the controller's parallelism limits."""

    kind: LockKind
    namespace: str = ""
    name: str = ""
    key: str = ""

    def __str__(self) -> str:
        kind = DATABASE if self.is_in_database else self.kind
        return "/".join(filter(None, (self.namespace, kind, self.name, self.key)))

    @property
    def is_mutex(self) -> bool:
        return self.kind in (LockKind.MUTEX, LockKind.DATABASE_MUTEX)

    @property
    def is_semaphore(self) -> bool:
        return self.kind in (LockKind.SEMAPHORE, LockKind.DATABASE_SEMAPHORE)

    @property
    def is_in_database(self) -> bool:
        """Whether it is in Argo's database, where other controllers share it."""
        return self.kind in (LockKind.DATABASE_MUTEX, LockKind.DATABASE_SEMAPHORE)

    @property
    def is_slot(self) -> bool:
        """Whether it is the controller's `parallelism` or `namespaceParallelism`."""
        return self.kind in (LockKind.CONTROLLER, LockKind.NAMESPACE)


HeldLocks = tuple[tuple[Lock, str], ...]  # Each with its holder.


def slots_in(namespace: str) -> tuple[Lock, ...]:
    return Lock(LockKind.CONTROLLER), Lock(LockKind.NAMESPACE, namespace)


class ParallelismSlot(StrEnum):
    """What becomes of a node's slot under its template's `parallelism` when it asks for locks."""

    KEPT = "kept"  # Until it ends. A Retry node keeps one for all its attempts.
    NOT_NEEDED = "not-needed"  # A suspend template takes none.
    GIVEN_UP = "given-up"  # It queues for one again once it has its locks, if there is a limit.


class LocksRequested(Decision):
    KIND = "LocksRequested"

    node: str
    locks: tuple[Lock, ...]
    priority: int = 0
    held: bool = False  # It was running when it was adopted, so it has them whatever the limit.
    parallelism_slot: ParallelismSlot = field(default=ParallelismSlot.GIVEN_UP, name="seat")


class LocksAwaited(Observation):
    KIND = "LocksAwaited"

    node: str
    request: int
    lock: Lock
    limit: int
    taken: int
    holders: tuple[str, ...] = ()  # The first few, as `namespace/workflow` or `namespace/workflow/node-id`.
    is_unreachable: bool = False  # The lock's database is, so neither its limit nor its holders are known.


class LocksGranted(Observation):
    KIND = "LocksGranted"

    node: str
    request: int


class LocksRefused(Observation):
    """A semaphore's limit cannot be read, or there is no database for a lock that needs one."""

    KIND = "LocksRefused"

    node: str
    request: int
    message: str


@dataclass(slots=True, eq=False)
class LockRequest:
    """A lock request that is still open, as the state holds it. `request` is its event's sequence number."""

    request: int
    asked: LocksRequested
    granted: bool
    awaited: LocksAwaited | None = None
