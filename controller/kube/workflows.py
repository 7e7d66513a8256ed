"""Workflow objects: admitting the new ones, noticing edits and deletions, and writing status back."""

import logging
from dataclasses import dataclass, field
from typing import Any

import anyio
import msgspec
from anyio.abc import TaskGroup
from msgspec import Raw, Struct

from controller.engine.news import is_news
from controller.kube.api import Api, ApiError, NoCluster, path_of
from controller.kube.edits import node_edits, spec_edit
from controller.kube.packing import packed
from controller.kube.refusals import Unadmitted, turn_away
from controller.kube.shared_templates import read_shared
from controller.model import names
from controller.model.events import NodeEdited, Settings, WorkflowAdmitted, WorkflowDeleted
from controller.model.status import Status
from controller.service.admission import admission
from controller.service.backoff import Backoff
from controller.service.runtime import TryAgain
from controller.service.worker import Worker
from controller.service.workers import Workers

WRITES_AT_ONCE = 16

logger = logging.getLogger(__name__)


def workflow_path(namespace: str = "", name: str = "") -> str:
    return path_of(f"/apis/{names.API_VERSION}", "workflows", namespace, name)


class _Object(Struct):
    metadata: dict[str, Any]
    spec: Raw = Raw(b"null")
    status: Raw = Raw()


_decode = msgspec.json.Decoder(_Object).decode


@dataclass(slots=True, eq=False)
class _Tracked:
    worker: Worker
    metadata: dict[str, Any] = field(default_factory=dict)
    spec: Raw = field(default_factory=Raw)
    version: int = 0
    edits: list[NodeEdited] = field(default_factory=list)
    writing: bool = False
    gone: bool = False

    @property
    def path(self) -> str:
        return workflow_path(self.worker.state.workflow.namespace, self.worker.state.workflow.name)


class Workflows:
    def __init__(self, api: Api, tasks: TaskGroup, workers: Workers, settings: Settings) -> None:
        self.caught_up = anyio.Event()
        self._api, self._tasks, self._workers, self._settings = api, tasks, workers, settings
        self._tracked = {uid: _Tracked(worker) for uid, worker in workers.running.items()}
        self._unlisted: dict[str, _Tracked] = {}
        self._writes = anyio.Semaphore(WRITES_AT_ONCE, fast_acquire=True)

    def listing(self) -> None:
        self._unlisted = dict(self._tracked)

    async def listed(self) -> None:
        """A workflow that was deleted meanwhile must hear so before it creates any more pods."""
        async with anyio.create_task_group() as lookups:
            for tracked in self._unlisted.values():
                lookups.start_soon(self._look_for, tracked)
        self._unlisted = {}
        self.caught_up.set()

    def failed(self, error: ApiError) -> None:
        if not self.caught_up.is_set() and error.status in (401, 403, 404):
            cause = "their CRD is not installed" if error.status == 404 else error
            raise NoCluster(f"cannot list Workflows: {cause}")

    async def changed(self, raw: Raw, removed: bool) -> None:
        seen = _decode(raw)
        uid = seen.metadata["uid"]
        if tracked := self._tracked.get(uid):
            self._unlisted.pop(uid, None)
            self._sighted(tracked, seen)
            if removed:
                self._tasks.start_soon(self._look_for, tracked)
        elif not removed and uid not in self._workers.running and "deletionTimestamp" not in seen.metadata:
            await self._consider(seen)

    async def _consider(self, seen: _Object) -> None:
        metadata = seen.metadata
        found = Unadmitted.of(seen.status, await self._workers.has_run(metadata["uid"]))
        if not found.is_new:
            path = workflow_path(metadata["namespace"], metadata["name"])
            self._tasks.start_soon(turn_away, self._api, path, metadata, found)
            return
        try:
            spec = msgspec.json.decode(seen.spec)
        except RecursionError:
            spec = "nested too deeply to be read"
        shared = await read_shared(self._api, metadata["namespace"], spec)
        admitted = admission({"metadata": metadata, "spec": spec}, self._settings, shared)
        worker = self._workers.admit(admitted)
        self._tracked[admitted.uid] = _Tracked(worker, metadata, seen.spec.copy(), int(metadata["resourceVersion"]))

    def _sighted(self, tracked: _Tracked, seen: _Object) -> None:
        if (version := int(seen.metadata["resourceVersion"])) <= tracked.version:
            return
        worker = tracked.worker
        tracked.version, tracked.metadata = version, seen.metadata
        if seen.spec != tracked.spec:
            tracked.spec = seen.spec.copy()  # Or it would keep the whole status in memory.
            worker.tell(spec_edit(worker.state, seen.spec))
        if "deletionTimestamp" in seen.metadata:
            worker.tell(WorkflowDeleted())
        tracked.edits = node_edits(worker.state, seen.status)
        for edit in tracked.edits:
            worker.tell(edit)
        if not tracked.writing:  # Otherwise it is the echo of that write, or will make it conflict.
            worker.publish_again()

    async def _look_for(self, tracked: _Tracked) -> None:
        backoff = Backoff()
        while not tracked.worker.state.finished:
            try:
                async with self._writes:
                    return await self._read(tracked)
            except ApiError as error:
                logger.warning("looking for %s: %s", tracked.path, error)
                await backoff.wait()
        return None

    async def _read(self, tracked: _Tracked) -> None:
        raw = await self._api.find(tracked.path)
        if raw and (seen := _decode(raw)).metadata["uid"] == tracked.worker.state.workflow.uid:
            self._sighted(tracked, seen)
        else:
            tracked.gone = True
            tracked.worker.tell(WorkflowDeleted())

    async def publish(self, workflow: WorkflowAdmitted, status: Status) -> None:
        tracked = self._tracked[workflow.uid]
        if any(is_news(tracked.worker.state, edit) for edit in tracked.edits):
            raise TryAgain("")  # It would overwrite an edit that the log does not hold yet.
        try:
            if not tracked.gone:
                await self._write(tracked, status)
        except ApiError as error:
            raise TryAgain(str(error)) from error
        if status.finished_at:
            del self._tracked[workflow.uid]

    async def _write(self, tracked: _Tracked, status: Status) -> None:
        metadata, spec = _stamped(tracked.metadata, status), tracked.spec
        if not tracked.version:
            await self._read(tracked)
            raise TryAgain("")
        size = len(spec) + len(msgspec.json.encode(metadata))
        body = {"apiVersion": names.API_VERSION, "kind": "Workflow", "metadata": metadata, "spec": spec}
        body["status"] = Raw(await packed(status, size))
        async with self._writes:
            try:
                tracked.writing = True
                written = _decode(await self._api.call("PUT", tracked.path, body))
                self._sighted(tracked, written)
            except ApiError as error:
                if error.status not in (404, 409):
                    raise
                await self._read(tracked)
                raise TryAgain("") from error
            finally:
                tracked.writing = False
        if int(written.metadata["resourceVersion"]) < tracked.version:
            tracked.worker.publish_again()


def _stamped(metadata: dict[str, Any], status: Status) -> dict[str, Any]:
    """It keeps its resourceVersion, so the write fails if anyone has edited the Workflow since."""
    labels = {names.PHASE_LABEL: status.phase, names.COMPLETED_LABEL: "true" if status.finished_at else "false"}
    return {key: value for key, value in metadata.items() if key != "managedFields"} | {
        "labels": metadata.get("labels", {}) | labels,
        "annotations": metadata.get("annotations", {}) | {names.POD_NAME_FORMAT_ANNOTATION: "v2"},
    }
