"""Finding where a stream first departs from its chain, its index row and the heads that were kept of it."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from tiphys.store.ledger import Seal
from tiphys.store.records import Hashed, Head, StreamInfo, first_break, genesis


class Flaw(Struct, frozen=True):
    seq: int | None  # The first bad event, if the flaw is in an event.
    message: str


def first_flaw(info: StreamInfo, hashed: Sequence[Hashed], seals: list[Seal] | None, given: Head | None) -> Flaw | None:
    """`seals` is None where there is no ledger."""
    if position := first_break(Head(0, genesis(info.stream)), hashed):
        return Flaw(position, f"event {position} is altered or missing")
    if given and (flaw := _against(hashed, given, "the given head", 0)):
        return flaw
    agreed = 0
    for seal in seals or ():
        if flaw := _against(hashed, seal.end, "the ledger", agreed):
            return flaw
        agreed = seal.end.position
    return _against(hashed, Head(info.version, info.head), "its index", agreed) or next(
        _index_flaws(info, len(hashed), seals), None
    )


def _against(hashed: Sequence[Hashed], head: Head, witness: str, agreed: int) -> Flaw | None:
    """A chain that was computed anew is whole, so it shows only that something since the last agreement differs."""
    count = len(hashed)
    if head.position > count:
        return Flaw(count + 1, f"event {count + 1} is missing: {witness} says that there are {head.position}")
    if head.position < 1 or hashed[head.position - 1][1] != head.hash:
        first = min(agreed + 1, head.position)
        return Flaw(first, f"events {first} to {head.position} do not lead to the hash in {witness}")
    return None


def _index_flaws(info: StreamInfo, count: int, seals: list[Seal] | None) -> Iterator[Flaw]:
    if count > info.version:
        yield Flaw(info.version + 1, f"event {info.version + 1} lies beyond the end that its index gives")
    if seals is None:
        return
    if any(seal.stream != info.stream for seal in seals):
        yield Flaw(None, "its index and the ledger disagree on its origin")
    sealed = seals[-1].end.position if seals else 0
    if info.closed and sealed < count:
        yield Flaw(sealed + 1, f"it is closed at event {count}, but the ledger has no entry for that")
    if not info.closed and sealed == count:
        yield Flaw(count + 1, f"it was opened again after event {count}, but event {count + 1} is missing")
