"""What the command line reads. `client/messages.py` describes the answers, and `client/` asks for them."""

import contextlib
import itertools
import sys
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import NonNegativeInt, PositiveInt, StringConstraints

from tiphys.controller.audit.errors import AmbiguousWorkflow
from tiphys.controller.audit.list_runs import summary_in
from tiphys.controller.audit.lookup import find_streams
from tiphys.controller.audit.runs.indexed_run import runs_with_keys
from tiphys.controller.audit.runs.selection import cron_streams, last_success, select_runs
from tiphys.controller.audit.runs.statistics import DEFAULT_ORDER, ORDERS
from tiphys.controller.audit.runs.stats import period_of, statistics
from tiphys.controller.client.messages import STREAMS_PER_PAGE, STREAMS_PER_REQUEST, Figures, StreamRow, Streams
from tiphys.controller.model.times import time_of
from tiphys.controller.server.access.caller import Right
from tiphys.controller.server.dependencies import Getting, Listing, View, json_response
from tiphys.controller.server.errors import Refusal
from tiphys.controller.server.routes.selection import Selected
from tiphys.controller.server.streams.checks import check_streams
from tiphys.controller.server.streams.records import records_page
from tiphys.store.errors import LogCorrupt
from tiphys.store.index.query import IndexQuery
from tiphys.store.interface import Span
from tiphys.store.records import Head, StreamInfo

_NO_CONTROLS = r"[^\x00-\x1f]"
_MAX_TIME = 1 << 60

_Uid = Annotated[str, StringConstraints(pattern=rf"^{_NO_CONTROLS}{{1,256}}$")]
_Uids = Annotated[list[_Uid], Query(max_length=STREAMS_PER_REQUEST)]
_After = Annotated[str, Query(pattern=rf"^{_NO_CONTROLS}{{0,256}}$", description="The `next` of the page before.")]

router = APIRouter(prefix="/api/v1/streams", tags=["command line"])


class Gone(Refusal):
    status = 410


@router.get("/named")
async def find_named(view: Getting, reference: Annotated[str, Query(pattern=r"^[^\x00]{0,1024}$")]) -> Response:
    """The `streams` that a name, NAMESPACE/NAME, UID or @latest means, oldest first, and whether it is `ambiguous`."""
    try:
        infos, is_ambiguous = await find_streams(view.reader, reference), False
    except AmbiguousWorkflow as ambiguity:
        infos, is_ambiguous = ambiguity.candidates, True
    return _streams(view, map(StreamRow.of, infos), is_ambiguous=is_ambiguous)


@router.get("/by-uid")
async def find_by_uid(view: Getting, uid: _Uids) -> Response:
    """Those of these `streams` that you may get, with their entries in the index, in any order."""
    return _streams(view, (StreamRow.of(run.info, run) for run in await runs_with_keys(view.reader, uid)))


@router.get("/selected")
async def list_selected(
    view: Listing,
    selection: Selected,
    cron: Annotated[bool, Query(description="List the streams of CronWorkflows instead.")] = False,
    newest_first: Annotated[bool, Query(alias="newestFirst")] = False,
    limit: Annotated[int | None, Query(ge=1, le=STREAMS_PER_PAGE)] = None,
    after: _After = "",
) -> Response:
    """A page of `streams` with their entries in the index, and `next`, which is null on the last."""
    position = await _position_of(view, after)
    limit = limit or STREAMS_PER_PAGE
    select = cron_streams if cron else select_runs
    runs = await select(view.reader, selection, newest_first=newest_first, after=position, limit=limit + 1)
    following = runs[limit - 1].info.stream.key if len(runs) > limit else None
    return _streams(view, (StreamRow.of(run.info, run) for run in runs[:limit]), following)


@router.get("/active")
async def list_active(
    view: Listing,
    since: Annotated[int | None, Query(ge=0, le=_MAX_TIME, description="Milliseconds since the epoch.")] = None,
    after: _After = "",
) -> Response:
    """A page of the `streams` of both kinds that are open or finished since then, with `next` and `newest`."""
    position = await _position_of(view, after)
    newest = await view.reader.index.page(IndexQuery(), None, 1, newest_first=True)
    rows = await view.reader.index.page(IndexQuery(finished_since=since), position, STREAMS_PER_PAGE)
    following = rows[-1].info.stream.key if len(rows) == STREAMS_PER_PAGE else None
    active = (StreamRow.of(row.info) for row in rows if _is_active(view, row.info, since))
    return _streams(view, active, following, newest[0].info.stream.key if newest else None)


@router.get("/last-success")
async def find_last_success(view: Getting, uid: Annotated[_Uid, Query()]) -> Response:
    """In `streams`, the last success of the same pipeline to have started before this run, if there is one."""
    run = await view.run(uid)
    await view.require(Right.LIST_WORKFLOWS, run.info.stream.namespace)
    found = await last_success(view.reader, run)
    return _streams(view, [StreamRow.of(found.info, found)] if found else [])


@router.get("/statistics")
async def get_figures(
    view: Listing, selection: Selected, sort_by: Annotated[str, Query(alias="sortBy")] = DEFAULT_ORDER
) -> Response:
    """What /api/v1/stats is made from, before any rounding."""
    if sort_by not in ORDERS:
        raise Refusal(f"sortBy is one of {', '.join(ORDERS)}")
    period = await period_of(view.reader, selection.window, time_of(datetime.now(UTC)))
    if period.since > period.until:
        raise Refusal("since comes after the end of the period")
    return json_response(Figures.of(await statistics(view.reader, selection, period, sort_by)))


@router.get("/records")
async def get_records(
    view: Getting,
    uid: _Uids,
    skip: Annotated[list[NonNegativeInt] | None, Query(description="For each uid, how many to leave out.")] = None,
    last: Annotated[list[PositiveInt] | None, Query(description="For each uid, the number of the last.")] = None,
    expand: Annotated[bool, Query(description="Give each body in full, and none as a delta.")] = False,
    unless_closed_before: Annotated[int | None, Query(alias="unlessClosedBefore")] = None,
) -> Response:
    """For as many streams as fit in a page, their `records` and what is `withheld` in them."""
    if any(numbers is not None and len(numbers) != len(uid) for numbers in (skip, last)):
        raise Refusal("skip and last are given once for each uid, or not at all")
    spans = list(map(Span, uid, skip or itertools.repeat(0), last or itertools.repeat(sys.maxsize)))
    return json_response(await records_page(view, spans, expand, unless_closed_before))


@router.get("/checks")
async def get_checks(
    view: Getting,
    uid: _Uids,
    head: Annotated[str, Query(pattern=r"^([0-9]{1,18}:[0-9a-f]{64})?$", description="SEQ:HASH.")] = "",
) -> Response:
    """For the first few streams, any `flaw` in the events as they are stored, which must pass through `head`."""
    position, _, digest = head.partition(":")
    return json_response(await check_streams(view, uid, Head(int(position), bytes.fromhex(digest)) if head else None))


def _streams(
    view: View,
    rows: Iterable[StreamRow],
    following: str | None = None,
    newest: str | None = None,
    is_ambiguous: bool = False,
) -> Response:
    return json_response(Streams(list(rows), view.reader.can_grow, datetime.now(UTC), following, newest, is_ambiguous))


async def _position_of(view: View, after: str) -> int | None:
    if not after:
        return None
    for row in await view.reader.index.rows_of([after]):
        return row.position
    raise Gone("the run that this page goes on from is gone, or you may not see it; begin again")


def _is_active(view: View, info: StreamInfo, since: int | None) -> bool:
    """The index has not tested a stream that lacks an entry."""
    with contextlib.suppress(LogCorrupt):
        if since is not None and info.closed and (finished := summary_in(view.reader, info).finished) is not None:
            return finished >= since
    return True
