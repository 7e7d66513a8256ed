"""The process's memory, shared out by namespace.

Each workflow has an account, which holds an estimate of what it takes. A new workflow waits while its namespace holds
its whole share. When running workflows outgrow the budget, one of the namespace that holds the most is aborted.
"""

import gc
from collections.abc import Callable
from dataclasses import dataclass, field

import anyio

from tiphys.controller.model.json_size import DEFAULT_MEMORY_LIMIT

A_WORKER = 48 << 10  # Its tasks, queues and empty indexes.

# What was aborted is freed only once its pods have stopped, which on a lost node is never.
LONGEST_WAIT_SECONDS = 120.0

_RECHECK_SECONDS = 0.1
_HELD_TO_FREE = 3
_MOST_GARBAGE = 256 << 20
_OVERDRAFT = 1.25  # Aborted workflows keep their memory until their end is published.


@dataclass(slots=True, eq=False)
class MemoryAccount:
    namespace: str
    uid: str
    of_object: int = 0  # What is kept of the Workflow as the API server has it.
    of_worker: int = 0
    abort: Callable[[str], None] | None = None  # Set while it has a worker.
    is_aborted: bool = False
    waiting: anyio.CancelScope | None = None  # For a large turn.

    @property
    def size(self) -> int:
        return self.of_object + self.of_worker


@dataclass(slots=True)
class _Share:
    accounts: dict[str, MemoryAccount] = field(default_factory=dict)  # By UID.
    held: int = 0
    aborted: int = 0  # The part of that which is about to be freed.
    growing: MemoryAccount | None = None  # The one that has `large_turn`.
    large_turn: anyio.Semaphore = field(default_factory=lambda: anyio.Semaphore(1))


class MemoryBudget:
    def __init__(self, limit: int = DEFAULT_MEMORY_LIMIT) -> None:
        """`limit` is the container's. The other half of it is for work that is brief, and for errors of estimate."""
        self.capacity, self.total = limit // 2, 0
        self.replaying = anyio.Lock()  # For reading a whole stream back, of whose size nothing is known beforehand.
        self._aborted = self._garbage = 0
        self._shares: dict[str, _Share] = {}

    def account(self, namespace: str, uid: str) -> MemoryAccount:
        """It lasts until it has been charged nothing."""
        share = self._shares.get(namespace) or self._shares.setdefault(namespace, _Share())
        return share.accounts.get(uid) or share.accounts.setdefault(uid, MemoryAccount(namespace, uid))

    def held_by(self, namespace: str) -> int:
        return share.held if (share := self._shares.get(namespace)) else 0

    def charge(self, account: MemoryAccount, *, of_object: int | None = None, of_worker: int | None = None) -> None:
        """Each figure replaces the earlier one. It may abort any workflow, this one included."""
        share, before = self._shares[account.namespace], account.size
        account.of_object = account.of_object if of_object is None else of_object
        account.of_worker = account.of_worker if of_worker is None else of_worker
        change = account.size - before
        share.held, self.total = share.held + change, self.total + change
        if account.is_aborted:
            share.aborted, self._aborted = share.aborted + change, self._aborted + change
        if not account.size:
            del share.accounts[account.uid]
            if not share.accounts:
                del self._shares[account.namespace]
        if change > 0 and self._garbage > _MOST_GARBAGE:
            self._garbage = 0
            gc.collect()
        while change > 0 and self.total - self._aborted > self.capacity and (victim := self._victim()):
            self._abort(victim)

    def _abort(self, victim: MemoryAccount) -> None:
        self._mark(victim, is_aborted=True)
        assert victim.abort
        if victim.waiting:  # Or it could wait for one that waits for its memory.
            victim.waiting.cancel()
        victim.abort(self.shortage(victim.namespace))

    def end_worker(self, account: MemoryAccount) -> None:
        account.abort = None
        self._mark(account, is_aborted=False)
        self.discard(account.of_worker)
        self.charge(account, of_worker=0)

    def discard(self, size: int) -> None:
        """A state is full of cycles, and the collector counts objects, so it would let a few large ones pile up."""
        self._garbage += size

    def has_room(self, namespace: str, size: int) -> bool:
        """For a new workflow. A namespace may take three quarters of what the others have left."""
        held, free = self.held_by(namespace), self.capacity - self.total - size
        return held + size <= max(_HELD_TO_FREE * free, self._sure_share(namespace)) or (
            not held and self.total < self.capacity
        )

    def can_hold(self, namespace: str, size: int) -> bool:
        """For a workflow that is running already."""
        return self.total + size <= self.capacity or self.held_by(namespace) + size <= self._sure_share(namespace)

    def shortage(self, namespace: str, more: int = 0) -> str:
        return (
            f"the controller's limit of {self.capacity >> 20} MiB of memory for workflows was reached, "
            f"and those of the namespace {namespace} took {self.held_by(namespace) + more >> 20} MiB"
        )

    async def begin_large_turn(self, account: MemoryAccount) -> bool:
        """One workflow of a namespace grows fast at a time, so that the first to come fit whole. False if aborted."""
        share = self._shares[account.namespace]
        if not account.is_aborted:
            with anyio.CancelScope() as account.waiting:
                await share.large_turn.acquire()
                share.growing = account
            account.waiting = None
        return share.growing is account

    def end_large_turn(self, account: MemoryAccount) -> None:
        if (share := self._shares[account.namespace]).growing is account:
            share.growing = None
            share.large_turn.release()

    async def let_grow(self, account: MemoryAccount) -> None:
        """Wait until what was aborted has been freed. Other namespaces wait only if there is much of it."""
        share, give_up_at = self._shares[account.namespace], anyio.current_time() + LONGEST_WAIT_SECONDS
        while self._aborted and not account.is_aborted:
            if self.total <= self.capacity * (1 if share.aborted else _OVERDRAFT):
                return
            if anyio.current_time() > give_up_at:  # Much longer, and the liveness probe would fail for everyone.
                if share.aborted:
                    self._abort(account)
                return
            await anyio.sleep(_RECHECK_SECONDS)

    def _sure_share(self, namespace: str) -> int:
        """What it gets even if others have to make way."""
        return self.capacity // (2 * (len(self._shares) + (namespace not in self._shares)))

    def _victim(self) -> MemoryAccount | None:
        """One that is just starting many steps loses the least work."""
        for share in sorted(self._shares.values(), key=lambda share: share.aborted - share.held):
            if running := [each for each in share.accounts.values() if each.abort and not each.is_aborted]:
                return share.growing if share.growing in running else max(running, key=lambda each: each.size)
        return None

    def _mark(self, account: MemoryAccount, is_aborted: bool) -> None:
        change = (is_aborted - account.is_aborted) * account.size
        self._shares[account.namespace].aborted += change
        account.is_aborted, self._aborted = is_aborted, self._aborted + change
