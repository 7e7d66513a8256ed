"""The metrics that a workflow or a template declares. One that cannot be worked out changes no outcome."""

import math

from tiphys.controller.engine.core.context import DecisionContext
from tiphys.controller.engine.errors import AUTHOR_ERRORS, SpecError
from tiphys.controller.engine.scope.scope import Scope, input_variables, template_scope
from tiphys.controller.engine.scope.variables import Variables
from tiphys.controller.expressions.when.condition import evaluate_when
from tiphys.controller.model.events.metrics import MetricEmitted, MetricRefused
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.phases import NodeType, Phase
from tiphys.controller.model.spec.metrics import Metric, Metrics
from tiphys.controller.model.state.workflow import Node
from tiphys.controller.model.times import SECOND

_WITHOUT_TEMPLATE = frozenset({NodeType.STEP_GROUP, NodeType.TASK_GROUP, NodeType.SKIPPED, NodeType.CONTAINER})
_BEFORE_ANY_NODE: Variables = {"duration": "0", "status": Phase.PENDING}


def emit_for_workflow(ctx: DecisionContext, phase: Phase | None = None) -> None:
    """At its start, or with a `phase`, just before its end."""
    if declared := ctx.compiled_spec.spec.metrics:
        root = ctx.state.root
        own = _variables(ctx, root) | input_variables(root.inputs) if root else _BEFORE_ANY_NODE
        _emit_all(Scope(ctx, own | ({"workflow.status": phase} if phase else {})), WORKFLOW, declared, bool(phase))


def emit_for_node(ctx: DecisionContext, node: Node) -> None:
    """At its start and at its end. A Retry node's end stands for its last attempt's."""
    if not ctx.compiled_spec.declares_metrics or node.type in _WITHOUT_TEMPLATE or node.is_attempt or node.is_kept:
        return
    if declared := ctx.template_of(node).metrics:
        _emit_all(template_scope(ctx, node).plus(_variables(ctx, node)), node.name, declared, node.finished)


def emit_for_retried(ctx: DecisionContext, attempt: Node) -> None:
    """For an attempt that another follows. Real-time gauges go on counting for the Retry node."""
    if ctx.compiled_spec.declares_metrics and not attempt.is_kept and (declared := ctx.template_of(attempt).metrics):
        ended = Metrics([each for each in declared.prometheus if not (each.gauge and each.gauge.realtime)])
        _emit_all(template_scope(ctx, attempt).plus(_variables(ctx, attempt)), attempt.name, ended, at_end=True)


def _variables(ctx: DecisionContext, node: Node) -> Variables:
    outputs = node.outputs
    usage = {"cpu": 0, "memory": 0} | (node.usage or {})
    found = {
        "duration": f"{((node.finished_at or ctx.now) - node.started) / SECOND:f}",
        "status": node.phase,
        "retries": str(len(node.members) - 1) if node.type is NodeType.RETRY and node.members else "0",
        "exitCode": outputs.exit_code if outputs else None,
        "outputs.result": outputs.result if outputs else None,
        **{f"outputs.parameters.{each.name}": each.value or "" for each in (outputs.parameters if outputs else ())},
        **{f"resourcesDuration.{name}": str(seconds) for name, seconds in usage.items()},
    }
    return {name: value for name, value in found.items() if value is not None}


def _emit_all(scope: Scope, node: str, declared: Metrics, at_end: bool) -> None:
    for metric in declared.prometheus:
        if at_end or (metric.gauge and metric.gauge.realtime):
            try:
                if not metric.when or evaluate_when(_resolved(scope, metric.when)):
                    scope.ctx.emit(Rule.METRICS_EMIT, _emitted(scope, node, metric, at_end))
            except AUTHOR_ERRORS as error:
                scope.ctx.emit(Rule.METRICS_INVALID, MetricRefused(node, f"metric '{metric.name}': {error}"))


def _emitted(scope: Scope, node: str, metric: Metric, at_end: bool) -> MetricEmitted:
    if not (kind := next((kind for kind in ("gauge", "counter", "histogram") if getattr(metric, kind)), None)):
        raise SpecError("it needs a gauge, a counter or a histogram")
    body = getattr(metric, kind)
    labels = {_resolved(scope, label.key): _resolved(scope, label.value) for label in metric.labels}
    emitted = MetricEmitted(node, _resolved(scope, metric.name), _resolved(scope, metric.help), kind, labels)
    if at_end:
        emitted.value = _number(_resolved(scope, body.value))
    else:
        state = scope.ctx.state
        emitted.since = state.started if node == WORKFLOW or "workflow." in body.value else state.nodes[node].started
    if metric.gauge and metric.gauge.operation in ("Add", "Sub") and not metric.gauge.realtime:
        emitted.operation = metric.gauge.operation
    elif kind == "histogram":
        emitted.buckets = tuple(sorted({_number(bucket) for bucket in body.buckets}))
    elif kind == "counter" and emitted.value < 0:
        raise SpecError("a counter cannot go down")
    return emitted


def _resolved(scope: Scope, text: str) -> str:
    if "{{" in (resolved := scope.text(text)):
        raise SpecError(f"failed to resolve {resolved[:100]}")
    return resolved


def _number(text: str) -> float:
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise SpecError(f"{text[:100]!r} is not a number")
