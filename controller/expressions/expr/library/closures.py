"""The builtins that take a closure. Each stops as soon as its answer is known, as expr's do."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tiphys.controller.expressions.cel.equality import map_key
from tiphys.controller.expressions.cel.functions import Library
from tiphys.controller.expressions.errors import Failure
from tiphys.controller.expressions.expr.library.collections import sort_by_keys
from tiphys.controller.expressions.expr.operators import add
from tiphys.controller.expressions.go.values import show
from tiphys.controller.expressions.limits import spend

FUNCTIONS = Library()
Closure = Callable[..., Any]  # takes the item, its index and, in reduce, the accumulator
_NO_START = object()


def _itself(item: Any, index: int) -> Any:
    return item


def _indexes_where(items: list[Any], test: Closure, wanted: bool, order: Iterable[int] | None = None) -> Iterator[int]:
    for index in order or range(len(items)):
        if not isinstance(holds := test(items[index], index), bool):
            raise Failure(f"expected true or false for {show(items[index])}, got {show(holds)}")
        if holds is wanted:
            yield index


@FUNCTIONS.define("findIndex", flat_cost=True)
def _find_index(items: list[Any], test: Closure) -> int | None:
    return next(_indexes_where(items, test, True), None)


@FUNCTIONS.define("findLastIndex", flat_cost=True)
def _find_last_index(items: list[Any], test: Closure) -> int | None:
    return next(_indexes_where(items, test, True, reversed(range(len(items)))), None)


@FUNCTIONS.define("find", flat_cost=True)
def _find(items: list[Any], test: Closure) -> Any:
    index = _find_index(items, test)
    return None if index is None else items[index]


@FUNCTIONS.define("findLast", flat_cost=True)
def _find_last(items: list[Any], test: Closure) -> Any:
    index = _find_last_index(items, test)
    return None if index is None else items[index]


@FUNCTIONS.define("all", flat_cost=True)
def _all(items: list[Any], test: Closure) -> bool:
    return next(_indexes_where(items, test, False), None) is None


@FUNCTIONS.define("any", flat_cost=True)
def _any(items: list[Any], test: Closure) -> bool:
    return _find_index(items, test) is not None


@FUNCTIONS.define("none", flat_cost=True)
def _none(items: list[Any], test: Closure) -> bool:
    return not _any(items, test)


@FUNCTIONS.define("one")
def _one(items: list[Any], test: Closure) -> bool:
    return _count(items, test) == 1


@FUNCTIONS.define("count")
def _count(items: list[Any], test: Closure = _itself) -> int:
    return sum(1 for _ in _indexes_where(items, test, True))


@FUNCTIONS.define("filter")
def _filter(items: list[Any], test: Closure) -> list[Any]:
    return [items[index] for index in _indexes_where(items, test, True)]


@FUNCTIONS.define("map")
def _map(items: list[Any], change: Closure) -> list[Any]:
    return [change(item, index) for index, item in enumerate(items)]


@FUNCTIONS.define("sum")
def _sum(items: list[Any], term: Closure = _itself) -> Any:
    spend(len(items))
    total = 0
    for value in _map(items, term):
        total = add(total, value)
    return total


@FUNCTIONS.define("reduce")
def _reduce(items: list[Any], step: Closure, start: Any = _NO_START) -> Any:
    if start is _NO_START and not items:
        raise Failure("an empty array needs a starting value")
    result, first = (items[0], 1) if start is _NO_START else (start, 0)
    for index in range(first, len(items)):
        result = step(items[index], index, result)
    return result


@FUNCTIONS.define("groupBy")
def _group_by(items: list[Any], key: Closure) -> dict[Any, list[Any]]:
    groups: dict[Any, list[Any]] = {}
    for index, item in enumerate(items):
        groups.setdefault(map_key(key(item, index)), []).append(item)
    return groups


@FUNCTIONS.define("sortBy")
def _sort_by(items: list[Any], key: Closure, order: str = "asc") -> list[Any]:
    return sort_by_keys(items, _map(items, key), order)
