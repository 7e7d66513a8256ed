"""A pipeline's history."""

import itertools
from typing import Annotated

from fastapi import APIRouter, Query, Response

from tiphys.controller.audit.history import History
from tiphys.controller.audit.runs.selection import RunSelection, select_runs
from tiphys.controller.server.access.caller import Right
from tiphys.controller.server.app_data.grid import grid_json
from tiphys.controller.server.dependencies import Listing, json_response
from tiphys.controller.server.errors import Refusal
from tiphys.controller.service.index.identity import PipelineKind
from tiphys.store.errors import LogError

EVENTS_PER_PAGE = 50_000  # Each is replayed, so a page of large runs is a short one.

_KINDS = {kind.lower(): kind for kind in PipelineKind}

router = APIRouter(prefix="/api/v1", tags=["app"])


@router.get("/pipelines/{namespace}/{kind}/{name}")
async def get_pipeline(
    view: Listing,
    namespace: str,
    kind: str,
    name: str,
    limit: Annotated[int, Query(ge=1, le=100)] = 30,
    after: Annotated[str, Query(max_length=256, description="The `next` of the page before.")] = "",
) -> Response:
    """Its `runs`, newest first, each with how its `steps` went; the `steps` of them all, in order; and `next`."""
    await view.require(Right.LIST_WORKFLOWS, namespace)
    if kind.lower() not in _KINDS:
        raise Refusal(f"a pipeline's kind is one of {', '.join(PipelineKind)}")
    selection = RunSelection([namespace], pipeline=f"{_KINDS[kind.lower()]}/{name}")
    position = (await view.run(after)).position if after else None
    found = await select_runs(view.reader, selection, newest_first=True, after=position, limit=limit + 1)
    totals = itertools.accumulate(run.info.version for run in found[:limit])
    runs = found[: max(sum(total <= EVENTS_PER_PAGE for total in totals), 1)]
    answers = zip(runs, await view.reader.read_many([run.info for run in runs]), strict=True)
    histories = [History(run, [] if isinstance(records, LogError) else records) for run, records in answers]
    following = runs[-1].info.stream.key if len(found) > len(runs) else None
    return json_response(await view.in_worker(grid_json, histories, following))
