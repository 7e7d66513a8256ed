"""The labels and annotations that a Workflow is given at its start, and which of them wins."""

import contextlib
from dataclasses import replace
from typing import Any

import msgspec
from msgspec import Struct

from tiphys.controller.kube.client.objects import WorkflowObject
from tiphys.controller.kube.config.workflow_defaults import WorkflowDefaults
from tiphys.controller.kube.status.parse import PARSE_ERRORS
from tiphys.controller.model import names
from tiphys.controller.model.events.workflow import WorkflowAdmitted
from tiphys.controller.model.state.workflow import State
from tiphys.controller.service.runtime import StatusUpdate


class _Reference(Struct, rename="camel"):
    name: str = ""
    cluster_scope: bool | None = None


class _Spec(Struct, rename="camel"):
    workflow_template_ref: _Reference | None = None


def given_at_admission(seen: WorkflowObject, defaults: WorkflowDefaults) -> tuple[dict[str, str], dict[str, str]]:
    """The labels and the annotations that it gets even if its spec is invalid."""
    labels = _lacking(defaults.fixed_labels, seen.metadata.get("labels"))
    with contextlib.suppress(*PARSE_ERRORS):
        if (reference := msgspec.json.decode(seen.spec, type=_Spec).workflow_template_ref) and reference.name:
            labels |= names.template_label(reference.name, bool(reference.cluster_scope))
    return labels, _lacking(defaults.metadata.annotations, seen.metadata.get("annotations"))


def labels_at_start(workflow: WorkflowAdmitted) -> dict[str, str]:
    """Of a valid workflow, with those of `workflowMetadata` as they are written."""
    wanted = (workflow.spec.get("workflowMetadata") or {}).get("labels") or {}
    return workflow.labels | {key: str(value) for key, value in wanted.items()} | _of_template(workflow)


def _of_template(workflow: WorkflowAdmitted) -> dict[str, str]:
    return {key: workflow.given_labels[key] for key in names.TEMPLATE_LABELS if key in workflow.given_labels}


def with_given(status_update: StatusUpdate, state: State, metadata: dict[str, Any], is_labelled: bool) -> StatusUpdate:
    """As in Argo, defaults fill in what `metadata` lacks, and the label of its template wins over any other.

    `workflowMetadata` is left out if the Workflow `is_labelled` with it already, since anyone may then change it.
    """
    labels, annotations = status_update.labels, status_update.annotations
    if is_labelled:
        labels = {key: value for key, value in labels.items() if state.labels.get(key) != value}
        annotations = {key: value for key, value in annotations.items() if state.annotations.get(key) != value}
    workflow = state.workflow
    return replace(
        status_update,
        labels=_lacking(workflow.given_labels, metadata.get("labels")) | labels | _of_template(workflow),
        annotations=_lacking(workflow.given_annotations, metadata.get("annotations")) | annotations,
    )


def _lacking(wanted: dict[str, str], present: dict[str, str] | None) -> dict[str, str]:
    return {key: value for key, value in wanted.items() if key not in (present or ())}
