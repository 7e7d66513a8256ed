"""What every log offers, whichever database it is in: `Backend`, and the `Reader`, `Writer` and `Remover` it opens."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol

from tiphys.store.address import Address
from tiphys.store.capabilities import LogFile, LogServer
from tiphys.store.cursor import LedgerCursor
from tiphys.store.errors import LogError, LogUnavailable, StreamRemoved
from tiphys.store.index.interface import IndexReader, IndexWriter
from tiphys.store.ledger import Ledger
from tiphys.store.namespace_ages import NamespaceAges
from tiphys.store.records import (
    Append,
    HashedRecord,
    Head,
    Record,
    StoredRow,
    Stream,
    StreamInfo,
    genesis,
    records_if_intact,
    verified,
)

STREAMS_PER_QUERY = 500
# Writers wait for a removal's commit, and SQLite's write-ahead log needs room for it, so each is small.
EVENTS_PER_REMOVAL = 500
BYTES_PER_REMOVAL = 4 << 20


class Span(NamedTuple):
    """The records of one stream from `after` + 1 to `last`."""

    key: str
    after: int
    last: int


class Usage(NamedTuple):
    """What a namespace has in the log that retention cannot remove, in bytes."""

    running: int
    just_closed: int


class ClosedStream(NamedTuple):
    info: StreamInfo
    time: int
    number: int  # Orders those that were closed at the same time.
    size: int  # An estimate, since streams share pages.


class Reader(Protocol):
    """Reads a log or an export, also while another process writes it. `read` and `read_many` check the hash chain."""

    address: Address
    can_grow: bool  # False for an export.
    index: IndexReader

    async def streams(self) -> list[StreamInfo]:
        """Oldest first, as in every listing here."""

    async def open_streams(self, origin: str) -> list[StreamInfo]: ...

    async def named(self, name: str) -> list[StreamInfo]: ...

    async def stream(self, key: str) -> StreamInfo | None: ...

    async def named_like(self, name: str, count: int) -> list[StreamInfo]:
        """At least the last whose name starts so, and the `count` on each side of it in the order of names."""
        return await self.streams()

    async def namespaces(self) -> list[str]:
        """At least those that have streams, in order."""
        return sorted({info.stream.namespace for info in await self.streams()})

    async def namespace_ages(self) -> NamespaceAges:
        return NamespaceAges()

    async def changed_since(self, mark: int | None) -> tuple[list[StreamInfo], int]:
        """At least the streams that have new records since the call that gave `mark`, and the next mark."""

    async def progress(self) -> tuple[int, int]:
        """It rises with each append and with nothing else, so an older copy of a log has a lower one."""

    async def stored_rows(self, spans: Sequence[Span]) -> list[Iterable[StoredRow]]:
        """The rows of each span, the quickest way. Where a stream is damaged, any of them may be wrong."""

    async def quarantined(self) -> list[StreamInfo]:
        """The streams that were quarantined, which no other listing has. Each one's summary is the reason."""
        return []

    async def used_bytes(self) -> int:
        """It falls when streams are removed. An export takes up no log."""
        return 0

    async def usage(self, since: int) -> dict[str, Usage]:
        """By namespace. A stream has only just been closed if that was after `since`."""
        return {}

    async def last_removal(self, reference: str) -> tuple[Stream, int] | None:
        """The latest stream with this key, name or `namespace/name` to be removed, and when."""

    async def hashed_records(self, key: str, after: int = 0) -> list[HashedRecord]:
        """The records as they are stored, unchecked."""

    async def ledger(self) -> Ledger | None:
        """None for an export."""

    async def integrity_errors(self) -> list[str]:
        """What the storage's own checks find."""

    def snapshot(self) -> AbstractAsyncContextManager[None]:
        """Within it, every answer is as of one moment."""

    async def is_unlocked(self, key: str) -> bool:
        """Whether no living process holds the stream's lock. See `Backend.lock_streams`."""

    async def read(self, info: StreamInfo, after: Head | None = None) -> list[Record]:
        """The stream as of `info`, checked against its hash chain."""
        start = after or _start_of(info)
        end = Head(info.version, info.head)
        [rows] = await self._stored_rows_or_empty([Span(info.stream.key, start.position, info.version)])
        if (records := records_if_intact(start, rows, end)) is not None:
            return records
        hashed = await self.hashed_records(info.stream.key, start.position)  # The slow way finds what is wrong.
        if not hashed and start.position < info.version and not await self.stream(info.stream.key):
            raise StreamRemoved(f"{info.stream.full_name} was removed from the log while it was being read")
        return verified(info, hashed[: info.version - start.position], start)

    async def read_many(self, infos: Sequence[StreamInfo]) -> list[list[Record] | LogError]:
        """As `read` for each, in few queries. A bad stream gives its error; only `LogUnavailable` is raised."""
        answers: list[list[Record] | LogError] = []
        for first in range(0, len(infos), STREAMS_PER_QUERY):
            batch = infos[first : first + STREAMS_PER_QUERY]
            stored = await self._stored_rows_or_empty([Span(info.stream.key, 0, info.version) for info in batch])
            for info, rows in zip(batch, stored, strict=True):
                records = records_if_intact(_start_of(info), rows, Head(info.version, info.head))
                answers.append(await self._read_or_error(info) if records is None else records)
        return answers

    async def _stored_rows_or_empty(self, spans: Sequence[Span]) -> list[Iterable[StoredRow]]:
        try:
            return await self.stored_rows(spans)
        except LogUnavailable:
            raise
        except LogError:
            return [()] * len(spans)

    async def _read_or_error(self, info: StreamInfo) -> list[Record] | LogError:
        try:
            return await self.read(info)
        except LogUnavailable:
            raise
        except LogError as error:
            return error


class Writer(Protocol):
    """Appends to streams. Many tasks may share one, and their appends then share commits."""

    async def append(self, append: Append) -> bytes:
        """Return the stream's new head, once the records are durable. Raises `StaleWriter` at an unexpected version."""

    async def quarantine(self, info: StreamInfo, reason: str) -> None:
        """Keep a damaged stream's events as they are under another key, so that its own is free for a new one."""

    async def put_namespace_ages(self, ages: NamespaceAges) -> None:
        """In place of those that the log has."""


class Remover(Protocol):
    """Finds and deletes closed streams for retention, while others write the log."""

    reader: Reader

    async def sizes(self) -> dict[str, int]:
        """An estimate for each namespace, with its open streams."""

    async def closed_after(self, time: int, number: int, namespace: str | None) -> list[ClosedStream]:
        """The next few, oldest first. An open cursor would keep the database from reusing space."""

    async def remove(self, infos: list[StreamInfo]) -> list[StreamInfo]:
        """Remove and return those that nobody has opened again or removed meanwhile."""

    async def has_leftovers(self) -> bool:
        """Whether removed streams still have events, of which each further `remove` deletes batch."""
        return False


class Backend(Protocol):
    """One log. It holds no connection itself: each `open_*` makes its own. Every failure is a `LogError`.

    What only one database offers is in `file` and `server`, of which exactly one is set.
    """

    address: Address
    file: LogFile | None = None
    server: LogServer | None = None

    def __str__(self) -> str:
        """Fit for any message."""
        return str(self.address)

    def canonical_name(self) -> str:
        """The same for every path that leads to this log."""

    def open_reader(self, patient: bool = False) -> AbstractAsyncContextManager[Reader]:
        """It never creates or migrates the log. If `patient`, it waits for a server that is unavailable."""

    def open_writer(self) -> AbstractAsyncContextManager[Writer]:
        """Create the log if there is none, and migrate it if it is old."""

    def open_index_writer(self) -> AbstractAsyncContextManager[IndexWriter]:
        """It never creates the log, and migrates it if it is old."""

    def open_remover(self, dry_run: bool) -> AbstractAsyncContextManager[Remover]:
        """It never creates the log, and in a dry run does not migrate it."""

    def open_cursor(self) -> AbstractAsyncContextManager[LedgerCursor]:
        """As `open_writer`, it creates or migrates the log."""

    def sole_writer(self, origin: str) -> AbstractAsyncContextManager[None]:
        """Keep out any other process that would resume `origin`'s streams. The lock ends with the process."""

    def lock_streams(self, keys: Sequence[str]) -> AbstractAsyncContextManager[None]:
        """Show other processes, through `Reader.is_unlocked`, that the writer of these streams is alive."""

    async def has_streams_of(self, origin: str) -> bool: ...

    async def refuse_streams_of(self, origin: str) -> None:
        """The controller and the recorder both key a stream by its workflow's UID, so they cannot share a log."""
        if await self.has_streams_of(origin):
            raise LogError(f"the log {self} holds a {origin}'s streams: give this command a log of its own")


def _start_of(info: StreamInfo) -> Head:
    return Head(0, genesis(info.stream))
