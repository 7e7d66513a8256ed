"""Sprig's arithmetic, which casts whatever it is given and takes what it cannot read as 0."""

import math
import re
from collections.abc import Callable
from fractions import Fraction
from functools import reduce
from typing import Any

from tiphys.controller.expressions.cel.functions import Library
from tiphys.controller.expressions.errors import Failure
from tiphys.controller.expressions.expr import operators
from tiphys.controller.expressions.expr.library import numbers
from tiphys.controller.expressions.expr.library.conversions import to_float, to_int
from tiphys.controller.expressions.expr.library.sprig.values import or_else
from tiphys.controller.expressions.go.times import NamedNumber
from tiphys.controller.expressions.go.values import wrap_int64
from tiphys.controller.expressions.limits import check_items, running, spend

FUNCTIONS = Library("sprig.", nil_is_zero=True)

_GO_INTEGER = re.compile(r"([-+]?)(?:(0[0-7_]{1,90})|(0[xob]\w{1,90}|[1-9][0-9_]{0,90}))(?:\.[0-9]*)?", re.I | re.A)
_DIVISION_PLACES = 10**16


@FUNCTIONS.define("int int64")
def cast_int(value: Any) -> int:
    """A leading zero means octal, so "010" is 8 and "09" is 0."""
    if isinstance(value, str):
        spend(2)
        found = _GO_INTEGER.fullmatch(value)
        if not found:
            return 0
        sign, octal, other = found.groups()
        number = or_else(0, int, sign + (octal or other), 8 if octal else 0)
        return number if number == wrap_int64(number) else 0
    return int(to_int(value)) if isinstance(value, int | float | NamedNumber) else 0


@FUNCTIONS.define("float64")
def _cast_float(value: Any) -> float:
    return or_else(0.0, to_float, value) if isinstance(value, str | int | float) else 0.0


@FUNCTIONS.define("atoi")
def _atoi(text: str) -> int:
    return or_else(0, to_int, text)


@FUNCTIONS.define("div")
def _divide(dividend: Any, divisor: Any) -> int:
    left, right = cast_int(dividend), cast_int(divisor)
    return wrap_int64((left - operators.remainder(left, right)) // right)


def _multiply(first: Any, *others: Any) -> int:
    return reduce(lambda product, factor: wrap_int64(product * cast_int(factor)), others, cast_int(first))


FUNCTIONS.add("add", lambda *terms: wrap_int64(sum(map(cast_int, terms))))
FUNCTIONS.add("add1", lambda number: wrap_int64(cast_int(number) + 1))
FUNCTIONS.add("sub", lambda left, right: wrap_int64(cast_int(left) - cast_int(right)))
FUNCTIONS.add("mul", _multiply)
FUNCTIONS.add("mod", lambda left, right: operators.remainder(cast_int(left), cast_int(right)))
FUNCTIONS.add("max biggest", lambda first, *others: max(map(cast_int, (first, *others))))
FUNCTIONS.add("min", lambda first, *others: min(map(cast_int, (first, *others))))
FUNCTIONS.add("maxf", lambda first, *others: max(map(_cast_float, (first, *others))))
FUNCTIONS.add("minf", lambda first, *others: min(map(_cast_float, (first, *others))))
FUNCTIONS.add("floor", lambda number: numbers.floor(_cast_float(number)))
FUNCTIONS.add("ceil", lambda number: numbers.ceil(_cast_float(number)))


def _in_decimal(combine: Callable[[Fraction, Fraction], Fraction], *values: Any) -> float:
    """Sprig computes on the decimal digits, so 0.1 + 0.2 is 0.3."""
    spend(len(values) * (10 + len(values)))
    return float(reduce(combine, (Fraction(repr(_cast_float(value))) for value in values)))


def _quotient(left: Fraction, right: Fraction) -> Fraction:
    if not right:
        raise Failure("division by zero")
    size = math.floor(abs(left / right) * _DIVISION_PLACES + Fraction(1, 2))
    return Fraction(size if left / right >= 0 else -size, _DIVISION_PLACES)


FUNCTIONS.add("addf", lambda *terms: _in_decimal(Fraction.__add__, 0, *terms))
FUNCTIONS.add("add1f", lambda number: _in_decimal(Fraction.__add__, 1, number))
FUNCTIONS.add("subf", lambda first, *others: _in_decimal(Fraction.__sub__, first, *others))
FUNCTIONS.add("mulf", lambda first, *others: _in_decimal(Fraction.__mul__, first, *others))
FUNCTIONS.add("divf", lambda first, *others: _in_decimal(_quotient, first, *others))


@FUNCTIONS.define("round")
def _round(number: Any, places: int, threshold: float = 0.5) -> float:
    scale = operators.power(10, places)
    scaled = _cast_float(number) * scale
    return operators.divide(numbers.ceil(scaled) if math.modf(scaled)[0] >= threshold else numbers.floor(scaled), scale)


@FUNCTIONS.define("randInt")
def _random_int(lowest: int, beyond: int) -> int:
    return running().random.randrange(lowest, beyond)


@FUNCTIONS.define("untilStep")
def _until_step(start: int, stop: int, step: int) -> list[int]:
    if step == 0:
        return []
    check_items((stop - start) // step)
    return list(range(start, stop, step))


@FUNCTIONS.define("until")
def _until(stop: int) -> list[int]:
    return _until_step(0, stop, -1 if stop < 0 else 1)


@FUNCTIONS.define("seq")
def _seq(*bounds: int) -> str:
    """Like the shell's: last; first and last; or first, step and last."""
    if not 1 <= len(bounds) <= 3:
        return ""
    first = 1 if len(bounds) == 1 else bounds[0]
    last = bounds[-1]
    direction = -1 if last < first else 1
    sequence = _until_step(first, last + direction, bounds[1] if len(bounds) == 3 else direction)
    spend(len(sequence) // 4)
    return " ".join(map(str, sequence))
