"""Workflow objects: admitting the new ones, noticing edits and deletions, and writing status back."""

import contextlib
import functools
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import anyio
import msgspec
from anyio.abc import TaskGroup
from msgspec import Raw

from tiphys.controller.engine.core.dedupe import is_new
from tiphys.controller.kube.admission.api_load_queue import ApiLoadQueue
from tiphys.controller.kube.admission.given_metadata import with_given
from tiphys.controller.kube.admission.intake import Intake
from tiphys.controller.kube.admission.log_space_queue import NoLogSpace
from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError, NoCluster
from tiphys.controller.kube.client.fair_limiter import FairLimiter
from tiphys.controller.kube.client.objects import WorkflowObject, decode_workflow, workflow_path
from tiphys.controller.kube.database.offload import OffloadedNodes
from tiphys.controller.kube.gc.collector import GarbageCollector
from tiphys.controller.kube.leader_election.vacancy import is_last_written_by_argo
from tiphys.controller.kube.pods.orphan_locks import OrphanLocks, locks_in_status
from tiphys.controller.kube.status import write as status_write
from tiphys.controller.kube.status.compress import encode_to_fit
from tiphys.controller.kube.status.parse import PARSE_ERRORS, ParsedStatus, parse_status, phase_in
from tiphys.controller.kube.workflows.edits import (
    editable_status,
    gets_defaults,
    node_edits,
    spec_edit,
    unless_unreadable,
    with_defaults,
)
from tiphys.controller.kube.workflows.metadata import metadata_to_write
from tiphys.controller.model import names
from tiphys.controller.model.events.workflow import NodeEdited, StatusRefused, WorkflowAdmitted, WorkflowDeleted
from tiphys.controller.model.names import HEAD_ANNOTATION
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.state.workflow import State
from tiphys.controller.service.backoff import Backoff
from tiphys.controller.service.isolation.error_boundary import with_error_boundary
from tiphys.controller.service.runtime import RetryableError, StatusUpdate
from tiphys.controller.service.workers.pool import WorkerPool
from tiphys.controller.service.workers.worker import Worker

WRITES_AT_ONCE = 16

logger = logging.getLogger(__name__)


@dataclass(slots=True, eq=False)
class _Tracked:
    worker: Worker
    metadata: dict[str, Any] = field(default_factory=dict)
    spec: Raw = field(default_factory=Raw)
    version: int = 0
    stored_status: Raw = field(default_factory=Raw)  # The status of that version, unless we have written since.
    edits: list[NodeEdited] = field(default_factory=list)
    offloaded: ParsedStatus | None = None  # Someone else's status, whose nodes may hold edits and have yet to be read.
    writing: bool = False
    gone: bool = False
    has_defaults: bool | None = None  # In its spec. None until that has been tried.
    is_labelled: bool = False  # With its `workflowMetadata`.
    is_refused: bool = False  # Every write is, and an Event has said so.

    @property
    def path(self) -> str:
        return workflow_path(self.worker.state.workflow.namespace, self.worker.state.workflow.name)


class WorkflowWatcher:
    """The `Watcher` of unfinished Workflows, and the only writer of a running one's status.

    It has new Workflows admitted, and submits edits and deletions to their workers.
    """

    def __init__(
        self,
        api: Api,
        tasks: TaskGroup,
        workers: WorkerPool,
        intake: Intake,
        garbage_collector: GarbageCollector,
        orphan_locks: OrphanLocks,
        offloaded: OffloadedNodes,
        on_write_by_argo: Callable[[str], None],
    ) -> None:
        """`on_write_by_argo` gets the namespace of a Workflow that Argo's controller seems to be working on."""
        self._offloaded = offloaded
        self._on_write_by_argo = on_write_by_argo
        self._garbage_collector = garbage_collector
        self.caught_up = anyio.Event()
        self._api = api
        self._tasks = tasks
        self._workers = workers
        self._intake = intake
        self._tracked: dict[str, _Tracked] = {}
        self._unlisted: set[str] = set()
        self._api_load_queue = ApiLoadQueue(tasks, api.backpressure, workers.context.batch_tick, self._try_to_admit)
        self._has_listed = False
        self._admitting: dict[str, WorkflowObject | None] = {}  # With any later version that the watch has shown.
        self.orphan_locks = orphan_locks
        self._writes = FairLimiter(WRITES_AT_ONCE)

    def listing(self) -> None:
        if not self._has_listed:
            self._tracked = {uid: _Tracked(worker) for uid, worker in self._workers.running.items()}
        self._unlisted = {*self._tracked, *self._api_load_queue.waiting}
        self._has_listed = True

    async def listed(self) -> None:
        """A workflow that was deleted meanwhile must be told so before it creates any more pods."""
        async with anyio.create_task_group() as lookups:
            for uid in sorted(self._unlisted):
                self._api_load_queue.waiting.pop(uid, None)
                if tracked := self._tracked.get(uid):
                    lookups.start_soon(self._refresh, tracked)
        self._unlisted = set()
        self.caught_up.set()

    async def settled(self, uid: str) -> None:
        """Return once the workflow has its worker, if it is to have one."""
        await self.caught_up.wait()
        backoff = Backoff()
        while uid in self._admitting or uid in self._api_load_queue.waiting:
            await backoff.wait()

    def failed(self, error: ApiError) -> None:
        if not self.caught_up.is_set() and error.status in (401, 403, 404):
            cause = "their CRD is not installed" if error.status == 404 else error
            raise NoCluster(f"cannot list Workflows: {cause}")

    async def changed(self, raw: Raw, removed: bool) -> None:
        seen = decode_workflow(raw)
        uid = seen.metadata["uid"]
        self._unlisted.discard(uid)
        if tracked := self._tracked.get(uid):
            if not tracked.version and tracked.worker.state.finished:  # It may be one that could not be resumed.
                self._keep_locks_in_status(seen)
            self._on_update(tracked, seen)
            if removed:
                self._tasks.start_soon(self._refresh, tracked)
        elif uid in self._admitting:
            self._admitting[uid] = seen
        elif removed:
            self._api_load_queue.waiting.pop(uid, None)
        elif self.caught_up.is_set():
            self._api_load_queue.join(seen)
        else:  # It may hold locks, which nobody else must be given.
            await self._try_to_admit(seen)

    async def _try_to_admit(self, seen: WorkflowObject) -> Worker | None:
        """In the order of the watch, which queues rely on, unless it has to wait."""
        uid = seen.metadata["uid"]
        is_settled = False
        self._admitting[uid] = None
        try:
            if uid not in self._workers.running:
                with contextlib.suppress(ApiError):
                    await self._admit(seen)
                    is_settled = True
        finally:
            later = self._admitting.pop(uid)
        self._keep_locks_in_status(seen)
        if is_settled and (tracked := self._tracked.get(uid)):
            if later:
                self._tasks.start_soon(self._refresh, tracked)
            return tracked.worker
        if later or not is_settled:
            self._admit_later(later or seen)
        return None

    def _keep_locks_in_status(self, seen: WorkflowObject) -> None:
        namespace, name, uid = (seen.metadata[key] for key in ("namespace", "name", "uid"))
        self.orphan_locks.keep(namespace, name, uid, locks_in_status(seen.status))

    def _admit_later(self, seen: WorkflowObject) -> None:
        self._admitting[seen.metadata["uid"]] = None
        self._tasks.start_soon(self._retry_admission, seen)

    @with_error_boundary
    async def _retry_admission(self, seen: WorkflowObject) -> None:
        uid = seen.metadata["uid"]
        backoff = Backoff()
        if earlier := self._workers.running.get(uid):
            await earlier.done.wait()
        while uid not in self._workers.running:
            seen = self._admitting[uid] or seen
            self._admitting[uid] = None
            try:
                await self._admit(seen)
            except ApiError as error:
                if not isinstance(error, NoLogSpace):
                    logger.warning("admitting %s: %s", seen.path, error)
                await backoff.wait()
            else:
                if self._admitting[uid] is None:
                    break
        if self._admitting.pop(uid) and (tracked := self._tracked.get(uid)):
            await self._refresh(tracked)

    async def _admit(self, seen: WorkflowObject) -> None:
        if admitted := await self._intake.admit(seen):
            worker, seen = admitted
            version = int(seen.metadata["resourceVersion"])
            self._tracked[seen.metadata["uid"]] = _Tracked(
                worker, seen.metadata, seen.spec.copy(), version, is_labelled=_is_running(seen)
            )
        elif "deletionTimestamp" in seen.metadata:
            self._garbage_collector.finalize(seen.metadata["namespace"], seen.metadata["name"])

    def _on_update(self, tracked: _Tracked, seen: WorkflowObject) -> None:
        worker = tracked.worker
        version = int(seen.metadata["resourceVersion"])
        if version == tracked.version:  # The reply to a write lacks the spec, which a webhook may have changed.
            _compare_spec(tracked, seen)
        if version <= tracked.version:
            return
        if worker.state.labels or worker.state.annotations:
            tracked.is_labelled = tracked.is_labelled or _is_running(seen)
        if tracked.version and is_last_written_by_argo(seen.metadata):
            self._on_write_by_argo(seen.metadata["namespace"])
        tracked.version = version
        tracked.metadata = seen.metadata
        tracked.stored_status = Raw() if tracked.writing else seen.status.copy()
        if not worker.state.finished and _has_finished(seen):  # While another controller held the Lease.
            logger.warning("%s was finished by another controller, so the log ends it as deleted", tracked.path)
            tracked.gone = True
            worker.submit(WorkflowDeleted())
            return
        _compare_spec(tracked, seen)
        if "deletionTimestamp" in seen.metadata:
            worker.submit(WorkflowDeleted())
        status = editable_status(worker.state, seen.status)
        tracked.offloaded = status if status.offload_node_status_version else None
        _submit_edits(tracked, status)
        if not tracked.writing:  # Otherwise it is the echo of that write, or will make it conflict.
            worker.publish_again()

    @with_error_boundary
    async def _refresh(self, tracked: _Tracked) -> None:
        backoff = Backoff()
        while not tracked.worker.state.finished:
            try:
                async with self._writes.slot(tracked.worker.state.workflow.namespace):
                    return await self._read(tracked)
            except ApiError as error:
                logger.warning("looking for %s: %s", tracked.path, error)
                await backoff.wait()
        return None

    async def _read(self, tracked: _Tracked) -> None:
        raw = await self._api.find(tracked.path)
        if raw and (seen := decode_workflow(raw)).metadata["uid"] == tracked.worker.state.workflow.uid:
            self._on_update(tracked, seen)
        else:
            tracked.gone = True
            tracked.worker.submit(WorkflowDeleted())

    async def publish(self, workflow: WorkflowAdmitted, status_update: StatusUpdate) -> None:
        tracked = self._tracked[workflow.uid]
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
        if head:
            del self._tracked[workflow.uid]
            if not tracked.gone and tracked.metadata.get("labels", {}).get(names.COMPLETED_LABEL) != "true":
                self._admit_later(WorkflowObject(tracked.metadata))

    async def _read_offloaded_edits(self, tracked: _Tracked) -> None:
        """Argo Server saves the nodes that it has edited as a new version. Raises `RetryableError`."""
        while unread := tracked.offloaded:
            status = ParsedStatus()
            with unless_unreadable(tracked.worker.state):
                status = await self._offloaded.with_nodes(tracked.metadata, unread)
            if tracked.offloaded is unread:
                tracked.offloaded = None
                _submit_edits(tracked, status)

    async def _every_write_refused(self, tracked: _Tracked, refusal: ApiError) -> None:
        """Its pods are held until a status shows their outcomes, so a deletion must not wait for one."""
        if not tracked.is_refused:
            tracked.is_refused = True
            self._workers.context.listener.status_refused(tracked.worker.state, status_write.message_for(refusal))
        with contextlib.suppress(ApiError):
            await self._read(tracked)
        if "deletionTimestamp" in tracked.metadata and tracked.metadata.get("finalizers") == ["foregroundDeletion"]:
            tracked.gone = True

    async def _write(self, tracked: _Tracked, status_update: StatusUpdate) -> None:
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
            await self._read(tracked)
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
                self._on_update(tracked, WorkflowObject(written.metadata, tracked.spec, status))
                if tracked.version == int(written.metadata["resourceVersion"]):
                    tracked.offloaded = None  # They are our own.
            except ApiError as error:
                if adds_defaults and status_write.is_refusal(error):  # They apply all the same.
                    tracked.has_defaults = False
                    raise RetryableError("") from error
                if error.status not in (404, 409):
                    raise
                await self._read(tracked)
                raise RetryableError("") from error
            finally:
                tracked.writing = False
        if refusal:
            logger.warning("%s: %s", tracked.path, refusal)
            tracked.worker.submit(StatusRefused(refusal))
        if int(written.metadata["resourceVersion"]) < tracked.version:
            tracked.worker.publish_again()


def _submit_edits(tracked: _Tracked, status: ParsedStatus) -> None:
    tracked.edits = node_edits(tracked.worker.state, status, tracked.metadata)
    for edit in tracked.edits:
        tracked.worker.submit(edit)


def _fallback_bodies(
    body: dict[str, Any], metadata_for: Callable[[StatusUpdate], dict[str, Any]], status_update: StatusUpdate
) -> Iterator[dict[str, Any]]:
    """Without `workflowMetadata`, and then without the nodes and the finalizer too."""
    if status_update.labels or status_update.annotations:
        status_update = replace(status_update, labels={}, annotations={})
        yield body | {"metadata": metadata_for(status_update)}
    status_update = replace(status_update, finalizers=())
    yield body | {"metadata": metadata_for(status_update), "status": status_write.bare_status(status_update)}


def _compare_spec(tracked: _Tracked, seen: WorkflowObject) -> None:
    if seen.spec != tracked.spec:
        is_first = not tracked.spec
        tracked.spec = seen.spec.copy()  # Or it would keep the whole status in memory.
        if not (is_first and _was_never_edited(tracked.worker.state, seen.spec)):
            tracked.worker.submit(spec_edit(tracked.worker.state, seen.spec, seen.metadata))


def _was_never_edited(state: State, spec: Raw) -> bool:
    """It is so for most workflows at a restart, and far quicker to see than what an edit means."""
    workflow = state.workflow
    if state.controls == workflow.controls and not state.unapplied_edits:
        with contextlib.suppress(*PARSE_ERRORS):
            found = msgspec.json.decode(spec)
            return found == (workflow.written or workflow.spec) or (gets_defaults(workflow) and found == workflow.spec)
    return False


def _is_same(metadata: dict[str, Any], status: Raw, new_metadata: dict[str, Any], new_status: Raw) -> bool:
    """The API server puts keys in its own order, and drops empty lists from the metadata."""
    if all((metadata.get(key) or None) == (value or None) for key, value in new_metadata.items()):
        with contextlib.suppress(*PARSE_ERRORS):
            return bool(msgspec.json.decode(status) == msgspec.json.decode(new_status))
    return False


def _is_running(seen: WorkflowObject) -> bool:
    """By its status, since `argo retry` sets the label before the new run has started."""
    with contextlib.suppress(*PARSE_ERRORS):
        return phase_in(seen.status) == Phase.RUNNING
    return False


def _has_finished(seen: WorkflowObject) -> bool:
    if seen.metadata.get("labels", {}).get(names.COMPLETED_LABEL) == "true":
        with contextlib.suppress(*PARSE_ERRORS):
            return parse_status(seen.status).finished_at is not None
    return False
