"""Checking a log: each stream against its chain and the ledger, and its decisions against today's engine."""

import contextlib
from dataclasses import dataclass, field

from msgspec import Struct
from msgspec.structs import replace

from tiphys.controller.audit.errors import NotInLog
from tiphys.controller.audit.history import History
from tiphys.controller.audit.list_runs import run_of
from tiphys.controller.audit.lookup import runs_of
from tiphys.controller.model.events.codec import UnreadableEvent
from tiphys.controller.model.status.summary import summary_of
from tiphys.store.errors import LogCorrupt
from tiphys.store.interface import Reader
from tiphys.store.ledger import Ledger, LedgerEntry
from tiphys.store.records import Head, Stream, StreamInfo
from tiphys.store.verify import Flaw, first_flaw


class Problem(Struct, frozen=True):
    stream: Stream | None  # None is the log as a whole.
    seq: int | None
    message: str


@dataclass(slots=True)
class VerifyResult:
    workflows: int = 0
    events: int = 0
    redecided: int = 0
    head: Head | None = None  # Of the workflow that was named.
    ledger_head: Head | None = None
    problems: list[Problem] = field(default_factory=list)
    skipped: list[Problem] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class VerifyScope:
    reference: str | None = None  # None is every workflow.
    head: Head | None = None
    ledger_head: Head | None = None
    redecide: bool = False


async def verify(reader: Reader, scope: VerifyScope) -> VerifyResult:
    verdict = VerifyResult()
    async with reader.snapshot():
        ledger = await reader.ledger()
        seals = _check_ledger(ledger, scope.ledger_head, verdict)
        vanished = await _vanished(reader, seals or {}, scope.reference)
        aside = await _set_aside(reader, scope.reference)
        verdict.problems += vanished + aside
        infos = await _chosen(reader, scope.reference, or_none=bool(vanished or aside))
        for info in infos:
            own = None if seals is None else seals.get(info.stream.key, [])
            await _check_stream(reader, info, own, scope.head if info is infos[-1] else None, scope.redecide, verdict)
        if scope.reference is None:
            verdict.problems += [Problem(None, None, fault) for fault in await reader.integrity_errors()]
        elif infos:
            verdict.head = Head(infos[-1].version, infos[-1].head)
    return verdict


def _check_ledger(
    ledger: Ledger | None, given: Head | None, verdict: VerifyResult
) -> dict[str, list[LedgerEntry]] | None:
    if ledger is None:
        if given:
            raise NotInLog("there is no ledger here to check the given head against")
        return None
    verdict.ledger_head = ledger.head
    if position := ledger.first_break():
        verdict.problems.append(Problem(None, None, f"entry {position} of the ledger is altered or missing"))
    elif given and not ledger.contains(given):
        message = f"the ledger, with {ledger.head.position} entries, does not pass through the given head {given}"
        verdict.problems.append(Problem(None, None, message))
    return ledger.closes_by_key()


async def _vanished(reader: Reader, seals: dict[str, list[LedgerEntry]], reference: str | None) -> list[Problem]:
    return [
        Problem(
            last.stream, 1, f"event 1 is missing, like the rest: the ledger says that there are {last.end.position}"
        )
        for key, (*_, last) in seals.items()
        if reference in (None, key, last.stream.name, last.stream.full_name) and not await reader.stream(key)
    ]


async def _set_aside(reader: Reader, reference: str | None) -> list[Problem]:
    """They are problems until someone deletes them, or a controller would hide an alteration by itself."""
    found = []
    for info in await reader.quarantined():
        stream = replace(info.stream, key=info.stream.key.rpartition(".damaged.")[0])
        if reference in (None, stream.key, stream.name, stream.full_name):
            found.append(Problem(stream, None, f"a damaged stream of it is kept aside ({info.summary})"))
    return found


async def _chosen(reader: Reader, reference: str | None, or_none: bool) -> list[StreamInfo]:
    try:
        return await (reader.streams() if reference is None else runs_of(reader, reference))
    except NotInLog:
        if or_none:
            return []
        raise


async def _check_stream(
    reader: Reader,
    info: StreamInfo,
    seals: list[LedgerEntry] | None,
    given: Head | None,
    redecide: bool,
    verdict: VerifyResult,
) -> None:
    if given and info.redacted:
        raise NotInLog("a redacted export has a chain of its own, so the original's head says nothing about it")
    verdict.workflows += 1
    try:
        hashed = await reader.hashed_records(info.stream.key)
        verdict.events += len(hashed)
        if not (flaw := first_flaw(info, hashed, seals, given)):
            history = History(await run_of(reader, info), [record for record, _ in hashed])
            flaw = _replay_flaw(history) or (_decision_flaw(history, verdict) if redecide else None)
    except LogCorrupt as error:
        flaw = Flaw(None, str(error))
    if flaw:
        verdict.problems.append(Problem(info.stream, flaw.seq, flaw.message))


def _replay_flaw(history: History) -> Flaw | None:
    """No chain covers the summary, but it follows from the events."""
    try:
        summary = summary_of(history.cron_state() if history.run.is_cron else history.state())
    except UnreadableEvent as error:
        seq = _readable(history) + 1
        return Flaw(seq, f"event {seq}: {error}")
    return None if summary == history.run.summary else Flaw(None, "its summary is not what its events lead to")


def _readable(history: History) -> int:
    """How many events come before the first that cannot be read."""
    count = 0
    with contextlib.suppress(UnreadableEvent):
        for _ in history.entries():
            count += 1
    return count


def _decision_flaw(history: History, verdict: VerifyResult) -> Flaw | None:
    from tiphys.controller.audit.redecide import first_difference, obstacle

    if reason := obstacle(history.run.info):
        verdict.skipped.append(Problem(history.run.info.stream, None, reason))
        return None
    verdict.redecided += 1
    difference = first_difference(history)
    return Flaw(difference.seq, f"event {difference.seq}: {difference.message}") if difference else None
