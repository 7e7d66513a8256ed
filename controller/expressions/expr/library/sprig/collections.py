"""Sprig's lists and dictionaries. Where Sprig changes a dictionary in place, these return a changed copy."""

from typing import Any

from tiphys.controller.expressions.cel.functions import Library
from tiphys.controller.expressions.errors import Failure
from tiphys.controller.expressions.expr.library import collections
from tiphys.controller.expressions.expr.library.sprig.numbers import cast_int
from tiphys.controller.expressions.expr.library.sprig.values import same
from tiphys.controller.expressions.go.values import go_string, sorted_keys
from tiphys.controller.expressions.limits import check_nesting, spend

FUNCTIONS = Library("sprig.", nil_is_zero=True)
Dictionary = dict[Any, Any]

FUNCTIONS.add("list tuple", lambda *items: list(items), flat_cost=True)
FUNCTIONS.add("reverse mustReverse", collections.reverse)
FUNCTIONS.add("uniq mustUniq", collections.unique)
FUNCTIONS.add("concat", collections.concat)
FUNCTIONS.add("values", collections.values)


@FUNCTIONS.define("first mustFirst", flat_cost=True)
def _first(items: list[Any]) -> Any:
    return items[0] if items else None


@FUNCTIONS.define("last mustLast", flat_cost=True)
def _last(items: list[Any]) -> Any:
    return items[-1] if items else None


@FUNCTIONS.define("rest mustRest")
def _rest(items: list[Any]) -> list[Any]:
    return items[1:]


@FUNCTIONS.define("initial mustInitial")
def _initial(items: list[Any]) -> list[Any]:
    return items[:-1]


@FUNCTIONS.define("append push mustAppend mustPush")
def _append(items: list[Any], item: Any) -> list[Any]:
    return [*items, item]


@FUNCTIONS.define("prepend mustPrepend")
def _prepend(items: list[Any], item: Any) -> list[Any]:
    return [item, *items]


@FUNCTIONS.define("compact mustCompact")
def _compact(items: list[Any]) -> list[Any]:
    return [item for item in items if item]


@FUNCTIONS.define("has mustHas")
def _has(needle: Any, items: list[Any]) -> bool:
    spend(1 + len(items) // 4)
    return any(same(needle, item) for item in items)


@FUNCTIONS.define("without mustWithout")
def _without(items: list[Any], *unwanted: Any) -> list[Any]:
    return [item for item in items if not _has(item, list(unwanted))]


@FUNCTIONS.define("slice mustSlice")
def _slice(items: list[Any], start: Any = 0, stop: Any = None) -> list[Any]:
    first = cast_int(start)
    beyond = len(items) if stop is None else cast_int(stop)
    if items and not 0 <= first <= beyond <= len(items):
        raise Failure("the bounds are out of range")
    return items[first:beyond]


@FUNCTIONS.define("chunk mustChunk")
def _chunk(size: int, items: list[Any]) -> list[Any]:
    if size <= 0:
        raise Failure("the size must be positive")
    return [items[start : start + size] for start in range(0, len(items), size)]


@FUNCTIONS.define("dict")
def _dictionary(*keys_and_values: Any) -> Dictionary:
    return dict(zip(map(go_string, keys_and_values[::2]), (*keys_and_values[1::2], ""), strict=False))


@FUNCTIONS.define("get", flat_cost=True)
def _get(dictionary: Dictionary, key: str) -> Any:
    return dictionary.get(key, "")


@FUNCTIONS.define("hasKey", flat_cost=True)
def _has_key(dictionary: Dictionary, key: str) -> bool:
    return key in dictionary


@FUNCTIONS.define("set")
def _set(dictionary: Dictionary, key: str, value: Any) -> Dictionary:
    return {**dictionary, key: value}


@FUNCTIONS.define("unset omit")
def _omit(dictionary: Dictionary, *keys: str) -> Dictionary:
    unwanted = set(keys)
    return {key: value for key, value in dictionary.items() if key not in unwanted}


@FUNCTIONS.define("pick")
def _pick(dictionary: Dictionary, *keys: str) -> Dictionary:
    return {key: dictionary[key] for key in keys if key in dictionary}


@FUNCTIONS.define("pluck")
def _pluck(key: str, *dictionaries: Dictionary) -> list[Any]:
    return [dictionary[key] for dictionary in dictionaries if key in dictionary]


@FUNCTIONS.define("keys")
def _keys(*dictionaries: Dictionary) -> list[Any]:
    return [key for dictionary in dictionaries for key in sorted_keys(dictionary)]


@FUNCTIONS.define("dig", flat_cost=True)
def _dig(first: Any, second: Any, third: Any, *others: Any) -> Any:
    *keys, fallback, found = first, second, third, *others
    for key in keys:
        if not isinstance(found, dict) or not isinstance(key, str):
            raise Failure("expected string keys, a default, and nested maps")
        if key not in found:
            return fallback
        found = found[key]
    return found


@FUNCTIONS.define("merge mustMerge")
def _merge(target: Dictionary, *sources: Dictionary) -> Dictionary:
    return _merged(target, sources, overwrite=False, depth=0)


@FUNCTIONS.define("mergeOverwrite mustMergeOverwrite")
def _merge_overwrite(target: Dictionary, *sources: Dictionary) -> Dictionary:
    return _merged(target, sources, overwrite=True, depth=0)


def _merged(target: Dictionary, sources: tuple[Dictionary, ...], *, overwrite: bool, depth: int) -> Dictionary:
    check_nesting(depth)
    spend(2 + len(target) // 8 + sum(map(len, sources)))
    result = dict(target)
    for source in sources:
        for key, value in source.items():
            if isinstance(result.get(key), dict) and isinstance(value, dict):
                result[key] = _merged(result[key], (value,), overwrite=overwrite, depth=depth + 1)
            elif overwrite or (value is not None and not result.get(key)):
                result[key] = value
    return result
