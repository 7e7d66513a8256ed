"""Showing a condition clause by clause, each with its truth and the values that it read.

The log holds a condition's result and the values that it read. Each clause is evaluated again on those values, and
its truth is shown only if the clauses together give the logged result.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tiphys.controller.audit.explain.run_index import RunIndex
from tiphys.controller.audit.explain.spec_lookup import compiled_template_of
from tiphys.controller.engine.causes import undefined
from tiphys.controller.engine.scope.conditions import LEFT_EXPRESSION
from tiphys.controller.expressions.clauses import ClauseTree, split_clauses
from tiphys.controller.expressions.errors import ExpressionError, explained
from tiphys.controller.expressions.expr.expression import parse_expr
from tiphys.controller.expressions.limits import metered
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.expressions.when.condition import evaluate_when
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.resources import ClauseResult
from tiphys.controller.model.times import SECOND
from tiphys.controller.model.wording import clipped, format_value, joined

MAX_CLAUSES = 12
MAX_EVALUATED = 100
MAX_VALUES = 6

Truths = dict[str, bool | None]  # By clause. None is unknown.
Test = Callable[[str], bool | None]

_TRUTH = {True: "true ", False: "false", None: "?    "}
_SUBSCRIPT = re.compile(r"""\??\.?\[\s*["']([^"']*)["']\s*\]""")
_NAME = re.compile(r"[\w.-]+")


def details_of(index: RunIndex, entry: e.Entry) -> tuple[str, ...]:
    event = entry.event
    assert isinstance(event, e.ConditionEvaluated)
    return (*_clause_lines(index, entry, event), *(f"{name} is undefined" for name in _undefined(index, event)))


def _undefined(index: RunIndex, event: e.ConditionEvaluated) -> list[str]:
    """Such a variable makes most comparisons false, with no error."""
    if index.is_redacted or event.subject in ("depends", LEFT_EXPRESSION):
        return []
    if event.subject == "when":
        return undefined.left_in(event.resolved)[:MAX_VALUES]
    return undefined.undefined_in_expression(event.resolved or event.source, event.inputs)[:MAX_VALUES]


def _clause_lines(index: RunIndex, entry: e.Entry, event: e.ConditionEvaluated) -> tuple[str, ...]:
    if not isinstance(event.result, bool):
        return tuple(filter(None, [_one_line(event.source), _values(event.inputs)]))
    text = event.resolved or event.source
    whole = split_clauses(text, words=event.subject not in ("when", "depends"))
    truths = truths_of(index, entry, whole)
    heading = [_one_line(event.source)] if whole.operator or text != event.source else []
    if event.subject == "when":  # Its values were pasted in, so no clause names them.
        return (*heading, *filter(None, [_values(event.inputs)]), *_lines(truths, {}, event.result))
    return (*heading, *_lines(truths, event.inputs, event.result))


def truths_of(index: RunIndex, entry: e.Entry, whole: ClauseTree) -> Truths:
    event = entry.event
    assert isinstance(event, e.ConditionEvaluated)
    if not whole.operator:
        return {whole.text: event.result}
    if event.subject == "depends":
        return _evaluate_clauses(whole, lambda term: _term_holds(index, event, term), event.result, limit=None)
    if index.is_redacted:  # Its values are not the ones that were read.
        return dict.fromkeys(whole.clauses())
    test = evaluate_when if event.subject == "when" else _expression_test(index, entry, event.inputs)
    return _evaluate_clauses(whole, test, event.result)


def _evaluate_clauses(whole: ClauseTree, test: Test, result: bool, limit: int | None = MAX_EVALUATED) -> Truths:
    """Evaluates the clauses. If together they contradict the logged `result`, all are unknown."""
    unknown: Truths = dict.fromkeys(whole.clauses())
    found = unknown | {clause: _try_clause(test, clause) for clause in list(unknown)[:limit]}
    return found if whole.truth(found.get) in (result, None) else unknown


def _expression_test(index: RunIndex, entry: e.Entry, inputs: dict[str, Any]) -> Test:
    seed = f"{index.state.workflow.uid}/{entry.seq}"
    return lambda clause: parse_expr(clause).test(inputs, now=entry.time / SECOND, seed=seed)


def _try_clause(test: Test, clause: str) -> bool | None:
    """A clause that an earlier one guards may fail alone, and the value of a `{{...}}` variable is not in the log."""
    try:
        return None if OPEN in clause else test(clause)
    except ExpressionError:
        return None


def _term_holds(index: RunIndex, event: e.ConditionEvaluated, term: str) -> bool | None:
    name = term.strip("!() \n")
    task, _, result = name.partition(".")
    if task not in event.inputs:
        return None
    phase = Phase(event.inputs[task])
    if not result:
        is_daemon = phase is Phase.RUNNING  # No other task is judged before it ends.
        succeeded = phase in (Phase.SUCCEEDED, Phase.SKIPPED)
        holds = is_daemon or succeeded or _continues_on(index, dependency(event, task), phase)
    else:
        holds = event.inputs.get(name, phase == result.replace("Errored", "Error"))
    is_negated = term.count("!") % 2 == 1
    return bool(holds) != is_negated


def _continues_on(index: RunIndex, name: str, phase: Phase) -> bool:
    node = index.state.nodes[name]
    compiled_template = compiled_template_of(index, node.boundary)
    return compiled_template is not None and compiled_template.steps[node.position.step].continues_on(phase)


def dependency(event: e.ConditionEvaluated, term: str) -> str:
    """The node that a term of a `depends` is about."""
    return f"{event.node.rpartition('.')[0]}.{term.strip('!() ').partition('.')[0]}"


def _lines(truths: Truths, inputs: Mapping[str, Any], result: bool) -> list[str]:
    """Of many clauses, those that agree with the result, since they decided it."""
    kept = set(sorted(truths, key=lambda clause: truths[clause] is not result)[:MAX_CLAUSES])
    lines = [
        _line(truth, clause, _values(_read_by(clause, inputs))) for clause, truth in truths.items() if clause in kept
    ]
    return [*lines, f"… and {len(truths) - len(kept)} more clauses"] if len(truths) > len(kept) else lines


def _read_by(clause: str, inputs: Mapping[str, Any]) -> dict[str, Any]:
    names = _NAME.findall(_SUBSCRIPT.sub(r".\1", clause).replace("?.", "."))
    return {key: value for key, value in inputs.items() if any(_overlap(key, name) for name in names)}


def _overlap(key: str, name: str) -> bool:
    return f"{key}.".startswith(f"{name}.") or name.startswith(f"{key}.")


def resource_details(index: RunIndex, clauses: Sequence[ClauseResult]) -> tuple[str, ...]:
    return tuple(line for clause in clauses for line in _resource_lines(index, clause))


def _resource_lines(index: RunIndex, clause: ClauseResult) -> list[str]:
    """A selector is logged clause by clause already. A CEL condition is logged whole."""
    whole = split_clauses(clause.text)
    line = f"{clause.condition}: {clause.text}"
    if not whole.operator or index.is_redacted:
        return [_line(clause.holds, line, _values(clause.values) or "the field is absent")]
    truths = _evaluate_clauses(whole, lambda text: _cel_holds(text, clause.values), clause.holds)
    return [_line(clause.holds, line, ""), *(f"  {each}" for each in _lines(truths, clause.values, clause.holds))]


def _cel_holds(source: str, fields: Mapping[str, Any]) -> bool:
    from tiphys.controller.expressions.resource.cel_condition import CelCondition  # Slow to import.

    with explained("condition", source), metered():
        condition = CelCondition(source)
        return condition.holds({name: value for name, value in fields.items() if name in condition.paths})


def _line(truth: bool | None, clause: str, values: str) -> str:
    return joined("  ", _TRUTH[truth], _one_line(clause), values and f"({values.removeprefix('with ')})")


def _values(inputs: Mapping[str, Any]) -> str:
    values = [f"{name} = {format_value(value)}" for name, value in list(inputs.items())[:MAX_VALUES]]
    rest = len(inputs) - len(values)
    return joined(" ", "with" if values else "", ", ".join(values), f"and {rest} more" if rest else "")


def _one_line(text: str) -> str:
    return clipped(re.sub(r"\s*\n\s*", " ", text.strip()))
