"""What the log holds, and the hash chain over it."""

import hashlib
from collections.abc import Iterable, Sequence

from msgspec import Struct

from tiphys.store.errors import LogCorrupt


class Record(Struct, frozen=True, gc=False):
    """One stored event."""

    seq: int  # The position in its stream, from 1.
    time: int  # Milliseconds since the epoch.
    kind: str
    format: int
    body: str  # JSON.


class Stream(Struct, frozen=True):
    """The identity of a sequence of records, such as one workflow's. The key is unique in its log."""

    key: str
    origin: str  # Which kind of writer resumes it.
    namespace: str
    name: str

    @property
    def full_name(self) -> str:
        return f"{self.namespace}/{self.name}"


class StreamInfo(Struct, frozen=True):
    """A stream's row in the index, which says where it ends."""

    stream: Stream
    version: int  # How many records it has.
    head: bytes  # The last record's hash.
    closed: bool
    summary: str
    redacted: bool = False  # Only in an export. Its chain is then not the original's.


class Head(Struct, frozen=True):
    """A position in a chain, with its hash. Whoever keeps one can tell later that nothing up to it has changed."""

    position: int
    hash: bytes

    def __str__(self) -> str:
        return f"{self.position}:{self.hash.hex()}"


HashedRecord = tuple[Record, bytes]
StoredRow = tuple[int, str, int, str, bytes]  # A record's fields after `seq`, and its hash.


class IndexEntry(Struct, frozen=True):
    """What a writer derives from a stream's events. Queries test the first five fields, and only carry the rest."""

    series: str  # What streams of one sort share.
    labels: str  # A JSON object of strings, with no spaces around them and no quote in any key.
    status: str = ""
    started: int | None = None
    finished: int | None = None
    details: str = ""  # For listings.
    # For statistics: what the numbers mean, which many entries share, the numbers, and what does not fit in with them.
    layout: str = ""
    numbers: bytes = b""
    exceptions: str = ""


class Append(Struct, frozen=True):
    """Records that are written together or not at all."""

    stream: Stream
    expected_version: int
    records: Sequence[Record]
    summary: str  # The writer's JSON, so that a listing need not read the records.
    close: bool = False
    is_essential: bool = False  # No limit on the stream's namespace holds it back.
    entry: IndexEntry | None = None  # Without one, an open stream keeps its entry, and a closed one joins the backlog.

    @property
    def size(self) -> int:
        """Of the bodies, in bytes."""
        return sum(len(body) if (body := each.body).isascii() else len(body.encode()) for each in self.records)


def genesis(stream: Stream) -> bytes:
    """A chain starts from the stream's identity, so that its records cannot pass for another's."""
    return hashlib.sha256(f"{stream.key}\n{stream.namespace}\n{stream.name}".encode()).digest()


def link(previous: bytes, record: Record) -> bytes:
    """A record's hash, which covers the one before it."""
    text = f"{record.seq}\n{record.time}\n{record.kind}\n{record.format}\n{record.body}"
    return hashlib.sha256(previous + text.encode()).digest()


def records_if_intact(start: Head, rows: Iterable[StoredRow], end: Head) -> list[Record] | None:
    """`link` and `verified` in one pass, for speed. None if anything is wrong, and `verified` then says what."""
    seq = start.position
    head = start.hash
    sha256 = hashlib.sha256
    records = []
    for time, kind, format, body, stored in rows:
        seq += 1
        if type(time) is not int or type(format) is not int or type(body) is not str:
            return None
        head = sha256(head + f"{seq}\n{time}\n{kind}\n{format}\n{body}".encode()).digest()
        if head != stored:
            return None
        records.append(Record(seq, time, kind, format, body))
    return records if Head(seq, head) == end else None


def first_break(start: Head, hashed: Iterable[HashedRecord]) -> int | None:
    """The position of the first record after `start` that is altered or missing."""
    head = start.hash
    for position, (record, stored) in enumerate(hashed, start.position + 1):
        head = link(head, record)
        if head != stored or record.seq != position:
            return position
    return None


def verified(info: StreamInfo, hashed: Sequence[HashedRecord], start: Head) -> list[Record]:
    """The records, if they lead from `start` to the end that `info` describes."""
    name = info.stream.full_name
    count = start.position + len(hashed)
    if position := first_break(start, hashed):
        raise LogCorrupt(f"the log is corrupt: event {position} of {name} is altered or missing")
    if count != info.version:
        raise LogCorrupt(f"the log is corrupt: {name} has {count} of its {info.version} events")
    if (hashed[-1][1] if hashed else start.hash) != info.head:
        raise LogCorrupt(f"the log is corrupt: {name} does not end where its index says")
    return [record for record, _ in hashed]
