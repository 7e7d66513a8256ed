"""The pipeline and the labels of a run."""

import functools
import re
from collections.abc import Mapping
from enum import StrEnum
from typing import Any

from msgspec import Struct

from tiphys.controller.model import names
from tiphys.controller.model.events.workflow import WorkflowAdmitted
from tiphys.controller.model.phases import UNFINISHED, Phase
from tiphys.controller.model.state.workflow import State

# They change as a run goes on, so they are never stored, and follow from its phase.
STATUS_LABELS = (names.PHASE_LABEL, names.COMPLETED_LABEL)

_MAX_NAME_LENGTH = 253
# Kubernetes' random suffix has no vowels, so it is rarely the last word of a name that someone chose.
_GENERATED = re.compile(r"(.+[-.])[bcdfghjklmnpqrstvwxz2456789]{5}")


class PipelineKind(StrEnum):
    WORKFLOW_TEMPLATE = "WorkflowTemplate"
    CLUSTER_WORKFLOW_TEMPLATE = "ClusterWorkflowTemplate"
    CRON_WORKFLOW = "CronWorkflow"
    GENERATE_NAME = "generateName"
    NAME = "name"


_KIND_BY_LABEL = {
    names.WORKFLOW_TEMPLATE_LABEL: PipelineKind.WORKFLOW_TEMPLATE,
    names.CLUSTER_WORKFLOW_TEMPLATE_LABEL: PipelineKind.CLUSTER_WORKFLOW_TEMPLATE,
    names.CRON_LABEL: PipelineKind.CRON_WORKFLOW,
}


class Pipeline(Struct, frozen=True, order=True):
    """What a run is one run of, within its namespace."""

    kind: PipelineKind
    name: str

    def __str__(self) -> str:
        """It is stored as the series of an index entry."""
        return f"{self.kind}/{self.name}"


@functools.lru_cache(maxsize=1024)
def pipeline_in(series: str) -> Pipeline | None:
    kind, _, name = series.partition("/")
    return Pipeline(PipelineKind(kind), name) if kind in list(PipelineKind) else None


def pipeline_of(workflow: WorkflowAdmitted, labels: Mapping[str, str]) -> Pipeline:
    spec: Any = workflow.written or workflow.spec
    reference = spec.get("workflowTemplateRef") if isinstance(spec, dict) else None
    if isinstance(reference, dict) and isinstance(name := reference.get("name"), str) and name:
        is_cluster = reference.get("clusterScope")
        return _pipeline(PipelineKind.CLUSTER_WORKFLOW_TEMPLATE if is_cluster else PipelineKind.WORKFLOW_TEMPLATE, name)
    for label, kind in _KIND_BY_LABEL.items():
        if name := labels.get(label):
            return _pipeline(kind, name)
    # Earlier releases did not log the generateName.
    if prefix := workflow.generate_name or ((found := _GENERATED.fullmatch(workflow.name)) and found[1]):
        return _pipeline(PipelineKind.GENERATE_NAME, prefix)
    return _pipeline(PipelineKind.NAME, workflow.name)


def _pipeline(kind: PipelineKind, name: str) -> Pipeline:
    """A reference that is invalid may hold any text."""
    return Pipeline(kind, name[:_MAX_NAME_LENGTH].replace("\0", "\ufffd"))


def labels_of(state: State) -> dict[str, str]:
    """As on the Workflow, the label of its template wins over those that it gave itself."""
    workflow = state.workflow
    labels = workflow.labels | (_literal_labels(workflow.spec) if state.recorded and state.started else state.labels)
    labels.update((key, workflow.given_labels[key]) for key in names.TEMPLATE_LABELS if key in workflow.given_labels)
    # The index cannot hold a key with a quote, which Kubernetes would not accept either.
    return {key: value for key, value in labels.items() if key not in STATUS_LABELS and '"' not in key}


def _literal_labels(spec: Any) -> dict[str, str]:
    """Argo applies `workflowMetadata` after a recorder has logged the labels, and only the spec says what it adds."""
    match spec:
        case {"workflowMetadata": {"labels": dict(labels)}}:
            return {key: value for key, value in labels.items() if isinstance(value, str) and "{{" not in key + value}
    return {}


def status_labels(phase: Phase) -> dict[str, str]:
    return {names.PHASE_LABEL: phase.value, names.COMPLETED_LABEL: "false" if phase in UNFINISHED else "true"}
