"""Writing a SQLite log: appends, entries of the ledger and of the index, and the quarantine of a stream."""

import contextlib
import json
import sqlite3
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Any

import aiosqlite
import anyio
import msgspec
from anyio.to_thread import run_sync
from msgspec.structs import astuple

from tiphys.store import namespace_ages
from tiphys.store.errors import LogCorrupt, LogFull
from tiphys.store.group_commit import GroupCommit, GroupCommitWriter, PendingAppend, stale_writer_error
from tiphys.store.index.interface import IndexWriter
from tiphys.store.index.sql import ENTRY_COLUMNS, entry_row
from tiphys.store.ledger import CLOSED, DAMAGED, START, LedgerEntry, next_head
from tiphys.store.namespace_ages import NamespaceAges
from tiphys.store.records import Head, IndexEntry, StreamInfo, genesis, link
from tiphys.store.retention import PAUSE_SECONDS
from tiphys.store.sqlite.connection import checkpoint, transaction, translate_errors

_ROWS_PER_STATEMENT = 1000
_DROPS_PER_COMMIT = 2000
_MAX_RECORDS_ON_EVENT_LOOP = 10_000  # Hashing more would hold up the event loop.

_HEADS = "SELECT key, version, head FROM streams WHERE key IN (SELECT value FROM json_each(?))"
_PUT_STREAMS = """
    INSERT INTO streams (key, origin, namespace, name, version, head, closed, summary, bytes) VALUES {}
    ON CONFLICT (key) DO UPDATE
    SET version = excluded.version, head = excluded.head, closed = excluded.closed, summary = excluded.summary,
        bytes = bytes + excluded.bytes
    RETURNING key, id
"""
_PUT_EVENTS = "INSERT INTO events (stream, seq, time, kind, format, body, hash) VALUES {}"
_PUT_LEDGER = "INSERT INTO ledger (position, kind, key, origin, namespace, name, version, head, hash) VALUES {}"
_PUT_ENTRIES = f"""
    INSERT OR REPLACE INTO index_entries (stream, closed, origin, namespace, {ENTRY_COLUMNS})
    SELECT id, closed, origin, namespace, {", ".join(f"column{number}" for number in range(4, 13))}
    FROM (VALUES {{}}) CROSS JOIN streams WHERE key = column1 AND head = column2 AND closed = column3
"""
_LAST_TO_DROP = "SELECT max(id) FROM (SELECT id FROM streams WHERE id > ? ORDER BY id LIMIT ?)"
_DROP_ENTRIES = "DELETE FROM index_entries WHERE stream > ? AND stream <= ?"
_FILL_BACKLOG = """
    INSERT OR IGNORE INTO index_backlog
    SELECT id FROM streams WHERE id > ? AND id <= ? AND closed AND origin NOT IN ('damaged', 'removed')
"""
_HIDE = """
    UPDATE streams
    SET key = key || '.damaged.' || id, origin = 'damaged', closed = 1, closed_at = strftime('%s') * 1000, summary = ?
    WHERE key = ? AND head = ? RETURNING id
"""

Row = Sequence[Any]


class SqliteWriter(GroupCommitWriter, IndexWriter):
    def __init__(self, connection: aiosqlite.Connection, path: Path) -> None:
        super().__init__(GroupCommit(self._commit))
        self._connection = connection
        self._path = path
        self._write_lock = anyio.Lock(fast_acquire=True)

    async def quarantine(self, info: StreamInfo, reason: str) -> None:
        """It touches no event, since their pages may be what is damaged."""
        async with self._transaction():
            if await self._connection.execute_fetchall(_HIDE, (reason, info.stream.key, info.head)):
                end = Head(info.version, info.head)
                # The close keeps the log's progress from falling.
                entries = [LedgerEntry(CLOSED, info.stream, end), LedgerEntry(DAMAGED, info.stream, end)]
                await enter_in_ledger(self._connection, entries)
            elif not info.closed:
                raise LogCorrupt(f"the log {self._path} is corrupt: its index lacks {info.stream.full_name}")

    async def put_entries(self, entries: Sequence[tuple[StreamInfo, IndexEntry]]) -> None:
        async with self._transaction():
            await _insert(self._connection, _PUT_ENTRIES, [entry_row(*each) for each in entries])

    async def put_namespace_ages(self, ages: NamespaceAges) -> None:
        async with self._transaction():
            await self._connection.execute_fetchall(namespace_ages.PUT.replace("$", "?"), ages.as_row())

    async def drop_entries(self) -> None:
        run = self._connection.execute_fetchall
        after = 0
        while True:
            async with self._transaction():
                [(last,)] = await run(_LAST_TO_DROP, (after, _DROPS_PER_COMMIT))
                if last is None:
                    return
                await run(_DROP_ENTRIES, (after, last))
                await run(_FILL_BACKLOG, (after, last))
            after = last
            await anyio.sleep(PAUSE_SECONDS)

    @contextlib.asynccontextmanager
    async def _transaction(self) -> AsyncIterator[None]:
        async with self._write_lock:
            with anyio.CancelScope(shield=True), translate_errors(self._path):
                async with transaction(self._connection):
                    yield

    async def _commit(self, group: list[PendingAppend]) -> None:
        async with self._write_lock:
            try:
                with translate_errors(self._path):
                    await self._write(group)
            except LogFull:
                with translate_errors(self._path):
                    await checkpoint(self._connection)
                raise

    async def _write(self, group: list[PendingAppend]) -> None:
        run = self._connection.execute_fetchall
        async with transaction(self._connection):
            keys = json.dumps([pending.append.stream.key for pending in group])
            heads = {key: (version, head) for key, version, head in await run(_HEADS, (keys,))}
            if not all(type(version) is int and type(head) is bytes for version, head in heads.values()):
                raise LogCorrupt(f"the log {self._path} is corrupt: a stream's index has a value of the wrong type")
            is_large = sum(len(pending.append.records) for pending in group) > _MAX_RECORDS_ON_EVENT_LOOP
            streams, events, entries = await run_sync(_rows, group, heads) if is_large else _rows(group, heads)
            ids = {row[0]: row[1] for row in await _insert(self._connection, _PUT_STREAMS, streams)}
            await _insert(self._connection, _PUT_EVENTS, [(ids[row[0]], *row[1:]) for row in events])
            await enter_in_ledger(self._connection, entries)
            await _insert(self._connection, _PUT_ENTRIES, _index_rows(group))


def _index_rows(group: list[PendingAppend]) -> list[Row]:
    return [
        (pending.append.stream.key, pending.head, pending.append.close, *astuple(pending.append.entry))
        for pending in group
        if pending.append.entry and not pending.error
    ]


def _rows(
    group: list[PendingAppend], heads: dict[str, tuple[int, bytes]]
) -> tuple[list[Row], list[Row], list[LedgerEntry]]:
    """What to put in the streams, the events and the ledger. A stale append fails alone."""
    streams: dict[str, Row] = {}
    events: list[Row] = []
    entries: list[LedgerEntry] = []
    for pending in group:
        append = pending.append
        stream = pending.append.stream
        version, head = heads.get(stream.key) or (0, genesis(stream))
        if version != append.expected_version:
            pending.error = stale_writer_error(append, version)
            continue
        for record in append.records:
            version = record.seq
            head = link(head, record)
            events.append((stream.key, record.seq, record.time, record.kind, record.format, record.body, head))
        heads[stream.key] = (version, head)
        pending.head = head
        identity = stream.key, stream.origin, stream.namespace, stream.name
        size = append.size + (streams[stream.key][-1] if stream.key in streams else 0)
        streams[stream.key] = (*identity, version, head, append.close, append.summary, size)
        if append.close:
            entries.append(LedgerEntry(CLOSED, stream, Head(version, head)))
    return list(streams.values()), events, entries


async def _insert(connection: aiosqlite.Connection, statement: str, rows: list[Row]) -> list[Row]:
    """Many rows a statement: `executemany` would contend with the event loop for the GIL at every row."""
    returned: list[Row] = []
    for start in range(0, len(rows), _ROWS_PER_STATEMENT):
        chunk = rows[start : start + _ROWS_PER_STATEMENT]
        marks = ",".join([f"({','.join('?' * len(chunk[0]))})"] * len(chunk))
        values = [value for row in chunk for value in row]
        returned += await connection.execute_fetchall(statement.format(marks), values)
    return returned


async def enter_in_ledger(connection: aiosqlite.Connection, entries: list[LedgerEntry]) -> None:
    """Inside the caller's transaction."""
    if not entries:
        return
    heads = await connection.execute_fetchall("SELECT position, hash FROM ledger_head")
    try:
        head = next((Head(*msgspec.convert(row, tuple[int, bytes])) for row in heads), START)
    except msgspec.ValidationError as error:
        raise sqlite3.DatabaseError(f"the ledger's head is malformed: {error}") from error
    rows: list[Row] = []
    for entry in entries:
        head = next_head(head, entry)
        rows.append((head.position, entry.kind, *astuple(entry.stream), *astuple(entry.end), head.hash))
    await _insert(connection, _PUT_LEDGER, rows)
    await connection.execute_fetchall("UPDATE ledger_head SET position = ?, hash = ?", astuple(head))
