"""Appending to a PostgreSQL log.

A commit is one statement, so a writer that is paused holds no lock. If the connection breaks, nobody
knows whether it was committed: the append may be made again, and succeeds without writing anything twice.
"""

import copy
import itertools
from collections.abc import Iterator, Sequence

import asyncpg
from msgspec.structs import astuple, replace

from tiphys.store import namespace_ages
from tiphys.store.address import PostgresUrl
from tiphys.store.errors import Fenced, LogError
from tiphys.store.group_commit import Fence, GroupCommit, GroupCommitWriter, PendingAppend, stale_writer_error
from tiphys.store.index.interface import IndexWriter
from tiphys.store.index.sql import entry_row
from tiphys.store.interface import Writer
from tiphys.store.namespace_ages import NamespaceAges
from tiphys.store.postgres.connection import Pool, borrowed, seconds_for
from tiphys.store.records import IndexEntry, StreamInfo

# The server sends its answer before it commits, so that must fit in the socket's buffer of a paused writer.
APPENDS_PER_COMMIT = 500
RECORDS_PER_COMMIT = 20_000  # A larger append is a commit by itself.

_REJECTED_DATA = asyncpg.DataError, asyncpg.IntegrityConstraintViolationError, asyncpg.ProgramLimitExceededError
_DROPS_PER_COMMIT = 2000


def _call(function: str, arguments: int) -> str:
    return f"SELECT * FROM {function}({', '.join(f'${number + 1}' for number in range(arguments))})"


_APPEND = _call("append_all", 15)
_APPEND_AND_INDEX = _call("append_and_index", 25)
_PUT_ENTRIES = _call("put_entries", 12)


class PostgresWriter(GroupCommitWriter, IndexWriter):
    def __init__(self, pool: Pool, database: PostgresUrl) -> None:
        super().__init__(GroupCommit(self._commit))
        self.pool = pool
        self._database = database

    async def quarantine(self, info: StreamInfo, reason: str) -> None:
        async with borrowed(self.pool, self._database) as connection:
            await connection.execute("SELECT set_aside($1, $2, $3)", info.stream.key, info.head, reason)

    async def put_entries(self, entries: Sequence[tuple[StreamInfo, IndexEntry]]) -> None:
        if columns := list(zip(*itertools.starmap(entry_row, entries), strict=True)):
            async with borrowed(self.pool, self._database) as connection:
                await connection.execute(_PUT_ENTRIES, *columns, timeout=seconds_for(len(entries)))

    async def put_namespace_ages(self, ages: NamespaceAges) -> None:
        async with borrowed(self.pool, self._database) as connection:
            await connection.execute(namespace_ages.PUT, *ages.as_row())

    async def drop_entries(self) -> None:
        after = 0
        while after is not None:
            async with borrowed(self.pool, self._database) as connection:
                after = await connection.fetchval("SELECT drop_entries($1, $2)", after, _DROPS_PER_COMMIT)

    def fenced(self, shard: int, holder: str) -> Writer:
        """It shares this one's commits, and appends only while `holder` holds the shard."""
        writer = copy.copy(self)
        writer._fence = Fence(shard, holder)
        return writer

    async def _commit(self, group: list[PendingAppend]) -> None:
        try:
            for batch in _batches(group):
                await self._commit_isolating_rejects(batch)
        except LogError as error:
            for pending in group:
                if not (pending.head or pending.error):
                    pending.error = error

    async def _commit_isolating_rejects(self, group: list[PendingAppend]) -> None:
        """An append whose data the server rejects fails alone: the batch is halved until it is found."""
        try:
            await self._append_all(group)
        except LogError as error:
            if not isinstance(error.__cause__, _REJECTED_DATA):
                raise
            if len(group) == 1 and group[0].append.entry:  # It may be the entry, which the stream can do without.
                group[0].append = replace(group[0].append, entry=None)
                return await self._commit_isolating_rejects(group)
            if len(group) == 1:
                group[0].error = error
                return None
            for half in group[: len(group) // 2], group[len(group) // 2 :]:
                await self._commit_isolating_rejects(half)

    async def _append_all(self, group: list[PendingAppend]) -> None:
        columns = _columns(group)
        seconds = seconds_for(len(columns[-1]))
        entries = [(place, *astuple(each.append.entry)) for place, each in enumerate(group, 1) if each.append.entry]
        columns += zip(*entries, strict=True)
        statement = _APPEND_AND_INDEX if entries else _APPEND
        async with borrowed(self.pool, self._database) as connection:
            [(heads, versions)] = await connection.fetch(statement, *columns, timeout=seconds)
        for pending, head, version in zip(group, heads, versions, strict=True):
            if head:
                pending.head = head
            elif version is None and (fence := pending.fence):
                name = pending.append.stream.full_name
                pending.error = Fenced(f"{fence.holder} cannot append to {name}: it does not hold shard {fence.shard}")
            else:
                pending.error = stale_writer_error(pending.append, version)


def _batches(group: list[PendingAppend]) -> Iterator[list[PendingAppend]]:
    batch: list[PendingAppend] = []
    records = 0
    for pending in group:
        records += len(pending.append.records)
        if batch and (len(batch) == APPENDS_PER_COMMIT or records > RECORDS_PER_COMMIT):
            yield batch
            batch = []
            records = len(pending.append.records)
        batch.append(pending)
    yield batch


def _columns(group: list[PendingAppend]) -> list[Sequence[object]]:
    """The arguments of `append_all`."""
    appends = [pending.append for pending in group]
    rows = [
        (*astuple(each.stream), each.expected_version, each.summary, each.close, *(pending.fence or (None, None)))
        for pending, each in zip(group, appends, strict=True)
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
