"""The ledger: a chain over the streams' ends, so that a finished stream cannot shrink or vanish unnoticed.

It names its streams in full and is never pruned. Recording a stream's removal here is the one way to delete it.
"""

import hashlib

from msgspec import Struct

from tiphys.store.records import Head, Stream

CLOSED = "closed"
REMOVED = "removed"
DAMAGED = "damaged"

START = Head(0, bytes(32))


class LedgerEntry(Struct, frozen=True):
    """What became of a stream, and where it ended then."""

    kind: str
    stream: Stream
    end: Head


class Ledger(Struct, frozen=True):
    """Each entry with the chain's head after it, and the head that is stored separately. Nothing is checked yet."""

    entries: list[tuple[LedgerEntry, Head]]
    head: Head

    def first_break(self) -> int | None:
        """The position of the first entry that is altered or missing."""
        head = START
        for entry, stored in self.entries:
            if (head := next_head(head, entry)) != stored:
                return head.position
        if head.position != self.head.position:
            return min(head.position, self.head.position) + 1
        return None if head == self.head else max(head.position, 1)

    def contains(self, head: Head) -> bool:
        """Whether the chain has passed through this head."""
        return head == START or any(head == stored for _, stored in self.entries)

    def closes_by_key(self) -> dict[str, list[LedgerEntry]]:
        """By key, each close of the streams that should still be there."""
        by_key: dict[str, list[LedgerEntry]] = {}
        for entry, _ in self.entries:
            closes = by_key.setdefault(entry.stream.key, [])
            if entry.kind == DAMAGED:  # It goes on under another key, and its own is free.
                del by_key[entry.stream.key]
            elif entry.kind != REMOVED:
                closes.append(entry)
            elif not closes or closes[-1].end == entry.end:  # Removing a stream that was cut short does not excuse it.
                del by_key[entry.stream.key]
        return by_key


def next_head(previous: Head, entry: LedgerEntry) -> Head:
    stream = entry.stream
    position = previous.position + 1
    text = f"{position}\n{entry.kind}\n{stream.key}\n{stream.origin}\n{stream.namespace}\n{stream.name}\n{entry.end}"
    return Head(position, hashlib.sha256(previous.hash + text.encode()).digest())
