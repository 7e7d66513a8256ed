"""Putting finished Workflows into the archive.

What is owed is written on the Workflow, with its final status: the label `Pending`, and a finalizer that holds it if it
is deleted meanwhile. So a crash or an outage only delays its row.
"""

from typing import Any

from tiphys.controller.kube.client.api import MERGE_PATCH, Api
from tiphys.controller.kube.client.fair_limiter import FairLimiter
from tiphys.controller.kube.client.objects import ObjectMeta, WorkflowObject, decode_workflow, workflow_path
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.kube.database.archived_form import archived_form
from tiphys.controller.kube.database.connections import Databases
from tiphys.controller.kube.database.offload import OffloadedNodes
from tiphys.controller.kube.status.parse import PARSE_ERRORS, parse_status
from tiphys.controller.model import names
from tiphys.controller.model.status.workflow import status_of
from tiphys.controller.service.isolation.replay import GuardedReplay
from tiphys.controller.service.offload import offload_if_large
from tiphys.controller.service.runtime import RetryableError, TerminalError

AT_ONCE = 4


def is_owed(workflow: ObjectMeta) -> bool:
    is_pending = workflow.labels.get(names.ARCHIVING_LABEL) == names.ARCHIVING_PENDING
    return is_pending or names.ARCHIVE_FINALIZER in workflow.finalizers


class Archiver:
    def __init__(
        self,
        api: Api,
        databases: Databases,
        offloaded: OffloadedNodes,
        log: GuardedReplay,
        config_watcher: ConfigWatcher,
    ) -> None:
        self._api = api
        self._databases = databases
        self._offloaded = offloaded
        self._log = log
        self._config_watcher = config_watcher
        self._slots = FairLimiter(AT_ONCE, min_share=1)

    async def settle(self, namespace: str, name: str) -> None:
        """Archive it if that is owed, and let it go. Raises `ApiError`, `RetryableError` or `TerminalError`."""
        if "persistence" in self._config_watcher.unreadable:
            raise RetryableError("the ConfigMap's persistence cannot be read")
        if self._config_watcher.now.persistence.archive:
            await self._databases.reachable_persistence()
        async with self._slots.slot(namespace):
            if raw := await self._api.find(workflow_path(namespace, name)):
                await self._settle(decode_workflow(raw))

    async def _settle(self, workflow: WorkflowObject) -> None:
        labels, finalizers = workflow.metadata.get("labels", {}), workflow.metadata.get("finalizers", [])
        has_finished = labels.get(names.COMPLETED_LABEL) == "true"
        changes: dict[str, Any] = {}
        if has_finished and labels.get(names.ARCHIVING_LABEL) == names.ARCHIVING_PENDING:
            changes = await self._archive(workflow)
        if names.ARCHIVE_FINALIZER in finalizers and (has_finished or "deletionTimestamp" in workflow.metadata):
            changes["finalizers"] = [each for each in finalizers if each != names.ARCHIVE_FINALIZER]
        if changes:
            # A later version may be a retry's, and the watch brings any other.
            version = {"resourceVersion": workflow.metadata["resourceVersion"]}
            await self._api.call_unless_gone("PATCH", workflow.path, {"metadata": version | changes}, MERGE_PATCH)

    async def _archive(self, workflow: WorkflowObject) -> dict[str, Any]:
        """Gives the change to its metadata. With no archive it stays `Pending`, and so is not collected."""
        if not (self._config_watcher.now.persistence.archive and (tables := self._databases.persistence)):
            return {}
        try:
            status = await self._offloaded.with_nodes(workflow.metadata, parse_status(workflow.status))
            state = await self._log.state_of(workflow.metadata["uid"]) if status.is_abridged else None
            whole = (await offload_if_large(len(state.nodes), status_of, state)).nodes if state else None
            row = archived_form(workflow, status, whole)
        except PARSE_ERRORS as error:
            raise TerminalError(f"its status cannot be read: {error}") from error
        await tables.archive(row)
        return {"labels": {names.ARCHIVING_LABEL: names.ARCHIVING_DONE}}
