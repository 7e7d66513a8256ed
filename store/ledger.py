"""The ledger: a chain over the streams' ends, so that a finished stream cannot shrink or vanish unnoticed.

It names its streams in full and is never pruned. Entering a stream's removal is the one way to delete it.
"""

import hashlib
from collections.abc import Iterable, Iterator

from msgspec import Struct

from tiphys.store.records import Head, Stream

CLOSED = "closed"
REMOVED = "removed"
DAMAGED = "damaged"

START = Head(0, bytes(32))


class Seal(Struct, frozen=True):
    """What became of a stream, and where it ended then."""

    kind: str
    stream: Stream
    end: Head


class Ledger(Struct, frozen=True):
    entries: list[tuple[Seal, Head]]
    head: Head

    def first_break(self) -> int | None:
        """The position of the first entry that is altered or missing."""
        head = START
        for seal, stored in self.entries:
            if (head := following(head, seal)) != stored:
                return head.position
        if head.position != self.head.position:
            return min(head.position, self.head.position) + 1
        return None if head == self.head else max(head.position, 1)

    def passes(self, head: Head) -> bool:
        return head == START or any(head == stored for _, stored in self.entries)

    def standing(self) -> dict[str, list[Seal]]:
        """By key, each close of the streams that should still be there."""
        seals: dict[str, list[Seal]] = {}
        for seal, _ in self.entries:
            closes = seals.setdefault(seal.stream.key, [])
            if seal.kind == DAMAGED:  # It goes on under another key, and its own is free.
                del seals[seal.stream.key]
            elif seal.kind != REMOVED:
                closes.append(seal)
            elif not closes or closes[-1].end == seal.end:  # Removing a stream that was cut short does not excuse it.
                del seals[seal.stream.key]
        return seals


def following(previous: Head, seal: Seal) -> Head:
    stream, position = seal.stream, previous.position + 1
    text = f"{position}\n{seal.kind}\n{stream.key}\n{stream.origin}\n{stream.namespace}\n{stream.name}\n{seal.end}"
    return Head(position, hashlib.sha256(previous.hash + text.encode()).digest())


def chained(head: Head, seals: Iterable[Seal]) -> Iterator[tuple[Seal, Head]]:
    for seal in seals:
        head = following(head, seal)
        yield seal, head
