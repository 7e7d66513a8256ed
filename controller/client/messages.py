"""The answers of the routes under /api/v1/streams. The sides may be of two releases, so these only gain fields.

None holds a position in the log, which would count other namespaces' runs, or a hash of anything that was withheld.
"""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct

from tiphys.controller.audit.list_runs import Run
from tiphys.controller.audit.runs.indexed_run import IndexedRun
from tiphys.controller.audit.runs.statistics import CauseGroup, Period, PipelineFigures, Statistics
from tiphys.controller.model.status.summary import Summary
from tiphys.controller.service.index.identity import Pipeline
from tiphys.controller.service.index.stored import RunCause
from tiphys.store.records import Record, Stream, StreamInfo

STREAMS_PER_PAGE = 2000
STREAMS_PER_REQUEST = 50  # Of those that an address names.

_EPOCH = datetime.fromtimestamp(0, UTC)
_MILLISECOND = timedelta(milliseconds=1)
_EARLIEST = (datetime(2, 1, 1, tzinfo=UTC) - _EPOCH) // _MILLISECOND

_Hash = Annotated[str, Meta(pattern=r"\A(?:[0-9a-f]{64})?\Z")]


class Withheld(StrEnum):
    """What the server has blanked in a stream's events."""

    SIGNING_KEY = "signingKey"
    OUTPUT = "output"
    LOCK_HOLDERS = "lockHolders"


def hides_values(withheld: frozenset[str]) -> bool:
    """Whether any of it may have been read by a rule, or could be guessed."""
    return bool(withheld - {Withheld.SIGNING_KEY})


class StreamRow(Struct, frozen=True, omit_defaults=True, gc=False):
    """A stream and, in the answers that say so, its entry in the index."""

    uid: str
    origin: str
    namespace: str
    name: str
    events: int
    closed: bool
    summary: str
    redacted: bool = False
    interrupted: bool = False
    pipeline: Pipeline | None = None
    labels: dict[str, str] = {}
    cause: RunCause | None = None

    @classmethod
    def of(cls, info: StreamInfo, run: Run | None = None) -> "StreamRow":
        stream = info.stream
        interrupted = run is not None and run.interrupted
        entry = (run.pipeline, run.labels, run.cause) if isinstance(run, IndexedRun) else (None, {}, None)
        identity = stream.key, stream.origin, stream.namespace, stream.name
        return cls(*identity, info.version, info.closed, info.summary, info.redacted, interrupted, *entry)

    @property
    def info(self) -> StreamInfo:
        stream = Stream(self.uid, self.origin, self.namespace, self.name)
        return StreamInfo(stream, self.events, b"", self.closed, self.summary, self.redacted)

    def run(self, summary: Summary) -> IndexedRun:
        return IndexedRun(self.info, summary, self.interrupted, 0, self.pipeline, self.labels, self.cause)


class Streams(Struct, frozen=True, rename="camel"):
    streams: list[StreamRow]
    can_grow: bool  # False if the server reads an export.
    now: datetime  # By the server's clock.
    next: str | None = None  # The `after` of the next page.
    newest: str | None = None  # The UID of the last stream to have begun, where a route says so.
    ambiguous: bool = False  # They are in several namespaces, and so the name means none of them.


class Records(Struct, frozen=True):
    """The next records of one stream."""

    uid: str
    records: list[Record] = []
    withheld: frozenset[str] = frozenset()  # Of `Withheld`, in any of the stream's records so far.
    head: _Hash = ""  # Of the last record that was asked for, as in `Check`.
    missing: bool = False  # It has been removed, or the caller may not get it.
    damage: str = ""  # Why it cannot be read.


class RecordsPage(Struct, frozen=True):
    """The streams are in the order of the request. If the page is full, some are left out, and the last may be cut."""

    streams: list[Records]


class Check(Struct, frozen=True):
    """What the server found in a stream as it is stored."""

    uid: str
    events: int = 0
    head: _Hash = ""  # Its hash, unless a guess at what is withheld could be tried against that.
    flaw: str = ""
    seq: int | None = None  # The first bad event, if the flaw is in an event.
    missing: bool = False


class Checks(Struct, frozen=True):
    """As in `RecordsPage`, the last streams may be left out."""

    streams: list[Check]


class Figures(Struct, frozen=True, rename="camel"):
    """`Statistics`. A cause's runs are positions in the log, so only their number is sent."""

    since: datetime
    until: datetime
    pipelines: list[PipelineFigures]
    causes: list[tuple[CauseGroup, int]]
    unreadable: int

    @classmethod
    def of(cls, found: Statistics) -> "Figures":
        causes = [(replace(group, position=0, runs=set()), len(group.runs)) for group in found.causes]
        return cls(
            moment_of(found.period.since), moment_of(found.period.until), found.pipelines, causes, found.unreadable
        )

    def statistics(self) -> Statistics:
        period = Period((self.since - _EPOCH) // _MILLISECOND, (self.until - _EPOCH) // _MILLISECOND)
        causes = [replace(group, runs=set(range(runs))) for group, runs in self.causes]
        return Statistics(period, self.pipelines, causes, self.unreadable)


def moment_of(time: int) -> datetime:
    """A duration ago may reach back beyond the year 1."""
    return _EPOCH + max(time, _EARLIEST) * _MILLISECOND
