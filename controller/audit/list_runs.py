"""A run as its stream's summary shows it, which takes no reading of events."""

import msgspec
from msgspec import Struct

from tiphys.controller.audit.stream_reader import StreamReader
from tiphys.controller.model.names import CRON_ORIGIN, LOCAL_ORIGIN
from tiphys.controller.model.status.summary import Summary
from tiphys.controller.model.times import rfc3339
from tiphys.store.errors import LogCorrupt
from tiphys.store.records import Stream, StreamInfo

INTERRUPTED = "Interrupted"

_decode_summary = msgspec.json.Decoder(Summary).decode


class TimeWindow(Struct, frozen=True):
    """A period that includes both its ends. None leaves an end open."""

    since: int | None = None
    until: int | None = None

    def __contains__(self, time: int) -> bool:
        return (self.since is None or time >= self.since) and (self.until is None or time <= self.until)


def stream_identity(stream: Stream) -> dict[str, str]:
    return {"uid": stream.key, "namespace": stream.namespace, "name": stream.name}


class Run(Struct, frozen=True):
    """One stream and its summary: a row of `tiphys list`."""

    info: StreamInfo
    summary: Summary
    interrupted: bool  # An unfinished local run that no process is writing.

    @property
    def is_cron(self) -> bool:
        """Whether it is a CronWorkflow's stream, rather than a workflow's."""
        return self.info.stream.origin == CRON_ORIGIN

    @property
    def phase(self) -> str:
        if self.is_cron:
            return "Closed" if self.info.closed else "Open"
        return INTERRUPTED if self.interrupted else self.summary.phase

    @property
    def message(self) -> str:
        return "its `tiphys run` ended before the workflow did" if self.interrupted else self.summary.message

    @property
    def full_name(self) -> str:
        return self.info.stream.full_name

    def overlaps(self, window: TimeWindow) -> bool:
        """A run with no end lasts until now, and one with no start has always waited."""
        started, finished = self.summary.started, self.summary.finished
        ended_before = finished is not None and finished not in TimeWindow(since=window.since)
        return not ended_before and (started is None or started in TimeWindow(until=window.until))

    def as_json(self) -> dict[str, object]:
        stream = self.info.stream
        summary = self.summary
        return {
            **stream_identity(stream),
            "origin": stream.origin,
            "phase": self.phase,
            "message": self.message,
            "startedAt": None if summary.started is None else rfc3339(summary.started),
            "finishedAt": None if summary.finished is None else rfc3339(summary.finished),
            "nodes": summary.nodes,
            "events": self.info.version,
        }


def summary_in(reader: StreamReader, info: StreamInfo) -> Summary:
    try:
        return _decode_summary(info.summary)
    except msgspec.DecodeError as error:
        name = info.stream.full_name
        raise LogCorrupt(f"the log {reader.address} is corrupt: the summary of {name}: {error}") from error


async def run_of(reader: StreamReader, info: StreamInfo) -> Run:
    stream = info.stream
    summary = summary_in(reader, info)
    # A controller resumes what it left open. Nothing resumes a local run.
    unattended = summary.finished is None and stream.origin == LOCAL_ORIGIN and await reader.is_unlocked(stream.key)
    # Its process may have finished it properly since `info` was read.
    return Run(info, summary, interrupted=unattended and await reader.stream(stream.key) == info)
