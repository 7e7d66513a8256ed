"""Every function that an expr-lang expression can call. Each group is imported when first needed."""

from functools import cache

from tiphys.controller.expressions.cel.functions import Function
from tiphys.controller.expressions.errors import Unsupported, abridged

# Their second argument is a closure.
CLOSURE_FUNCTIONS = frozenset(
    {
        "all",
        "any",
        "one",
        "none",
        "map",
        "filter",
        "count",
        "sum",
        "reduce",
        "groupBy",
        "sortBy",
        "find",
        "findIndex",
        "findLast",
        "findLastIndex",
    }
)


def find_function(name: str, position: int) -> Function:
    known = sprig_functions() if name.startswith("sprig.") else builtin_functions()
    if name not in known:
        raise Unsupported(f"unsupported function {abridged(name, 80)}", position)
    return known[name]


def find_method(name: str, position: int) -> Function:
    if name not in methods():
        raise Unsupported(f"unsupported method {abridged(name, 80)}", position)
    return methods()[name]


@cache
def builtin_functions() -> dict[str, Function]:
    from tiphys.controller.expressions.expr.library import closures, collections, conversions, dates, numbers, strings

    return {
        **closures.FUNCTIONS,
        **collections.FUNCTIONS,
        **conversions.FUNCTIONS,
        **dates.FUNCTIONS,
        **numbers.FUNCTIONS,
        **strings.FUNCTIONS,
    }


@cache
def sprig_functions() -> dict[str, Function]:
    from tiphys.controller.expressions.expr.library.sprig import collections as sprig_collections
    from tiphys.controller.expressions.expr.library.sprig import dates as sprig_dates
    from tiphys.controller.expressions.expr.library.sprig import encodings, values
    from tiphys.controller.expressions.expr.library.sprig import numbers as sprig_numbers
    from tiphys.controller.expressions.expr.library.sprig import strings as sprig_strings

    groups = (sprig_collections, sprig_dates, encodings, sprig_numbers, sprig_strings, values)
    return {name: function for group in groups for name, function in group.FUNCTIONS.items()}


def methods() -> dict[str, Function]:
    from tiphys.controller.expressions.expr.library import dates

    return dates.METHODS
