"""Every function that an expr-lang expression can call. Each group is imported when first needed."""

from functools import cache

from controller.expressions.errors import Failure, abridged
from controller.expressions.functions import Function

# Their second argument is a closure.
CLOSURE_FUNCTIONS = frozenset(
    ("all", "any", "one", "none", "map", "filter", "count", "sum", "reduce", "groupBy", "sortBy")
) | {"find", "findIndex", "findLast", "findLastIndex"}


def find_function(name: str, position: int) -> Function:
    known = sprig_functions() if name.startswith("sprig.") else builtin_functions()
    if name not in known:
        raise Failure(f"unsupported function {abridged(name, 80)}", position)
    return known[name]


def find_method(name: str, position: int) -> Function:
    if name not in methods():
        raise Failure(f"unsupported method {abridged(name, 80)}", position)
    return methods()[name]


@cache
def builtin_functions() -> dict[str, Function]:
    from controller.expressions.library import closures, collections, conversions, numbers, strings

    return {
        **closures.FUNCTIONS,
        **collections.FUNCTIONS,
        **conversions.FUNCTIONS,
        **numbers.FUNCTIONS,
        **strings.FUNCTIONS,
    }


@cache
def sprig_functions() -> dict[str, Function]:
    return {}


def methods() -> dict[str, Function]:
    return {}
