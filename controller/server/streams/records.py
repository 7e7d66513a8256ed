"""A page of streams' records, and what was withheld from them."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import anyio.to_thread
from msgspec.structs import replace

from tiphys.controller.client.messages import Records, RecordsPage, Withheld, hides_values
from tiphys.controller.model.events.codec import body_of
from tiphys.controller.model.events.deltas import Expander, is_delta
from tiphys.controller.model.events.locks import LocksAwaited
from tiphys.controller.model.events.workflow import WorkflowAdmitted, WorkflowRetried
from tiphys.controller.server.dependencies import View
from tiphys.controller.server.scope.masking import Mask
from tiphys.store.errors import LogCorrupt, StreamRemoved
from tiphys.store.interface import Span
from tiphys.store.records import Record, StreamInfo, genesis, link

# Each page of a stream checks and masks all of it again, so pages are large.
BYTES_PER_PAGE = 16 << 20
EVENTS_PER_REQUEST = 20_000  # Once it has read so many, it starts on no further stream.

_BYTES_AROUND_A_BODY = 100
_CHAIN_IS_BROKEN = "the log is corrupt: "
_WITHHELD_IN = {
    WorkflowAdmitted.KIND: Withheld.SIGNING_KEY,
    WorkflowRetried.KIND: Withheld.SIGNING_KEY,
    LocksAwaited.KIND: Withheld.LOCK_HOLDERS,
}


class Masked(NamedTuple):
    records: list[Record]
    withheld: frozenset[str]


async def records_page(
    view: View, spans: Sequence[Span], expand: bool, unless_closed_before: int | None
) -> RecordsPage:
    infos = {row.info.stream.key: row.info for row in await view.reader.index.rows_of([span.key for span in spans])}
    parts = []
    room, events = BYTES_PER_PAGE, 0
    for span in spans:
        if room <= 0 or events >= EVENTS_PER_REQUEST:
            break
        info = infos.get(span.key)
        part = await _part(view, info, span, expand, unless_closed_before) if info else Records(span.key, missing=True)
        events += info.version if info else 0
        count = 0
        while count < len(part.records) and room > 0:
            room -= len(part.records[count].body) + _BYTES_AROUND_A_BODY
            count += 1
        parts.append(replace(part, records=part.records[:count]))
    return RecordsPage(parts)


async def _part(view: View, info: StreamInfo, span: Span, expand: bool, unless_closed_before: int | None) -> Records:
    try:
        stored = await view.reader.read_unmasked(info)
    except StreamRemoved:
        return Records(span.key, missing=True)
    except LogCorrupt as error:
        if not chain_flaw(error):
            raise
        return Records(span.key, damage=str(error))
    if unless_closed_before is not None and info.closed and stored[-1].time < unless_closed_before:
        return Records(span.key)
    # Only up to the span's end, so that all the pages of a stream that is growing are of one form.
    masked = await mask_records(view, info, stored[: span.last], expand)
    if hides_values(masked.withheld):
        head = b""
    else:
        head = (
            info.head
            if span.last >= info.version
            else functools.reduce(link, stored[: span.last], genesis(info.stream))
        )
    return Records(span.key, masked.records[span.after :], masked.withheld, head.hex())


def chain_flaw(error: LogCorrupt) -> str:
    """Empty unless the error is about the stream that was read. Any other may name the log, or another stream."""
    return str(error).removeprefix(_CHAIN_IS_BROKEN) if str(error).startswith(_CHAIN_IS_BROKEN) else ""


async def mask_records(view: View, info: StreamInfo, stored: list[Record], expand: bool = False) -> Masked:
    mask = await view.visibility.mask_for(info.stream)
    return await anyio.to_thread.run_sync(_masked, mask, stored, expand)


def _masked(mask: Mask, stored: list[Record], expand: bool) -> Masked:
    masked = mask.applied_to(stored)
    whole = _expanded(masked)
    changed = {old.kind for old, new in zip(_expanded(stored), whole, strict=True) if old != new}
    withheld = frozenset[str](_WITHHELD_IN.get(kind, Withheld.OUTPUT) for kind in changed)
    # If nothing is withheld, the stored form gives an export the original's hash chain.
    return Masked(whole if expand else masked if withheld else stored, withheld)


def _expanded(records: list[Record]) -> list[Record]:
    if not any(is_delta(record.body) for record in records):
        return records
    expander = Expander()
    return [replace(record, body=body_of(record, expander)) for record in records]
