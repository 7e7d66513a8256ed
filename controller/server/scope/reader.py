"""A `Reader` that shows only what one caller may see. What they may not see is simply not in its log."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path

import anyio.lowlevel
import anyio.to_thread

from tiphys.controller.server.access.caller import Right
from tiphys.controller.server.errors import Forbidden, NotFound
from tiphys.controller.server.scope.index import ScopedIndex
from tiphys.controller.server.scope.visibility import Visibility
from tiphys.store.errors import LogError
from tiphys.store.index.query import IndexQuery
from tiphys.store.interface import Reader, Span
from tiphys.store.ledger import Ledger
from tiphys.store.records import HashedRecord, Head, Record, StoredRow, StreamInfo

NO_SUCH_RUN = "there is no such run, or you may not see it"

_STREAMS_PER_PAGE = 2000
_MASKED_ON_THE_EVENT_LOOP = 2000  # Records.


class ScopedReader(Reader):
    """`right` is what it takes to look a stream up and to read it. Whatever concerns the whole log is refused."""

    address = Path("on the server")

    def __init__(self, reader: Reader, visibility: Visibility, right: Right) -> None:
        self.can_grow = reader.can_grow
        self.index = ScopedIndex(reader.index, visibility, right)
        self._reader = reader
        self._visibility = visibility
        self._right = right

    async def _visible(self, infos: Sequence[StreamInfo]) -> list[StreamInfo]:
        keys = await self._visibility.visible_keys(self._right, [info.stream.key for info in infos])
        return [info for info in infos if info.stream.key in keys]

    async def streams(self) -> list[StreamInfo]:
        found: list[StreamInfo] = []
        after = None
        while rows := await self.index.page(IndexQuery(), after, _STREAMS_PER_PAGE):
            found += (row.info for row in rows)
            after = rows[-1].position
        return found

    async def open_streams(self, origin: str) -> list[StreamInfo]:
        return await self._visible(await self._reader.open_streams(origin))

    async def named(self, name: str) -> list[StreamInfo]:
        return await self._visible(await self._reader.named(name))

    async def named_like(self, name: str, count: int) -> list[StreamInfo]:
        """A suggestion is a listing. A tenant's come from its newest runs, or others' names could crowd them out."""
        if not await self._visibility.sees_everything(Right.LIST_WORKFLOWS):
            rows = await self.index.page(IndexQuery(), None, _STREAMS_PER_PAGE, newest_first=True)
            return [row.info for row in reversed(rows)]
        infos = await self._reader.named_like(name, count)
        keys = await self._visibility.visible_keys(Right.LIST_WORKFLOWS, [info.stream.key for info in infos])
        return [info for info in infos if info.stream.key in keys]

    async def stream(self, key: str) -> StreamInfo | None:
        return next((row.info for row in await self.index.rows_of([key])), None)

    async def namespaces(self) -> list[str]:
        names = await self._visibility.namespaces(Right.LIST_WORKFLOWS)
        return [name for name in names if not await self._has_only_a_predecessors_runs(name)]

    async def _has_only_a_predecessors_runs(self, namespace: str) -> bool:
        """If its age is not known, they may be its own, and the caller is told why they are hidden."""
        last = await self._visibility.last_hidden(Right.LIST_WORKFLOWS, namespace)
        if not last or not (await self._visibility.age_of(namespace)).is_exact:
            return False
        return not await self._reader.index.page(IndexQuery(namespaces=[namespace]), last, 1)

    async def changed_since(self, mark: int | None) -> tuple[list[StreamInfo], int]:
        """The mark counts the whole log's events: never pass it on."""
        infos, mark = await self._reader.changed_since(mark)
        keys = await self._visibility.visible_keys(Right.LIST_WORKFLOWS, [info.stream.key for info in infos])
        return [info for info in infos if info.stream.key in keys], mark

    async def is_unlocked(self, key: str) -> bool:
        return await self._reader.is_unlocked(key)

    def snapshot(self) -> AbstractAsyncContextManager[None]:
        return self._reader.snapshot()

    async def read(self, info: StreamInfo, after: Head | None = None) -> list[Record]:
        """Checked against the hash chain, and then masked."""
        return (await self._masked(info, await self.read_unmasked(info)))[after.position if after else 0 :]

    async def read_unmasked(self, info: StreamInfo) -> list[Record]:
        """For checks whose answers quote nothing."""
        if not await self._visible([info]):
            raise NotFound(NO_SUCH_RUN)
        return await self._reader.read(info)

    async def read_many(self, infos: Sequence[StreamInfo]) -> list[list[Record] | LogError]:
        if len(await self._visible(infos)) < len(infos):
            raise NotFound(NO_SUCH_RUN)
        answers = zip(infos, await self._reader.read_many(infos), strict=True)
        return [each if isinstance(each, LogError) else await self._masked(info, each) for info, each in answers]

    async def _masked(self, info: StreamInfo, records: list[Record]) -> list[Record]:
        mask = await self._visibility.mask_for(info.stream)
        if len(records) < _MASKED_ON_THE_EVENT_LOOP:
            await anyio.lowlevel.checkpoint()
            return mask.applied_to(records)
        return await anyio.to_thread.run_sync(mask.applied_to, records)

    async def hashed_records(self, key: str, after: int = 0) -> list[HashedRecord]:
        """Masked, and so with no hashes, against which a guess at what was blanked could be tried."""
        info = await self.stream(key)
        return [(record, b"") for record in (await self.read(info))[after:]] if info else []

    async def stored_rows(self, spans: Sequence[Span]) -> list[Iterable[StoredRow]]:
        raise Forbidden("events are served only masked")

    async def progress(self) -> tuple[int, int]:
        raise Forbidden("that concerns the whole log")

    async def ledger(self) -> Ledger | None:
        return None

    async def integrity_errors(self) -> list[str]:
        return []

    async def last_removal(self, reference: str) -> None:
        """A removed run has no position left by which to tell whose it was."""
