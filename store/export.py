"""Exports: streams as JSON Lines, with a header that says how the stream ends, then a line for each record.

A body stays a string, and the text is ASCII, so that the hashes survive editors, mail and `jq`.
"""

import contextlib
import gzip
import hashlib
import io
import itertools
import json
import os
import re
import zlib
from collections.abc import AsyncIterable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Literal, TextIO, TypeVar

import anyio.to_thread
import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict, astuple, replace

from tiphys.store.atomic_file import atomic_write, make_folder
from tiphys.store.errors import LogCorrupt, LogError, LogTooNew
from tiphys.store.index.unindexed import Unindexed
from tiphys.store.interface import Reader, Span
from tiphys.store.records import HashedRecord, Record, StoredRow, Stream, StreamInfo, genesis, link

FORMAT = 2
# A gzipped file may unpack to the larger of these. The hashes keep a real export far from that ratio.
MAX_UNPACKED = 256 << 20
MAX_GROWTH = 50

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
    header = _Header(
        tiphys="export",
        format=format,
        uid=key,
        origin=origin,
        namespace=namespace,
        name=name,
        events=info.version,
        head=info.head.hex(),
        closed=info.closed,
        redacted=info.redacted,
        summary=info.summary,
    )
    return _line(asdict(replace(header, check=header.checksum())))


def event_line(record: Record, hash: bytes) -> str:
    return _line(asdict(record) | {"hash": hash.hex()})


def format_for(records: Iterable[Record]) -> int:
    """The oldest that will do. In format 1 every body is an object, and in 2 it may be an array."""
    return FORMAT if any(record.body.startswith("[") for record in records) else 1


def _line(fields: dict[str, object]) -> str:
    return json.dumps(fields, separators=(",", ":"))


async def archive(folder: Path, info: StreamInfo, format: int, parts: AsyncIterable[Sequence[HashedRecord]]) -> None:
    """Write a gzipped export durably, one part at a time. If a part cannot be read, no file is left."""
    try:
        with contextlib.ExitStack() as stack:
            file = await anyio.to_thread.run_sync(_open_draft, folder / _file_name(info), stack)
            await anyio.to_thread.run_sync(file.write, f"{header_line(info, format)}\n")
            async for part in parts:
                await anyio.to_thread.run_sync(file.writelines, (f"{event_line(*each)}\n" for each in part))
            await anyio.to_thread.run_sync(stack.close)
    except OSError as error:
        name = info.stream.full_name
        raise LogError(f"cannot export {name} to {folder}, so it stays in the log: {error.strerror}") from error


def _open_draft(target: Path, stack: contextlib.ExitStack) -> TextIO:
    make_folder(target.parent)
    draft = stack.enter_context(atomic_write(target, os.replace))
    return stack.enter_context(gzip.open(draft, "wt", 6, "ascii"))


def _file_name(info: StreamInfo) -> str:
    """The head tells apart two streams of one UID, so a file is only ever replaced by its equal."""
    parts = info.stream.namespace, info.stream.name, info.stream.key, info.head.hex()[:16]
    return "_".join(re.sub(r"[^-.A-Za-z0-9]", "-", part)[:63] for part in parts) + ".jsonl.gz"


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
        self.address = path
        self._infos: dict[str, StreamInfo] = {}
        self._hashed: dict[str, list[HashedRecord]] = {}
        for info, hashed in _Parser(path).streams():
            self._add(info, hashed)
        self.index = Unindexed(self._oldest_first())

    def _add(self, info: StreamInfo, hashed: list[HashedRecord]) -> None:
        """Of two exports of one stream, the later holds the earlier."""
        key = info.stream.key
        known = self._hashed.get(key, [])
        if any(old != new for old, new in zip(known, hashed, strict=False)):
            raise LogError(f"{self.address} holds two exports of {info.stream.full_name} that differ; keep one of them")
        if not known or (info.version, info.closed) > (len(known), self._infos[key].closed):
            self._infos[key] = info
            self._hashed[key] = hashed

    def _oldest_first(self) -> list[StreamInfo]:
        return sorted(self._infos.values(), key=lambda info: self._hashed[info.stream.key][0][0].time)

    async def streams(self) -> list[StreamInfo]:
        return self._oldest_first()

    async def open_streams(self, origin: str) -> list[StreamInfo]:
        return [info for info in await self.streams() if info.stream.origin == origin and not info.closed]

    async def named(self, name: str) -> list[StreamInfo]:
        return [info for info in await self.streams() if info.stream.name == name]

    async def stream(self, key: str) -> StreamInfo | None:
        return self._infos.get(key)

    async def changed_since(self, mark: int | None) -> tuple[list[StreamInfo], int]:
        return await self.streams(), 0

    async def hashed_records(self, key: str, after: int = 0) -> list[HashedRecord]:
        return self._hashed.get(key, [])[after:]

    async def progress(self) -> tuple[int, int]:
        return 0, sum(info.version for info in self._infos.values())

    async def stored_rows(self, spans: Sequence[Span]) -> list[Iterable[StoredRow]]:
        return [
            [(r.time, r.kind, r.format, r.body, hash) for r, hash in self._hashed.get(key, [])[after:last]]
            for key, after, last in spans
        ]

    async def is_unlocked(self, key: str) -> bool:
        return True

    async def last_removal(self, reference: str) -> None:
        return None

    async def ledger(self) -> None:
        return None

    async def integrity_errors(self) -> list[str]:
        return []

    def snapshot(self) -> contextlib.AbstractAsyncContextManager[None]:
        return contextlib.nullcontext()


class _Parser:
    """It goes by JSON values and not by lines, which tools break, join and indent."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._text = _text_of(path)
        self._start = 0

    def streams(self) -> Iterator[tuple[StreamInfo, list[HashedRecord]]]:
        values = self._values()
        for value in values:
            info = self._info(value)
            yield info, [self._event(next(values, None), info, seq) for seq in range(1, info.version + 1)]
        if not self._text.strip():
            raise LogError(f"the export {self._path} is empty")

    def _values(self) -> Iterator[str]:
        decoder = json.JSONDecoder()
        end = 0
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

    def _event(self, value: str | None, info: StreamInfo, seq: int) -> HashedRecord:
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
    limit = max(MAX_UNPACKED, MAX_GROWTH * len(packed))
    unpacked = io.BytesIO()
    with gzip.GzipFile(fileobj=io.BytesIO(packed)) as file:
        while chunk := file.read(1 << 20):
            if unpacked.tell() + len(chunk) > limit:
                raise LogError(f"the export {path} unpacks to over {limit >> 20} MiB; if you trust it, gunzip it first")
            unpacked.write(chunk)
    return unpacked.getvalue()
