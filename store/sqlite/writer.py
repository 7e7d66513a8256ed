"""Appending to a log."""

import contextlib
import fcntl
import json
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

import aiosqlite
import anyio
from anyio.to_thread import run_sync

from tiphys.store.address import Database, Log
from tiphys.store.errors import LogCorrupt, LogError, LogFull, LogUnavailable
from tiphys.store.group_commit import GroupCommit, PendingAppend, Writer, stale
from tiphys.store.ledger import CLOSED, Seal
from tiphys.store.records import Head, StreamInfo, genesis, link
from tiphys.store.sqlite.connection import checkpoint, for_writing, named_errors, transaction
from tiphys.store.sqlite.damage import quarantine_in
from tiphys.store.sqlite.inserts import Row, enter_in_ledger, insert

__all__ = ["SqliteWriter", "Writer", "open_writer", "sole_writer", "sole_writer_of"]

_RECORDS_IN_PASSING = 10_000  # Hashing more would hold up the event loop.

_HEADS = "SELECT key, version, head FROM streams WHERE key IN (SELECT value FROM json_each(?))"
_PUT_STREAMS = """
    INSERT INTO streams (key, origin, namespace, name, version, head, closed, summary, bytes) VALUES {}
    ON CONFLICT (key) DO UPDATE
    SET version = excluded.version, head = excluded.head, closed = excluded.closed, summary = excluded.summary,
        bytes = bytes + excluded.bytes
    RETURNING key, id
"""
_PUT_EVENTS = "INSERT INTO events (stream, seq, time, kind, format, body, hash) VALUES {}"


class SqliteWriter(Writer):
    def __init__(self, connection: aiosqlite.Connection, path: Path) -> None:
        super().__init__(GroupCommit(self._commit))
        self._connection, self._path, self._turn = connection, path, anyio.Lock(fast_acquire=True)

    async def quarantine(self, info: StreamInfo, reason: str) -> None:
        async with self._turn:
            with anyio.CancelScope(shield=True), named_errors(self._path):
                async with transaction(self._connection):
                    if not await quarantine_in(self._connection, info, reason) and not info.closed:
                        raise LogCorrupt(f"the log {self._path} is corrupt: its index lacks {info.stream.full_name}")

    async def _commit(self, tickets: list[PendingAppend]) -> None:
        async with self._turn:
            try:
                with named_errors(self._path):
                    await self._write(tickets)
            except LogFull:
                with named_errors(self._path):
                    await checkpoint(self._connection)
                raise

    async def _write(self, tickets: list[PendingAppend]) -> None:
        run = self._connection.execute_fetchall
        async with transaction(self._connection):
            keys = json.dumps([ticket.append.stream.key for ticket in tickets])
            heads = {key: (version, head) for key, version, head in await run(_HEADS, (keys,))}
            if not all(type(version) is int and type(head) is bytes for version, head in heads.values()):
                raise LogCorrupt(f"the log {self._path} is corrupt: a stream's index has a value of the wrong type")
            is_large = sum(len(ticket.append.records) for ticket in tickets) > _RECORDS_IN_PASSING
            streams, events, seals = await run_sync(_rows, tickets, heads) if is_large else _rows(tickets, heads)
            ids = {row[0]: row[1] for row in await insert(self._connection, _PUT_STREAMS, streams)}
            await insert(self._connection, _PUT_EVENTS, [(ids[row[0]], *row[1:]) for row in events])
            await enter_in_ledger(self._connection, seals)


def _rows(tickets: list[PendingAppend], heads: dict[str, tuple[int, bytes]]) -> tuple[list[Row], list[Row], list[Seal]]:
    """What to put in the streams, the events and the ledger. A stale append fails alone."""
    streams: dict[str, Row] = {}
    events: list[Row] = []
    seals: list[Seal] = []
    for ticket in tickets:
        append, stream = ticket.append, ticket.append.stream
        version, head = heads.get(stream.key) or (0, genesis(stream))
        if version != append.expected_version:
            ticket.error = stale(append, version)
            continue
        for record in append.records:
            version, head = record.seq, link(head, record)
            events.append((stream.key, record.seq, record.time, record.kind, record.format, record.body, head))
        heads[stream.key], ticket.head = (version, head), head
        identity = stream.key, stream.origin, stream.namespace, stream.name
        size = append.size + (streams[stream.key][-1] if stream.key in streams else 0)
        streams[stream.key] = (*identity, version, head, append.close, append.summary, size)
        if append.close:
            seals.append(Seal(CLOSED, stream, Head(version, head)))
    return list(streams.values()), events, seals


@contextlib.asynccontextmanager
async def open_writer(log: Log) -> AsyncIterator[Writer]:
    """Create the log if there is none, and migrate it if it is old."""
    if isinstance(log, Database):
        from tiphys.store.postgres.writer import open_postgres_writer

        async with open_postgres_writer(log) as writer:
            yield writer
    else:
        async with for_writing(log) as connection:
            yield SqliteWriter(connection, log)


@contextlib.asynccontextmanager
async def sole_writer_of(log: Log, origin: str) -> AsyncIterator[None]:
    """As `sole_writer`, for either database."""
    if isinstance(log, Database):
        from tiphys.store.postgres.advisory_locks import locked

        async with locked(log, [f"the {origin} writer"]) as was_free:
            if not was_free:
                raise _taken(log, origin)
            yield
    else:
        with sole_writer(log, origin):
            yield


def _taken(log: Log, origin: str) -> LogUnavailable:
    return LogUnavailable(f"the log {log} is locked: another process is its {origin} writer")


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
            raise _taken(path, origin) from None
        yield
