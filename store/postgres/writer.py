"""Appending to a PostgreSQL log.

A commit is one statement, `append_all`, so a writer that is paused holds no lock. If the connection breaks, nobody
knows whether it was committed: the append may be made again, and succeeds without writing anything twice.
"""

import contextlib
import copy
import itertools
from collections.abc import AsyncIterator, Iterator, Sequence

import asyncpg
from msgspec.structs import astuple

from tiphys.store.address import Database
from tiphys.store.errors import Fenced, LogError
from tiphys.store.group_commit import Fence, GroupCommit, PendingAppend, Writer, stale
from tiphys.store.postgres.connection import Pool, borrowed, open_pool, seconds_for
from tiphys.store.records import StreamInfo

# The server sends its answer before it commits, so that must fit in the socket's buffer of a paused writer.
APPENDS_A_COMMIT = 500
RECORDS_A_COMMIT = 20_000  # A larger append is a commit by itself.

_OF_THE_DATA = asyncpg.DataError, asyncpg.IntegrityConstraintViolationError, asyncpg.ProgramLimitExceededError
_APPEND = f"SELECT heads, versions FROM append_all({', '.join(f'${number}' for number in range(1, 16))})"


class PostgresWriter(Writer):
    def __init__(self, pool: Pool, database: Database) -> None:
        super().__init__(GroupCommit(self._commit))
        self.pool, self._database = pool, database

    async def quarantine(self, info: StreamInfo, reason: str) -> None:
        async with borrowed(self.pool, self._database) as connection:
            await connection.execute("SELECT set_aside($1, $2, $3)", info.stream.key, info.head, reason)

    def fenced(self, shard: int, holder: str) -> Writer:
        """It shares this one's commits, and appends only while `holder` holds the shard."""
        writer = copy.copy(self)
        writer._fence = Fence(shard, holder)
        return writer

    async def _commit(self, tickets: list[PendingAppend]) -> None:
        try:
            for batch in _batches(tickets):
                await self._commit_apart_from_the_bad(batch)
        except LogError as error:
            for ticket in tickets:
                if not (ticket.head or ticket.error):
                    ticket.error = error

    async def _commit_apart_from_the_bad(self, tickets: list[PendingAppend]) -> None:
        try:
            await self._append_all(tickets)
        except LogError as error:
            if not isinstance(error.__cause__, _OF_THE_DATA):
                raise
            if len(tickets) == 1:
                tickets[0].error = error
                return
            for half in tickets[: len(tickets) // 2], tickets[len(tickets) // 2 :]:
                await self._commit_apart_from_the_bad(half)

    async def _append_all(self, tickets: list[PendingAppend]) -> None:
        columns = _columns(tickets)
        async with borrowed(self.pool, self._database) as connection:
            [(heads, versions)] = await connection.fetch(_APPEND, *columns, timeout=seconds_for(len(columns[-1])))
        for ticket, head, version in zip(tickets, heads, versions, strict=True):
            if head:
                ticket.head = head
            elif version is None and (fence := ticket.fence):
                name = ticket.append.stream.full_name
                ticket.error = Fenced(f"{fence.holder} cannot append to {name}: it does not hold shard {fence.shard}")
            else:
                ticket.error = stale(ticket.append, version)


def _batches(tickets: list[PendingAppend]) -> Iterator[list[PendingAppend]]:
    batch: list[PendingAppend] = []
    records = 0
    for ticket in tickets:
        records += len(ticket.append.records)
        if batch and (len(batch) == APPENDS_A_COMMIT or records > RECORDS_A_COMMIT):
            yield batch
            batch, records = [], len(ticket.append.records)
        batch.append(ticket)
    yield batch


def _columns(tickets: list[PendingAppend]) -> list[Sequence[object]]:
    """The arguments of `append_all`."""
    appends = [ticket.append for ticket in tickets]
    rows = [
        (*astuple(each.stream), each.expected_version, each.summary, each.close, *(ticket.fence or (None, None)))
        for ticket, each in zip(tickets, appends, strict=True)
    ]
    records = [record for append in appends for record in append.records]
    return [
        *zip(*rows, strict=True),
        list(itertools.accumulate(len(append.records) for append in appends)),
        [record.seq for record in records],
        [record.time for record in records],
        [record.kind for record in records],
        [record.format for record in records],
        [record.body for record in records],
    ]


@contextlib.asynccontextmanager
async def open_postgres_writer(database: Database) -> AsyncIterator[PostgresWriter]:
    async with open_pool(database) as pool:
        yield PostgresWriter(pool, database)
