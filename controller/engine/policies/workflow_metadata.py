"""`workflowMetadata`: the labels and annotations that a workflow gives itself before it starts."""

from typing import Any

from tiphys.controller.engine.core.context import DecisionContext
from tiphys.controller.engine.errors import SpecError
from tiphys.controller.engine.scope.conditions import expression_text
from tiphys.controller.engine.scope.scope import Scope
from tiphys.controller.engine.scope.variables import Variables, fixed_workflow_variables
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.events.workflow import WorkflowLabelled
from tiphys.controller.model.names import ARTIFACT_FINALIZER, is_label_key, is_label_value
from tiphys.controller.model.spec.workflow import WorkflowMetadata

_MAX_ANNOTATION_BYTES = 255 << 10  # Kubernetes allows 256 KiB, and the controller adds a few of its own.


def _may_collect_artifacts(specs: list[Any]) -> bool:
    """A strategy may be a variable, so only its absence or `Never` rules that out."""
    pending = [*specs] if "'artifactGC'" in repr(specs) else []
    while pending:
        if isinstance(value := pending.pop(), dict):
            policy = value.get("artifactGC")
            if isinstance(policy, dict) and policy.get("strategy") not in (None, "", "Never"):
                return True
            pending += value.values()
        elif isinstance(value, list):
            pending += value
    return False


def _as_variables(labels: dict[str, str], annotations: dict[str, str]) -> Variables:
    families = (("labels", labels), ("annotations", annotations))
    return {f"workflow.{family}.{key}": value for family, values in families for key, value in values.items()}


def apply(ctx: DecisionContext) -> None:
    workflow = ctx.state.workflow
    finalizers = (ARTIFACT_FINALIZER,) if _may_collect_artifacts([workflow.spec, workflow.workflow_templates]) else ()
    wanted = ctx.compiled_spec.spec.workflow_metadata or WorkflowMetadata()
    if wanted == WorkflowMetadata() and not finalizers:
        return
    as_written = _as_variables(wanted.labels, wanted.annotations)
    # They may read each other. One that reads itself gets the Workflow's own.
    scope = Scope(ctx, {name: value for name, value in as_written.items() if name not in (value or "")})
    labels = scope.substitute(wanted.labels)
    # An annotation may be a template for another tool, so what cannot be replaced stays, as in Argo.
    annotations = {scope.text(key): scope.lenient_text(value) for key, value in wanted.annotations.items()}
    scope.own = _as_variables(labels, annotations)
    for key, source in wanted.labels_from.items():
        labels[key] = expression_text(scope, WORKFLOW, f"labels.{key}", source.expression)
    # Any of these would make the API server refuse the status.
    if sum(len(f"{key}{value}".encode()) for key, value in annotations.items()) > _MAX_ANNOTATION_BYTES:
        raise SpecError(f"workflowMetadata: the annotations are larger than {_MAX_ANNOTATION_BYTES >> 10} KiB")
    if bad := [key for key in [*labels, *map(str.lower, annotations)] if not is_label_key(key)]:
        raise SpecError(f"workflowMetadata: {bad[0][:100]!r} is not a valid key")
    if bad := [key for key, value in labels.items() if not is_label_value(value)]:
        raise SpecError(f"workflowMetadata: invalid label value {labels[bad[0]][:100]!r} for label {bad[0]!r}")
    ctx.emit(Rule.WORKFLOW_METADATA, WorkflowLabelled(labels, annotations, finalizers))
    ctx.cache.workflow_variables = fixed_workflow_variables(ctx.state, ctx.compiled_spec.spec)
