"""Who gets which lock, across all the workflows of one controller.

Nothing here is stored. A claim is made or ended only after the log says so, and on a start every claim is made again
from the log before any is granted. A grant that a crash keeps out of the log was never acted on.
"""

import bisect
import itertools
import logging
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

import anyio
from anyio.abc import TaskGroup
from msgspec import Struct

from tiphys.controller.model.events.locks import Lock, LockKind, LockRequest, LocksAwaited, LocksGranted, LocksRefused
from tiphys.controller.service.isolation.error_boundary import with_error_boundary
from tiphys.controller.service.runtime import RetryableError, Submit, TerminalError

# How often the limit of a lock that someone waits for is read again.
REFRESH_SECONDS = 3.0
# Those behind hear who holds the lock only once, or a line would cost the square of its length.
WAITERS_KEPT_INFORMED = 10
HOLDERS_NAMED = 10

Release = Callable[[], None]

logger = logging.getLogger(__name__)


class LockRequester(Struct, frozen=True):
    workflow: str  # Its UID.
    created: str
    holder: str  # As those who wait are told of it.


class LockService(Protocol):
    def open(self) -> None:
        """Every claim that is held already has been made."""

    def request(self, claim: LockRequest, requester: LockRequester, submit: Submit) -> Release: ...


@dataclass(slots=True, eq=False)
class Waiter:
    lock_request: LockRequest
    requester: LockRequester
    rank: tuple[int, str, int]  # By priority, then by the workflow's age, then by arrival.
    submit: Submit
    lines: "list[WaitQueue]"


@dataclass(slots=True, eq=False)
class WaitQueue:
    lock: Lock
    limit: int | None  # None until it has been read.
    holders: dict[Waiter, None] = field(default_factory=dict)
    waiting: list[Waiter] = field(default_factory=list)  # By rank.
    uninformed: dict[Waiter, None] = field(default_factory=dict)
    # The same, by workflow and by the locks that they want.
    alike: dict[str, dict[tuple[Lock, ...], dict[Waiter, None]]] = field(default_factory=dict)
    is_served: bool = False

    @property
    def room(self) -> int:
        return (self.limit or 0) - len(self.holders)

    def is_turn_of(self, ticket: Waiter) -> bool:
        """A mutex is kept for the first in line. A slot is not, since that one may wait for its namespace's."""
        return self.room > (0 if self.lock.is_slot else self._place_of(ticket))

    def admits(self, ticket: Waiter) -> bool:
        """Steps of the first one's own workflow may pass it, since they may hold what it waits for."""
        is_kin = self.waiting[0].requester.workflow == ticket.requester.workflow
        return self.room > 0 if is_kin else self.is_turn_of(ticket)

    def kin_of_the_first(self) -> list[Waiter]:
        """One for each set of locks that they want."""
        wishes = self.alike[self.waiting[0].requester.workflow] if self.waiting else {}
        return [next(iter(tickets)) for tickets in wishes.values()]

    def join(self, ticket: Waiter) -> None:
        self.waiting.insert(self._place_of(ticket), ticket)
        self.alike.setdefault(ticket.requester.workflow, {}).setdefault(ticket.lock_request.asked.locks, {})[ticket] = (
            None
        )
        self.uninformed[ticket] = None

    def leave(self, ticket: Waiter) -> None:
        if self.waiting[(position := self._place_of(ticket)) : position + 1] == [ticket]:
            del self.waiting[position]
            wishes, wish = self.alike[ticket.requester.workflow], ticket.lock_request.asked.locks
            del wishes[wish][ticket]
            if not wishes[wish]:
                del wishes[wish]
            if not wishes:
                del self.alike[ticket.requester.workflow]
        self.uninformed.pop(ticket, None)

    def _place_of(self, ticket: Waiter) -> int:
        return bisect.bisect_left(self.waiting, ticket.rank, key=lambda each: each.rank)


class LockManager:
    def __init__(self, tasks: TaskGroup, limit_of: Callable[[Lock], Awaitable[int]]) -> None:
        self.lines: dict[Lock, WaitQueue] = {}
        self._tasks, self._limit_of = tasks, limit_of
        self._arrivals, self._is_open = itertools.count(), False

    def open(self) -> None:
        self._is_open = True
        self._attend(list(self.lines.values()))

    def request(self, claim: LockRequest, requester: LockRequester, submit: Submit) -> Release:
        lines = [self._line_for(lock) for lock in claim.asked.locks]
        rank = -claim.asked.priority, requester.created, next(self._arrivals)
        ticket = Waiter(claim, requester, rank, submit, lines)
        for line in lines:
            if claim.granted:
                line.holders[ticket] = None
            else:
                line.join(ticket)
        self._attend(lines)
        return partial(self._release, ticket)

    def _release(self, ticket: Waiter) -> None:
        lines, ticket.lines = ticket.lines, []
        for line in lines:
            line.holders.pop(ticket, None)
            line.leave(ticket)
            if not line.holders and not line.waiting:
                del self.lines[line.lock]
        self._attend(lines)

    def _line_for(self, lock: Lock) -> WaitQueue:
        return self.lines.setdefault(lock, WaitQueue(lock, 1 if lock.kind is LockKind.MUTEX else None))

    def _attend(self, lines: Iterable[WaitQueue]) -> None:
        for line in lines if self._is_open else ():
            if line.waiting and not line.is_served and line.lock.kind is not LockKind.MUTEX:
                line.is_served = True
                self._tasks.start_soon(self._keep_limit_fresh, line)
            self._grant(line)
            self._inform(line)

    def _grant(self, line: WaitQueue) -> None:
        passed_over = 0
        while passed_over < len(line.waiting) and line.is_turn_of(ticket := line.waiting[passed_over]):
            passed_over += not self._give(ticket)
        while line.room > 0 and any(self._give(ticket) for ticket in line.kin_of_the_first()):
            pass

    def _give(self, ticket: Waiter) -> bool:
        if not all(line.admits(ticket) for line in ticket.lines):
            return False
        for line in ticket.lines:
            line.leave(ticket)
            line.holders[ticket] = None
        ticket.submit(LocksGranted(ticket.lock_request.asked.node, ticket.lock_request.request))
        return True

    def _inform(self, line: WaitQueue) -> None:
        if line.limit is None:
            return
        for ticket in [*line.uninformed, *line.waiting[:WAITERS_KEPT_INFORMED]]:
            if blocking := next((each for each in ticket.lines if not each.admits(ticket)), None):
                self._tell_of(blocking, ticket)
        line.uninformed.clear()

    def _tell_of(self, line: WaitQueue, ticket: Waiter) -> None:
        if line.limit is None:
            line.uninformed[ticket] = None
            return
        claim, holders = (
            ticket.lock_request,
            tuple(each.requester.holder for each in itertools.islice(line.holders, HOLDERS_NAMED)),
        )
        ticket.submit(LocksAwaited(claim.asked.node, claim.request, line.lock, line.limit, len(line.holders), holders))

    @with_error_boundary
    async def _keep_limit_fresh(self, line: WaitQueue) -> None:
        while line.waiting:
            try:
                line.limit = await self._limit_of(line.lock)
            except RetryableError as failure:
                logger.warning("the limit of %s: %s", line.lock, failure)
            except TerminalError as refusal:
                line.limit = None
                for ticket in list(line.waiting):
                    ticket.submit(
                        LocksRefused(ticket.lock_request.asked.node, ticket.lock_request.request, str(refusal))
                    )
            self._attend([line])
            await anyio.sleep(REFRESH_SECONDS)
        line.is_served, line.limit = False, None
