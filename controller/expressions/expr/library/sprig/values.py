"""Sprig's defaults, type tests and JSON."""

from collections.abc import Callable
from typing import Any, TypeVar

from tiphys.controller.expressions.cel.equality import equal
from tiphys.controller.expressions.cel.functions import Library
from tiphys.controller.expressions.errors import Failure
from tiphys.controller.expressions.expr.library.conversions import from_json
from tiphys.controller.expressions.go.printf import go_type
from tiphys.controller.expressions.go.values import go_string, kind_of, marshal
from tiphys.controller.expressions.limits import LimitExceeded, spend

FUNCTIONS = Library("sprig.", nil_is_zero=True)
Result = TypeVar("Result")

_REFLECT_KINDS = {"nil": "invalid", "float": "float64", "array": "slice", "time.Time": "struct"}


def or_else(fallback: Result, function: Callable[..., Result], *arguments: Any) -> Result:
    """Most of Sprig answers bad input with a zero value and no error."""
    try:
        return function(*arguments)
    except LimitExceeded:
        raise
    except (Failure, ValueError):
        spend(15)
        return fallback


def same(left: Any, right: Any) -> bool:
    """Sprig's equality, under which 1 is not 1.0."""
    return type(left) is type(right) and equal(left, right)


@FUNCTIONS.define("ternary", flat_cost=True)
def _ternary(if_true: Any, if_false: Any, condition: bool) -> Any:
    return if_true if condition else if_false


@FUNCTIONS.define("fail")
def _fail(message: str) -> None:
    raise Failure(message)


@FUNCTIONS.define("fromJson")
def _from_json(text: str) -> Any:
    return or_else(None, from_json, text)


@FUNCTIONS.define("kindOf", flat_cost=True)
def _kind_of(value: Any) -> str:
    return _REFLECT_KINDS.get(kind_of(value), kind_of(value))


FUNCTIONS.add("default", lambda fallback, *given: given[0] if given and given[0] else fallback, flat_cost=True)
FUNCTIONS.add("empty", lambda value: not value, flat_cost=True)
FUNCTIONS.add("coalesce", lambda *values: next(filter(None, values), None), flat_cost=True)
FUNCTIONS.add("all", lambda *values: all(values), flat_cost=True)
FUNCTIONS.add("any", lambda *values: any(values), flat_cost=True)
FUNCTIONS.add("deepEqual", same, flat_cost=True)
FUNCTIONS.add("deepCopy mustDeepCopy", lambda value: value, flat_cost=True)  # nothing here changes a value in place
FUNCTIONS.add("kindIs", lambda kind, value: kind == _kind_of(value), flat_cost=True)
FUNCTIONS.add("typeOf", go_type, flat_cost=True)
FUNCTIONS.add("typeIs", lambda name, value: name == go_type(value), flat_cost=True)
FUNCTIONS.add("toString", lambda value: go_string(value))
FUNCTIONS.add("toJson mustToJson", lambda value: marshal(value))
FUNCTIONS.add("toPrettyJson mustToPrettyJson", lambda value: marshal(value, "  "))
FUNCTIONS.add("toRawJson mustToRawJson", lambda value: marshal(value, escape_html=False))
FUNCTIONS.add("mustFromJson", from_json)
