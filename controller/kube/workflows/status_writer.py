"""Writing a running Workflow's status, without undoing anyone's edit."""

import contextlib
import functools
import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import msgspec
from msgspec import Raw

from tiphys.controller.engine.core.dedupe import is_new
from tiphys.controller.kube.admission.given_metadata import with_given
from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.fair_limiter import FairLimiter
from tiphys.controller.kube.client.objects import WorkflowObject, decode_workflow
from tiphys.controller.kube.database.offload import OffloadedNodes
from tiphys.controller.kube.status import write as status_write
from tiphys.controller.kube.status.compress import encode_to_fit
from tiphys.controller.kube.status.parse import PARSE_ERRORS, ParsedStatus
from tiphys.controller.kube.workflows.edits import (
    gets_defaults,
    unless_unreadable,
    with_defaults,
)
from tiphys.controller.kube.workflows.metadata import metadata_to_write
from tiphys.controller.kube.workflows.tracked import TrackedWorkflow
from tiphys.controller.model import names
from tiphys.controller.model.events.workflow import StatusRefused
from tiphys.controller.model.names import HEAD_ANNOTATION
from tiphys.controller.service.runtime import RetryableError, StatusUpdate
from tiphys.controller.service.workers.pool import WorkerPool

logger = logging.getLogger(__name__)


class StatusWriter:
    def __init__(self, api: Api, workers: WorkerPool, offloaded: OffloadedNodes, writes: FairLimiter) -> None:
        self._api = api
        self._workers = workers
        self._offloaded = offloaded
        self._writes = writes

    async def publish(self, tracked: TrackedWorkflow, status_update: StatusUpdate) -> None:
        """Raises `RetryableError`."""
        head = status_update.head
        await self._read_offloaded_edits(tracked)
        if any(is_new(tracked.worker.state, edit) for edit in tracked.edits):
            raise RetryableError("")  # It would overwrite an edit that the log does not hold yet.
        # If it has the head already, our write did land, and another might undo a retry that has come since.
        has_landed = head and tracked.metadata.get("annotations", {}).get(HEAD_ANNOTATION) == head
        try:
            if not tracked.gone and not has_landed:
                await self._write(tracked, status_update)
        except ApiError as error:
            if status_write.is_refusal(error):
                await self._every_write_refused(tracked, error)
            raise RetryableError(str(error)) from error

    async def _read_offloaded_edits(self, tracked: TrackedWorkflow) -> None:
        """Argo Server saves the nodes that it has edited as a new version. Raises `RetryableError`."""
        while unread := tracked.offloaded:
            status = ParsedStatus()
            with unless_unreadable(tracked.worker.state):
                status = await self._offloaded.with_nodes(tracked.metadata, unread)
            if tracked.offloaded is unread:
                tracked.offloaded = None
                tracked.submit_edits(status)

    async def _every_write_refused(self, tracked: TrackedWorkflow, refusal: ApiError) -> None:
        """Its pods are held until a status shows their outcomes, so a deletion must not wait for one."""
        if not tracked.is_refused:
            tracked.is_refused = True
            self._workers.context.listener.status_refused(tracked.worker.state, status_write.message_for(refusal))
        with contextlib.suppress(ApiError):
            await tracked.read(self._api)
        if "deletionTimestamp" in tracked.metadata and tracked.metadata.get("finalizers") == ["foregroundDeletion"]:
            tracked.gone = True

    async def _write(self, tracked: TrackedWorkflow, status_update: StatusUpdate) -> None:
        state = tracked.worker.state
        status_update = with_given(status_update, state, tracked.metadata, tracked.is_labelled)
        workflow, spec = state.workflow, tracked.spec
        if tracked.version and tracked.has_defaults is None and gets_defaults(workflow):
            spec = with_defaults(workflow, spec)
            tracked.has_defaults = spec is tracked.spec or None
        adds_defaults = spec is not tracked.spec
        if adds_defaults or tracked.has_defaults:  # A later edit of `ttlStrategy` is told from what the spec then says.
            workflow = msgspec.structs.replace(workflow, written=None)
        metadata_for = functools.partial(metadata_to_write, tracked.metadata, workflow)
        metadata = metadata_for(status_update)
        if not tracked.version:
            await tracked.read(self._api)
            raise RetryableError("")
        size = len(spec) + len(msgspec.json.encode(metadata))
        body = {"apiVersion": names.API_VERSION, "kind": "Workflow", "metadata": metadata, "spec": spec}
        version = tracked.version
        stored_status = Raw() if adds_defaults else tracked.stored_status
        tracked.stored_status = Raw()
        limit = self._offloaded.limit_for(workflow.namespace, workflow.uid, size, is_final=bool(status_update.head))
        body["status"] = status = Raw(await encode_to_fit(status_update.status, limit))
        if stored_status and version == tracked.version and _is_same(tracked.metadata, stored_status, metadata, status):
            return  # As after a restart, or an edit of something else.
        fallbacks = iter(()) if adds_defaults else _fallback_bodies(body, metadata_for, status_update)
        async with self._writes.slot(tracked.worker.state.workflow.namespace):
            try:
                tracked.writing = True
                reply, status, refusal = await status_write.write(self._api, tracked.path, body, fallbacks)
                written = decode_workflow(reply)
                if adds_defaults:
                    tracked.has_defaults = True
                    if tracked.version == version:
                        tracked.spec = spec
                tracked.update(WorkflowObject(written.metadata, tracked.spec, status))
                if tracked.version == int(written.metadata["resourceVersion"]):
                    tracked.offloaded = None  # They are our own.
            except ApiError as error:
                if adds_defaults and status_write.is_refusal(error):  # They apply all the same.
                    tracked.has_defaults = False
                    raise RetryableError("") from error
                if error.status not in (404, 409):
                    raise
                await tracked.read(self._api)
                raise RetryableError("") from error
            finally:
                tracked.writing = False
        if refusal:
            logger.warning("%s: %s", tracked.path, refusal)
            tracked.worker.submit(StatusRefused(refusal))
        if int(written.metadata["resourceVersion"]) < tracked.version:
            tracked.worker.publish_again()


def _fallback_bodies(
    body: dict[str, Any], metadata_for: Callable[[StatusUpdate], dict[str, Any]], status_update: StatusUpdate
) -> Iterator[dict[str, Any]]:
    """Without `workflowMetadata`, and then without the nodes and the finalizer too."""
    if status_update.labels or status_update.annotations:
        status_update = replace(status_update, labels={}, annotations={})
        yield body | {"metadata": metadata_for(status_update)}
    status_update = replace(status_update, finalizers=())
    yield body | {"metadata": metadata_for(status_update), "status": status_write.bare_status(status_update)}


def _is_same(metadata: dict[str, Any], status: Raw, new_metadata: dict[str, Any], new_status: Raw) -> bool:
    """The API server puts keys in its own order, and drops empty lists from the metadata."""
    if all((metadata.get(key) or None) == (value or None) for key, value in new_metadata.items()):
        with contextlib.suppress(*PARSE_ERRORS):
            return bool(msgspec.json.decode(status) == msgspec.json.decode(new_status))
    return False
