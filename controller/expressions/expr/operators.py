"""expr-lang's operators, as functions. They differ from CEL's: `7 / 2` is 3.5, and `"1" == 1` is false."""

import math
import operator
from collections.abc import Callable
from typing import Any

from tiphys.controller.expressions.cel.equality import equal, is_in, is_number, map_key
from tiphys.controller.expressions.cel.functions import Function
from tiphys.controller.expressions.errors import Failure
from tiphys.controller.expressions.go import regexes
from tiphys.controller.expressions.go.times import Duration, Time
from tiphys.controller.expressions.go.values import from_bytes, kind_of, to_bytes, truncate_to_int64, wrap_int64
from tiphys.controller.expressions.limits import check_items, check_length, spend

_ORDERED = (str, Time, Duration)
_END = 1 << 62


def _unequal(left: Any, right: Any) -> bool:
    return not equal(left, right)


def _ordering(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    def ordered(left: Any, right: Any) -> bool:
        if is_number(left) and is_number(right):
            return compare(left, right)
        if type(left) is type(right) and type(left) in _ORDERED:
            spend(len(left) // 1024 if type(left) is str else 1)
            return compare(left, right)
        raise _mismatch(left, right)

    return ordered


less = _ordering(operator.lt)


def add(left: Any, right: Any) -> Any:
    if is_number(left) and is_number(right):
        return _wrapped(left + right)
    match left, right:
        case str(), str():
            check_length(len(left) + len(right))
            spend((len(left) + len(right)) // 512)
            return left + right
        case (Time() as time, Duration() as duration) | (Duration() as duration, Time() as time):
            return Time(time.nanoseconds + duration.nanoseconds, time.zone)
        case Duration(), Duration():
            return Duration(wrap_int64(left.nanoseconds + right.nanoseconds))
    raise _mismatch(left, right)


def subtract(left: Any, right: Any) -> Any:
    if is_number(left) and is_number(right):
        return _wrapped(left - right)
    match left, right:
        case Time(), Duration():
            return Time(left.nanoseconds - right.nanoseconds, left.zone)
        case Time(), Time():
            return Duration(max(-(1 << 63), min(left.nanoseconds - right.nanoseconds, (1 << 63) - 1)))
        case Duration(), Duration():
            return Duration(wrap_int64(left.nanoseconds - right.nanoseconds))
    raise _mismatch(left, right)


def _multiply(left: int | float | Duration, right: int | float | Duration) -> Any:
    product = _wrapped(math.prod(each.nanoseconds if isinstance(each, Duration) else each for each in (left, right)))
    timed = isinstance(left, Duration) or isinstance(right, Duration)
    return Duration(product) if timed and isinstance(product, int) else product


def divide(left: int | float, right: int | float) -> float:
    if right == 0:
        return math.nan if left == 0 or math.isnan(left) else math.copysign(math.inf, left) * math.copysign(1, right)
    return float(left) / float(right)


def remainder(left: int, right: int) -> int:
    """With the sign of the dividend, as in Go."""
    if right == 0:
        raise Failure("integer divide by zero")
    return abs(left) % abs(right) * (-1 if left < 0 else 1)


def power(base: int | float, exponent: int | float) -> float:
    try:
        return math.pow(base, exponent)
    except (OverflowError, ValueError):
        if base < 0 and exponent % 1:
            return math.nan
        return math.copysign(math.inf, base) if exponent % 2 == 1 else math.inf


def _negate(number: int | float) -> Any:
    return _wrapped(-number)


def _plus(number: int | float) -> Any:
    return number


def _range(first: int, last: int) -> list[int]:
    check_items(last - first + 1)
    return list(range(first, last + 1))


def _on_strings(test: Callable[[str, str], bool]) -> Callable[[str | None, str | None], bool]:
    def holds(text: str | None, other: str | None) -> bool:
        return text is not None and other is not None and test(text, other)

    return holds


def member(target: Any, key: Any) -> Any:
    if isinstance(target, dict):
        return target.get(map_key(key))
    if not isinstance(target, list | str) or not is_number(key):
        raise Failure(f"cannot read a member of {kind_of(target)}")
    items = indexable(target)
    if not -len(items) <= (index := as_index(key)) < len(items):
        raise Failure(f"index out of range, as the length is {len(items)}")
    return items[index]


def as_index(number: int | float) -> int:
    return number if isinstance(number, int) else truncate_to_int64(number)


def _path(root: Any, *keys: Any) -> Any:
    """A variable's static path. Maps on the way may be absent, since callers pass only the leaves that exist."""
    for key in keys:
        if root is None:
            break
        root = member(root, key)
    return root


def _or_empty(variable: Any) -> Any:
    return {} if variable is None else variable


def _slice(target: list[Any] | str, start: int | float, stop: int | float = _END) -> Any:
    part = indexable(target)[as_index(start) : as_index(stop)]
    spend(len(part) // 64)
    return from_bytes(part) if isinstance(part, bytes) else part


def indexable(target: list[Any] | str) -> list[Any] | bytes:
    """Go indexes and slices a string by byte."""
    if isinstance(target, list):
        return target
    spend(len(target) // (4096 if target.isascii() else 128))
    return to_bytes(target)


def _array(*items: Any) -> list[Any]:
    return list(items)


def _map(*keys_and_values: Any) -> dict[Any, Any]:
    # Of two equal keys the first wins, as in expr.
    pairs = zip(keys_and_values[-2::-2], keys_and_values[::-2], strict=True)
    return {map_key(key): value for key, value in pairs}


def _boolean(value: bool) -> bool:
    return value


def _last(*values: Any) -> Any:
    return values[-1]


def _wrapped(number: Any) -> Any:
    return wrap_int64(number) if type(number) is int else number


def _mismatch(left: Any, right: Any) -> Failure:
    hint = "; asInt() and asFloat() make a number of a string"
    confused = str in (type(left), type(right)) and (is_number(left) or is_number(right))
    return Failure(f"mismatched types {kind_of(left)} and {kind_of(right)}{hint if confused else ''}")


def _by_symbol(*functions: Function) -> dict[str, Function]:
    return {str(function.symbol): function for function in functions}


INFIX = _by_symbol(
    Function("equal", equal, "==", flat_cost=True),
    Function("unequal", _unequal, "!=", flat_cost=True),
    Function("less", less, "<", flat_cost=True),
    Function("greater", _ordering(operator.gt), ">", flat_cost=True),
    Function("at_most", _ordering(operator.le), "<=", flat_cost=True),
    Function("at_least", _ordering(operator.ge), ">=", flat_cost=True),
    Function("add", add, "+", flat_cost=True),
    Function("subtract", subtract, "-", flat_cost=True),
    Function("multiply", _multiply, "*"),
    Function("divide", divide, "/", flat_cost=True),
    Function("remainder", remainder, "%", flat_cost=True),
    Function("power", power, "**", flat_cost=True),
    Function("range", _range, ".."),
    Function("is_in", is_in, "in", flat_cost=True),
    Function("matches", _on_strings(regexes.matches), "matches"),
    Function("contains", _on_strings(operator.contains), "contains"),
    Function("startsWith", _on_strings(str.startswith), "startsWith"),
    Function("endsWith", _on_strings(str.endswith), "endsWith"),
)
PREFIX = _by_symbol(Function("negate", _negate, "-", flat_cost=True), Function("plus", _plus, "+", flat_cost=True))
PATH = Function("path", _path, "[]", flat_cost=True)
OR_EMPTY = Function("or_empty", _or_empty, flat_cost=True)
MEMBER = Function("member", member, "[]", flat_cost=True)
SLICE = Function("slice", _slice, flat_cost=True)
ARRAY = Function("array", _array, flat_cost=True)
MAP = Function("map_of", _map, flat_cost=True)
BOOLEAN = Function("condition", _boolean, "", flat_cost=True)
SEQUENCE = Function("sequence", _last, flat_cost=True)
