"""The fake for mutexes and semaphores."""

import itertools
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from tiphys.controller.audit.whatif.node_match import step_identity
from tiphys.controller.audit.whatif.scheduled_event import ASSUMED_RANK, GAP_RANK, ScheduledEvent
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.locks import (
    Lock,
    LocksAwaited,
    LocksGranted,
    LocksRefused,
    LocksRequested,
)
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.phases import UNFINISHED
from tiphys.controller.model.state.workflow import State
from tiphys.controller.model.status.workflow import holder_of


@dataclass(eq=False)
class _QueuedRequest:
    """A lock request, with its progress through the queues."""

    request: int
    time: int
    asked: LocksRequested
    at_front: int | None = None  # Since when no other request of its own workflow has been in its way.
    ended: int | None = None
    responses: list[e.Entry] = field(default_factory=list)

    @property
    def key(self) -> tuple[str, tuple[Lock, ...]]:
        return step_identity(self.asked.node), self.asked.locks


class _LockQueues:
    """One workflow's open requests for each lock, in the order of their arrival."""

    def __init__(self, limits: dict[Lock, int]) -> None:
        self.limits = limits
        self.lock_requests = dict[int, _QueuedRequest]()
        self._queues = defaultdict[Lock, OrderedDict[_QueuedRequest, None]](OrderedDict)
        self._by_node = defaultdict[str, list[_QueuedRequest]](list)

    def front(self, lock: Lock) -> list[_QueuedRequest]:
        """As many requests as the lock has slots."""
        return list(itertools.islice(self._queues[lock], self.limits.get(lock, 1)))

    def follow(self, entry: e.Entry) -> Iterator[_QueuedRequest]:
        """The requests that this event brings to the front of all their queues."""
        for lock in self._apply(entry):
            for queued in self.front(lock):
                if queued.at_front is None and all(queued in self.front(each) for each in queued.asked.locks):
                    queued.at_front = entry.time
                    yield queued

    def _apply(self, entry: e.Entry) -> list[Lock]:
        """Returns the locks whose queues have changed."""
        match event := entry.event:
            case LocksRequested(node, locks, held=held):
                queued = _QueuedRequest(entry.seq, entry.time, event, at_front=entry.time if held else None)
                self.lock_requests[entry.seq] = queued
                self._by_node[node].append(queued)
                for lock in locks:
                    self._queues[lock][queued] = None
                    self._queues[lock].move_to_end(queued, last=not held)
                return list(locks)
            case LocksAwaited(_, request) | LocksGranted(_, request) | LocksRefused(_, request):
                self.lock_requests[request].responses.append(entry)
            case e.NodeChanged(node, phase) if phase not in UNFINISHED:
                return self._release(node, entry.time)
            case e.NodeDaemoned(node, frees_locks=True):
                return self._release(node, entry.time)
            case e.WorkflowFinished():
                self._release(WORKFLOW, entry.time)
        return []

    def _release(self, node: str, time: int) -> list[Lock]:
        freed = []
        for queued in self._by_node.pop(node, ()):
            queued.ended = time
            for lock in queued.asked.locks:
                del self._queues[lock][queued]
                freed.append(lock)
        return freed


class FakeLocks:
    """The workflow's own requests queue as they would. Other workflows delay it for as long as they did in the log."""

    def __init__(self, state: State, recorded: list[e.Entry]) -> None:
        """`recorded` is the recorded run's events, of which `tiphys simulate` has none."""
        self.guesses: dict[object, str] = {}
        self._state = state
        self._end = recorded[-1].time if recorded else 0
        self._known_limits = _limits_seen(recorded)
        limits = dict(Counter(self._known_limits) | _peak_holders(recorded))
        self._queues = _LockQueues(limits)
        recorded_queues = _LockQueues(limits)
        for entry in recorded:
            list(recorded_queues.follow(entry))
        self._recorded = {each.key: each for each in recorded_queues.lock_requests.values() if not each.asked.held}

    def follow(self, entry: e.Entry) -> Iterator[ScheduledEvent]:
        """What would be observed of locks as a result of this decision."""
        at_front = list(self._queues.follow(entry))
        if (queued := self._queues.lock_requests.get(entry.seq)) and not queued.asked.held:
            yield from self._responses_to(queued)
        for queued in at_front:
            yield from self._grant(queued, entry.time)

    def granted(self, grant: LocksGranted) -> None:
        """Note a grant that the recorded run never got."""
        before = self._recorded.get(self._queues.lock_requests[grant.request].key)
        if before and before.at_front is not None and not _final_response(before):
            self.guesses[grant.node] = (
                f"{grant.node or 'The workflow'} never had its locks. Here it gets them where the log leaves off."
            )

    def _responses_to(self, queued: _QueuedRequest) -> Iterator[ScheduledEvent]:
        node = queued.asked.node
        before = self._recorded.get(queued.key)
        for entry in before.responses if before else ():
            if before and isinstance(entry.event, LocksAwaited | LocksRefused):
                response = replace(entry.event, node=node, request=queued.request)
                yield ScheduledEvent(queued.time + entry.time - before.time, entry.seq, response)
        if queued.at_front is not None or (before and before.at_front != before.time):
            return
        lock = next(each for each in queued.asked.locks if queued not in self._queues.front(each))
        holders = tuple(holder_of(self._state, each.asked.node) for each in self._queues.front(lock))
        if lock.is_semaphore and lock not in self._known_limits:
            self.guesses[lock] = f"The limit of {lock} is not known, and is taken to be {len(holders)}."
        awaited = LocksAwaited(node, queued.request, lock, len(holders), len(holders), holders)
        yield ScheduledEvent(queued.time, ASSUMED_RANK, awaited)

    def _grant(self, queued: _QueuedRequest, now: int) -> Iterator[ScheduledEvent]:
        grant = LocksGranted(queued.asked.node, queued.request)
        before = self._recorded.get(queued.key)
        answer = _final_response(before) if before else None
        if answer and isinstance(answer.event, LocksRefused):
            return
        if before is None or before.at_front is None:
            yield ScheduledEvent(now, GAP_RANK, grant)
        elif answer:
            yield ScheduledEvent(now + answer.time - before.at_front, answer.seq, grant)
        else:
            yield ScheduledEvent(now + (before.ended or self._end) - before.at_front, GAP_RANK, grant)


def _final_response(queued: _QueuedRequest) -> e.Entry | None:
    return next((entry for entry in queued.responses if not isinstance(entry.event, LocksAwaited)), None)


def _limits_seen(entries: list[e.Entry]) -> dict[Lock, int]:
    """The highest limit of each lock. Time spent under a lower one counts as a wait for other workflows."""
    waits = (entry.event for entry in entries if isinstance(entry.event, LocksAwaited))
    return {wait.lock: wait.limit for wait in sorted(waits, key=lambda wait: wait.limit) if not wait.is_unreachable}


def _peak_holders(entries: list[e.Entry]) -> Counter[Lock]:
    """A limit is logged only with a wait, but it was at least as many slots as the workflow held at once."""
    asked = dict[int, tuple[Lock, ...]]()
    holding = dict[str, tuple[Lock, ...]]()
    held, peak = Counter[Lock](), Counter[Lock]()
    for entry in entries:
        match event := entry.event:
            case LocksRequested(held=False):
                asked[entry.seq] = event.locks
            case LocksRequested(node) | LocksGranted(node):
                holding[node] = event.locks if isinstance(event, LocksRequested) else asked[event.request]
                held.update(holding[node])
                peak |= Counter({lock: held[lock] for lock in holding[node]})
            case e.NodeChanged(node, phase) if phase not in UNFINISHED:
                held.subtract(holding.pop(node, ()))
            case e.NodeDaemoned(node, frees_locks=True):
                held.subtract(holding.pop(node, ()))
            case e.WorkflowFinished():
                held.clear()
    return peak
