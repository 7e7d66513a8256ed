"""The recordings that are in memory, and reading and writing their streams."""

import gc
import logging
from collections import OrderedDict
from weakref import WeakKeyDictionary

import anyio

from tiphys.controller.model.events.codec import entries_of
from tiphys.controller.model.events.workflow import Entry, WorkflowAdmitted
from tiphys.controller.model.json_size import size_of
from tiphys.controller.model.names import RECORDER_ORIGIN
from tiphys.controller.model.state.fold import fold, initial
from tiphys.controller.recorder.diff import Recording
from tiphys.controller.service.log.namespace_shares import OverShare
from tiphys.controller.service.log.quarantine import quarantine_stream
from tiphys.controller.service.workers.journal import Journal
from tiphys.store.errors import LogCorrupt, StreamRemoved
from tiphys.store.interface import Reader, Writer
from tiphys.store.records import Stream, StreamInfo

# A workflow's pods are cleaned up just after it ends, and each would otherwise have its stream read again.
FINISHED_KEPT = 32
BYTES_KEPT = 1 << 30  # Past this the largest are dropped, and read from the log again when they change.
MAX_COMMIT_BYTES = 64 << 20

logger = logging.getLogger(__name__)


class RecordingCache:
    """Holds the unfinished workflows' recordings, and the finished ones that changed last. Any other is read back.

    Changes to a recording from `find` or `begin` reach the log at the next `commit`.
    """

    def __init__(self, reader: Reader, writer: Writer) -> None:
        self.open: dict[str, Recording | None] = {}  # By UID. None is one that was dropped.
        self._size = 0  # At least that of those in memory.
        self._finished: OrderedDict[str, Recording] = OrderedDict()
        self._touched: dict[str, Recording] = {}
        self._sizes_before: dict[str, int] = {}  # Of those touched.
        self._journals: WeakKeyDictionary[Recording, Journal] = WeakKeyDictionary()
        self._reader = reader
        self._writer = writer

    @property
    def must_commit(self) -> bool:
        return self._size > BYTES_KEPT or self._growth() > MAX_COMMIT_BYTES

    def _growth(self) -> int:
        return sum(each.size - self._sizes_before.get(uid, 0) for uid, each in self._touched.items())

    async def resume(self, namespace: str) -> None:
        for info in await self._reader.open_streams(RECORDER_ORIGIN):
            if namespace in ("", info.stream.namespace) and (recording := await self._load(info)):
                self.open[info.stream.key] = recording
                self._evict()

    async def find(self, uid: str) -> Recording | None:
        found = self._touched.get(uid) or self.open.get(uid) or self._finished.get(uid)
        if not found and (info := await self._reader.stream(uid)) and info.stream.origin == RECORDER_ORIGIN:
            found = await self._load(info)
            if not found:
                self.forget(uid)
        if found:
            self._touched[uid] = found
            self._sizes_before.setdefault(uid, found.size)
        return found

    async def begin(self, time: int, workflow: WorkflowAdmitted) -> Recording | None:
        """None if Tiphys itself ran it, into this same log."""
        if await self._reader.stream(workflow.uid):
            return None
        first = Entry(1, time, workflow)
        recording = self._touched[workflow.uid] = Recording(initial(first), [first])
        return recording

    async def commit(self) -> None:
        self._size += self._growth()
        touched = self._touched
        self._touched = {}
        self._sizes_before = {}
        async with anyio.create_task_group() as appends:
            for uid, recording in touched.items():
                if recording.unwritten:
                    appends.start_soon(self._append, recording)
                self.forget(uid)
                if recording.over:
                    self._finished[uid] = recording
                else:
                    self.open[uid] = recording
        while len(self._finished) > FINISHED_KEPT:
            self._finished.popitem(last=False)
        self._evict()

    def _evict(self) -> None:
        if self._size > BYTES_KEPT:
            gc.collect()  # For those that were dropped the last time, since a state is full of cycles.
            kept = sorted(self.in_memory(), key=lambda each: each.size)
            self._size = sum(each.size for each in kept)
            while self._size > BYTES_KEPT * 3 // 4:
                largest = kept.pop()
                self._size -= largest.size
                uid = largest.state.workflow.uid
                if self._finished.pop(uid, None) is None:
                    self.open[uid] = None

    def in_memory(self) -> list[Recording]:
        return [*filter(None, self.open.values()), *self._finished.values()]

    def forget(self, uid: str) -> None:
        self.open.pop(uid, None)
        self._finished.pop(uid, None)

    async def _load(self, info: StreamInfo) -> Recording | None:
        """None if the stream is damaged or gone. The next watch event of its Workflow then begins it anew."""
        try:
            records = await self._reader.read(info)
        except (LogCorrupt, StreamRemoved) as error:
            if isinstance(error, LogCorrupt) or not info.closed:
                await quarantine_stream(self._writer, info, error)
            return None
        size = 0

        def measured(entry: Entry) -> Entry:
            nonlocal size
            size += size_of(entry.event)
            return entry

        state = fold(map(measured, entries_of(records)))
        self._size += size
        recording = Recording(state, [], size)
        self._journals[recording] = journal = Journal(self._writer, info.stream, info.version)
        journal.recall(records)
        return recording

    async def _append(self, recording: Recording) -> None:
        entries = recording.unwritten
        recording.unwritten = []
        workflow = recording.state.workflow
        stream = Stream(workflow.uid, RECORDER_ORIGIN, workflow.namespace, workflow.name)
        journal = self._journals.setdefault(recording, Journal(self._writer, stream, 0))
        try:
            await journal.append(entries, recording.state, close=recording.over)
        except StreamRemoved:  # It had finished. If it was retried, the next watch event begins it anew.
            self.forget(workflow.uid)
        except OverShare as refusal:  # The next watch event is compared with the log, and makes up for this one.
            logger.warning("a change to %s is not recorded for now: %s", stream.full_name, refusal)
            self.forget(workflow.uid)
            if entries[0].seq > 1:
                self.open[workflow.uid] = None
