"""Appending one workflow's events to its stream in the log."""

import logging
import time
from collections.abc import Iterable, Sequence

import anyio.lowlevel

from tiphys.controller.model.events import codec
from tiphys.controller.model.events.deltas import Compressor
from tiphys.controller.model.events.recorded import NodesWiped, WorkflowSeen
from tiphys.controller.model.events.workflow import Entry, WorkflowAdmitted, WorkflowLabelled, WorkflowRetried
from tiphys.controller.model.state.cron import CronState
from tiphys.controller.model.state.workflow import State
from tiphys.controller.model.status.summary import summary_of
from tiphys.controller.service.backoff import Backoff
from tiphys.controller.service.index.counts import open_entry
from tiphys.controller.service.index.entries import NO_RUN, closed_entry
from tiphys.controller.service.offload import offload_if_large
from tiphys.store.errors import LogUnavailable
from tiphys.store.interface import Writer
from tiphys.store.records import Append, IndexEntry, Record, Stream

# How long one workflow's events may be encoded before it yields to the others.
TIME_SLICE = 0.005
# A workflow may log this many characters to end with, even if its namespace is over its share.
MAX_FREE_FINAL_APPEND = 64 << 10
# A recorder closes a stream again for each pod that is cleaned up. A larger one's entry is then left to the indexer.
MAX_NODES_TO_INDEX_AGAIN = 100

_WIPING_KINDS = frozenset({WorkflowRetried.KIND, NodesWiped.KIND})
_LABELLING_KINDS = frozenset({WorkflowAdmitted.KIND, WorkflowLabelled.KIND, WorkflowRetried.KIND, WorkflowSeen.KIND})

logger = logging.getLogger(__name__)


class Journal:
    """The only writer of one stream. It encodes entries, and waits out a log that is unavailable."""

    def __init__(self, writer: Writer, stream: Stream, version: int, head: bytes = b"") -> None:
        self._writer = writer
        self._stream = stream
        self._version = version
        self._head = head
        self._compressor = Compressor()
        self._state_has_every_attempt = version == 0  # Or it is not known to.
        self._was_closed = False
        self._entry_hash = 0  # Of the open stream's entry in the index, as it was last written.
        self.appended = 0  # Characters.

    def recall(self, records: Iterable[Record]) -> None:
        """Take note of what the stream holds, so that its large values are not stored again."""
        self._state_has_every_attempt = True
        for record in records:
            self._compressor.recall(record.seq, record.body)
            if record.kind in _WIPING_KINDS:
                self._state_has_every_attempt = False

    @property
    def memory(self) -> int:
        """What it keeps of earlier events, in bytes."""
        return self._compressor.memory

    @property
    def head(self) -> str:
        """The stream's version and the hash of its last event."""
        return f"{self._version}:{self._head.hex()}"

    async def append(
        self, entries: Sequence[Entry], state: State | CronState, close: bool = False, is_essential: bool = False
    ) -> None:
        """Return once the entries are durable. While the log is locked or full, nothing goes ahead.

        Raises `OverShare`, after which this journal is of no more use, unless the entries are essential.
        """
        records = await self._records(entries)
        summary = summary_of(state)
        size = sum(len(record.body) for record in records)
        is_essential |= close or (summary.finished is not None and size < MAX_FREE_FINAL_APPEND)
        entry = await self._index_entry(records, state, close)
        summary_text = codec.to_json(summary).decode()
        append = Append(self._stream, self._version, records, summary_text, close, is_essential, entry)
        backoff = Backoff()
        while True:
            try:
                self._head = await self._writer.append(append)
            except LogUnavailable as error:
                logger.warning("%s; %s/%s waits for it", error, self._stream.namespace, self._stream.name)
                await backoff.wait()
            else:
                self._version = self._version + len(records)
                self.appended = self.appended + size
                return

    async def _index_entry(self, records: list[Record], state: State | CronState, close: bool) -> IndexEntry | None:
        """A stream that is closed without one is indexed later, from its events."""
        if isinstance(state, CronState):
            return NO_RUN if close else None
        kinds = {record.kind for record in records}
        self._state_has_every_attempt &= kinds.isdisjoint(_WIPING_KINDS)
        try:
            if close:
                is_costly = self._was_closed and len(state.nodes) > MAX_NODES_TO_INDEX_AGAIN
                self._entry_hash, self._was_closed = 0, True
                if self._state_has_every_attempt and state.version == self._version + len(records) and not is_costly:
                    return await offload_if_large(len(state.nodes), closed_entry, state)
            elif not kinds.isdisjoint(_LABELLING_KINDS) and hash(entry := open_entry(state)) != self._entry_hash:
                self._entry_hash = hash(entry)
                return entry
        except Exception:
            logger.exception("%s cannot be indexed", self._stream.full_name)
        return None

    async def _records(self, entries: Sequence[Entry]) -> list[Record]:
        records = []
        slice_ends = time.monotonic() + TIME_SLICE
        for entry in entries:
            body = self._compressor.compress(entry.seq, codec.encode(entry.event))
            records.append(Record(entry.seq, entry.time, entry.event.KIND, entry.event.FORMAT, body))
            if time.monotonic() > slice_ends:
                await anyio.lowlevel.checkpoint()
                slice_ends = time.monotonic() + TIME_SLICE
        return records
