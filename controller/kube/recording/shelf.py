"""The recordings that are in memory, and their way to and from the log."""

from collections import OrderedDict

import anyio

from controller.kube.recording.differing import Recording
from controller.model.codec import entries_of
from controller.model.events import Entry, WorkflowAdmitted
from controller.model.fold import fold, initial
from controller.model.names import RECORDER_ORIGIN
from controller.service.journal import Journal
from store.errors import StreamRemoved
from store.reading import Reader
from store.records import Stream, StreamInfo
from store.writing import Writer

# A workflow's pods are cleaned up just after it ends, and each would otherwise have its stream read again.
FINISHED_KEPT = 32


class Shelf:
    def __init__(self, reader: Reader, writer: Writer) -> None:
        self.open: dict[str, Recording] = {}  # By UID.
        self._finished: OrderedDict[str, Recording] = OrderedDict()
        self._touched: dict[str, Recording] = {}
        self._reader, self._writer = reader, writer

    async def resume(self, namespace: str) -> None:
        for info in await self._reader.open_streams(RECORDER_ORIGIN):
            if namespace in ("", info.stream.namespace):
                self.open[info.stream.key] = await self._load(info)

    async def find(self, uid: str) -> Recording | None:
        found = self._touched.get(uid) or self.open.get(uid) or self._finished.get(uid)
        if not found and (info := await self._reader.stream(uid)) and info.stream.origin == RECORDER_ORIGIN:
            found = await self._load(info)
        if found:
            self._touched[uid] = found
        return found

    async def begin(self, time: int, workflow: WorkflowAdmitted) -> Recording | None:
        """None if Tiphys itself ran it, into this same log."""
        if await self._reader.stream(workflow.uid):
            return None
        first = Entry(1, time, workflow)
        recording = self._touched[workflow.uid] = Recording(initial(first), [first])
        return recording

    async def commit(self) -> None:
        touched, self._touched = self._touched, {}
        async with anyio.create_task_group() as appends:
            for uid, recording in touched.items():
                if recording.unwritten:
                    appends.start_soon(self._append, recording)
                self.forget(uid)
                (self._finished if recording.over else self.open)[uid] = recording
        while len(self._finished) > FINISHED_KEPT:
            self._finished.popitem(last=False)

    def in_memory(self) -> list[Recording]:
        return [*self.open.values(), *self._finished.values()]

    def forget(self, uid: str) -> None:
        self.open.pop(uid, None)
        self._finished.pop(uid, None)

    async def _load(self, info: StreamInfo) -> Recording:
        return Recording(fold(entries_of(await self._reader.read(info))), [])

    async def _append(self, recording: Recording) -> None:
        entries, recording.unwritten = recording.unwritten, []
        workflow = recording.state.workflow
        stream = Stream(workflow.uid, RECORDER_ORIGIN, workflow.namespace, workflow.name)
        journal = Journal(self._writer, stream, entries[0].seq - 1)
        try:
            await journal.append(entries, recording.state, close=recording.over)
        except StreamRemoved:  # It had finished. If it was retried, the next sighting begins it anew.
            self.forget(workflow.uid)
