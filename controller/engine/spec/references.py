"""Which variables a piece of a spec reads, found without running it."""

import contextlib
from collections.abc import Iterator
from typing import Any

from tiphys.controller.expressions.errors import ExpressionError
from tiphys.controller.expressions.expr.expression import parse_expr
from tiphys.controller.expressions.tags import find_tags

Path = tuple[str, ...]
Location = tuple[str | int, ...]


def strings_in(value: Any, where: Location = ()) -> Iterator[tuple[Location, str]]:
    """Every key and string in plain data, with its location."""
    if isinstance(value, str):
        yield where, value
    elif isinstance(value, dict):
        for key, item in value.items():
            yield where, str(key)
            yield from strings_in(item, (*where, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from strings_in(item, (*where, index))


def paths_read(value: Any) -> Iterator[Path]:
    for where, text in strings_in(value):
        tags = [f"={text}"] if where[-1:] in (("expression",), ("fromExpression",)) and text else []
        for tag in [*tags, *find_tags(text)]:
            if not tag.startswith("="):
                yield tuple(tag.split("."))
                continue
            with contextlib.suppress(ExpressionError):  # It is reported where it is evaluated.
                yield from parse_expr(tag[1:]).paths


def overlaps(one: Path, other: Path) -> bool:
    """Whether either is at or under the other."""
    return one[: len(other)] == other[: len(one)]
