"""Locks in virtual time. The workflow's own claims queue as they would; other workflows cost it what they did."""

import itertools
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from tiphys.controller.audit.whatif.fakes.base import GAPS, IMAGINED, ScheduledEvent
from tiphys.controller.audit.whatif.node_match import identity
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.locks import (
    Lock,
    LockKind,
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
class _Claim:
    request: int
    time: int
    asked: LocksRequested
    turn: int | None = None  # From when none of its own workflow's claims stood in its way.
    ended: int | None = None
    news: list[e.Entry] = field(default_factory=list)

    @property
    def key(self) -> tuple[str, tuple[Lock, ...]]:
        return identity(self.asked.node), self.asked.locks


class _Lines:
    """One workflow's open claims on each lock, in the order of their arrival."""

    def __init__(self, limits: dict[Lock, int]) -> None:
        self.limits, self.lock_requests = limits, dict[int, _Claim]()
        self._lines = defaultdict[Lock, OrderedDict[_Claim, None]](OrderedDict)
        self._by_node = defaultdict[str, list[_Claim]](list)

    def ahead(self, lock: Lock) -> list[_Claim]:
        return list(itertools.islice(self._lines[lock], self.limits.get(lock, 1)))

    def follow(self, entry: e.Entry) -> Iterator[_Claim]:
        """The claims whose turn this event brings."""
        for lock in self._take(entry):
            for claim in self.ahead(lock):
                if claim.turn is None and all(claim in self.ahead(each) for each in claim.asked.locks):
                    claim.turn = entry.time
                    yield claim

    def _take(self, entry: e.Entry) -> list[Lock]:
        match event := entry.event:
            case LocksRequested(node, locks, held=held):
                claim = self.lock_requests[entry.seq] = _Claim(
                    entry.seq, entry.time, event, entry.time if held else None
                )
                self._by_node[node].append(claim)
                for lock in locks:
                    self._lines[lock][claim] = None
                    self._lines[lock].move_to_end(claim, last=not held)
                return list(locks)
            case LocksAwaited(_, request) | LocksGranted(_, request) | LocksRefused(_, request):
                self.lock_requests[request].news.append(entry)
            case e.NodeChanged(node, phase) if phase not in UNFINISHED:
                return self._release(node, entry.time)
            case e.WorkflowFinished():
                self._release(WORKFLOW, entry.time)
        return []

    def _release(self, node: str, time: int) -> list[Lock]:
        freed = []
        for claim in self._by_node.pop(node, ()):
            claim.ended = time
            for lock in claim.asked.locks:
                del self._lines[lock][claim]
                freed.append(lock)
        return freed


class FakeLocks:
    """`recorded` is the log of the run, which a simulation does not have."""

    def __init__(self, state: State, recorded: list[e.Entry]) -> None:
        self.guesses: dict[object, str] = {}
        self._state, self._end = state, recorded[-1].time if recorded else 0
        self._known = _limits_seen(recorded)
        limits = dict(Counter(self._known) | _most_held(recorded))
        before, self._lines = _Lines(limits), _Lines(limits)
        for entry in recorded:
            list(before.follow(entry))
        self._recorded = {claim.key: claim for claim in before.lock_requests.values() if not claim.asked.held}

    def follow(self, entry: e.Entry) -> Iterator[ScheduledEvent]:
        turns = list(self._lines.follow(entry))
        if (claim := self._lines.lock_requests.get(entry.seq)) and not claim.asked.held:
            yield from self._news(claim)
        for claim in turns:
            yield from self._grant(claim, entry.time)

    def granted(self, grant: LocksGranted) -> None:
        before = self._recorded.get(self._lines.lock_requests[grant.request].key)
        if before and before.turn is not None and not _answer(before):
            self.guesses[grant.node] = (
                f"{grant.node or 'The workflow'} never had its locks. Here it gets them where the log leaves off."
            )

    def _news(self, claim: _Claim) -> Iterator[ScheduledEvent]:
        node, before = claim.asked.node, self._recorded.get(claim.key)
        for entry in before.news if before else ():
            if before and isinstance(entry.event, LocksAwaited | LocksRefused):
                news = replace(entry.event, node=node, request=claim.request)
                yield ScheduledEvent(claim.time + entry.time - before.time, entry.seq, news)
        if claim.turn is not None or (before and before.turn != before.time):
            return
        lock = next(each for each in claim.asked.locks if claim not in self._lines.ahead(each))
        holders = tuple(holder_of(self._state, each.asked.node) for each in self._lines.ahead(lock))
        if lock.kind is LockKind.SEMAPHORE and lock not in self._known:
            self.guesses[lock] = f"The limit of {lock} is not known, and is taken to be {len(holders)}."
        yield ScheduledEvent(
            claim.time, IMAGINED, LocksAwaited(node, claim.request, lock, len(holders), len(holders), holders)
        )

    def _grant(self, claim: _Claim, now: int) -> Iterator[ScheduledEvent]:
        grant, before = LocksGranted(claim.asked.node, claim.request), self._recorded.get(claim.key)
        answer = _answer(before) if before else None
        if answer and isinstance(answer.event, LocksRefused):
            return
        if before is None or before.turn is None:
            yield ScheduledEvent(now, GAPS, grant)
        elif answer:
            yield ScheduledEvent(now + answer.time - before.turn, answer.seq, grant)
        else:
            yield ScheduledEvent(now + (before.ended or self._end) - before.turn, GAPS, grant)


def _answer(claim: _Claim) -> e.Entry | None:
    return next((entry for entry in claim.news if not isinstance(entry.event, LocksAwaited)), None)


def _limits_seen(entries: list[e.Entry]) -> dict[Lock, int]:
    """The highest of each, since time spent under a lower one counts as others' doing."""
    waits = (entry.event for entry in entries if isinstance(entry.event, LocksAwaited))
    return {wait.lock: wait.limit for wait in sorted(waits, key=lambda wait: wait.limit)}


def _most_held(entries: list[e.Entry]) -> Counter[Lock]:
    """A limit is logged only with a wait, but it was no less than this."""
    asked, holding = dict[int, tuple[Lock, ...]](), dict[str, tuple[Lock, ...]]()
    held, most = Counter[Lock](), Counter[Lock]()
    for entry in entries:
        match event := entry.event:
            case LocksRequested(held=False):
                asked[entry.seq] = event.locks
            case LocksRequested(node) | LocksGranted(node):
                holding[node] = event.locks if isinstance(event, LocksRequested) else asked[event.request]
                held.update(holding[node])
                most |= Counter({lock: held[lock] for lock in holding[node]})
            case e.NodeChanged(node, phase) if phase not in UNFINISHED:
                held.subtract(holding.pop(node, ()))
            case e.WorkflowFinished():
                held.clear()
    return most
