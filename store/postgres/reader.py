"""Reading a PostgreSQL log, from many tasks at once."""

import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

import anyio

from tiphys.store import namespace_ages
from tiphys.store.address import PostgresUrl
from tiphys.store.backoff import doubling_delays
from tiphys.store.errors import LogUnavailable
from tiphys.store.index.sql import ENTRY_BYTES, SqlIndexReader
from tiphys.store.interface import Reader, Span, Usage
from tiphys.store.ledger import CLOSED, START, Ledger, LedgerEntry
from tiphys.store.namespace_ages import NamespaceAges
from tiphys.store.postgres import connection as postgres_connection
from tiphys.store.postgres.advisory_locks import IS_HELD, number_of
from tiphys.store.postgres.connection import Connection, Pool, borrowed, open_reading_pool, seconds_for
from tiphys.store.postgres.errors import translate_errors
from tiphys.store.postgres.index import PostgresDialect
from tiphys.store.records import HashedRecord, Head, Record, StoredRow, Stream, StreamInfo

FIRST_PAUSE_SECONDS = 0.05
MAX_PAUSE_SECONDS = 2.0

# An estimate, with the indexes: for a million events it gave 352 MB against a real 340 MB.
# A table's own size would not do: it falls only after a vacuum, and then only at its end.
SIZE = f"bytes + version * 130 + 500 + {ENTRY_BYTES}"

_USED = f"SELECT coalesce(sum({SIZE}), 0) + (SELECT coalesce(max(position), 0) * 250 FROM ledger) FROM streams"
_USAGE = f"""
    SELECT namespace, sum(running)::bigint, sum(just_closed)::bigint FROM (
        SELECT namespace, {SIZE} AS running, 0 AS just_closed FROM streams WHERE NOT closed
        UNION ALL SELECT namespace, 0, {SIZE} FROM streams WHERE closed AND closed_at > $1 AND origin <> 'damaged'
    ) AS sizes GROUP BY namespace
"""
_EVENTS_PER_PAGE = 5000
_STREAMS = "SELECT key, origin, namespace, name, version, head, closed, summary FROM streams"
_EVENTS = f"""
    SELECT seq, time, kind, format, body, hash FROM events
    WHERE stream = (SELECT id FROM streams WHERE key = $1) AND seq > $2 ORDER BY seq LIMIT {_EVENTS_PER_PAGE}
"""
# A row for each stream, since arrays are decoded much faster than rows.
_SPANS = """
    SELECT found.*
    FROM unnest($1::text[], $2::bigint[], $3::bigint[]) WITH ORDINALITY AS span (key, after, last, place),
    LATERAL (
        SELECT array_agg(time), array_agg(kind), array_agg(format), array_agg(body), array_agg(hash) FROM (
            SELECT * FROM events
            WHERE stream = (SELECT id FROM streams WHERE key = span.key) AND seq > after AND seq <= last ORDER BY seq
        ) AS ordered
    ) AS found ORDER BY place
"""
# Transactions commit out of order, so a mark is the oldest that was still running. The upper bound passes over the
# numbers that a dump has brought from another server.
_MARK = "SELECT pg_snapshot_xmin(pg_current_snapshot())::text::bigint"
_SINCE = "BETWEEN $1::text::xid8 AND pg_snapshot_xmax(pg_current_snapshot())"
_GROWN = f"NOT closed AND written_by {_SINCE} OR closed AND closed_by {_SINCE}"
_LEDGER = "SELECT kind, key, origin, namespace, name, version, head, position, hash FROM ledger ORDER BY position"
_PROGRESS = """
    SELECT (SELECT position FROM ledger WHERE kind = $1 ORDER BY position DESC LIMIT 1),
           (SELECT sum(version)::bigint FROM streams WHERE NOT closed)
"""
_NAMED_LIKE = """id = ANY (ARRAY(
    SELECT max(id + 0) FROM streams WHERE name >= $1 AND name < $1 || chr(1114111) AND origin <> 'damaged'
    UNION (SELECT id FROM streams WHERE name >= $1 ORDER BY name LIMIT $2)
    UNION (SELECT id FROM streams WHERE name < $1 ORDER BY name DESC LIMIT $2)
))"""
_HAS_AGES = "SELECT WHERE has_table_privilege(to_regclass('namespace_ages'), 'SELECT')"
_ORPHANS = "SELECT count(*) FROM events WHERE NOT EXISTS (SELECT FROM streams WHERE id = stream)"
_LAST_REMOVAL = """
    SELECT key, origin, namespace, name, time FROM removals JOIN ledger USING (position)
    WHERE $1 IN (key, name, namespace || '/' || name) ORDER BY position DESC LIMIT 1
"""

_Answer = TypeVar("_Answer")

logger = logging.getLogger(__name__)


class PostgresReader(Reader):
    can_grow = True
    address: PostgresUrl

    def __init__(self, pool: Pool, database: PostgresUrl, patient: bool = False) -> None:
        self._pool = pool
        self.address = database
        self._patient = patient
        self.index = SqlIndexReader(PostgresDialect(self.query))
        # A snapshot is its own task's. The others go on seeing what is new.
        self._snapshot: ContextVar[tuple[Connection, anyio.Lock] | None] = ContextVar("snapshot", default=None)

    async def streams(self) -> list[StreamInfo]:
        return await self._select("true", seconds=postgres_connection.WHOLE_LOG_SECONDS)

    async def open_streams(self, origin: str) -> list[StreamInfo]:
        return await self._select("origin = $1 AND NOT closed", origin)

    async def named(self, name: str) -> list[StreamInfo]:
        return await self._select("name = $1", name)

    async def stream(self, key: str) -> StreamInfo | None:
        return next(iter(await self._select("key = $1", key)), None)

    async def named_like(self, name: str, count: int) -> list[StreamInfo]:
        return await self._select(_NAMED_LIKE, name, count)

    async def namespaces(self) -> list[str]:
        return sorted(name for (name,) in await self.query(namespace_ages.NAMES))

    async def namespace_ages(self) -> NamespaceAges:
        rows = await self.query(namespace_ages.SELECT) if await self.query(_HAS_AGES) else ()
        return next((NamespaceAges.from_row(*row) for row in rows), NamespaceAges())

    async def changed_since(self, mark: int | None) -> tuple[list[StreamInfo], int]:
        [(oldest_running,)] = await self.query(_MARK)
        if mark is None:
            return await self.streams(), oldest_running
        return await self._select(_GROWN, str(mark)), oldest_running

    async def progress(self) -> tuple[int, int]:
        [(closings, events)] = await self.query(_PROGRESS, CLOSED)
        return closings or 0, events or 0

    async def quarantined(self) -> list[StreamInfo]:
        rows = await self.query(f"{_STREAMS} WHERE origin = 'damaged' ORDER BY id")
        return [StreamInfo(Stream(*row[:4]), *row[4:]) for row in rows]

    async def used_bytes(self) -> int:
        [(used,)] = await self.query(_USED, seconds=postgres_connection.WHOLE_LOG_SECONDS)
        return int(used)

    async def usage(self, since: int) -> dict[str, Usage]:
        return {namespace: Usage(*sizes) for namespace, *sizes in await self.query(_USAGE, since)}

    async def hashed_records(self, key: str, after: int = 0) -> list[HashedRecord]:
        hashed: list[HashedRecord] = []
        while True:
            rows = await self.query(_EVENTS, key, after, seconds=seconds_for(_EVENTS_PER_PAGE))
            hashed += [(Record(seq, time, kind, format, body), hash) for seq, time, kind, format, body, hash in rows]
            if len(rows) < _EVENTS_PER_PAGE:
                return hashed
            after = hashed[-1][0].seq

    async def stored_rows(self, spans: Sequence[Span]) -> list[Iterable[StoredRow]]:
        seconds = seconds_for(sum(span.last - span.after for span in spans))
        rows = await self.query(_SPANS, *zip(*spans, strict=True), seconds=seconds)
        return [zip(*row, strict=True) if row[0] else () for row in rows]

    async def ledger(self) -> Ledger:
        rows = map(tuple, await self.query(_LEDGER, seconds=postgres_connection.WHOLE_LOG_SECONDS))
        heads = await self.query("SELECT position, hash FROM ledger_head")
        entries = [(LedgerEntry(row[0], Stream(*row[1:5]), Head(*row[5:7])), Head(*row[7:])) for row in rows]
        return Ledger(entries, Head(*heads[0]) if heads else START)

    async def last_removal(self, reference: str) -> tuple[Stream, int] | None:
        rows = await self.query(_LAST_REMOVAL, reference)
        return next(((Stream(*identity), time) for *identity, time in rows), None)

    async def is_unlocked(self, key: str) -> bool:
        [(is_held,)] = await self.query(IS_HELD, number_of(key))
        return not is_held

    async def integrity_errors(self) -> list[str]:
        [(orphans,)] = await self.query(_ORPHANS, seconds=postgres_connection.WHOLE_LOG_SECONDS)
        return [f"{orphans} events belong to no stream"] if orphans else []

    @contextlib.asynccontextmanager
    async def snapshot(self) -> AsyncIterator[None]:
        """Nothing is retried within it, since a new connection would see another moment."""
        async with borrowed(self._pool, self.address) as connection:
            await connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SELECT")
            token = self._snapshot.set((connection, anyio.Lock(fast_acquire=True)))
            try:
                yield
            finally:
                self._snapshot.reset(token)
            await connection.execute("ROLLBACK")

    async def query(self, query: str, *values: object, seconds: float | None = None) -> list[Any]:
        if snapshot := self._snapshot.get():
            connection, lock = snapshot
            async with lock:
                with translate_errors(self.address):
                    return await connection.fetch(query, *values, timeout=seconds)

        async def attempt() -> list[Any]:
            async with borrowed(self._pool, self.address) as connection:
                return await connection.fetch(query, *values, timeout=seconds)

        return await (_retry_while_unavailable(attempt) if self._patient else attempt())

    async def _select(self, where: str, *values: object, seconds: float | None = None) -> list[StreamInfo]:
        query = f"{_STREAMS} WHERE ({where}) AND origin <> 'damaged' ORDER BY id"
        rows = await self.query(query, *values, seconds=seconds)
        return [StreamInfo(Stream(*row[:4]), *row[4:]) for row in rows]


async def _retry_while_unavailable(attempt: Callable[[], Awaitable[_Answer]]) -> _Answer:
    pauses = doubling_delays(FIRST_PAUSE_SECONDS, MAX_PAUSE_SECONDS)
    while True:
        pause = next(pauses)
        try:
            return await attempt()
        except LogUnavailable as error:
            if pause == FIRST_PAUSE_SECONDS:
                logger.warning("%s; a read waits for it", error)
        await anyio.sleep(pause)


@contextlib.asynccontextmanager
async def open_postgres_reader(database: PostgresUrl, patient: bool = False) -> AsyncIterator[PostgresReader]:
    async with contextlib.AsyncExitStack() as stack:

        async def connect() -> Pool:
            return await stack.enter_async_context(open_reading_pool(database))

        yield PostgresReader(await (_retry_while_unavailable(connect) if patient else connect()), database, patient)
