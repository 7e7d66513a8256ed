"""Workflows that are not new, and that no open stream accounts for. Starting them afresh would repeat work."""

import logging
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Raw, Struct

from controller.kube.api import MERGE_PATCH, Api, ApiError
from controller.model import names
from controller.model.phases import Phase
from controller.model.times import rfc3339
from controller.service.backoff import Backoff
from controller.service.workers import wall_clock

_RESTARTED = "`argo retry` and `argo resubmit --memoized` are not supported: use `argo resubmit`"
_FOREIGN = "another controller, or one with another log, started this workflow, so Tiphys leaves it alone"

logger = logging.getLogger(__name__)


class _Progress(Struct, rename="camel"):
    phase: Any = None
    message: Any = None
    finished_at: Any = None
    nodes: Raw = Raw()
    compressed_nodes: Raw = Raw()


@dataclass(frozen=True, slots=True)
class Unadmitted:
    phase: Any
    message: Any
    has_nodes: bool
    finished: bool
    in_log: bool

    @classmethod
    def of(cls, raw_status: Raw, in_log: bool) -> "Unadmitted":
        status = msgspec.json.decode(raw_status or b"null", type=_Progress | None) or _Progress()
        has_nodes = len(status.nodes) > len("null") or len(status.compressed_nodes) > len("null")
        return cls(status.phase, status.message, has_nodes, bool(status.finished_at), in_log)

    @property
    def is_new(self) -> bool:
        return not (self.in_log or self.has_nodes or self.finished)


async def turn_away(api: Api, path: str, metadata: dict[str, Any], found: Unadmitted) -> None:
    """The patch names the version that was seen, so it does nothing if this is a late echo of our own writes."""
    patch: dict[str, Any] = {"metadata": {"resourceVersion": metadata["resourceVersion"]}}
    if not found.phase:
        patch["metadata"]["labels"] = {names.PHASE_LABEL: Phase.ERROR, names.COMPLETED_LABEL: "true"}
        patch["status"] = {"phase": Phase.ERROR, "message": _RESTARTED, "finishedAt": rfc3339(wall_clock())}
    elif found.in_log or found.finished or found.message == _FOREIGN:
        return
    else:
        patch["status"] = {"message": _FOREIGN}
    backoff = Backoff()
    while True:
        try:
            await api.call("PATCH", path, patch, content_type=MERGE_PATCH)
            logger.warning("%s/%s: %s", metadata["namespace"], metadata["name"], patch["status"]["message"])
            return
        except ApiError as error:
            if not error.transient:
                return
            await backoff.wait()
