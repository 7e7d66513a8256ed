"""What the app shows of one run."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.requests import ClientDisconnect

from tiphys.controller.audit.history import History
from tiphys.controller.audit.list_runs import run_of
from tiphys.controller.audit.runs.selection import last_success
from tiphys.controller.audit.timing.run_timing import now_for
from tiphys.controller.model.names import CRON_ORIGIN
from tiphys.controller.server.access.caller import Right
from tiphys.controller.server.app_data.diff import diff_json
from tiphys.controller.server.app_data.report import report_json
from tiphys.controller.server.app_data.what_if import spec_json, what_if_json
from tiphys.controller.server.dependencies import Getting, View, json_response
from tiphys.controller.server.errors import NotFound, Refusal
from tiphys.controller.server.scope.reader import NO_SUCH_RUN

MAX_SPEC_LENGTH = 1 << 20
MAX_ASSUMPTIONS = 200
MAX_RUNS_OF_A_NAME = 50

router = APIRouter(prefix="/api/v1", tags=["app"])


class WhatIf(BaseModel):
    model_config = ConfigDict(extra="forbid")

    spec: str = Field(
        max_length=MAX_SPEC_LENGTH,
        description="YAML documents, as for `tiphys what-if --spec`: a Workflow, WorkflowTemplates and ConfigMaps.",
    )
    assume: list[Annotated[str, Field(max_length=4096)]] = Field(
        [], max_length=MAX_ASSUMPTIONS, description="Each is NODE=OUTCOME, as for `--assume`."
    )


@router.get("/namespaces/{namespace}/runs/{name}")
async def find_runs(view: Getting, namespace: str, name: str) -> Response:
    """The latest `runs` that had this name, newest first."""
    named = await view.reader.named(name) if name.isprintable() else []
    found = [info for info in named if info.stream.namespace == namespace and info.stream.origin != CRON_ORIGIN]
    if not found:
        raise NotFound(NO_SUCH_RUN)
    runs = [await run_of(view.reader, info) for info in reversed(found[-MAX_RUNS_OF_A_NAME:])]
    return json_response({"runs": [run.as_json() for run in runs]})


@router.get("/runs/{uid}/report")
async def get_report(view: Getting, uid: str, request: Request) -> Response:
    """As `tiphys report -o json`, with an empty `head`, and with `hidesOutput` if you may not get `pods/log`."""
    compressed = "gzip" in request.headers.get("Accept-Encoding", "")
    history = await _workflow(view, uid)
    mask = await view.visibility.mask_for(history.run.info.stream)
    response = json_response(await view.in_worker(report_json, history, not mask.shows_output, compressed))
    if compressed:
        response.headers["Content-Encoding"] = "gzip"
    return response


@router.get("/runs/{uid}/spec")
async def get_spec(view: Getting, uid: str) -> Response:
    """The run's Workflow and WorkflowTemplates as YAML, in `spec`; and `whyNoWhatIf`, which is usually empty."""
    return json_response(await view.in_worker(spec_json, await _workflow(view, uid)))


_WHAT_IF_BODY = {"required": True, "content": {"application/json": {"schema": WhatIf.model_json_schema()}}}


@router.post("/runs/{uid}/what-if", openapi_extra={"requestBody": _WHAT_IF_BODY})
async def try_an_edit(view: Getting, uid: str, request: Request) -> Response:
    """How the run would have gone with an edited spec: the `recorded` and `supposed` outcomes, the first
    `divergence`, the nodes with `changes`, and the `unknowns` that need an assumption. It changes nothing."""
    edit = await _edit_in(request)
    return json_response(await view.in_worker(what_if_json, await _workflow(view, uid), edit.spec, edit.assume))


@router.get("/runs/{uid}/diff")
async def get_diff(
    view: Getting,
    uid: str,
    other: Annotated[str, Query(max_length=256, description="A UID. By default, the pipeline's last success.")] = "",
) -> Response:
    """As `tiphys diff -o json`."""
    after = await _workflow(view, uid)
    if not other:
        await view.require(Right.LIST_WORKFLOWS, after.run.info.stream.namespace)
        if (good := await last_success(view.reader, after.run)) is None:
            raise NotFound(f"the log has no success of the same pipeline before {after.run.full_name}")
        other = good.info.stream.key
    runs = ((each, now_for(each.run, view.reader)) for each in (await _workflow(view, other), after))
    return json_response(await view.in_worker(diff_json, *runs))


async def _edit_in(request: Request) -> WhatIf:
    """FastAPI would read the body before it checks the token, and so let anyone fill the server's memory."""
    try:
        return WhatIf.model_validate_json(await request.body())
    except ClientDisconnect:
        raise Refusal("the request's body is incomplete") from None
    except ValidationError as error:
        raise RequestValidationError([{**each, "loc": ("body", *each["loc"])} for each in error.errors()]) from None


async def _workflow(view: View, uid: str) -> History:
    history = await view.history(uid)
    if history.run.is_cron:
        raise Refusal(f"{history.run.full_name} is a CronWorkflow, and not one of its runs")
    return history
