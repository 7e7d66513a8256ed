"""Who gets which mutex, semaphore or parallelism slot, across all the workflows of one controller.

Nothing here is stored. A request is made or released only after the log says so, and on a start every request is made
again from the log before any is granted. A grant that a crash keeps out of the log was never acted on.

A workflow passes the controller's parallelism before it asks for its own locks. At the head of a lock's queue without a
slot, it could block the workflow that has the last slot.
"""

import bisect
import itertools
import logging
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Protocol

import anyio
from anyio.abc import TaskGroup
from msgspec import Struct

from tiphys.controller.model.events.locks import Lock, LockRequest, LocksAwaited, LocksGranted, LocksRefused
from tiphys.controller.service.isolation.error_boundary import with_error_boundary
from tiphys.controller.service.runtime import RetryableError, Submit, TerminalError

# How often the limit of a lock that someone waits for is read again.
REFRESH_SECONDS = 3.0
# Those further back are told who holds the lock only once, or a queue would cost the square of its length.
WAITERS_KEPT_INFORMED = 10
MAX_HOLDERS_NAMED = 10

Release = Callable[[], None]

logger = logging.getLogger(__name__)


class LockRequester(Struct, frozen=True):
    workflow: str  # Its UID.
    created: str
    holder: str  # Its name in the messages of those who wait.


class LockUsage(NamedTuple):
    lock: Lock
    held: int
    waiting: int


class LockGranter(Protocol):
    """A `LockService` that decides by itself, and so knows who holds what."""

    def usage(self) -> Iterator[LockUsage]: ...


class LockService(Protocol):
    """Grants lock requests. Answers go to the request's `submit`, and none is granted before `open`."""

    def open(self) -> None:
        """Every request that was granted before a restart has been made again."""

    def request(self, lock_request: LockRequest, requester: LockRequester, submit: Submit) -> Release:
        """What it returns frees the locks, or withdraws the request if it still waits."""


@dataclass(slots=True, eq=False)
class Waiter:
    """One lock request, from when it is made until it is released. It gets all of its locks at once, or none."""

    lock_request: LockRequest
    requester: LockRequester
    rank: tuple[int, str, int]  # By priority, then by the workflow's age, then by arrival.
    submit: Submit
    queues: "list[WaitQueue]"


@dataclass(slots=True, eq=False)
class WaitQueue:
    """One lock's holders, and those who wait for it."""

    lock: Lock
    limit: int | None  # None until it has been read.
    holders: dict[Waiter, None] = field(default_factory=dict)
    waiting: list[Waiter] = field(default_factory=list)  # By rank.
    uninformed: dict[Waiter, None] = field(default_factory=dict)
    # Those who wait, by workflow and by the locks that they want.
    by_workflow: dict[str, dict[tuple[Lock, ...], dict[Waiter, None]]] = field(default_factory=dict)
    is_polled: bool = False  # A task keeps reading its limit.

    @property
    def free_slots(self) -> int:
        return (self.limit or 0) - len(self.holders)

    def is_within_limit(self, waiter: Waiter) -> bool:
        """A mutex is kept for the head of the queue. A slot is not, since the head may wait for its namespace's."""
        return self.free_slots > (0 if self.lock.is_slot else self._position_of(waiter))

    def admits(self, waiter: Waiter) -> bool:
        """Steps of the head's own workflow may pass it, since they may hold what it waits for."""
        is_same_workflow = self.waiting[0].requester.workflow == waiter.requester.workflow
        return self.free_slots > 0 if is_same_workflow else self.is_within_limit(waiter)

    def waiters_of_head_workflow(self) -> list[Waiter]:
        """The waiters of the head's workflow: one for each set of locks that they want."""
        by_locks = self.by_workflow[self.waiting[0].requester.workflow] if self.waiting else {}
        return [next(iter(waiters)) for waiters in by_locks.values()]

    def join(self, waiter: Waiter) -> None:
        self.waiting.insert(self._position_of(waiter), waiter)
        by_locks = self.by_workflow.setdefault(waiter.requester.workflow, {})
        by_locks.setdefault(waiter.lock_request.asked.locks, {})[waiter] = None
        self.uninformed[waiter] = None

    def leave(self, waiter: Waiter) -> None:
        position = self._position_of(waiter)
        if self.waiting[position : position + 1] == [waiter]:
            del self.waiting[position]
            by_locks = self.by_workflow[waiter.requester.workflow]
            locks = waiter.lock_request.asked.locks
            del by_locks[locks][waiter]
            if not by_locks[locks]:
                del by_locks[locks]
            if not by_locks:
                del self.by_workflow[waiter.requester.workflow]
        self.uninformed.pop(waiter, None)

    def _position_of(self, waiter: Waiter) -> int:
        return bisect.bisect_left(self.waiting, waiter.rank, key=lambda each: each.rank)


class LockManager:
    """The `LockService` that decides, in memory: by priority, then by the workflow's age, then by arrival."""

    def __init__(self, tasks: TaskGroup, limit_of: Callable[[Lock], Awaitable[int]]) -> None:
        self.queues: dict[Lock, WaitQueue] = {}
        self._tasks = tasks
        self._limit_of = limit_of
        self._arrivals = itertools.count()
        self._is_open = False

    def open(self) -> None:
        self._is_open = True
        self._process(list(self.queues.values()))

    def usage(self) -> Iterator[LockUsage]:
        return (LockUsage(lock, len(queue.holders), len(queue.waiting)) for lock, queue in self.queues.items())

    def request(self, lock_request: LockRequest, requester: LockRequester, submit: Submit) -> Release:
        queues = [self._queue_for(lock) for lock in lock_request.asked.locks]
        rank = -lock_request.asked.priority, requester.created, next(self._arrivals)
        waiter = Waiter(lock_request, requester, rank, submit, queues)
        for queue in queues:
            if lock_request.granted:
                queue.holders[waiter] = None
            else:
                queue.join(waiter)
        self._process(queues)
        return partial(self._release, waiter)

    def _release(self, waiter: Waiter) -> None:
        queues = waiter.queues
        waiter.queues = []
        for queue in queues:
            queue.holders.pop(waiter, None)
            queue.leave(waiter)
            if not queue.holders and not queue.waiting:
                del self.queues[queue.lock]
        self._process(queues)

    def _queue_for(self, lock: Lock) -> WaitQueue:
        return self.queues.setdefault(lock, WaitQueue(lock, 1 if lock.is_mutex else None))

    def _process(self, queues: Iterable[WaitQueue]) -> None:
        if not self._is_open:
            return
        for queue in queues:
            if queue.waiting and not queue.is_polled and not queue.lock.is_mutex:
                queue.is_polled = True
                self._tasks.start_soon(self._poll_limit, queue)
            self._grant(queue)
            self._inform(queue)

    def _grant(self, queue: WaitQueue) -> None:
        passed_over = 0
        while passed_over < len(queue.waiting) and queue.is_within_limit(waiter := queue.waiting[passed_over]):
            if not self._try_to_grant(waiter):
                passed_over += 1
        while queue.free_slots > 0 and any(self._try_to_grant(waiter) for waiter in queue.waiters_of_head_workflow()):
            pass

    def _try_to_grant(self, waiter: Waiter) -> bool:
        if not all(queue.admits(waiter) for queue in waiter.queues):
            return False
        for queue in waiter.queues:
            queue.leave(waiter)
            queue.holders[waiter] = None
        waiter.submit(LocksGranted(waiter.lock_request.asked.node, waiter.lock_request.request))
        return True

    def _inform(self, queue: WaitQueue) -> None:
        if queue.limit is None:
            return
        for waiter in [*queue.uninformed, *queue.waiting[:WAITERS_KEPT_INFORMED]]:
            if blocking := next((each for each in waiter.queues if not each.admits(waiter)), None):
                self._report_waiting(blocking, waiter)
        queue.uninformed.clear()

    def _report_waiting(self, queue: WaitQueue, waiter: Waiter) -> None:
        if queue.limit is None:
            queue.uninformed[waiter] = None
            return
        lock_request = waiter.lock_request
        holders = tuple(each.requester.holder for each in itertools.islice(queue.holders, MAX_HOLDERS_NAMED))
        waiter.submit(
            LocksAwaited(
                lock_request.asked.node, lock_request.request, queue.lock, queue.limit, len(queue.holders), holders
            )
        )

    @with_error_boundary
    async def _poll_limit(self, queue: WaitQueue) -> None:
        while queue.waiting:
            try:
                queue.limit = await self._limit_of(queue.lock)
            except RetryableError as failure:
                logger.warning("the limit of %s: %s", queue.lock, failure)
            except TerminalError as refusal:
                # As in Argo, the last limit stands, since its ConfigMap may only be in the middle of being replaced.
                for waiter in list(queue.waiting) if queue.limit is None else ():
                    lock_request = waiter.lock_request
                    waiter.submit(LocksRefused(lock_request.asked.node, lock_request.request, str(refusal)))
            self._process([queue])
            await anyio.sleep(REFRESH_SECONDS)
        queue.is_polled = False
        queue.limit = None
