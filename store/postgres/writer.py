"""Appending to a PostgreSQL log.

A commit is one statement, `append_all`, so a writer that is paused holds no lock. If the connection breaks, nobody
knows whether it was committed: the append may be made again, and succeeds without writing anything twice.
"""

import copy
import itertools
from collections.abc import Iterator, Sequence

import asyncpg
from msgspec.structs import astuple

from tiphys.store.address import PostgresUrl
from tiphys.store.errors import Fenced, LogError
from tiphys.store.group_commit import Fence, GroupCommit, GroupCommitWriter, PendingAppend, stale_writer_error
from tiphys.store.interface import Writer
from tiphys.store.postgres.connection import Pool, borrowed, seconds_for
from tiphys.store.records import StreamInfo

# The server sends its answer before it commits, so that must fit in the socket's buffer of a paused writer.
APPENDS_PER_COMMIT = 500
RECORDS_PER_COMMIT = 20_000  # A larger append is a commit by itself.

_REJECTED_DATA = asyncpg.DataError, asyncpg.IntegrityConstraintViolationError, asyncpg.ProgramLimitExceededError
_APPEND = f"SELECT heads, versions FROM append_all({', '.join(f'${number}' for number in range(1, 16))})"


class PostgresWriter(GroupCommitWriter):
    def __init__(self, pool: Pool, database: PostgresUrl) -> None:
        super().__init__(GroupCommit(self._commit))
        self.pool = pool
        self._database = database

    async def quarantine(self, info: StreamInfo, reason: str) -> None:
        async with borrowed(self.pool, self._database) as connection:
            await connection.execute("SELECT set_aside($1, $2, $3)", info.stream.key, info.head, reason)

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
            if len(group) == 1:
                group[0].error = error
                return
            for half in group[: len(group) // 2], group[len(group) // 2 :]:
                await self._commit_isolating_rejects(half)

    async def _append_all(self, group: list[PendingAppend]) -> None:
        columns = _columns(group)
        async with borrowed(self.pool, self._database) as connection:
            [(heads, versions)] = await connection.fetch(_APPEND, *columns, timeout=seconds_for(len(columns[-1])))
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
