"""Equality and membership of plain values, which CEL, expr-lang and `when` share. 1 equals 1.0, but not true."""

from typing import Any

from tiphys.controller.expressions.errors import Failure
from tiphys.controller.expressions.go.times import NamedNumber
from tiphys.controller.expressions.go.values import kind_of
from tiphys.controller.expressions.limits import check_nesting, spend

_NUMBERS = (int, float)


def is_number(value: Any) -> bool:
    return type(value) in _NUMBERS


def equal(left: Any, right: Any, depth: int = 0) -> bool:
    kind = type(left)
    if kind is not type(right):
        if kind is NamedNumber and right is not None:
            raise Failure(f"compare int() or string() of a {left.kind}")
        return is_number(left) and is_number(right) and float(left) == float(right)
    if kind is not list and kind is not dict:
        if kind is str and len(left) > 4096:
            spend(len(left) // 4096)
        return bool(left == right)
    if len(left) != len(right):
        return False
    check_nesting(depth)
    spend(2 + len(left))
    if kind is list:
        return all(equal(one, other, depth + 1) for one, other in zip(left, right, strict=True))
    return all(key in right and equal(item, right[key], depth + 1) for key, item in left.items())


def is_in(needle: Any, haystack: list[Any] | dict[Any, Any] | None) -> bool:
    if not isinstance(haystack, list):
        return haystack is not None and map_key(needle) in haystack
    # Python's own search is right wherever it cannot confuse true with 1.
    if type(needle) is str or (is_number(needle) and needle not in (0, 1)):
        spend(len(haystack) * (1 + (len(needle) // 256 if type(needle) is str else 0)) // 100)
        return needle in haystack
    spend(len(haystack) // 2)
    return any(equal(needle, item) for item in haystack)


def map_key(key: Any) -> Any:
    if isinstance(key, list | dict):
        raise Failure(f"{kind_of(key)} cannot be a map key")
    return key
