"""`tiphys verify`: checking each stream against its hash chain, the ledger and, if asked, this release's rules."""

import contextlib
from dataclasses import dataclass, field

from msgspec import Struct
from msgspec.structs import replace

from tiphys.controller.audit.errors import NotInLog
from tiphys.controller.audit.history import History
from tiphys.controller.audit.list_runs import run_of
from tiphys.controller.audit.lookup import find_streams
from tiphys.controller.model.events.codec import UnreadableEvent
from tiphys.controller.model.state.workflow import State
from tiphys.controller.model.status.summary import summary_of
from tiphys.controller.service.index.attempts import Attempts
from tiphys.controller.service.index.counts import counted_entry, open_entry
from tiphys.controller.service.index.stored import details_in
from tiphys.store.errors import LogCorrupt
from tiphys.store.interface import Reader
from tiphys.store.ledger import Ledger, LedgerEntry
from tiphys.store.records import Head, IndexEntry, Stream, StreamInfo
from tiphys.store.verify import Flaw, first_flaw


class Problem(Struct, frozen=True):
    """Something that is wrong with the log, or the reason that a check was skipped."""

    stream: Stream | None  # None is the log as a whole.
    seq: int | None
    message: str


@dataclass(slots=True)
class VerifyResult:
    """What was checked and found. The log passes if there are no `problems`."""

    workflows: int = 0
    events: int = 0
    redecided: int = 0
    head: Head | None = None  # Of the workflow that was named.
    ledger_head: Head | None = None
    problems: list[Problem] = field(default_factory=list)
    skipped: list[Problem] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class VerifyScope:
    """What to check, and the heads from elsewhere to check it against."""

    reference: str | None = None  # None is every workflow.
    head: Head | None = None
    ledger_head: Head | None = None
    redecide: bool = False


async def verify(reader: Reader, scope: VerifyScope) -> VerifyResult:
    result = VerifyResult()
    async with reader.snapshot():
        ledger = await reader.ledger()
        closes = _check_ledger(ledger, scope.ledger_head, result)
        missing = await _missing_streams(reader, closes or {}, scope.reference)
        quarantined = await _quarantined(reader, scope.reference)
        result.problems += missing + quarantined
        infos = await _streams_to_check(reader, scope.reference, allow_none=bool(missing or quarantined))
        for info in infos:
            own_closes = None if closes is None else closes.get(info.stream.key, [])
            head = scope.head if info is infos[-1] else None
            await _check_stream(reader, info, own_closes, head, scope.redecide, result)
        if scope.reference is None:
            result.problems += [Problem(None, None, fault) for fault in await reader.integrity_errors()]
        elif infos:
            result.head = Head(infos[-1].version, infos[-1].head)
    return result


def _check_ledger(
    ledger: Ledger | None, given: Head | None, result: VerifyResult
) -> dict[str, list[LedgerEntry]] | None:
    if ledger is None:
        if given:
            raise NotInLog("there is no ledger here to check the given head against")
        return None
    result.ledger_head = ledger.head
    if position := ledger.first_break():
        result.problems.append(Problem(None, None, f"entry {position} of the ledger is altered or missing"))
    elif given and not ledger.contains(given):
        message = f"the ledger, with {ledger.head.position} entries, does not pass through the given head {given}"
        result.problems.append(Problem(None, None, message))
    return ledger.closes_by_key()


async def _missing_streams(
    reader: Reader, closes: dict[str, list[LedgerEntry]], reference: str | None
) -> list[Problem]:
    """The streams that the ledger has closed and the log no longer holds."""
    found = []
    for key, (*_, last) in closes.items():
        if reference in (None, key, last.stream.name, last.stream.full_name) and not await reader.stream(key):
            message = f"event 1 is missing, like the rest: the ledger says that there are {last.end.position}"
            found.append(Problem(last.stream, 1, message))
    return found


async def _quarantined(reader: Reader, reference: str | None) -> list[Problem]:
    """They are problems until someone deletes them, or a controller would hide an alteration by itself."""
    found = []
    for info in await reader.quarantined():
        stream = replace(info.stream, key=info.stream.key.rpartition(".damaged.")[0])
        if reference in (None, stream.key, stream.name, stream.full_name):
            found.append(Problem(stream, None, f"a damaged stream of it is kept aside ({info.summary})"))
    return found


async def _streams_to_check(reader: Reader, reference: str | None, allow_none: bool) -> list[StreamInfo]:
    try:
        return await (reader.streams() if reference is None else find_streams(reader, reference))
    except NotInLog:
        if allow_none:
            return []
        raise


async def _check_stream(
    reader: Reader,
    info: StreamInfo,
    closes: list[LedgerEntry] | None,
    given: Head | None,
    redecide: bool,
    result: VerifyResult,
) -> None:
    if given and info.redacted:
        raise NotInLog("a redacted export has a chain of its own, so the original's head says nothing about it")
    result.workflows += 1
    try:
        hashed = await reader.hashed_records(info.stream.key)
        result.events += len(hashed)
        if not (flaw := first_flaw(info, hashed, closes, given)):
            history = History(await run_of(reader, info), [record for record, _ in hashed])
            flaw = replay_flaw(history, await reader.index.entry(info.stream.key))
            flaw = flaw or (decision_flaw(history, result) if redecide else None)
    except LogCorrupt as error:
        flaw = Flaw(None, str(error))
    if flaw:
        result.problems.append(Problem(info.stream, flaw.seq, flaw.message))


def replay_flaw(history: History, entry: IndexEntry | None) -> Flaw | None:
    """No chain covers the summary or the entry in the index, but they follow from the events."""
    try:
        state = history.cron_state() if history.run.is_cron else history.state()
    except UnreadableEvent as error:
        seq = _count_readable(history) + 1
        return Flaw(seq, f"event {seq}: {error}")
    if summary_of(state) != history.run.summary:
        return Flaw(None, "its summary is not what its events lead to")
    return _entry_flaw(history, state, entry) if entry and isinstance(state, State) else None


def _entry_flaw(history: History, state: State, entry: IndexEntry) -> Flaw | None:
    """Causes are not compared, since a later release may name them otherwise."""
    info = history.run.info
    with contextlib.suppress(Exception):  # An entry that cannot be read, or derived, is not the right one.
        if fault := details_in(entry.details).fault:
            return Flaw(None, f"it could not be indexed ({fault}); `tiphys index --rebuild` tries again")
        attempts = Attempts(diagnose=None)
        if history.retries():
            state = attempts.replay(history.entries())
        derived = counted_entry(state, attempts) if info.closed else open_entry(state)
        if derived == replace(entry, details="", exceptions=""):
            return None
    return Flaw(None, "its entry in the index is not what its events lead to; `tiphys index --rebuild` replaces it")


def _count_readable(history: History) -> int:
    """How many events come before the first that cannot be read."""
    count = 0
    with contextlib.suppress(UnreadableEvent):
        for _ in history.entries():
            count += 1
    return count


def decision_flaw(history: History, result: VerifyResult) -> Flaw | None:
    """It also counts the stream in `result`, as decided again or as skipped."""
    # Importing the engine takes longer than most checks do.
    from tiphys.controller.audit.redecide import first_difference, why_not_redecidable

    if reason := why_not_redecidable(history.run.info):
        result.skipped.append(Problem(history.run.info.stream, None, reason))
        return None
    result.redecided += 1
    difference = first_difference(history)
    return Flaw(difference.seq, f"event {difference.seq}: {difference.message}") if difference else None
