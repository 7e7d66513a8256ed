"""The builtins for numbers."""

import math
from collections.abc import Callable
from typing import Any

from tiphys.controller.expressions.cel.equality import is_number
from tiphys.controller.expressions.cel.functions import Library
from tiphys.controller.expressions.errors import Failure
from tiphys.controller.expressions.expr.library.collections import flatten
from tiphys.controller.expressions.go.values import kind_of, wrap_int64

FUNCTIONS = Library()


@FUNCTIONS.define("abs")
def _abs(number: int | float) -> int | float:
    return wrap_int64(abs(number)) if isinstance(number, int) else abs(number)


def _to_whole(rounded: Callable[[float], int], number: float) -> float:
    return math.copysign(rounded(number), number) if math.isfinite(number) else number


@FUNCTIONS.define("ceil")
def ceil(number: int | float) -> float:
    return _to_whole(math.ceil, number)


@FUNCTIONS.define("floor")
def floor(number: int | float) -> float:
    return _to_whole(math.floor, number)


@FUNCTIONS.define("round")
def _round(number: int | float) -> float:
    """Halves go away from zero, not to the even neighbour."""
    return _to_whole(lambda value: int(abs(value)) + (abs(value) % 1 >= 0.5), number)


def _numbers(*values: Any) -> list[Any]:
    numbers = flatten(list(values))
    for number in numbers:
        if not is_number(number):
            raise Failure(f"expected numbers, got {kind_of(number)}")
    return numbers


FUNCTIONS.add("max", lambda first, *others: max(_numbers(first, *others), default=None))
FUNCTIONS.add("min", lambda first, *others: min(_numbers(first, *others), default=None))


@FUNCTIONS.define("mean")
def _mean(first: Any, *others: Any) -> float:
    numbers = _numbers(first, *others)
    total = 0.0
    for number in numbers:  # sum() compensates for rounding from Python 3.12 on, and Go does not
        total += number
    return total / max(len(numbers), 1)


@FUNCTIONS.define("median")
def _median(first: Any, *others: Any) -> float:
    numbers = sorted(map(float, _numbers(first, *others))) or [0.0]
    middle = len(numbers) // 2
    return numbers[middle] if len(numbers) % 2 else (numbers[middle - 1] + numbers[middle]) / 2


def _bitwise(combine: Callable[[int, int], int]) -> Callable[[int, int], int]:
    def apply(left: int, right: int) -> int:
        return wrap_int64(combine(left, right))

    return apply


@FUNCTIONS.define("bitnot")
def _bitnot(number: int) -> int:
    return ~number


FUNCTIONS.add("bitand", _bitwise(lambda left, right: left & right))
FUNCTIONS.add("bitor", _bitwise(lambda left, right: left | right))
FUNCTIONS.add("bitxor", _bitwise(lambda left, right: left ^ right))
FUNCTIONS.add("bitnand", _bitwise(lambda left, right: left & ~right))
FUNCTIONS.add("bitshl", _bitwise(lambda number, places: number << min(places, 64)))
FUNCTIONS.add("bitshr", _bitwise(lambda number, places: number >> places))
FUNCTIONS.add("bitushr", _bitwise(lambda number, places: number % (1 << 64) >> places))
