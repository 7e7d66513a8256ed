"""Label selectors, as `kubectl -l` takes them."""

from typing import Literal

from tiphys.controller.expressions.errors import explained
from tiphys.store.index.query import LabelRequirement

LabelSelector = tuple[LabelRequirement, ...]

_OPERATORS: dict[str, Literal["in", "notin", "exists", "!", "<", ">"]] = {
    "in": "in",
    "notin": "notin",
    "": "exists",
    "!": "!",
    "<": "<",
    ">": ">",
}


def parse_label_selector(text: str) -> LabelSelector:
    """Raises `ExpressionError`."""
    # The parser takes longer to import than most listings take.
    from tiphys.controller.expressions.resource.selector import parse_selector

    with explained("label selector", text):
        clauses = [clause.meaning for clause in parse_selector(text)]
    return tuple(LabelRequirement(each.key, _OPERATORS[each.operator], each.values) for each in clauses)
