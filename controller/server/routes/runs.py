"""Namespaces, runs and statistics."""

import time
from typing import Annotated

import anyio
from fastapi import APIRouter, Query, Response

from tiphys.controller.audit.runs.selection import select_runs
from tiphys.controller.audit.runs.statistics import DEFAULT_ORDER, ORDERS
from tiphys.controller.audit.runs.stats import period_of, statistics
from tiphys.controller.model.times import SECOND, rfc3339
from tiphys.controller.server.access.caller import Right
from tiphys.controller.server.dependencies import Getting, Listing, View, Visiting, json_response
from tiphys.controller.server.errors import NotFound, Refusal
from tiphys.controller.server.routes.selection import Selected
from tiphys.controller.server.scope.reader import NO_SUCH_RUN

WAIT_SECONDS = 15.0
POLL_SECONDS = 1.0

router = APIRouter(prefix="/api/v1", tags=["runs"])


@router.get("/namespaces")
async def list_namespaces(view: Listing) -> Response:
    """The namespaces whose runs you may list, each with its `name` and a `notice`, which is usually empty."""
    names = await view.reader.namespaces()
    return json_response({"namespaces": [{"name": name, "notice": await _notice(view, name)} for name in names]})


async def _notice(view: View, namespace: str) -> str:
    if await view.visibility.sees_everything(Right.LIST_WORKFLOWS):
        return ""
    if (age := await view.visibility.age_of(namespace)).is_exact:
        return ""
    return (
        f"Runs from before {rfc3339(age.since)} are not shown, since they could be those of an earlier namespace "
        f"{namespace}. They are shown while a cluster-wide controller is running, or if you may get the Namespace."
    )


@router.get("/runs")
async def list_runs(
    view: Listing,
    selection: Selected,
    limit: Annotated[int, Query(ge=1, le=2000)] = 100,
    after: Annotated[str, Query(max_length=256, description="The `next` of the page before.")] = "",
    oldest_first: Annotated[bool, Query(alias="oldestFirst")] = False,
) -> Response:
    """`runs`, newest first, each as in `tiphys list -o json`, and `next`, which is null on the last page."""
    position = (await view.run(after)).position if after else None
    runs = await select_runs(view.reader, selection, newest_first=not oldest_first, after=position, limit=limit + 1)
    following = runs[limit - 1].info.stream.key if len(runs) > limit else None
    return json_response({"runs": [run.as_json() for run in runs[:limit]], "next": following})


@router.get("/runs/{uid}")
async def get_run(view: Getting, uid: str) -> Response:
    """As in `tiphys list -o json`."""
    return json_response((await view.run(uid)).as_json())


@router.get("/runs/{uid}/changes")
async def wait_for_changes(visit: Visiting, uid: str, events: Annotated[int, Query(ge=0)] = 0) -> Response:
    """The run's number of `events` and whether it is `closed`, once it has other than `events`, or after 15 s."""
    give_up_at = anyio.current_time() + WAIT_SECONDS
    while True:
        async with visit.view(Right.GET_WORKFLOWS) as view:
            info = await view.reader.stream(uid) if uid.isprintable() else None
            is_final = not view.reader.can_grow
        if info is None:
            raise NotFound(NO_SUCH_RUN)
        if info.version != events or is_final or anyio.current_time() > give_up_at:
            return json_response({"events": info.version, "closed": info.closed or is_final})
        await anyio.sleep(POLL_SECONDS)


@router.get("/stats")
async def get_statistics(
    view: Listing,
    selection: Selected,
    sort_by: Annotated[str, Query(alias="sortBy", description=", ".join(ORDERS))] = DEFAULT_ORDER,
    limit: Annotated[int | None, Query(ge=1)] = None,
) -> Response:
    """As `tiphys stats -o json`. The selection's phases are not used."""
    if sort_by not in ORDERS:
        raise Refusal(f"sortBy is one of {', '.join(ORDERS)}")
    period = await period_of(view.reader, selection.window, int(time.time() * SECOND))
    if period.since > period.until:
        raise Refusal("since comes after the end of the period")
    return json_response((await statistics(view.reader, selection, period, sort_by)).as_json(limit))
