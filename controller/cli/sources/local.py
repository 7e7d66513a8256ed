"""Answers from a log that this process opens itself."""

from __future__ import annotations

import contextlib
import time
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from typing import TYPE_CHECKING

from tiphys.controller.audit.lookup import find_streams
from tiphys.controller.audit.runs import selection as selecting
from tiphys.controller.cli.render.terminal import echo_stderr
from tiphys.controller.cli.sources.interface import Session, Source
from tiphys.controller.model.times import SECOND
from tiphys.store.interface import Backend, Reader

# What only one command needs is imported where it is used, since `list`, `diff` and `stats` have to start quickly.
if TYPE_CHECKING:
    from tiphys.controller.audit.list_runs import Run
    from tiphys.controller.audit.runs.selection import RunSelection
    from tiphys.controller.audit.runs.statistics import Statistics
    from tiphys.controller.audit.search import EventQuery, FoundEvent
    from tiphys.controller.audit.verify import VerifyResult, VerifyScope
    from tiphys.store.records import StreamInfo

_MANY_UNINDEXED = 500


class LocalSource(Source):
    is_server = False

    def __init__(self, log: Backend) -> None:
        self._log = log

    @contextlib.asynccontextmanager
    async def open(self, patient: bool = False) -> AsyncIterator[Session]:
        async with self._log.open_reader(patient) as reader:
            yield _LocalSession(reader)


class _LocalSession(Session):
    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    @property
    def reader(self) -> Reader:
        return self._reader

    async def find_streams(self, reference: str) -> list[StreamInfo]:
        return await find_streams(self._reader, reference)

    async def pages_of_runs(
        self, selection: RunSelection, with_entries: bool = True, size: int = 0
    ) -> AsyncGenerator[Sequence[Run], None]:
        if with_entries or selection.needs_entries:
            await self._warn_if_unindexed(selection)
        if with_entries:
            async for runs in selecting.pages_of_runs(self._reader, selection, size=size):
                yield runs
        else:
            async for summaries in selecting.pages_of_summaries(self._reader, selection):
                yield summaries

    async def newest_runs(self, selection: RunSelection, count: int) -> Sequence[Run]:
        return (await selecting.select_runs(self._reader, selection, newest_first=True, limit=count))[::-1]

    async def cron_streams(self, selection: RunSelection) -> Sequence[Run]:
        return await selecting.cron_streams(self._reader, selection)

    async def last_success(self, run: Run) -> Run | None:
        return await selecting.last_success(self._reader, run)

    async def statistics(self, selection: RunSelection, order: str) -> Statistics:
        from tiphys.controller.audit.runs.stats import period_of, statistics

        period = await period_of(self._reader, selection.window, int(time.time() * SECOND))
        await self._warn_if_unindexed(selection)
        return await statistics(self._reader, selection, period, order)

    def search(self, query: EventQuery, follow: bool) -> AsyncIterator[list[FoundEvent]]:
        from tiphys.controller.audit.search import search

        return search(self._reader, query, follow)

    async def verify(self, scope: VerifyScope) -> VerifyResult:
        from tiphys.controller.audit.verify import verify

        return await verify(self._reader, scope)

    async def _warn_if_unindexed(self, selection: RunSelection) -> None:
        """Before an answer that will take long."""
        if self._reader.can_grow:
            rows = await self._reader.index.page(selection.index_query(), None, 2 * _MANY_UNINDEXED, only_pending=True)
            if sum(row.series is None for row in rows) >= _MANY_UNINDEXED:
                echo_stderr(
                    "Many runs are not indexed, so their events are read, which is slow. See `tiphys index --help`."
                )
