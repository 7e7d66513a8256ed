"""The annotations that say when a finished Workflow and its pods are to be deleted.

Deletions fall due after the workflow's stream has closed. So the engine's plan is written on the objects themselves,
where it outlives a restart, and the log's retention too.
"""

import contextlib

import msgspec
from msgspec import Struct

from tiphys.controller.kube.client.objects import ObjectMeta
from tiphys.controller.kube.pod_spec.manifest import DELETE_AT_ANNOTATION
from tiphys.controller.model.events.workflow import CleanUpPlanned, WorkflowAdmitted
from tiphys.controller.model.spec.workflow import TtlStrategy

DELETE_PODS_AT_ANNOTATION = "tiphys.dev/delete-pods-at"
TTL_ANNOTATION = "tiphys.dev/ttl-strategy"  # The Workflow's own, as it was admitted, so that an edit shows.


class TtlSpec(Struct, rename="camel", frozen=True):
    """A Workflow's spec, of which only `ttlStrategy` is read."""

    ttl_strategy: TtlStrategy | None = None


def annotations_for(plan: CleanUpPlanned | None, workflow: WorkflowAdmitted) -> dict[str, str]:
    """For a Workflow's final status write."""
    times = {DELETE_AT_ANNOTATION: plan.workflow_at, DELETE_PODS_AT_ANNOTATION: plan.pods_at} if plan else {}
    annotations = {key: str(time) for key, time in times.items() if time is not None}
    spec = workflow.spec if workflow.written is None else workflow.written
    with contextlib.suppress(msgspec.ValidationError):
        annotations[TTL_ANNOTATION] = msgspec.json.encode(msgspec.convert(spec, TtlSpec).ttl_strategy).decode()
    return annotations


def annotated_time(metadata: ObjectMeta, annotation: str) -> int | None:
    """None if it is missing, or someone has edited it into something else."""
    text = metadata.annotations.get(annotation, "")
    return int(text) if text.isascii() and text.isdigit() and len(text) < 20 else None
