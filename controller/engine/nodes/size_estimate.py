"""Counting the nodes that a loop of nested templates is sure to make, before it makes any.

It follows only what starts whatever the pods do: a template's first group, or its tasks with no dependencies.
`parallelism` only delays those. Whatever might not run, or reads a value that may change, counts for nothing.
"""

import contextlib
import re
from collections.abc import Iterator, Sequence

from tiphys.controller.engine.core import size_limits
from tiphys.controller.engine.core.context import Stage, Turn
from tiphys.controller.engine.core.errors import AUTHOR_ERRORS
from tiphys.controller.engine.nodes import arguments
from tiphys.controller.engine.scope.scope import Scope, input_variables, template_scope
from tiphys.controller.engine.scope.variables import Variables
from tiphys.controller.engine.spec.compiled import Routine
from tiphys.controller.engine.spec.loop_items import item_variables, items_of
from tiphys.controller.engine.spec.references import Path
from tiphys.controller.expressions.expr.expression import Expression
from tiphys.controller.expressions.go.values import Value
from tiphys.controller.expressions.when.condition import evaluate_when
from tiphys.controller.model.events.values import Call, Place
from tiphys.controller.model.names import DISPLAY_NAME_ANNOTATION, library_of
from tiphys.controller.model.spec.workflow import Step, Template
from tiphys.controller.model.state.workflow import Node

_RANDOM = re.compile("rand|uuid")
_COST_OF_AN_ITEM = 64  # Against the turn's allowance, which is in bytes of text.
_COST_OF_A_STEP = 8  # Of an expression.
_COST_OF_A_RECURSION = 2000
_DEEPEST_FOLLOWED = 100
_STRIDE = 100  # Counts between two pauses.

_Callers = tuple[str, ...]  # The templates around a step, outermost first.


class _Unsure(Exception):
    """Not an author's error, which a lenient substitution would swallow."""


class _Settled(Scope):
    """Gives only the values that will be the same when the step is planned."""

    reads_item = False

    def _around(self, path: Path) -> Variables:
        name, fixed = ".".join(path), self.turn.memory.workflow_variables
        if name in fixed:
            return fixed
        if path[0] == "item" and "item" in self.own:
            self.reads_item = True
            return self.own
        if name in self.own:
            return self.own
        if self.boundary and path[0] in ("steps", "tasks") and path[1:]:
            return super()._around(path)
        raise _Unsure

    def evaluate(self, expression: Expression, inputs: Variables) -> Value:
        if expression.reads_clock or _RANDOM.search(expression.source):
            raise _Unsure
        return super().evaluate(expression, inputs)

    def _evaluated(self, steps: int) -> None:
        super()._evaluated(steps)
        self.turn.foresight -= steps * _COST_OF_A_STEP

    def _metered(self, text: str) -> str:
        _spend(self.turn, len(text))
        return text


def _spend(turn: Turn, size: int) -> None:
    turn.foresight -= size
    if turn.foresight < 0:
        raise _Unsure


def check(turn: Turn, boundary: Node, steps: Sequence[Step]) -> None:
    """The steps are about to be planned together. It decides nothing, unless they are too many."""
    library, routine = boundary.place.library, turn.program.routine_of(boundary)
    is_loop = any(step.loops and not step.inline and turn.program.may_nest(library, step) for step in steps)
    if turn.state.precedents or routine.template.fail_fast or not (is_loop or (len(steps) > 1 and turn.postpones)):
        return
    callers, around = list[str](), boundary.boundary
    while around:
        callers.insert(0, around.template)
        around = around.boundary
    if turn.foresight < 0 or not (is_loop or boundary.template in callers):
        return
    scope = _Settled(turn, template_scope(turn, boundary).own, boundary)
    counts = _of_group(scope, steps, library, (*callers, boundary.template))
    turn.later(Stage.START, _add_up, counts, len(turn.state.nodes) + len(turn.state.queued))


def _add_up(turn: Turn, counts: Iterator[int], total: int) -> None:
    for index, count in enumerate(counts):
        size_limits.check_nodes(total := total + count)
        if index == _STRIDE:
            turn.later(Stage.START, _add_up, counts, total)
            return


def _of_group(scope: Scope, steps: Sequence[Step], library: str, callers: _Callers) -> Iterator[int]:
    """One step that cannot be resolved keeps the whole group from starting, so all are tried before any counts."""
    count, nested = 0, list[tuple[Call, int]]()
    try:
        for step in steps:
            for call, times in _calls_of(scope, step, library):
                count += times
                if call and (callee := _callee(scope.turn, call)) and callee.steps:
                    nested.append((call, times))
                yield 0
    except (_Unsure, size_limits.TooLarge, *AUTHOR_ERRORS):
        return
    yield count
    for call, times in nested:
        yield from (times * each for each in _of_call(scope.turn, call, callers))


def _calls_of(scope: Scope, step: Step, library: str) -> Iterator[tuple[Call | None, int]]:
    """Each with how often it is made. None is one that is skipped."""
    _spend(scope.turn, _COST_OF_AN_ITEM)
    if not step.loops:
        yield _call_of(scope.plus({}), step, library), 1
        return
    items = items_of(step, scope.plus({}).substitute)
    _spend(scope.turn, sum(_COST_OF_AN_ITEM + len(item.json) for item in items))
    for item in items:
        own = _Settled(scope.turn, scope.own | item_variables(item), scope.boundary)
        call = _call_of(own, step, library)
        if not own.reads_item:
            yield call, len(items)
            return
        yield call, 1


def _call_of(scope: Scope, step: Step, library: str) -> Call | None:
    if (condition := scope.text(step.when)) and not evaluate_when(condition):
        return None
    if any(each.sub_path or not each.source for each in step.arguments.artifacts):
        raise _Unsure
    ref, given = step.template_ref, step.arguments.parameters
    return Call(
        "",
        Place(library=library_of(scope.text(ref.name), ref.cluster_scope) if ref else library),
        scope.text(ref.template if ref else step.template),
        {each.name: scope.argument(each.value) for each in given if each.value is not None},
        {each.name: source for each in given if (source := arguments.source_of(scope, each))},
    )


def _callee(turn: Turn, call: Call) -> Routine | None:
    return turn.program.shelf(call.place.library).get(call.template)


def _of_call(turn: Turn, call: Call, callers: _Callers) -> Iterator[int]:
    """The nodes within it."""
    callee, deepest = _callee(turn, call), min(turn.state.workflow.settings.max_depth, _DEEPEST_FOLLOWED)
    if len(callers) + 2 >= deepest:
        turn.foresight = -1  # Once a call has hit the limit on depth, nothing recurses.
    elif callee and not (call.sourced or _may_not_begin(callee.template)):
        yield from (_of_recursion if call.template in callers else _within)(turn, call, callee, callers)


def _of_recursion(turn: Turn, call: Call, callee: Routine, callers: _Callers) -> Iterator[int]:
    """It counts only once it is seen to end by itself. Calls that are alike are followed once."""
    key = len(callers), call.place.library, call.template, *call.arguments.items()
    if key not in turn.foreseen:
        turn.foresight, total = turn.foresight - _COST_OF_A_RECURSION, 0
        for count in _within(turn, call, callee, callers):
            total += count
            yield 0
        turn.foreseen[key] = total if turn.foresight >= 0 else 0
    yield turn.foreseen[key]


def _within(turn: Turn, call: Call, callee: Routine, callers: _Callers) -> Iterator[int]:
    with contextlib.suppress(_Unsure, size_limits.TooLarge, *AUTHOR_ERRORS):
        inputs = arguments.bound(_Settled(turn), callee.template.inputs.parameters, call.arguments)
        scope = _Settled(turn, input_variables(inputs))
        scope.text(callee.template.annotations.get(DISPLAY_NAME_ANNOTATION, ""))
        for group in _first_groups(callee):
            yield from _of_group(scope, group, call.place.library, (*callers, call.template))


def _may_not_begin(template: Template) -> bool:
    reads = template.inputs.artifacts or any(each.value_from for each in template.inputs.parameters)
    cut_short = template.fail_fast or (template.dag and template.dag.target)
    return bool(reads or cut_short or template.memoize or template.synchronization)


def _first_groups(routine: Routine) -> Sequence[Sequence[Step]]:
    if not routine.template.dag:
        return (routine.template.steps or [])[:1]
    return [[task] for name, task in routine.graph.tasks.items() if not routine.graph.dependencies[name]]
