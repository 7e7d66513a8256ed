"""What is known of a running Workflow's object, and the edits and deletion that its new versions mean."""

import contextlib
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec import Raw

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.objects import WorkflowObject, decode_workflow, workflow_path
from tiphys.controller.kube.leader_election.vacancy import is_last_written_by_argo
from tiphys.controller.kube.status.parse import PARSE_ERRORS, ParsedStatus, parse_status, phase_in
from tiphys.controller.kube.workflows.edits import (
    editable_status,
    gets_defaults,
    node_edits,
    spec_edit,
)
from tiphys.controller.model import names
from tiphys.controller.model.events.workflow import NodeEdited, WorkflowDeleted
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.state.workflow import State
from tiphys.controller.service.workers.worker import Worker

logger = logging.getLogger(__name__)


@dataclass(slots=True, eq=False)
class TrackedWorkflow:
    worker: Worker
    on_write_by_argo: Callable[[str], None]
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

    async def read(self, api: Api) -> None:
        raw = await api.find(self.path)
        if raw and (seen := decode_workflow(raw)).metadata["uid"] == self.worker.state.workflow.uid:
            self.update(seen)
        else:
            self.gone = True
            self.worker.submit(WorkflowDeleted())

    def update(self, seen: WorkflowObject) -> None:
        worker = self.worker
        version = int(seen.metadata["resourceVersion"])
        if version == self.version:  # The reply to a write lacks the spec, which a webhook may have changed.
            self._compare_spec(seen)
        if version <= self.version:
            return
        if worker.state.labels or worker.state.annotations:
            self.is_labelled = self.is_labelled or is_running(seen)
        if self.version and is_last_written_by_argo(seen.metadata):
            self.on_write_by_argo(seen.metadata["namespace"])
        self.version = version
        self.metadata = seen.metadata
        self.stored_status = Raw() if self.writing else seen.status.copy()
        if not worker.state.finished and _has_finished(seen):  # While another controller held the Lease.
            logger.warning("%s was finished by another controller, so the log ends it as deleted", self.path)
            self.gone = True
            worker.submit(WorkflowDeleted())
            return
        self._compare_spec(seen)
        if "deletionTimestamp" in seen.metadata:
            worker.submit(WorkflowDeleted())
        status = editable_status(worker.state, seen.status)
        self.offloaded = status if status.offload_node_status_version else None
        self.submit_edits(status)
        if not self.writing:  # Otherwise it is the echo of that write, or will make it conflict.
            worker.publish_again()

    def submit_edits(self, status: ParsedStatus) -> None:
        self.edits = node_edits(self.worker.state, status, self.metadata)
        for edit in self.edits:
            self.worker.submit(edit)

    def _compare_spec(self, seen: WorkflowObject) -> None:
        if seen.spec != self.spec:
            is_first = not self.spec
            self.spec = seen.spec.copy()  # Or it would keep the whole status in memory.
            if not (is_first and _was_never_edited(self.worker.state, seen.spec)):
                self.worker.submit(spec_edit(self.worker.state, seen.spec, seen.metadata))


def _was_never_edited(state: State, spec: Raw) -> bool:
    """It is so for most workflows at a restart, and far quicker to see than what an edit means."""
    workflow = state.workflow
    if state.controls == workflow.controls and not state.unapplied_edits:
        with contextlib.suppress(*PARSE_ERRORS):
            found = msgspec.json.decode(spec)
            return found == (workflow.written or workflow.spec) or (gets_defaults(workflow) and found == workflow.spec)
    return False


def is_running(seen: WorkflowObject) -> bool:
    """By its status, since `argo retry` sets the label before the new run has started."""
    with contextlib.suppress(*PARSE_ERRORS):
        return phase_in(seen.status) == Phase.RUNNING
    return False


def _has_finished(seen: WorkflowObject) -> bool:
    if seen.metadata.get("labels", {}).get(names.COMPLETED_LABEL) == "true":
        with contextlib.suppress(*PARSE_ERRORS):
            return parse_status(seen.status).finished_at is not None
    return False
