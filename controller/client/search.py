"""`tiphys events` over a server, which sends the records. They are searched here, as a local log's are."""

import asyncio
from collections.abc import AsyncIterator
from http import HTTPStatus

from tiphys.controller.audit.lookup import CRON_PREFIX
from tiphys.controller.audit.search import EventMatcher, EventQuery, FoundEvent
from tiphys.controller.client.errors import RequestRefused
from tiphys.controller.client.listing import pages_at
from tiphys.controller.client.messages import StreamRow
from tiphys.controller.client.reader import RemoteReader, Wanted
from tiphys.controller.model.times import SECOND, time_of

POLL_SECONDS = 1.0
# A stream has events after its workflow has finished, such as those of garbage collection.
_LONGEST_CLEANUP = 7 * 24 * 3600 * SECOND
_CLOCK_SKEW = 60 * SECOND  # Between the server and the controller.


async def search(reader: RemoteReader, query: EventQuery, follow: bool) -> AsyncIterator[list[FoundEvent]]:
    """As `audit.search.search`."""
    cursor = _Cursor(reader, query)
    changes = _Changes(reader, query.window.since)
    while True:
        is_over = False
        if query.only:
            rows = await _rows_with_keys(reader, [query.only.key])
            is_over = all(row.closed or row.interrupted for row in rows)
        elif query.cron:
            rows = [StreamRow.of(info) for info in await reader.find_streams(CRON_PREFIX + query.cron.full_name)]
        else:
            rows = await changes.next()
        found = await cursor.advance([row for row in rows if query.covers(row.info.stream)])
        yield found if query.only or query.cron else sorted(found, key=lambda each: each.record.time)
        if is_over or not (follow and reader.can_grow):
            return
        await asyncio.sleep(POLL_SECONDS)


async def _rows_with_keys(reader: RemoteReader, keys: list[str]) -> list[StreamRow]:
    return [StreamRow.of(run.info, run) for run in await reader.runs_with_keys(keys)]


class _Changes:
    """The streams that may have grown. The log's own mark of change is not for callers, since it counts all events."""

    def __init__(self, reader: RemoteReader, since: int | None) -> None:
        self._reader = reader
        self._since = None if since is None else since - _LONGEST_CLEANUP
        self._open: set[str] = set()
        self._newest: str | None = None  # Of all that there were at the last call. It is "" if there were none.

    async def next(self) -> list[StreamRow]:
        """Those that are open or were, have just finished, or have begun, which a recorder's may do long finished."""
        query = [] if self._since is None else [("since", str(max(self._since, 0)))]
        pages = [page async for page in pages_at(self._reader, "active", query)]
        rows = {row.uid: row for page in pages for row in page.streams}
        if self._newest not in (None, pages[0].newest or ""):
            rows = {row.uid: row for row in await self._begun_after(self._newest or "")} | rows
        closed = await _rows_with_keys(self._reader, sorted(self._open - rows.keys()))
        self._open = {row.uid for row in (*rows.values(), *closed) if not row.closed}
        self._since = time_of(pages[0].now) - _CLOCK_SKEW
        self._newest = pages[0].newest or ""
        return [*rows.values(), *closed]

    async def _begun_after(self, key: str) -> list[StreamRow]:
        try:
            return [row async for page in pages_at(self._reader, "active", [], key) for row in page.streams]
        except RequestRefused as error:
            if error.status != HTTPStatus.GONE:
                raise
            return []


class _Cursor:
    """How far each stream has been read."""

    def __init__(self, reader: RemoteReader, query: EventQuery) -> None:
        self._reader = reader
        self._query = query
        self._matcher = EventMatcher(query)
        self._positions: dict[str, int] = {}

    async def advance(self, rows: list[StreamRow]) -> list[FoundEvent]:
        where = self._query.where
        infos = [row.info for row in rows if row.events > self._positions.get(row.uid, 0)]
        keys = [info.stream.key for info in infos] if where and where.reads_index else []
        runs = {run.info.stream.key: run for run in await self._reader.runs_with_keys(keys)}
        wanted = [
            Wanted(info, self._positions.get(info.stream.key, 0))
            for info in infos
            if where is None or where.may_match(info.stream, runs.get(info.stream.key))
        ]
        found = []
        async for info, records in self._reader.read_expanded(wanted, self._query.window.since):
            self._positions[info.stream.key] = info.version
            if records is not None:
                found += self._matcher.matching(info, records, runs.get(info.stream.key))
            else:
                namespace = info.stream.namespace
                self._reader.notify_once(f"Runs in {namespace} are left out that are gone, or that you may not get.")
        return found
