"""Streams as JSON Lines: a header that says how the stream ends, then a line for each record.

A body stays a string, and the text is ASCII, so that the hashes survive editors, mail and `jq`.
"""

import contextlib
import gzip
import hashlib
import io
import itertools
import json
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict, astuple, replace

from tiphys.store.errors import LogCorrupt, LogError, LogTooNew
from tiphys.store.interface import Reader, Span
from tiphys.store.records import Hashed, Record, StoredRow, Stream, StreamInfo, genesis, link

FORMAT = 2
# A gzipped file may unpack to the larger of these. The hashes keep a real export far from that ratio.
MOST_UNPACKED = 256 << 20
MOST_GROWTH = 50

_GZIP = b"\x1f\x8b"
_GAP = re.compile(r"[ \t\r\n\ufeff]*")  # Files that are joined keep their byte order marks.

_Hex = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
_Line = TypeVar("_Line")


class _Preamble(Struct):
    """What the header of every format starts with."""

    tiphys: Literal["export"]
    format: Annotated[int, Meta(ge=1)]


class _Header(_Preamble):
    uid: str
    origin: str
    namespace: str
    name: str
    events: Annotated[int, Meta(ge=1)]
    head: _Hex
    closed: bool
    redacted: bool
    summary: str
    check: str = ""

    def checksum(self) -> str:
        """For the fields that the chain does not cover."""
        flags = f"{self.closed:d}\n{self.redacted:d}"
        return hashlib.sha256(f"{self.head}\n{self.origin}\n{flags}\n{self.summary}".encode()).hexdigest()


class _Event(Record, frozen=True):
    hash: _Hex


def lines_of(info: StreamInfo, records: Sequence[Record]) -> Iterator[str]:
    """The chain is computed from the records, so those of a redacted stream get one of their own."""
    _, *hashes = itertools.accumulate(records, link, initial=genesis(info.stream))
    yield header_line(replace(info, version=len(records), head=hashes[-1]), format_for(records))
    yield from itertools.starmap(event_line, zip(records, hashes, strict=True))


def header_line(info: StreamInfo, format: int) -> str:
    key, origin, namespace, name = astuple(info.stream)
    end = info.version, info.head.hex(), info.closed
    header = _Header("export", format, key, origin, namespace, name, *end, info.redacted, info.summary)
    return _line(asdict(replace(header, check=header.checksum())))


def event_line(record: Record, hash: bytes) -> str:
    return _line(asdict(record) | {"hash": hash.hex()})


def format_for(records: Iterable[Record]) -> int:
    """The oldest that will do. In format 1 every body is an object, and in 2 it may be an array."""
    return FORMAT if any(record.body.startswith("[") for record in records) else 1


def _line(fields: dict[str, object]) -> str:
    return json.dumps(fields, separators=(",", ":"))


def looks_like_export(path: Path) -> bool:
    with contextlib.suppress(OSError), path.open("rb") as file:
        start = file.read(4096)
        text = start.decode(json.detect_encoding(start), errors="replace")
        return start.startswith(_GZIP) or text.lstrip().startswith("{")
    return False


class ExportReader(Reader):
    """The whole file is read at once, so that one which is cut short gives no answer at all."""

    can_grow = False

    def __init__(self, path: Path) -> None:
        self.path = path
        self._infos: dict[str, StreamInfo] = {}
        self._hashed: dict[str, list[Hashed]] = {}
        for info, hashed in _Parser(path).streams():
            self._add(info, hashed)

    def _add(self, info: StreamInfo, hashed: list[Hashed]) -> None:
        """Of two exports of one stream, the later holds the earlier."""
        key = info.stream.key
        known = self._hashed.get(key, [])
        if any(old != new for old, new in zip(known, hashed, strict=False)):
            raise LogError(f"{self.path} holds two exports of {info.stream.full_name} that differ; keep one of them")
        if not known or (info.version, info.closed) > (len(known), self._infos[key].closed):
            self._infos[key], self._hashed[key] = info, hashed

    async def streams(self) -> list[StreamInfo]:
        return sorted(self._infos.values(), key=lambda info: self._hashed[info.stream.key][0][0].time)

    async def open_streams(self, origin: str) -> list[StreamInfo]:
        return [info for info in await self.streams() if info.stream.origin == origin and not info.closed]

    async def named(self, name: str) -> list[StreamInfo]:
        return [info for info in await self.streams() if info.stream.name == name]

    async def stream(self, key: str) -> StreamInfo | None:
        return self._infos.get(key)

    async def grown(self, mark: int | None) -> tuple[list[StreamInfo], int]:
        return await self.streams(), 0

    async def hashed(self, key: str, after: int = 0) -> list[Hashed]:
        return self._hashed.get(key, [])[after:]

    async def progress(self) -> tuple[int, int]:
        return 0, sum(info.version for info in self._infos.values())

    async def stored(self, spans: Sequence[Span]) -> list[Iterable[StoredRow]]:
        return [
            [(r.time, r.kind, r.format, r.body, hash) for r, hash in self._hashed.get(key, [])[after:last]]
            for key, after, last in spans
        ]

    async def last_removal(self, reference: str) -> None:
        return None

    async def ledger(self) -> None:
        return None

    async def faults(self) -> list[str]:
        return []

    def snapshot(self) -> contextlib.AbstractAsyncContextManager[None]:
        return contextlib.nullcontext()


class _Parser:
    """It goes by JSON values and not by lines, which tools break, join and indent."""

    def __init__(self, path: Path) -> None:
        self._path, self._text, self._start = path, _text_of(path), 0

    def streams(self) -> Iterator[tuple[StreamInfo, list[Hashed]]]:
        values = self._values()
        for value in values:
            info = self._info(value)
            yield info, [self._event(next(values, None), info, seq) for seq in range(1, info.version + 1)]
        if not self._text.strip():
            raise LogError(f"the export {self._path} is empty")

    def _values(self) -> Iterator[str]:
        decoder, end = json.JSONDecoder(), 0
        while (gap := _GAP.match(self._text, end)) and gap.end() < len(self._text):
            self._start = gap.end()
            try:
                _, end = decoder.raw_decode(self._text, self._start)
            except (ValueError, RecursionError):
                raise self._damaged("it is not whole JSON") from None
            yield self._text[self._start : end]

    def _info(self, value: str) -> StreamInfo:
        expected = "it should be the header of a Tiphys export"
        if (format := self._decoded(value, _Preamble, expected).format) > FORMAT:
            known = f"format {format}; this one reads up to {FORMAT}"
            raise LogTooNew(f"the export {self._path} is from a newer release ({known})")
        header = self._decoded(value, _Header, expected)
        if header.check != header.checksum():
            raise self._damaged("the header is altered")
        stream = Stream(header.uid, header.origin, header.namespace, header.name)
        head = bytes.fromhex(header.head)
        return StreamInfo(stream, header.events, head, header.closed, header.summary, header.redacted)

    def _event(self, value: str | None, info: StreamInfo, seq: int) -> Hashed:
        name = info.stream.full_name
        if value is None:
            raise LogCorrupt(f"the export {self._path} is truncated: {name} has {seq - 1} of its {info.version} events")
        event = self._decoded(value, _Event, f"it should be event {seq} of {name}")
        if event.seq != seq:
            raise self._damaged(f"event {seq} of {name} is missing")
        return Record(seq, event.time, event.kind, event.format, event.body), bytes.fromhex(event.hash)

    def _decoded(self, value: str, kind: type[_Line], expected: str) -> _Line:
        try:
            return msgspec.json.decode(value, type=kind)
        except msgspec.DecodeError as error:
            raise self._damaged(f"{expected} ({error})") from None

    def _damaged(self, reason: str) -> LogCorrupt:
        line = self._text.count("\n", 0, self._start) + 1
        return LogCorrupt(f"the export {self._path} is truncated or damaged at line {line}: {reason}")


def _text_of(path: Path) -> str:
    try:
        data = path.read_bytes()
        data = _unpacked(path, data) if data.startswith(_GZIP) else data
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise LogCorrupt(f"the export {path} is truncated or damaged: {error}") from error
    except OSError as error:
        raise LogError(f"cannot read the export {path}: {error.strerror}") from error
    return data.decode(json.detect_encoding(data), errors="replace")


def _unpacked(path: Path, packed: bytes) -> bytes:
    most, unpacked = max(MOST_UNPACKED, MOST_GROWTH * len(packed)), io.BytesIO()
    with gzip.GzipFile(fileobj=io.BytesIO(packed)) as file:
        while chunk := file.read(1 << 20):
            if unpacked.tell() + len(chunk) > most:
                raise LogError(f"the export {path} unpacks to over {most >> 20} MiB; if you trust it, gunzip it first")
            unpacked.write(chunk)
    return unpacked.getvalue()
