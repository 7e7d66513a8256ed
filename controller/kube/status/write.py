"""Writing a Workflow's status, or as much of it as the API server will ever accept."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import Raw

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.model.events.codec import to_json
from tiphys.controller.model.status.workflow import Status
from tiphys.controller.service.runtime import StatusUpdate

MAX_REFUSAL_LENGTH = 500

Body = dict[str, Any]


class Written(NamedTuple):
    """The API server's reply, and the status that it accepted."""

    reply: bytes
    status: Raw
    refusal: str = ""  # Why something had to be left out.


def is_refusal(error: ApiError) -> bool:
    """Whether the API server would refuse the same write again."""
    return not error.retryable and error.status != 404


async def write(api: Api, path: str, whole: Body, fallbacks: Iterator[Body]) -> Written:
    """Raises `ApiError`, as when a policy forbids every write, which says nothing against this one.

    The whole is tried again once a dry run has shown that less would do, in case the policy has just been lifted.
    """
    try:
        return await _put(api, path, whole)
    except ApiError as error:
        refusal = _raise_unless_refusal(error)
    for body in fallbacks:
        try:
            await api.update("PUT", path, body, dry_run=True)
            try:
                return await _put(api, path, whole)
            except ApiError as error:
                refusal = _raise_unless_refusal(error)
            return (await _put(api, path, body))._replace(refusal=message_for(refusal))
        except ApiError as error:
            _raise_unless_refusal(error)
    raise refusal


def message_for(refusal: ApiError) -> str:
    return f"the API server refuses this workflow's status: {str(refusal)[:MAX_REFUSAL_LENGTH]}"


def _raise_unless_refusal(error: ApiError) -> ApiError:
    if not is_refusal(error):
        raise error
    return error


async def _put(api: Api, path: str, body: Body) -> Written:
    return Written(await api.update("PUT", path, body), body["status"])


def bare_status(status_update: StatusUpdate) -> Raw:
    """It holds next to nothing that the author wrote."""
    status = status_update.status
    message = "the API server refuses the whole status, so it shows no nodes; `tiphys replay` has them all"
    conditions = [{"type": "StatusAbridged", "status": "True", "message": message}]
    bare = Status(
        status.phase,
        status.progress,
        status.started_at,
        status.finished_at,
        status.message[:1000],
        conditions=conditions,
    )
    return Raw(to_json(bare))
