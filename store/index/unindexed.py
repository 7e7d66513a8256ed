"""The index of an export, which has no entries."""

import itertools
from collections.abc import AsyncIterator, Sequence

from tiphys.store.index.interface import Backlogged, IndexReader, IndexRow, Measures
from tiphys.store.index.query import IndexQuery
from tiphys.store.records import StreamInfo


class Unindexed(IndexReader):
    def __init__(self, infos: Sequence[StreamInfo]) -> None:
        self._rows = [IndexRow(position, info) for position, info in enumerate(infos, 1)]
        self._by_key = {row.info.stream.key: row for row in self._rows}

    async def page(
        self, query: IndexQuery, after: int | None, limit: int, newest_first: bool = False, only_pending: bool = False
    ) -> list[IndexRow]:
        rows = self._rows[: after and after - 1][::-1] if newest_first else self._rows[after:]
        return list(itertools.islice((row for row in rows if query.covers(row.info.stream)), limit))

    async def rows_of(self, keys: Sequence[str]) -> list[IndexRow]:
        return [self._by_key[key] for key in keys if key in self._by_key]

    async def rows_at(self, positions: Sequence[int]) -> list[IndexRow]:
        return [self._rows[position - 1] for position in positions if 0 < position <= len(self._rows)]

    async def last_started(self, query: IndexQuery, started: int, position: int) -> None:
        return None

    async def measures(self, query: IndexQuery, since: int, until: int) -> AsyncIterator[Sequence[Measures]]:
        yield []

    async def entry(self, key: str) -> None:
        return None

    async def backlog(self, after: int, limit: int) -> list[Backlogged]:
        return []
