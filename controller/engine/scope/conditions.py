"""Evaluating a condition and logging it, with what it read and what came of it."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tiphys.controller.engine.core.context import DecisionContext
from tiphys.controller.engine.errors import AUTHOR_ERRORS, SpecError
from tiphys.controller.engine.scope.scope import Scope
from tiphys.controller.expressions.expr.expression import parse_expr
from tiphys.controller.expressions.go.values import Value, to_text
from tiphys.controller.expressions.when.condition import evaluate_when
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.workflow import ConditionEvaluated

LEFT_EXPRESSION = "{{=...}}"  # The subject under which one that stays as it is written is logged.
_MAX_LOGGED_FAILURES = 10  # For one node, whose inputs may be data with any number of them.


@contextmanager
def logged(ctx: DecisionContext, node: str, subject: str, source: str) -> Iterator[ConditionEvaluated]:
    """The block fills in the record, which is logged even if the block fails."""
    record = ConditionEvaluated(node, subject, source)
    try:
        yield record
    except AUTHOR_ERRORS as error:
        record.error = str(error)
        ctx.emit_cause(Rule.CONDITION_ERROR, record)
        raise
    ctx.emit_cause(Rule.CONDITION, record)


def when_holds(scope: Scope, node: str, source: str) -> tuple[bool, str]:
    """Whether `when` holds, and its text after substitution."""
    with logged(scope.ctx, node, "when", source) as record:
        fresh = scope.plus({})
        record.inputs = fresh.read
        record.resolved = fresh.text(source)
        record.result = holds = not record.resolved or evaluate_when(record.resolved)
    return holds, record.resolved


def expression_holds(scope: Scope, node: str, subject: str, source: str) -> bool:
    with logged(scope.ctx, node, subject, source) as record:
        result = _evaluated(scope, record)
        if not isinstance(result, bool):
            raise SpecError(f"expression {source!r} gave {to_text(result)[:100]!r}, not true or false")
        record.result = result
    return result


def expression_text(
    scope: Scope, node: str, subject: str, source: str, as_text: Callable[[Value], str] = to_text
) -> str:
    with logged(scope.ctx, node, subject, source) as record:
        result = _evaluated(scope, record)
        if result is None:
            raise SpecError(f"failed to evaluate expression {source!r}: the result is nil")
        record.result = text = as_text(result)
    return text


def log_failed_expressions(scope: Scope, node: str) -> None:
    """Of those that the scope left as they are written, since nothing else would say why."""
    for source, error in itertools.islice(scope.failed.items(), _MAX_LOGGED_FAILURES):
        scope.ctx.emit(Rule.EXPRESSION_LEFT, ConditionEvaluated(node, LEFT_EXPRESSION, source, error=error))


def _evaluated(scope: Scope, record: ConditionEvaluated) -> Value:
    text = scope.text(record.source)
    record.resolved = "" if text == record.source else text
    expression = parse_expr(text)
    record.inputs = scope.for_expression_field().under(expression.paths)
    return scope.evaluate(expression, record.inputs)
