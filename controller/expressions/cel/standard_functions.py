"""CEL's standard functions, metered and guarded.

cel-python's own are Python constructors underneath: `bytes(1 << 40)` would allocate, and `timestamp("now")` would
read the clock. Comparisons follow CEL's current specification, under which numbers compare across their types.
"""

import operator
import re
from collections.abc import Callable
from typing import Any

from celpy import celtypes
from celpy.adapter import json_to_cel
from celpy.evaluation import CELEvalError, base_functions

from tiphys.controller.expressions.cel.equality import equal, is_in, is_number
from tiphys.controller.expressions.errors import Failure
from tiphys.controller.expressions.go import regexes
from tiphys.controller.expressions.go.time_layouts import RFC3339, parse_time
from tiphys.controller.expressions.go.times import find_zone, parse_duration
from tiphys.controller.expressions.go.values import show
from tiphys.controller.expressions.limits import check_items, check_length, check_nesting, spend

TYPES = {name: base_functions[name] for name in ("int", "uint", "double", "bool", "string", "bytes", "list", "map")}
TYPES["null_type"] = type(None)

_UTC_OFFSET = re.compile(r"[-+]?[0-9]{1,2}:[0-9]{2}")


def from_json(value: Any, depth: int = 0) -> Any:
    check_nesting(depth)
    spend(2)
    if isinstance(value, list):
        return celtypes.ListType([from_json(item, depth + 1) for item in value])
    if isinstance(value, dict):
        return celtypes.MapType({celtypes.StringType(key): from_json(item, depth + 1) for key, item in value.items()})
    return json_to_cel(value)


def to_plain(value: Any, depth: int = 0) -> Any:
    check_nesting(depth)
    spend(1 + (len(value) // 512 if isinstance(value, str | bytes) else 0))
    if isinstance(value, list):
        return [to_plain(item, depth + 1) for item in value]
    if isinstance(value, dict):
        return {to_plain(key): to_plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, celtypes.BoolType):
        return bool(value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    return float(value) if isinstance(value, float) else value


def _on_plain(test: Callable[[Any, Any], bool]) -> Callable[[Any, Any], Any]:
    return lambda left, right: celtypes.BoolType(test(to_plain(left), to_plain(right)))


def _ordering(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], Any]:
    def ordered(left: Any, right: Any) -> bool:
        numbers = is_number(left) and is_number(right)
        if left is None or right is None:
            return False  # Kubernetes writes null for some fields that are not set yet
        if not numbers and (type(left) is not type(right) or isinstance(left, list | dict)):
            raise TypeError
        return compare(left, right)

    return _on_plain(ordered)


def _is_in(item: Any, items: Any) -> bool:
    if not isinstance(items, list | dict | None):
        raise TypeError
    return is_in(item, items)


def _on_strings(test: Callable[[str, str], bool]) -> Callable[[Any, Any], Any]:
    def holds(text: Any, other: Any) -> bool:
        if not (isinstance(text, str) and isinstance(other, str)):
            raise TypeError
        return test(text, other)

    return _on_plain(holds)


def _arithmetic(name: str) -> Callable[..., Any]:
    def compute(left: Any, right: Any) -> Any:
        if not isinstance(left, str | bytes | list) and not isinstance(right, str | bytes | list):
            return base_functions[name](left, right)
        if name != "_+_" or type(left) is not type(right):
            raise TypeError
        size = len(left) + len(right)
        if isinstance(left, list):
            check_items(size)
            spend(size // 32)
        else:
            check_length(size)
            spend(size // 256)
        return type(left)(left + right)

    return compute


def _conversion(name: str) -> Callable[[Any], Any]:
    def convert(value: Any) -> Any:
        if isinstance(value, list | dict) or (name == "bytes" and not isinstance(value, str | bytes)):
            raise TypeError
        spend(len(value) // 64 if isinstance(value, str | bytes) else 0)
        return base_functions[name](value)

    return convert


def _timestamp(value: Any) -> Any:
    spend(100)
    if not isinstance(value, celtypes.TimestampType) and not (isinstance(value, str) and parse_time(value, RFC3339)):
        raise ValueError
    return celtypes.TimestampType(value)


def _duration(value: Any) -> Any:
    if isinstance(value, celtypes.DurationType):
        return value
    spend(20)
    return celtypes.DurationType(*divmod(parse_duration(value).nanoseconds, 10**9))


def _calendar(name: str) -> Callable[..., Any]:
    def read(value: Any, *zone: Any) -> Any:
        spend(30)
        if zone and not _UTC_OFFSET.fullmatch(zone[0]):
            find_zone(zone[0])
        return base_functions[name](value, *zone)

    return read


def _with_error_message(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        spend(15)
        try:
            result = function(*arguments)
            if result is not NotImplemented and not isinstance(result, CELEvalError):
                return result
        except (TypeError, ValueError, ArithmeticError, AttributeError, LookupError):
            pass
        shown = " and ".join(show(to_plain(argument)) for argument in arguments)
        raise Failure(f"cannot apply {name.strip('_')} to {shown or 'nothing'}")

    return call


_UNGUARDED: dict[str, Callable[..., Any]] = {
    "_==_": _on_plain(equal),
    "_!=_": _on_plain(lambda left, right: not equal(left, right)),
    "_<_": _ordering(operator.lt),
    "_<=_": _ordering(operator.le),
    "_>_": _ordering(operator.gt),
    "_>=_": _ordering(operator.ge),
    "_in_": _on_plain(_is_in),
    "contains": _on_strings(operator.contains),
    "startsWith": _on_strings(str.startswith),
    "endsWith": _on_strings(str.endswith),
    "matches": _on_strings(regexes.matches),
    "timestamp": _timestamp,
    "duration": _duration,
    **{name: base_functions[name] for name in ("!_", "-_", "_?_:_", "size", "type")},
    **{name: _arithmetic(name) for name in ("_+_", "_-_", "_*_", "_/_", "_%_")},
    **{name: _conversion(name) for name in ("int", "uint", "double", "bool", "string", "bytes")},
    **{name: _calendar(name) for name in base_functions if name.startswith("get")},
}
FUNCTIONS = {name: _with_error_message(name, function) for name, function in _UNGUARDED.items()}
