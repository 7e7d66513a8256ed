"""Finding the variables that a condition or an error message refers to, and that have no value."""

import contextlib
import re
from collections.abc import Mapping

from tiphys.controller.engine.spec.references import overlaps, paths_read
from tiphys.controller.expressions.errors import ExpressionError
from tiphys.controller.expressions.expr.expression import parse_expr
from tiphys.controller.model.wording import MAX_NAMED, clipped

_NAMED = re.compile(
    r"""(?:[\w.-]+:\ )?(?: failed\ to\ resolve\ \{\{(.*)\}\}
    | failed\ to\ evaluate\ expression\ .*:\ ([\w.-]+)\ is\ missing
    | Invalid\ expression\ '.*':\ unknown\ name\ (\w+)\ at\ [\w,\ ]+ )""",
    re.VERBOSE | re.DOTALL,
)
_WHEN = re.compile(r"Invalid 'when' expression '(.*?)': ", re.DOTALL)
_ROOTS = ("workflow", "inputs", "steps", "tasks", "item")


def undefined_in_message(message: str) -> str:
    """A phrase, or nothing if the message is about something else."""
    if found := _NAMED.fullmatch(message):
        return f"the variable {clipped(next(filter(None, found.groups()), ''))} is undefined"
    # An expression stays as it is written only if some variable of it is missing.
    names = left_in(found[1])[:MAX_NAMED] if (found := _WHEN.match(message)) else []
    return f"the variable {clipped(' or '.join(names))} is undefined" if names else ""


def left_in(substituted: str) -> list[str]:
    """The variables whose tags are still there."""
    return [*dict.fromkeys(".".join(path) for path in paths_read([substituted]) if path[0] in _ROOTS)]


def undefined_in_expression(source: str, read: Mapping[str, object]) -> list[str]:
    """`read` has all that was found at or under the expression's variables."""
    known = [tuple(name.split(".")) for name, value in read.items() if value is not None]
    with contextlib.suppress(ExpressionError):
        names = (".".join(path) for path in parse_expr(source).paths)
        return [name for name in names if not any(overlaps(tuple(name.split(".")), each) for each in known)]
    return []
