"""Answers from `tiphys serve`. It selects and counts the runs, and sends their events, which are replayed here."""

import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Sequence

from tiphys.controller.audit.list_runs import Run
from tiphys.controller.audit.runs.selection import RunSelection
from tiphys.controller.audit.runs.statistics import Statistics
from tiphys.controller.audit.search import EventQuery, FoundEvent
from tiphys.controller.audit.verify import VerifyResult, VerifyScope
from tiphys.controller.cli.render.terminal import echo_stderr
from tiphys.controller.cli.sources.interface import Session, Source
from tiphys.controller.client import listing
from tiphys.controller.client.connection import connect
from tiphys.controller.client.endpoint import Endpoint
from tiphys.controller.client.reader import RemoteReader
from tiphys.controller.client.search import search
from tiphys.controller.client.tokens import TokenSource
from tiphys.controller.client.verify import verify
from tiphys.store.records import StreamInfo


class RemoteSource(Source):
    is_server = True

    def __init__(self, endpoint: Endpoint, tokens: TokenSource) -> None:
        self._endpoint = endpoint
        self._tokens = tokens

    @contextlib.asynccontextmanager
    async def open(self, patient: bool = False) -> AsyncIterator[Session]:
        async with connect(self._endpoint, self._tokens, echo_stderr, patient) as connection:
            yield _RemoteSession(RemoteReader(connection, echo_stderr))


class _RemoteSession(Session):
    def __init__(self, reader: RemoteReader) -> None:
        self._reader = reader

    @property
    def reader(self) -> RemoteReader:
        return self._reader

    async def find_streams(self, reference: str) -> list[StreamInfo]:
        return await self._reader.find_streams(reference)

    def withheld_from(self, run: Run) -> frozenset[str]:
        return self._reader.withheld.get(run.info.stream.key, frozenset())

    def head_of(self, run: Run) -> bytes:
        return self._reader.heads.get(run.info.stream.key, b"")

    def pages_of_runs(
        self, selection: RunSelection, with_entries: bool = True, size: int = 0
    ) -> AsyncGenerator[Sequence[Run], None]:
        return listing.pages_of_runs(self._reader, selection)

    async def newest_runs(self, selection: RunSelection, count: int) -> Sequence[Run]:
        pages = listing.pages_of_runs(self._reader, selection, newest=count)
        return [run async for page in pages for run in page][::-1]

    async def cron_streams(self, selection: RunSelection) -> Sequence[Run]:
        pages = listing.pages_of_runs(self._reader, selection, cron=True)
        return [Run(run.info, run.summary, run.interrupted) async for page in pages for run in page]

    async def last_success(self, run: Run) -> Run | None:
        answer = await self._reader.streams_at("last-success", [("uid", run.info.stream.key)])
        return next(iter(self._reader.runs_in(answer)), None)

    async def statistics(self, selection: RunSelection, order: str) -> Statistics:
        return await listing.statistics(self._reader, selection, order)

    def search(self, query: EventQuery, follow: bool) -> AsyncIterator[list[FoundEvent]]:
        return search(self._reader, query, follow)

    async def verify(self, scope: VerifyScope) -> VerifyResult:
        return await verify(self._reader, scope)
