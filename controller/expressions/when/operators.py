"""govaluate's operators, as functions. Every number is a float."""

import math
import operator
from collections.abc import Callable
from typing import Any

from tiphys.controller.expressions.cel.equality import is_in
from tiphys.controller.expressions.cel.functions import Function
from tiphys.controller.expressions.errors import Failure
from tiphys.controller.expressions.expr import operators
from tiphys.controller.expressions.go import regexes
from tiphys.controller.expressions.go.values import go_string, truncate_to_int64


def _add(left: Any, right: Any) -> Any:
    if isinstance(left, str) or isinstance(right, str):
        return go_string(left) + go_string(right)
    if not (isinstance(left, float) and isinstance(right, float)):
        raise Failure("expected two numbers or a string")
    return left + right


def _ordering(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    def ordered(left: float | str, right: float | str) -> bool:
        if type(left) is not type(right):
            raise Failure("cannot compare a number with a string")
        return compare(left, right)

    return ordered


def _arithmetic(combine: Callable[[float, float], float]) -> Callable[[float, float], float]:
    def apply(left: float, right: float) -> float:
        return float(combine(left, right))

    return apply


def _bitwise(combine: Callable[[int, int], int]) -> Callable[[float, float], float]:
    return _arithmetic(lambda left, right: combine(truncate_to_int64(left), truncate_to_int64(right)))


def _shift(move: Callable[[int, int], int]) -> Callable[[float, float], float]:
    return _arithmetic(lambda number, places: move(_unsigned(number), min(_unsigned(places), 64)) % (1 << 64))


def _unsigned(number: float) -> int:
    return int(number) if 0 <= number < 2.0**64 else truncate_to_int64(number) % (1 << 64)


def _remainder(left: float, right: float) -> float:
    return math.nan if right == 0 or math.isinf(left) else math.fmod(left, right)


def _does_not_match(text: str, pattern: str) -> bool:
    return not regexes.matches(text, pattern)


def _is_in(needle: Any, items: Any) -> bool:
    if not isinstance(items, list):
        raise Failure("expected two or more values in parentheses")
    return is_in(needle, items)


def _list(first: Any, *others: Any) -> list[Any]:
    """The comma appends, so a list in first place is extended and not nested."""
    return [*first, *others] if isinstance(first, list) else [first, *others]


def _negate(number: float) -> float:
    return -number


def _invert(value: bool) -> bool:
    return not value


def _complement(number: float) -> float:
    return float(~truncate_to_int64(number))


INFIX = {
    str(function.symbol): function
    for function in (
        operators.INFIX["=="],
        operators.INFIX["!="],
        Function("less", _ordering(operator.lt), "<"),
        Function("greater", _ordering(operator.gt), ">"),
        Function("at_most", _ordering(operator.le), "<="),
        Function("at_least", _ordering(operator.ge), ">="),
        Function("matches", regexes.matches, "=~"),
        Function("does_not_match", _does_not_match, "!~"),
        Function("is_in", _is_in, "in"),
        Function("add", _add, "+"),
        Function("subtract", _arithmetic(operator.sub), "-"),
        Function("multiply", _arithmetic(operator.mul), "*"),
        Function("divide", _arithmetic(operators.divide), "/"),
        Function("remainder", _remainder, "%"),
        Function("power", _arithmetic(operators.power), "**"),
        Function("bit_and", _bitwise(operator.and_), "&"),
        Function("bit_or", _bitwise(operator.or_), "|"),
        Function("bit_xor", _bitwise(operator.xor), "^"),
        Function("shift_left", _shift(operator.lshift), "<<"),
        Function("shift_right", _shift(operator.rshift), ">>"),
    )
}
PREFIX = {
    "-": Function("negate", _negate, "-"),
    "!": Function("invert", _invert, "!"),
    "~": Function("complement", _complement, "~"),
}
LIST = Function("list", _list)
BOOLEAN = operators.BOOLEAN
