"""A CronWorkflow's `when` and `stopStrategy`, each with a record of what it read."""

from typing import Any

from tiphys.controller.engine.errors import AUTHOR_ERRORS, SpecError
from tiphys.controller.expressions.expr.expression import parse_expr
from tiphys.controller.expressions.go.times import Time
from tiphys.controller.expressions.go.values import Value, to_json, to_text
from tiphys.controller.expressions.tags import replace_tags
from tiphys.controller.expressions.when.condition import evaluate_when
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.events.workflow import ConditionEvaluated
from tiphys.controller.model.state.cron import CronState
from tiphys.controller.model.times import SECOND

MAX_TAGS = 100
_ROOT = "cronworkflow"


class _StringMap(dict[str, str]):
    """As in Go, a key that is not there reads as empty text."""

    def get(self, key: str, default: Any = "", /) -> Any:
        return super().get(key, default)


def evaluate_cron_when(state: CronState, source: str) -> ConditionEvaluated:
    record = ConditionEvaluated(WORKFLOW, "when", source)
    tags = iter(range(MAX_TAGS))

    def resolve(tag: str) -> str:
        if next(tags, None) is None:
            raise SpecError(f"it may have at most {MAX_TAGS} tags")
        if tag.startswith("="):
            value = _evaluated(state, tag[1:], record, dict)
        else:
            value = _variable(_variables(state, dict), tag, record)
        if value is None:
            raise SpecError(f"failed to resolve {{{{{tag}}}}}")
        return to_text(value)

    try:
        record.resolved = replace_tags(source, resolve)
        record.result = evaluate_when(record.resolved)
    except AUTHOR_ERRORS as error:
        record.error = str(error)
    return record


def evaluate_stop_strategy(state: CronState, source: str) -> ConditionEvaluated:
    record = ConditionEvaluated(WORKFLOW, "stopStrategy", source)
    try:
        if not isinstance(result := _evaluated(state, source, record, _StringMap), bool):
            raise SpecError(f"expression {source!r} gave {to_text(result)[:100]!r}, not true or false")
        record.result = result
    except AUTHOR_ERRORS as error:
        record.error = str(error)
    return record


def _variables(state: CronState, map_type: type[dict[str, str]]) -> dict[str, Any]:
    counters = state.snapshot.counters
    labels, annotations = state.definition.labels, state.definition.annotations
    last_scheduled = None if counters.last_scheduled is None else Time.at(counters.last_scheduled / SECOND)
    return {
        f"{_ROOT}.name": state.name,
        f"{_ROOT}.namespace": state.namespace,
        f"{_ROOT}.labels": map_type(labels, json=to_json(dict(labels))),
        f"{_ROOT}.annotations": map_type(annotations, json=to_json(dict(annotations))),
        f"{_ROOT}.succeeded": counters.succeeded,
        f"{_ROOT}.failed": counters.failed,
        f"{_ROOT}.lastScheduledTime": last_scheduled,
    }


def _evaluated(state: CronState, source: str, record: ConditionEvaluated, map_type: type[dict[str, str]]) -> Value:
    expression = parse_expr(source)
    variables = _variables(state, map_type)
    for path in expression.paths:
        _variable(variables, ".".join(map(str, path)), record)
    return expression.evaluate(variables, now=state.time / SECOND, seed=f"{state.uid}/{state.time}")


def _variable(variables: dict[str, Any], name: str, record: ConditionEvaluated) -> Value:
    """The value of a variable, which is noted in the record. A label's key may itself hold dots."""
    parts = name.split(".", 2)
    if (variable := ".".join(parts[:2])) not in variables:
        return None
    found = variables[variable]
    if parts[2:]:
        found = found.get(parts[2]) if isinstance(found, dict) else None
    value: Value = found.exported() if isinstance(found, Time) else found
    record.inputs[name] = value
    return value
