"""`workflowMetadata`: the labels and annotations that a workflow gives itself before it starts."""

import re
from typing import Any

from tiphys.controller.engine.core.context import DecisionContext
from tiphys.controller.engine.errors import SpecError
from tiphys.controller.engine.scope.conditions import expression_text
from tiphys.controller.engine.scope.scope import Scope
from tiphys.controller.engine.scope.variables import fixed_workflow_variables
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.events.workflow import WorkflowLabelled
from tiphys.controller.model.names import ARTIFACT_FINALIZER
from tiphys.controller.model.spec.workflow import WorkflowMetadata

_NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DOMAIN_PART = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_KEY = re.compile(rf"((?=[^/]{{1,253}}/){_DOMAIN_PART}(\.{_DOMAIN_PART})*/)?{_NAME}")
_VALUE = re.compile(rf"({_NAME})?")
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


def apply(ctx: DecisionContext) -> None:
    workflow = ctx.state.workflow
    finalizers = (ARTIFACT_FINALIZER,) if _may_collect_artifacts([workflow.spec, workflow.workflow_templates]) else ()
    wanted = ctx.compiled_spec.spec.workflow_metadata or WorkflowMetadata()
    if wanted == WorkflowMetadata() and not finalizers:
        return
    scope = Scope(ctx)
    labels = scope.substitute(wanted.labels)
    annotations = scope.substitute(wanted.annotations)
    scope.own = {f"workflow.labels.{key}": value for key, value in labels.items()}
    scope.own |= {f"workflow.annotations.{key}": value for key, value in annotations.items()}
    for key, source in wanted.labels_from.items():
        labels[key] = expression_text(scope, WORKFLOW, f"labels.{key}", source.expression)
    # Any of these would make the API server refuse the status.
    if sum(len(f"{key}{value}".encode()) for key, value in annotations.items()) > _MAX_ANNOTATION_BYTES:
        raise SpecError(f"workflowMetadata: the annotations are larger than {_MAX_ANNOTATION_BYTES >> 10} KiB")
    if bad := [key for key in [*labels, *map(str.lower, annotations)] if not _KEY.fullmatch(key)]:
        raise SpecError(f"workflowMetadata: {bad[0][:100]!r} is not a valid key")
    if bad := [key for key, value in labels.items() if not _VALUE.fullmatch(value)]:
        raise SpecError(f"workflowMetadata: invalid label value {labels[bad[0]][:100]!r} for label {bad[0]!r}")
    ctx.emit(Rule.WORKFLOW_METADATA, WorkflowLabelled(labels, annotations, finalizers))
    ctx.cache.workflow_variables = fixed_workflow_variables(ctx.state, ctx.compiled_spec.spec)
