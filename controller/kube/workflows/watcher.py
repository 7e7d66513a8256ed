"""Workflow objects: admitting the new ones, and keeping track of those that run."""

import contextlib
import logging
from collections.abc import Callable

import anyio
from anyio.abc import TaskGroup
from msgspec import Raw

from tiphys.controller.kube.admission.api_load_queue import ApiLoadQueue
from tiphys.controller.kube.admission.intake import Intake
from tiphys.controller.kube.admission.log_space_queue import NoLogSpace
from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError, NoCluster
from tiphys.controller.kube.client.fair_limiter import FairLimiter
from tiphys.controller.kube.client.objects import WorkflowObject, decode_workflow
from tiphys.controller.kube.database.offload import OffloadedNodes
from tiphys.controller.kube.gc.collector import GarbageCollector
from tiphys.controller.kube.pods.orphan_locks import OrphanLocks, locks_in_status
from tiphys.controller.kube.workflows.status_writer import StatusWriter
from tiphys.controller.kube.workflows.tracked import TrackedWorkflow, is_running
from tiphys.controller.model import names
from tiphys.controller.model.events.workflow import WorkflowAdmitted
from tiphys.controller.service.backoff import Backoff
from tiphys.controller.service.isolation.error_boundary import with_error_boundary
from tiphys.controller.service.runtime import StatusUpdate
from tiphys.controller.service.workers.pool import WorkerPool
from tiphys.controller.service.workers.worker import Worker

WRITES_AT_ONCE = 16

logger = logging.getLogger(__name__)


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
        self._on_write_by_argo = on_write_by_argo
        self._garbage_collector = garbage_collector
        self.caught_up = anyio.Event()
        self._api = api
        self._tasks = tasks
        self._workers = workers
        self._intake = intake
        self._tracked: dict[str, TrackedWorkflow] = {}
        self._unlisted: set[str] = set()
        self._api_load_queue = ApiLoadQueue(tasks, api.backpressure, workers.context.batch_tick, self._try_to_admit)
        self._has_listed = False
        self._admitting: dict[str, WorkflowObject | None] = {}  # With any later version that the watch has shown.
        self.orphan_locks = orphan_locks
        self._writes = FairLimiter(WRITES_AT_ONCE)
        self._status_writer = StatusWriter(api, workers, offloaded, self._writes)

    def listing(self) -> None:
        if not self._has_listed:
            self._tracked = {
                uid: TrackedWorkflow(worker, self._on_write_by_argo) for uid, worker in self._workers.running.items()
            }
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
            tracked.update(seen)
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
            self._tracked[seen.metadata["uid"]] = TrackedWorkflow(
                worker, self._on_write_by_argo, seen.metadata, seen.spec.copy(), version, is_labelled=is_running(seen)
            )
        elif "deletionTimestamp" in seen.metadata:
            self._garbage_collector.finalize(seen.metadata["namespace"], seen.metadata["name"])

    @with_error_boundary
    async def _refresh(self, tracked: TrackedWorkflow) -> None:
        backoff = Backoff()
        while not tracked.worker.state.finished:
            try:
                async with self._writes.slot(tracked.worker.state.workflow.namespace):
                    return await tracked.read(self._api)
            except ApiError as error:
                logger.warning("looking for %s: %s", tracked.path, error)
                await backoff.wait()
        return None

    async def publish(self, workflow: WorkflowAdmitted, status_update: StatusUpdate) -> None:
        tracked = self._tracked[workflow.uid]
        await self._status_writer.publish(tracked, status_update)
        if status_update.head:
            del self._tracked[workflow.uid]
            if not tracked.gone and tracked.metadata.get("labels", {}).get(names.COMPLETED_LABEL) != "true":
                self._admit_later(WorkflowObject(tracked.metadata))
