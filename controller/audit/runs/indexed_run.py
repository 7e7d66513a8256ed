"""A run with what the index holds of it, or would hold."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence

import msgspec
from msgspec.structs import replace

from tiphys.controller.audit.list_runs import Run, run_of
from tiphys.controller.service.index.identity import Pipeline, pipeline_in, status_labels
from tiphys.controller.service.index.stored import RunCause, details_in
from tiphys.store.errors import LogCorrupt, StreamRemoved
from tiphys.store.index.interface import IndexRow
from tiphys.store.interface import Reader
from tiphys.store.records import IndexEntry, StreamInfo

EVENTS_PER_READ = 5000

_decode_labels = msgspec.json.Decoder(dict[str, str]).decode


class IndexedRun(Run, frozen=True):
    position: int  # Runs are numbered in the order in which the log first saw them. A page goes on from one.
    pipeline: Pipeline | None  # None if its events cannot be read.
    labels: dict[str, str]  # Those that it was admitted with, and those that it gave itself.
    cause: RunCause | None  # Why it failed.

    @property
    def all_labels(self) -> dict[str, str]:
        """With the two by which Argo shows its phase."""
        return {} if self.is_cron else self.labels | status_labels(self.summary.phase)

    def as_json(self) -> dict[str, object]:
        fields = Run.as_json(self)
        fields["pipeline"] = self.pipeline and self.pipeline.name
        fields["pipelineKind"] = self.pipeline and self.pipeline.kind
        fields["labels"] = self.labels
        fields["cause"] = self.cause
        return fields


def needs_events(row: IndexRow, run: Run) -> bool:
    """The entry of an open stream has no cause, and a run ends a moment before its stream is closed."""
    lacks_entry = row.series is None or (not row.info.closed and run.summary.finished is not None)
    return lacks_entry and not run.is_cron


def indexed_run(reader: Reader, row: IndexRow, run: Run) -> IndexedRun:
    try:
        labels = _decode_labels(row.labels or "{}")
        cause = details_in(row.details or "").cause
    except msgspec.DecodeError as error:
        raise damaged_index(reader, error) from error
    pipeline = pipeline_in(row.series or "")
    return IndexedRun(run.info, run.summary, run.interrupted, row.position, pipeline, labels, cause)


def with_entry(reader: Reader, row: IndexRow, run: Run, entry: IndexEntry) -> IndexedRun:
    return indexed_run(reader, replace(row, series=entry.series, labels=entry.labels, details=entry.details), run)


def damaged_index(reader: Reader, error: Exception) -> LogCorrupt:
    return LogCorrupt(f"the index of the log {reader.address} is damaged ({error}); run `tiphys index --rebuild`")


async def indexed_runs(reader: Reader, found: Sequence[tuple[IndexRow, Run]]) -> list[IndexedRun]:
    """In the same order, without any that retention removes before they can be read."""
    lacking = [row.info for row, run in found if needs_events(row, run)]
    derived = {info.stream.key: entry async for info, entry in entries_from_events(reader, lacking)}
    runs = []
    for row, run in found:
        if not (lacking and needs_events(row, run)):
            runs.append(indexed_run(reader, row, run))
        elif entry := derived.get(row.info.stream.key):
            runs.append(with_entry(reader, row, run, entry))
    return runs


async def runs_with_keys(reader: Reader, keys: Sequence[str]) -> list[IndexedRun]:
    """Those that the log has, in any order."""
    rows = await reader.index.rows_of(keys)
    return await indexed_runs(reader, [(row, await run_of(reader, row.info)) for row in rows])


async def entries_from_events(
    reader: Reader, infos: Sequence[StreamInfo]
) -> AsyncIterator[tuple[StreamInfo, IndexEntry]]:
    for batch in _in_batches(infos):
        # Most answers need no replay, and so need not wait for this import.
        from tiphys.controller.service.index.entries import entry_from_events

        for info, records in zip(batch, await reader.read_many(batch), strict=True):
            if not isinstance(records, StreamRemoved):
                await asyncio.sleep(0)  # A server has others to answer.
                yield info, entry_from_events(info, records)


def _in_batches(infos: Sequence[StreamInfo]) -> Iterator[list[StreamInfo]]:
    batch: list[StreamInfo] = []
    events = 0
    for info in infos:
        if batch and events + info.version > EVENTS_PER_READ:
            yield batch
            batch, events = [], 0
        batch.append(info)
        events += info.version
    if batch:
        yield batch
