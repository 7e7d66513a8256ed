"""Reading single streams from a server, which checks each against its hash chain before it sends any of it."""

import functools
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from tiphys.controller.audit.errors import AmbiguousWorkflow
from tiphys.controller.audit.list_runs import summary_in
from tiphys.controller.audit.runs.indexed_run import IndexedRun
from tiphys.controller.audit.stream_reader import StreamReader
from tiphys.controller.client.connection import Connection, Query
from tiphys.controller.client.errors import ServerUnusable
from tiphys.controller.client.messages import STREAMS_PER_REQUEST, Records, RecordsPage, Streams, Withheld
from tiphys.store.errors import LogCorrupt, StreamRemoved
from tiphys.store.records import Record, StreamInfo


class Wanted(NamedTuple):
    """The records that follow `after`, up to the end that `info` gives."""

    info: StreamInfo
    after: int = 0


class RemoteReader(StreamReader):
    """Its `StreamInfo`s have no head. `notify` is told when something is left out that the user may be looking for."""

    def __init__(self, connection: Connection, notify: Callable[[str], None]) -> None:
        self.connection = connection
        self.notify_once = functools.cache(notify)
        self.can_grow = True
        # By key, of the streams that `read` has given.
        self.withheld: dict[str, frozenset[str]] = {}
        self.heads: dict[str, bytes] = {}

    @property
    def address(self) -> object:
        return self.connection.endpoint

    async def streams_at(self, route: str, query: Query) -> Streams:
        answer = await self.connection.get(f"streams/{route}", Streams, query)
        self.can_grow = answer.can_grow
        return answer

    def runs_in(self, answer: Streams) -> list[IndexedRun]:
        return [row.run(summary_in(self, row.info)) for row in answer.streams]

    async def find_streams(self, reference: str) -> list[StreamInfo]:
        """As `audit.lookup.find_streams`."""
        answer = await self.streams_at("named", [("reference", reference)])
        if not (infos := [row.info for row in answer.streams]):
            raise ServerUnusable(f"{self.address} neither found the workflow nor said why not")
        if answer.ambiguous:
            raise AmbiguousWorkflow(infos)
        return infos

    async def runs_with_keys(self, keys: Sequence[str]) -> list[IndexedRun]:
        """Those that the caller may get, in any order."""
        runs = []
        for first in range(0, len(keys), STREAMS_PER_REQUEST):
            query = [("uid", key) for key in keys[first : first + STREAMS_PER_REQUEST]]
            runs += self.runs_in(await self.streams_at("by-uid", query))
        return runs

    async def stream(self, key: str) -> StreamInfo | None:
        return next((run.info for run in await self.runs_with_keys([key])), None)

    async def is_unlocked(self, key: str) -> bool:
        return any(run.interrupted for run in await self.runs_with_keys([key]))

    async def read(self, info: StreamInfo) -> list[Record]:
        [(_, whole)] = [each async for each in self._read_each([Wanted(info)], [])]
        if whole.missing:
            raise StreamRemoved(f"{info.stream.full_name} has been removed from the log, or you may not get it")
        self.withheld[info.stream.key] = whole.withheld
        self.heads[info.stream.key] = bytes.fromhex(whole.head)
        return whole.records

    async def read_expanded(
        self, wanted: Sequence[Wanted], since: int | None
    ) -> AsyncIterator[tuple[StreamInfo, list[Record] | None]]:
        """Each in turn, with no deltas. Its records are None if it is missing, and [] if it closed before `since`."""
        options = [("expand", "true"), *([] if since is None else [("unlessClosedBefore", str(since))])]
        async for info, whole in self._read_each(wanted, options):
            yield info, None if whole.missing else whole.records

    async def _read_each(self, wanted: Sequence[Wanted], options: Query) -> AsyncIterator[tuple[StreamInfo, Records]]:
        waiting = deque(wanted)
        records: list[Record] = []  # Of the first that is waiting.
        while waiting:
            asked = [waiting[index] for index in range(min(len(waiting), STREAMS_PER_REQUEST))]
            spans = [
                parameter
                for info, after in asked
                for parameter in (("uid", info.stream.key), ("skip", str(after)), ("last", str(info.version)))
            ]
            page = await self.connection.get("streams/records", RecordsPage, [*spans, *options])
            if not page.streams:
                raise ServerUnusable(f"{self.address} sent none of the events that it was asked for")
            for (info, after), part in zip(asked, page.streams, strict=False):
                if part.damage:
                    raise LogCorrupt(part.damage)
                last = after + len(part.records)
                is_in_order = all(record.seq == seq for seq, record in enumerate(part.records, after + 1))
                is_skipped = not part.records and (part.missing or bool(options))
                if part.uid != info.stream.key or not is_in_order or not (is_skipped or after < last <= info.version):
                    raise ServerUnusable(f"{self.address} sent other events than it was asked for")
                if Withheld.OUTPUT in part.withheld:
                    namespace = info.stream.namespace
                    self.notify_once(f"Steps' output is left out, since you may not get pods/log in {namespace}.")
                records += part.records
                if last < info.version and not is_skipped:
                    waiting[0] = Wanted(info, last)
                    break
                yield info, replace(part, records=records)
                waiting.popleft()
                records = []
