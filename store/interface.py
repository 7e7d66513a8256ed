"""What every kind of log offers to its readers."""

import contextlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from tiphys.store.address import Log
from tiphys.store.errors import LogError, LogUnavailable, StreamRemoved
from tiphys.store.ledger import Ledger
from tiphys.store.records import Hashed, Head, Record, StoredRow, Stream, StreamInfo, genesis, sound_records, verified
from tiphys.store.sqlite.stream_locks import is_unclaimed

STREAMS_A_QUERY = 500


class Span(NamedTuple):
    key: str
    after: int
    last: int


class Usage(NamedTuple):
    """What a namespace has in the log that retention cannot remove, in bytes."""

    running: int
    just_closed: int


class Reader(Protocol):
    path: Log
    can_grow: bool

    async def streams(self) -> list[StreamInfo]:
        """Oldest first, as in every listing here."""

    async def open_streams(self, origin: str) -> list[StreamInfo]: ...

    async def named(self, name: str) -> list[StreamInfo]: ...

    async def stream(self, key: str) -> StreamInfo | None: ...

    async def grown(self, mark: int | None) -> tuple[list[StreamInfo], int]:
        """At least the streams that have new records since the call that gave `mark`, and the next mark."""

    async def progress(self) -> tuple[int, int]:
        """It rises with each append and with nothing else, so an older copy of a log has a lower one."""

    async def stored(self, spans: Sequence[Span]) -> list[Iterable[StoredRow]]:
        """The rows of each span, the quickest way. Where a stream is damaged, any of them may be wrong."""

    async def damaged(self) -> list[StreamInfo]:
        """The streams that were set aside, which no other listing has. Each one's summary is the reason."""
        return []

    async def used_bytes(self) -> int:
        """It falls when streams are removed. An export takes up no log."""
        return 0

    async def usage(self, since: int) -> dict[str, Usage]:
        """By namespace. A stream has only just been closed if that was after `since`."""
        return {}

    async def last_removal(self, reference: str) -> tuple[Stream, int] | None:
        """The latest stream with this key, name or `namespace/name` to be removed, and when."""

    async def hashed(self, key: str, after: int = 0) -> list[Hashed]:
        """The records as they are stored, unchecked."""

    async def ledger(self) -> Ledger | None:
        """None if this kind of log has none."""

    async def faults(self) -> list[str]:
        """What the storage's own checks find."""

    def snapshot(self) -> contextlib.AbstractAsyncContextManager[None]:
        """Within it, every answer is as of one moment."""

    async def is_unclaimed(self, key: str) -> bool:
        """Whether no living process has claimed the stream."""
        return isinstance(self.path, Path) and is_unclaimed(self.path, key)

    async def read(self, info: StreamInfo, after: Head | None = None) -> list[Record]:
        """The stream as of `info`, checked against its hash chain."""
        start, end = after or _start_of(info), Head(info.version, info.head)
        [rows] = await self._stored_if_sound([Span(info.stream.key, start.position, info.version)])
        if (records := sound_records(start, rows, end)) is not None:
            return records
        hashed = await self.hashed(info.stream.key, start.position)  # The careful way says what is wrong.
        if not hashed and start.position < info.version and not await self.stream(info.stream.key):
            raise StreamRemoved(f"{info.stream.full_name} was removed from the log while it was being read")
        return verified(info, hashed[: info.version - start.position], start)

    async def read_many(self, infos: Sequence[StreamInfo]) -> list[list[Record] | LogError]:
        """As `read` for each, in few queries. A bad stream gives its error; only `LogUnavailable` is raised."""
        answers: list[list[Record] | LogError] = []
        for first in range(0, len(infos), STREAMS_A_QUERY):
            some = infos[first : first + STREAMS_A_QUERY]
            stored = await self._stored_if_sound([Span(info.stream.key, 0, info.version) for info in some])
            for info, rows in zip(some, stored, strict=True):
                records = sound_records(_start_of(info), rows, Head(info.version, info.head))
                answers.append(await self._read_or_say_why(info) if records is None else records)
        return answers

    async def _stored_if_sound(self, spans: Sequence[Span]) -> list[Iterable[StoredRow]]:
        try:
            return await self.stored(spans)
        except LogUnavailable:
            raise
        except LogError:
            return [()] * len(spans)

    async def _read_or_say_why(self, info: StreamInfo) -> list[Record] | LogError:
        try:
            return await self.read(info)
        except LogUnavailable:
            raise
        except LogError as error:
            return error


def _start_of(info: StreamInfo) -> Head:
    return Head(0, genesis(info.stream))
