"""What the log holds, and the hash chain over it."""

import hashlib
from collections.abc import Iterable, Sequence

from msgspec import Struct

from store.errors import LogCorrupt


class Record(Struct, frozen=True, gc=False):
    seq: int  # The position in its stream, from 1.
    time: int  # Milliseconds since the epoch.
    kind: str
    format: int
    body: str  # JSON.


class Stream(Struct, frozen=True):
    key: str
    origin: str  # Which kind of writer resumes it.
    namespace: str
    name: str


class StreamInfo(Struct, frozen=True):
    stream: Stream
    version: int
    head: bytes
    closed: bool
    summary: str


class Append(Struct, frozen=True):
    """Records that are written together or not at all."""

    stream: Stream
    expected_version: int
    records: Sequence[Record]
    summary: str  # The writer's JSON, so that a listing need not read the records.
    close: bool = False


def genesis(stream: Stream) -> bytes:
    """A chain starts from the stream's identity, so that its records cannot pass for another's."""
    return hashlib.sha256(f"{stream.key}\n{stream.namespace}\n{stream.name}".encode()).digest()


def link(previous: bytes, record: Record) -> bytes:
    text = f"{record.seq}\n{record.time}\n{record.kind}\n{record.format}\n{record.body}"
    return hashlib.sha256(previous + text.encode()).digest()


def verified(info: StreamInfo, hashed: Iterable[tuple[Record, bytes]]) -> list[Record]:
    """The records, if they are the whole stream that `info` describes."""
    name = f"{info.stream.namespace}/{info.stream.name}"
    head, records = genesis(info.stream), list[Record]()
    for record, stored in hashed:
        head = link(head, record)
        if head != stored:
            raise LogCorrupt(f"the log is corrupt: event {len(records) + 1} of {name} is altered or missing")
        records.append(record)
    if len(records) != info.version:
        raise LogCorrupt(f"the log is corrupt: {name} has {len(records)} of its {info.version} events")
    if head != info.head:
        raise LogCorrupt(f"the log is corrupt: {name} does not end where its index says")
    return records
