"""The process's memory, shared out by namespace.

Each workflow has an account, which holds an estimate of what it takes. A new workflow waits while its namespace holds
its whole share. When running workflows outgrow the budget, one of the namespace that holds the most is aborted.
"""

import gc
from collections.abc import Callable
from dataclasses import dataclass, field

import anyio

from tiphys.controller.model.json_size import DEFAULT_MEMORY_LIMIT

WORKER_OVERHEAD_BYTES = 48 << 10  # Its tasks, queues and empty indexes.

# What was aborted is freed only once its pods have stopped, which on a lost node is never.
MAX_WAIT_SECONDS = 120.0

_RECHECK_SECONDS = 0.1
_HELD_TO_FREE = 3
_MAX_GARBAGE_BYTES = 256 << 20
_OVERDRAFT = 1.25  # Aborted workflows keep their memory until their end is published.


@dataclass(slots=True, eq=False)
class MemoryAccount:
    """One workflow's estimated memory, in bytes. Only its `MemoryBudget` changes the figures."""

    namespace: str
    uid: str
    object_size: int = 0  # What is kept of the Workflow as the API server has it.
    worker_size: int = 0
    abort: Callable[[str], None] | None = None  # Set while it has a worker.
    is_aborted: bool = False
    waiting: anyio.CancelScope | None = None  # While it waits for the growth slot.

    @property
    def size(self) -> int:
        return self.object_size + self.worker_size


@dataclass(slots=True)
class _Share:
    accounts: dict[str, MemoryAccount] = field(default_factory=dict)  # By UID.
    held: int = 0
    aborted: int = 0  # The part of that which is about to be freed.
    growing: MemoryAccount | None = None  # The one that has `growth_slot`.
    growth_slot: anyio.Semaphore = field(default_factory=lambda: anyio.Semaphore(1))


class MemoryBudget:
    """Adds up the workflows' accounts, says whether another fits, and aborts one when they outgrow the limit."""

    def __init__(self, limit: int = DEFAULT_MEMORY_LIMIT) -> None:
        """`limit` is the container's. The other half of it is for work that is brief, and for errors of estimate."""
        self.capacity = limit // 2
        self.total = 0
        self.replaying = anyio.Lock()  # For reading a whole stream back, of whose size nothing is known beforehand.
        self._aborted = self._garbage = 0
        self._shares: dict[str, _Share] = {}

    def account(self, namespace: str, uid: str) -> MemoryAccount:
        """It lasts until it has been charged nothing."""
        share = self._shares.get(namespace) or self._shares.setdefault(namespace, _Share())
        return share.accounts.get(uid) or share.accounts.setdefault(uid, MemoryAccount(namespace, uid))

    def held_by(self, namespace: str) -> int:
        return share.held if (share := self._shares.get(namespace)) else 0

    def charge(self, account: MemoryAccount, *, object_size: int | None = None, worker_size: int | None = None) -> None:
        """Each figure replaces the earlier one. It may abort any workflow, this one included."""
        share = self._shares[account.namespace]
        before = account.size
        account.object_size = account.object_size if object_size is None else object_size
        account.worker_size = account.worker_size if worker_size is None else worker_size
        change = account.size - before
        share.held = share.held + change
        self.total = self.total + change
        if account.is_aborted:
            share.aborted = share.aborted + change
            self._aborted = self._aborted + change
        if not account.size:
            del share.accounts[account.uid]
            if not share.accounts:
                del self._shares[account.namespace]
        if change > 0 and self._garbage > _MAX_GARBAGE_BYTES:
            self._garbage = 0
            gc.collect()
        while change > 0 and self.total - self._aborted > self.capacity and (victim := self._victim()):
            self._abort(victim)

    def _abort(self, victim: MemoryAccount) -> None:
        self._set_aborted(victim, is_aborted=True)
        assert victim.abort
        if victim.waiting:  # Or it could wait for one that waits for its memory.
            victim.waiting.cancel()
        victim.abort(self.shortage(victim.namespace))

    def end_worker(self, account: MemoryAccount) -> None:
        account.abort = None
        self._set_aborted(account, is_aborted=False)
        self.discard(account.worker_size)
        self.charge(account, worker_size=0)

    def discard(self, size: int) -> None:
        """A state is full of cycles, and the collector counts objects, so it would let a few large ones pile up."""
        self._garbage += size

    def has_room(self, namespace: str, size: int) -> bool:
        """For a new workflow. A namespace may take three quarters of what the others have left."""
        held = self.held_by(namespace)
        free = self.capacity - self.total - size
        if not held and self.total < self.capacity:
            return True
        return held + size <= max(_HELD_TO_FREE * free, self._guaranteed_share(namespace))

    def can_hold(self, namespace: str, size: int) -> bool:
        """For a workflow that is running already."""
        return self.total + size <= self.capacity or self.held_by(namespace) + size <= self._guaranteed_share(namespace)

    def shortage(self, namespace: str, more: int = 0) -> str:
        return (
            f"the controller's limit of {self.capacity >> 20} MiB of memory for workflows was reached, "
            f"and those of the namespace {namespace} took {self.held_by(namespace) + more >> 20} MiB"
        )

    async def acquire_growth_slot(self, account: MemoryAccount) -> bool:
        """One workflow of a namespace grows fast at a time, so that the first to come fit whole. False if aborted."""
        share = self._shares[account.namespace]
        if not account.is_aborted:
            with anyio.CancelScope() as account.waiting:
                await share.growth_slot.acquire()
                share.growing = account
            account.waiting = None
        return share.growing is account

    def release_growth_slot(self, account: MemoryAccount) -> None:
        if (share := self._shares[account.namespace]).growing is account:
            share.growing = None
            share.growth_slot.release()

    async def wait_for_room(self, account: MemoryAccount) -> None:
        """Wait until what was aborted has been freed. Other namespaces wait only if there is much of it."""
        share = self._shares[account.namespace]
        give_up_at = anyio.current_time() + MAX_WAIT_SECONDS
        while self._aborted and not account.is_aborted:
            if self.total <= self.capacity * (1 if share.aborted else _OVERDRAFT):
                return
            if anyio.current_time() > give_up_at:  # Much longer, and the liveness probe would fail for everyone.
                if share.aborted:
                    self._abort(account)
                return
            await anyio.sleep(_RECHECK_SECONDS)

    def _guaranteed_share(self, namespace: str) -> int:
        """What it gets even if others have to be aborted."""
        return self.capacity // (2 * (len(self._shares) + (namespace not in self._shares)))

    def _victim(self) -> MemoryAccount | None:
        """One that is just starting many steps loses the least work."""
        for share in sorted(self._shares.values(), key=lambda share: share.aborted - share.held):
            if running := [each for each in share.accounts.values() if each.abort and not each.is_aborted]:
                return share.growing if share.growing in running else max(running, key=lambda each: each.size)
        return None

    def _set_aborted(self, account: MemoryAccount, is_aborted: bool) -> None:
        if is_aborted == account.is_aborted:
            return
        change = account.size if is_aborted else -account.size
        self._shares[account.namespace].aborted += change
        account.is_aborted = is_aborted
        self._aborted = self._aborted + change
