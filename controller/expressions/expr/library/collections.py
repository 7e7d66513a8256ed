"""The builtins for arrays and maps."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from tiphys.controller.expressions.cel.equality import is_in, is_number, map_key
from tiphys.controller.expressions.cel.functions import Library
from tiphys.controller.expressions.errors import Failure
from tiphys.controller.expressions.expr.operators import as_index, indexable, less, member
from tiphys.controller.expressions.go.values import sorted_keys
from tiphys.controller.expressions.limits import check_nesting, spend

FUNCTIONS = Library()


@FUNCTIONS.define("len", flat_cost=True)
def _len(value: str | list[Any] | dict[Any, Any]) -> int:
    return len(value)


@FUNCTIONS.define("get", flat_cost=True)
def _get(target: Any, key: Any) -> Any:
    if isinstance(target, list | str):
        if not is_number(key):
            raise Failure("an index must be a number")
        length = len(indexable(target))
        return member(target, key) if -length <= as_index(key) < length else None
    return member(target, key) if isinstance(target, dict) else None


FUNCTIONS.add("first", lambda items: _get(items, 0), flat_cost=True)
FUNCTIONS.add("last", lambda items: _get(items, -1), flat_cost=True)


@FUNCTIONS.define("take")
def _take(items: list[Any], count: int) -> list[Any]:
    if count < 0:
        raise Failure("the count is negative")
    return items[:count]


@FUNCTIONS.define("keys")
def _keys(mapping: dict[Any, Any]) -> list[Any]:
    return sorted_keys(mapping)


@FUNCTIONS.define("values")
def values(mapping: dict[Any, Any]) -> list[Any]:
    return [mapping[key] for key in sorted_keys(mapping)]


@FUNCTIONS.define("toPairs")
def _to_pairs(mapping: dict[Any, Any]) -> list[Any]:
    return [[key, mapping[key]] for key in sorted_keys(mapping)]


@FUNCTIONS.define("fromPairs")
def _from_pairs(pairs: list[Any]) -> dict[Any, Any]:
    spend(len(pairs))
    if not all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
        raise Failure("every item must be a [key, value] pair")
    return {map_key(key): value for key, value in pairs}


@FUNCTIONS.define("reverse")
def reverse(items: list[Any]) -> list[Any]:
    return items[::-1]


@FUNCTIONS.define("uniq")
def unique(items: list[Any]) -> list[Any]:
    spend(len(items))
    kept: list[Any] = []
    scalars: set[tuple[bool, Any]] = set()
    containers: list[Any] = []
    for item in items:
        if isinstance(item, list | dict):
            if not is_in(item, containers):
                containers.append(item)
                kept.append(item)
        elif (key := (isinstance(item, bool), item)) not in scalars:
            scalars.add(key)
            kept.append(item)
    return kept


@FUNCTIONS.define("concat")
def concat(first: list[Any], *others: list[Any]) -> list[Any]:
    return [item for items in (first, *others) for item in items]


@FUNCTIONS.define("flatten")
def flatten(items: list[Any]) -> list[Any]:
    return list(_leaves(items, 0))


def _leaves(items: list[Any], depth: int) -> Iterator[Any]:
    check_nesting(depth)
    spend(1 + len(items) * (4 + depth) // 8)
    for item in items:
        if isinstance(item, list):
            yield from _leaves(item, depth + 1)
        else:
            yield item


@FUNCTIONS.define("sort")
def sort(items: list[Any], order: str = "asc") -> list[Any]:
    return sort_by_keys(items, items, order)


def sort_by_keys(items: list[Any], keys: list[Any], order: str) -> list[Any]:
    if order not in ("asc", "desc"):
        raise Failure("the order must be asc or desc")
    spend(len(items) * (2 if not keys or isinstance(keys[0], str | int | float) else 10))
    for one, other in pairwise(keys):
        less(one, other)  # refuses the pairs that expr cannot order and Python can
    return [items[index] for index in sorted(range(len(items)), key=keys.__getitem__, reverse=order == "desc")]
