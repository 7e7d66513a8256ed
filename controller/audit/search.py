"""`tiphys events`: finding events in one workflow or in the whole log, and following new ones."""

from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

import anyio
from msgspec import Struct
from msgspec.structs import replace

from tiphys.controller.audit.list_runs import TimeWindow, run_of
from tiphys.controller.audit.redact.specs import REDACTED
from tiphys.controller.audit.runs.indexed_run import IndexedRun, runs_with_keys
from tiphys.controller.model.events.codec import body_of, decode
from tiphys.controller.model.events.deltas import Expander, is_delta
from tiphys.controller.model.events.recorded import PodSeen
from tiphys.controller.model.events.workflow import Event, PodObserved, PodRequested, WorkflowAdmitted, WorkflowRetried
from tiphys.store.interface import STREAMS_PER_QUERY, Reader
from tiphys.store.records import Head, Record, Stream, StreamInfo

POLL_SECONDS = 0.2


class FoundEvent(Struct, frozen=True):
    """An event that a search found, both as stored and decoded."""

    stream: Stream
    record: Record  # With its body in full, except for the workflow's private key.
    event: Event
    host: str  # The Kubernetes node on which the pod of the event's node was last seen.


class EventPredicate(Protocol):
    reads_index: bool  # Whether it needs each stream's `run`, for the labels or the pipeline.

    def may_match(self, stream: Stream, run: IndexedRun | None) -> bool:
        """If not, none of the stream's events matches."""

    def matches(self, found: FoundEvent, run: IndexedRun | None) -> bool: ...


@dataclass(frozen=True, slots=True)
class EventQuery:
    """Which events to find. The default is all of them."""

    only: Stream | None = None
    window: TimeWindow = TimeWindow()  # noqa: RUF009
    where: EventPredicate | None = None
    cron: Stream | None = None  # Only the streams of this one's CronWorkflow, those to come included.

    def covers(self, stream: Stream) -> bool:
        return not self.cron or (stream.origin, stream.full_name) == (self.cron.origin, self.cron.full_name)


async def search(reader: Reader, query: EventQuery, follow: bool = False) -> AsyncIterator[list[FoundEvent]]:
    """Yield all that matches, then with `follow` what each poll finds. Following one workflow ends when it does."""
    cursor = _Cursor(reader, query)
    bookmark = None
    while True:
        if query.only:
            info = await reader.stream(query.only.key)
            infos = [info] if info else []
            is_over = not info or info.closed or (await run_of(reader, info)).interrupted
        else:
            infos, bookmark = await reader.changed_since(bookmark)
            is_over = False
        found = await cursor.advance([info for info in infos if query.covers(info.stream)])
        yield found if query.only or query.cron else sorted(found, key=lambda each: each.record.time)
        if is_over or not (follow and reader.can_grow):
            return
        await anyio.sleep(POLL_SECONDS)


class _Cursor:
    """How far each stream has been read."""

    def __init__(self, reader: Reader, query: EventQuery) -> None:
        self._reader = reader
        self._query = query
        self._heads: dict[str, Head] = {}
        self._matcher = EventMatcher(query)
        self._expanders: dict[str, Expander] = {}

    async def advance(self, infos: list[StreamInfo]) -> list[FoundEvent]:
        """A stream that is passed over is read from its start if its labels come to match."""
        where = self._query.where
        found = []
        for first in range(0, len(infos), STREAMS_PER_QUERY):
            batch = {info.stream.key: info for info in infos[first : first + STREAMS_PER_QUERY]}
            indexed = await runs_with_keys(self._reader, list(batch)) if where and where.reads_index else []
            runs = {run.info.stream.key: run for run in indexed}
            for key, info in batch.items():
                if where is None or where.may_match(info.stream, runs.get(key)):
                    found += await self._advance(info, runs.get(key))
        return found

    async def _advance(self, info: StreamInfo, run: IndexedRun | None) -> list[FoundEvent]:
        key = info.stream.key
        if self._heads.get(key) == Head(info.version, info.head):  # A log may name more streams than have grown.
            return []
        records = [] if await self._closed_before_window(info) else await self._new_records(info)
        self._heads[key] = Head(info.version, info.head)
        found = self._matcher.matching(info, records, run)
        if info.closed:
            self._expanders.pop(key, None)
        return found

    async def _new_records(self, info: StreamInfo) -> Iterator[Record]:
        """A delta may refer to any earlier event, so at the first delta the earlier events are read again."""
        key = info.stream.key
        after = self._heads.get(info.stream.key)
        records = await self._reader.read(info, after)
        if key not in self._expanders and any(is_delta(record.body) for record in records):
            self._expanders[key] = Expander()
            for record in (await self._reader.read(info))[: after.position] if after else ():
                body_of(record, self._expanders[key])
        if expander := self._expanders.get(key):
            return (replace(record, body=body_of(record, expander)) for record in records)
        return iter(records)

    async def _closed_before_window(self, info: StreamInfo) -> bool:
        """Whether it was closed before the window, and so need not be read."""
        if (since := self._query.window.since) is None or not info.closed:
            return False
        last = await self._reader.hashed_records(info.stream.key, info.version - 1)
        return bool(last) and all(record.time < since for record, _ in last)


class EventMatcher:
    """Decodes records and keeps those that a query asks for. Give it each stream's in order, with no deltas."""

    def __init__(self, query: EventQuery) -> None:
        self._query = query
        self._hosts: dict[str, dict[str, str]] = {}

    def matching(self, info: StreamInfo, records: Iterable[Record], run: IndexedRun | None) -> list[FoundEvent]:
        window = self._query.window
        where = self._query.where
        inside = (each for each in self._with_hosts(info.stream, records) if each.record.time in window)
        found = [each for each in inside if where is None or where.matches(each, run)]
        if info.closed:
            del self._hosts[info.stream.key]
        return found

    def _with_hosts(self, stream: Stream, records: Iterable[Record]) -> Iterator[FoundEvent]:
        hosts = self._hosts.setdefault(stream.key, {})
        for record in records:
            event = decode(record.kind, record.format, record.body)
            if isinstance(event, PodObserved | PodSeen):
                hosts[event.node] = event.pod.host
            elif isinstance(event, PodRequested):
                hosts.pop(event.node, None)
            yield FoundEvent(
                stream, _without_private_key(record, event), event, hosts.get(getattr(event, "node", ""), "")
            )


def _without_private_key(record: Record, event: Event) -> Record:
    workflow = event.workflow if isinstance(event, WorkflowRetried) else event
    if isinstance(workflow, WorkflowAdmitted) and workflow.signing and (key := workflow.signing.key):
        return replace(record, body=record.body.replace(f'"key":"{key}"', f'"key":"{REDACTED}"'))
    return record
