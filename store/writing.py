"""Appending to a log.

Appends that arrive while a commit is under way wait, and whichever is first in line then commits them all.
An idle log so costs one commit of latency, and a busy one spreads each fsync over many streams.
"""

import contextlib
import fcntl
import json
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from pathlib import Path

import aiosqlite
import anyio
from anyio.to_thread import run_sync

from store.connecting import for_writing, named_errors, transaction
from store.errors import LogError, LogUnavailable, StaleWriter, StreamRemoved
from store.inserting import Row, enter_in_ledger, insert
from store.ledger import CLOSED, Seal
from store.records import Append, Head, genesis, link

_RECORDS_IN_PASSING = 10_000  # Hashing more would hold up the event loop.

_HEADS = "SELECT key, version, head FROM streams WHERE key IN (SELECT value FROM json_each(?))"
_PUT_STREAMS = """
    INSERT INTO streams (key, origin, namespace, name, version, head, closed, summary) VALUES {}
    ON CONFLICT (key) DO UPDATE
    SET version = excluded.version, head = excluded.head, closed = excluded.closed, summary = excluded.summary
    RETURNING key, id
"""
_PUT_EVENTS = "INSERT INTO events (stream, seq, time, kind, format, body, hash) VALUES {}"


@dataclass(slots=True)
class _Ticket:
    append: Append
    settled: bool = False
    head: bytes = b""
    error: Exception | None = None


class Writer:
    def __init__(self, connection: aiosqlite.Connection, path: Path) -> None:
        self._connection, self._path = connection, path
        self._waiting: list[_Ticket] = []
        self._committed: anyio.Event | None = None

    async def append(self, append: Append) -> bytes:
        """Return the stream's new head, once the records are durable."""
        ticket = _Ticket(append)
        self._waiting.append(ticket)
        with anyio.CancelScope(shield=True):  # Other streams' appends may be riding on this task's commit.
            while not ticket.settled:
                await (self._committed.wait() if self._committed else self._commit_waiting())
        if ticket.error:
            raise ticket.error
        return ticket.head

    async def _commit_waiting(self) -> None:
        self._committed = committed = anyio.Event()
        tickets, self._waiting = self._waiting, []
        try:
            with named_errors(self._path):
                await self._commit(tickets)
        except Exception as error:
            for ticket in tickets:
                ticket.error = error
        for ticket in tickets:
            ticket.settled = True
        self._committed = None
        committed.set()

    async def _commit(self, tickets: list[_Ticket]) -> None:
        run = self._connection.execute_fetchall
        async with transaction(self._connection):
            keys = json.dumps([ticket.append.stream.key for ticket in tickets])
            heads = {key: (version, head) for key, version, head in await run(_HEADS, (keys,))}
            is_large = sum(len(ticket.append.records) for ticket in tickets) > _RECORDS_IN_PASSING
            streams, events, seals = await run_sync(_rows, tickets, heads) if is_large else _rows(tickets, heads)
            ids = {row[0]: row[1] for row in await insert(self._connection, _PUT_STREAMS, streams)}
            await insert(self._connection, _PUT_EVENTS, [(ids[row[0]], *row[1:]) for row in events])
            await enter_in_ledger(self._connection, seals)


def _rows(tickets: list[_Ticket], heads: dict[str, tuple[int, bytes]]) -> tuple[list[Row], list[Row], list[Seal]]:
    """What to put in the streams, the events and the ledger. A stale append fails alone."""
    streams: dict[str, Row] = {}
    events: list[Row] = []
    seals: list[Seal] = []
    for ticket in tickets:
        append, stream = ticket.append, ticket.append.stream
        version, head = heads.get(stream.key) or (0, genesis(stream))
        if version != append.expected_version:
            ticket.error = _stale(append, version)
            continue
        for record in append.records:
            version, head = record.seq, link(head, record)
            events.append((stream.key, record.seq, record.time, record.kind, record.format, record.body, head))
        heads[stream.key], ticket.head = (version, head), head
        identity = stream.key, stream.origin, stream.namespace, stream.name
        streams[stream.key] = (*identity, version, head, append.close, append.summary)
        if append.close:
            seals.append(Seal(CLOSED, stream, Head(version, head)))
    return list(streams.values()), events, seals


def _stale(append: Append, version: int) -> StaleWriter:
    name, where = append.stream.full_name, f"it is at event {version}, not {append.expected_version}"
    if version == 0:
        return StreamRemoved(f"{name} has been removed from the log: {where}")
    return StaleWriter(f"another writer has appended to {name}: {where}")


@contextlib.asynccontextmanager
async def open_writer(path: Path) -> AsyncIterator[Writer]:
    """Create the log if there is none, and migrate it if it is old."""
    async with for_writing(path) as connection:
        yield Writer(connection, path)


@contextlib.contextmanager
def sole_writer(path: Path, origin: str) -> Iterator[None]:
    """Keep out any other process that would resume `origin`'s streams. The lock ends with the process."""
    try:
        lock = Path(f"{path.resolve()}-{origin}.lock").open("a")  # noqa: SIM115
    except OSError as error:
        raise LogError(f"cannot lock the log {path}: {error.strerror}") from error
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise LogUnavailable(f"the log {path} is locked: another process is its {origin} writer") from None
        yield
