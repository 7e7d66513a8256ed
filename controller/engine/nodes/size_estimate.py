"""Counting the nodes that a loop of nested templates is sure to make, before it makes any.

It follows only what starts whatever the pods do: a template's first group, or its tasks with no dependencies.
`parallelism` only delays those. Whatever might not run, or reads a value that may change, counts for nothing.
"""

import contextlib
from collections.abc import Iterator, Sequence

from tiphys.controller.engine.core import size_limits
from tiphys.controller.engine.core.context import DecisionContext, Stage
from tiphys.controller.engine.errors import AUTHOR_ERRORS
from tiphys.controller.engine.nodes import arguments
from tiphys.controller.engine.scope.scope import Scope, input_variables, template_scope
from tiphys.controller.engine.scope.variables import Variables
from tiphys.controller.engine.spec.compiled import CompiledTemplate
from tiphys.controller.engine.spec.loop_items import item_variables, items_of
from tiphys.controller.engine.spec.references import Path
from tiphys.controller.expressions.expr.expression import Expression
from tiphys.controller.expressions.go.values import Value
from tiphys.controller.expressions.when.condition import evaluate_when
from tiphys.controller.model.events.values import Call, NodePosition
from tiphys.controller.model.names import DISPLAY_NAME_ANNOTATION, workflow_template_key
from tiphys.controller.model.spec.workflow import Step, Template
from tiphys.controller.model.state.workflow import Node

_COST_OF_AN_ITEM = 64  # Against the context's `estimate_budget`, which is in bytes of text.
_COST_OF_A_STEP = 8  # Of an expression.
_COST_OF_A_RECURSION = 2000
_MAX_DEPTH = 100
_COUNTS_BETWEEN_PAUSES = 100  # Counts between two pauses.

_Callers = tuple[str, ...]  # The templates around a step, outermost first.


class _Unsure(Exception):
    """The count cannot be known yet. It is not an author's error, which a lenient substitution would swallow."""


class _StableScope(Scope):
    """Gives only the values that will be the same when the step is planned."""

    reads_item = False

    @property
    def _is_of_a_step(self) -> bool:
        return True  # Also inside a template that has no node yet.

    def _context(self, path: Path) -> Variables:
        name = ".".join(path)
        fixed = self.ctx.cache.workflow_variables
        if name in fixed:
            return fixed
        if path[0] == "item" and "item" in self.own:
            self.reads_item = True
            return self.own
        if name in self.own:
            return self.own
        if self.boundary and path[0] in ("steps", "tasks") and path[1:]:
            return super()._context(path)
        raise _Unsure

    def evaluate(self, expression: Expression, inputs: Variables) -> Value:
        if expression.reads_clock or expression.is_random:
            raise _Unsure
        return super().evaluate(expression, inputs)

    def _evaluated(self, steps: int) -> None:
        super()._evaluated(steps)
        self.ctx.estimate_budget -= steps * _COST_OF_A_STEP

    def _metered(self, text: str) -> str:
        _spend(self.ctx, len(text))
        return text


def _spend(ctx: DecisionContext, size: int) -> None:
    ctx.estimate_budget -= size
    if ctx.estimate_budget < 0:
        raise _Unsure


def check(ctx: DecisionContext, boundary: Node, steps: Sequence[Step]) -> None:
    """The steps are about to be planned together. It decides nothing, unless they are too many."""
    workflow_template = boundary.position.workflow_template
    may_nest = ctx.compiled_spec.may_nest
    is_loop = any(step.loops and not step.inline and may_nest(workflow_template, step) for step in steps)
    may_be_large = is_loop or (len(steps) > 1 and ctx.should_postpone)
    if ctx.state.prior_nodes or ctx.template_of(boundary).fail_fast or not may_be_large:
        return
    callers = list[str]()
    context = boundary.boundary
    while context:
        callers.insert(0, context.template)
        context = context.boundary
    if ctx.estimate_budget < 0 or not (is_loop or boundary.template in callers):
        return
    scope = _StableScope(ctx, template_scope(ctx, boundary).own, boundary)
    counts = _of_group(scope, steps, workflow_template, (*callers, boundary.template))
    ctx.schedule(Stage.START, _add_up, counts, len(ctx.state.nodes) + len(ctx.state.queued))


def _add_up(ctx: DecisionContext, counts: Iterator[int], total: int) -> None:
    for index, count in enumerate(counts):
        total += count
        size_limits.check_nodes(total)
        if index == _COUNTS_BETWEEN_PAUSES:
            ctx.schedule(Stage.START, _add_up, counts, total)
            return


def _of_group(scope: Scope, steps: Sequence[Step], workflow_template: str, callers: _Callers) -> Iterator[int]:
    """One step that cannot be resolved keeps the whole group from starting, so all are tried before any counts."""
    count = 0
    nested = list[tuple[Call, int]]()
    try:
        for step in steps:
            for call, times in _calls_of(scope, step, workflow_template):
                count += times
                if call and (callee := _callee(scope.ctx, call)) and callee.steps:
                    nested.append((call, times))
                yield 0
    except (_Unsure, size_limits.TooLarge, *AUTHOR_ERRORS):
        return
    yield count
    for call, times in nested:
        yield from (times * each for each in _of_call(scope.ctx, call, callers))


def _calls_of(scope: Scope, step: Step, workflow_template: str) -> Iterator[tuple[Call | None, int]]:
    """Each with how often it is made. None is one that is skipped."""
    _spend(scope.ctx, _COST_OF_AN_ITEM)
    if not step.loops:
        yield _call_of(scope.plus({}), step, workflow_template), 1
        return
    items = items_of(step, scope.plus({}).substitute)
    _spend(scope.ctx, sum(_COST_OF_AN_ITEM + len(item.json) for item in items))
    for item in items:
        own = _StableScope(scope.ctx, scope.own | item_variables(item), scope.boundary)
        call = _call_of(own, step, workflow_template)
        if not own.reads_item:
            yield call, len(items)
            return
        yield call, 1


def _call_of(scope: Scope, step: Step, workflow_template: str) -> Call | None:
    if (condition := scope.text(step.when)) and not evaluate_when(condition):
        return None
    if any(each.sub_path or not each.source for each in step.arguments.artifacts):
        raise _Unsure
    ref, given = step.template_ref, step.arguments.parameters
    if ref:
        workflow_template = workflow_template_key(scope.text(ref.name), ref.cluster_scope)
    return Call(
        "",
        NodePosition(workflow_template=workflow_template),
        scope.text(ref.template if ref else step.template),
        {each.name: scope.argument(each.value) for each in given if each.value is not None},
        {each.name: source for each in given if (source := arguments.source_of(scope, each))},
    )


def _callee(ctx: DecisionContext, call: Call) -> CompiledTemplate | None:
    return ctx.compiled_spec.templates_in(call.position.workflow_template).get(call.template)


def _of_call(ctx: DecisionContext, call: Call, callers: _Callers) -> Iterator[int]:
    """The nodes within it."""
    callee = _callee(ctx, call)
    deepest = min(ctx.state.workflow.settings.max_depth, _MAX_DEPTH)
    if len(callers) + 2 >= deepest:
        ctx.estimate_budget = -1  # Once a call has hit the limit on depth, nothing recurses.
    elif callee and not (call.sourced or _may_not_begin(callee.template)):
        count = _of_recursion if call.template in callers else _within
        yield from count(ctx, call, callee, callers)


def _of_recursion(ctx: DecisionContext, call: Call, callee: CompiledTemplate, callers: _Callers) -> Iterator[int]:
    """It counts only once it is seen to end by itself. Calls that are alike are followed once."""
    key = len(callers), call.position.workflow_template, call.template, *call.arguments.items()
    if key not in ctx.estimated_nodes:
        ctx.estimate_budget -= _COST_OF_A_RECURSION
        total = 0
        for count in _within(ctx, call, callee, callers):
            total += count
            yield 0
        ctx.estimated_nodes[key] = total if ctx.estimate_budget >= 0 else 0
    yield ctx.estimated_nodes[key]


def _within(ctx: DecisionContext, call: Call, callee: CompiledTemplate, callers: _Callers) -> Iterator[int]:
    with contextlib.suppress(_Unsure, size_limits.TooLarge, *AUTHOR_ERRORS):
        inputs = arguments.bind_inputs(_StableScope(ctx), callee.template.inputs.parameters, call.arguments)
        scope = _StableScope(ctx, input_variables(inputs))
        scope.text(callee.template.annotations.get(DISPLAY_NAME_ANNOTATION, ""))
        for group in _first_groups(callee):
            yield from _of_group(scope, group, call.position.workflow_template, (*callers, call.template))


def _may_not_begin(template: Template) -> bool:
    reads = template.inputs.artifacts or any(each.value_from for each in template.inputs.parameters)
    cut_short = template.fail_fast or (template.dag and template.dag.target)
    return bool(reads or cut_short or template.memoize or template.synchronization)


def _first_groups(compiled_template: CompiledTemplate) -> Sequence[Sequence[Step]]:
    if not compiled_template.template.dag:
        return (compiled_template.template.steps or [])[:1]
    graph = compiled_template.graph
    return [[task] for name, task in graph.tasks.items() if not graph.dependencies[name]]
