"""Finding where a stream first departs from its chain, its index row and the heads that were kept of it."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from tiphys.store.ledger import LedgerEntry
from tiphys.store.records import HashedRecord, Head, StreamInfo, first_break, genesis


class Flaw(Struct, frozen=True):
    """The first thing that is wrong with a stream."""

    seq: int | None  # The first bad event, if the flaw is in an event.
    message: str


def first_flaw(
    info: StreamInfo, hashed: Sequence[HashedRecord], closes: list[LedgerEntry] | None, given: Head | None
) -> Flaw | None:
    """`closes` are the ledger's entries for the stream, or None where there is no ledger."""
    if position := first_break(Head(0, genesis(info.stream)), hashed):
        return Flaw(position, f"event {position} is altered or missing")
    if given and (flaw := _against(hashed, given, "the given head", 0)):
        return flaw
    agreed = 0
    for close in closes or ():
        if flaw := _against(hashed, close.end, "the ledger", agreed):
            return flaw
        agreed = close.end.position
    if flaw := _against(hashed, Head(info.version, info.head), "its index", agreed):
        return flaw
    return next(_index_flaws(info, len(hashed), closes), None)


def _against(hashed: Sequence[HashedRecord], head: Head, source: str, agreed: int) -> Flaw | None:
    """A chain that was computed anew is whole, so it shows only that something since the last agreement differs."""
    count = len(hashed)
    if head.position > count:
        return Flaw(count + 1, f"event {count + 1} is missing: {source} says that there are {head.position}")
    if head.position < 1 or hashed[head.position - 1][1] != head.hash:
        first = min(agreed + 1, head.position)
        return Flaw(first, f"events {first} to {head.position} do not lead to the hash in {source}")
    return None


def _index_flaws(info: StreamInfo, count: int, closes: list[LedgerEntry] | None) -> Iterator[Flaw]:
    if count > info.version:
        yield Flaw(info.version + 1, f"event {info.version + 1} lies beyond the end that its index gives")
    if closes is None:
        return
    if any(close.stream != info.stream for close in closes):
        yield Flaw(None, "its index and the ledger disagree on its origin")
    closed_at_event = closes[-1].end.position if closes else 0
    if info.closed and closed_at_event < count:
        yield Flaw(closed_at_event + 1, f"it is closed at event {count}, but the ledger has no entry for that")
    if not info.closed and closed_at_event == count:
        yield Flaw(count + 1, f"it was opened again after event {count}, but event {count + 1} is missing")
