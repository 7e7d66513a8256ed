"""The labels, annotations and finalizers that the controller writes to a Workflow."""

from typing import Any

from tiphys.controller.kube.gc.annotations import DELETE_PODS_AT_ANNOTATION, TTL_ANNOTATION, annotations_for
from tiphys.controller.kube.pod_spec.manifest import DELETE_AT_ANNOTATION
from tiphys.controller.model import names
from tiphys.controller.model.events.workflow import WorkflowAdmitted
from tiphys.controller.model.names import HEAD_ANNOTATION
from tiphys.controller.model.phases import Phase
from tiphys.controller.service.runtime import StatusUpdate

# A retry or a resubmission brings these along from the run before.
_FINAL_ANNOTATIONS = (HEAD_ANNOTATION, DELETE_AT_ANNOTATION, DELETE_PODS_AT_ANNOTATION, TTL_ANNOTATION)


def metadata_to_write(
    metadata: dict[str, Any], workflow: WorkflowAdmitted, status_update: StatusUpdate
) -> dict[str, Any]:
    """It keeps its resourceVersion, so the write fails if anyone has edited it since."""
    status = status_update.status
    head = status_update.head
    labels = {names.PHASE_LABEL: status.phase, names.COMPLETED_LABEL: "true" if status.finished_at else "false"}
    annotations = {
        key: value for key, value in metadata.get("annotations", {}).items() if key not in _FINAL_ANNOTATIONS
    }
    annotations |= status_update.annotations
    if status.nodes or status.phase is Phase.RUNNING:
        annotations[names.POD_NAME_FORMAT_ANNOTATION] = workflow.settings.pod_names
    if head:
        annotations |= {HEAD_ANNOTATION: head} | annotations_for(status_update.clean_up, workflow)
    finalizers = metadata.get("finalizers", [])
    # Or else a new one would be refused, and ours is the collector's to remove.
    if "deletionTimestamp" not in metadata:
        # The archive's is left over if a retry came before the archiver did.
        ours = {names.ARCHIVE_FINALIZER, names.ARTIFACT_FINALIZER} if head else {names.ARCHIVE_FINALIZER}
        kept = (each for each in finalizers if each not in ours or each in status_update.finalizers)
        finalizers = [*dict.fromkeys([*kept, *status_update.finalizers])]
    return {key: value for key, value in metadata.items() if key != "managedFields"} | {
        "labels": metadata.get("labels", {}) | status_update.labels | labels,
        "annotations": annotations,
        "finalizers": finalizers,
    }
