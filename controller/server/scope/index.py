"""The index as one caller may see it."""

from collections.abc import AsyncIterator, Sequence

from msgspec.structs import replace

from tiphys.controller.server.access.caller import Right
from tiphys.controller.server.scope.visibility import Visibility
from tiphys.store.index.interface import Backlogged, IndexReader, IndexRow, Measures
from tiphys.store.index.query import IndexQuery
from tiphys.store.records import IndexEntry

_LIST = Right.LIST_WORKFLOWS


class ScopedIndex(IndexReader):
    """A search takes the right to list, and a lookup takes `right`. Positions count all streams: never pass one on."""

    def __init__(self, index: IndexReader, visibility: Visibility, right: Right) -> None:
        self._index = index
        self._visibility = visibility
        self._right = right

    async def _narrowed(self, query: IndexQuery) -> IndexQuery:
        if await self._visibility.sees_everything(_LIST):
            return query
        return replace(query, namespaces=await self._visibility.namespaces(_LIST, query.namespaces))

    async def page(
        self, query: IndexQuery, after: int | None, limit: int, newest_first: bool = False, only_pending: bool = False
    ) -> list[IndexRow]:
        """A short page is the last, so hidden rows are made up for."""
        query = await self._narrowed(query)
        found: list[IndexRow] = []
        while len(found) < limit:
            rows = await self._index.page(query, after, limit, newest_first, only_pending)
            found += await self._visibility.visible(_LIST, rows)
            if len(rows) < limit:
                break
            after = rows[-1].position
        return found[:limit]

    async def rows_of(self, keys: Sequence[str]) -> list[IndexRow]:
        return await self._visibility.visible(self._right, await self._index.rows_of(keys))

    async def rows_at(self, positions: Sequence[int]) -> list[IndexRow]:
        return await self._visibility.visible(self._right, await self._index.rows_at(positions))

    async def last_started(self, query: IndexQuery, started: int, position: int) -> IndexRow | None:
        row = await self._index.last_started(await self._narrowed(query), started, position)
        return next(iter(await self._visibility.visible(_LIST, [row] if row else [])), None)

    async def measures(self, query: IndexQuery, since: int, until: int) -> AsyncIterator[Sequence[Measures]]:
        """They do not name their namespace, so each that has hidden runs gets a query of its own."""
        query = await self._narrowed(query)
        hidden = {name: await self._visibility.last_hidden(_LIST, name) for name in query.namespaces or ()}
        whole = None if query.namespaces is None else [name for name, last in hidden.items() if not last]
        for namespaces, last in (whole, 0), *(([name], last) for name, last in hidden.items() if last):
            async for page in self._index.measures(replace(query, namespaces=namespaces), since, until):
                yield [each for each in page if each[1] > last] if last else page

    async def entry(self, key: str) -> IndexEntry | None:
        return await self._index.entry(key) if await self.rows_of([key]) else None

    async def backlog(self, before: int | None, limit: int) -> list[Backlogged]:
        return []
