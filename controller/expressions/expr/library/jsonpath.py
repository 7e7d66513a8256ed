"""Argo's `jsonpath()`.

Its dialect is not RFC 9535, so a standard library would give other answers. A path that names one value gives
that value, or fails. A step that selects many gives a list, with the rest of the path applied to each; nested
wildcards therefore give nested lists, and misses and nulls are left out. An index after a filter, range or union
picks from that list.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from tiphys.controller.expressions.cel.equality import equal, is_in, is_number
from tiphys.controller.expressions.errors import Failure
from tiphys.controller.expressions.expr import operators
from tiphys.controller.expressions.expr.library.collections import values
from tiphys.controller.expressions.go import regexes
from tiphys.controller.expressions.go.values import kind_of, show
from tiphys.controller.expressions.grammar import Grammar
from tiphys.controller.expressions.limits import LimitExceeded, cached, check_nesting, running, spend

_RULES = r"""
?start: WHOLE_PATH_ROOT step* -> path
?step: "." NAME -> name
    | (".*" | "."? "[" "*" "]") -> wildcard
    | ".." (NAME | STAR)? -> descent
    | "."? "[" subscript ("," subscript)* "]" -> subscripts
    | "."? "[" [subscript] ":" [subscript] [":" [subscript]] "]" -> range
    | "."? "[" "?" "(" either ")" "]" -> filter
?subscript: NUMBER -> number | STRING -> string | "(" either ")"

?either: both | either OR both -> binary
?both: comparison | both AND comparison -> binary
?comparison: sum | sum COMPARISON sum -> binary
?sum: product | sum SUM product -> binary
?product: operand | product PRODUCT operand -> binary
?operand: subscript
    | ROOT inner_step* -> path
    | WORD -> word
    | "!" operand -> negation
    | "[" (operand ("," operand)*)? "]" -> array
?inner_step: "." INNER_NAME -> name
    | (".*" | "[" "*" "]") -> wildcard
    | "[" subscript "]" -> subscripts
    | "[" "?" "(" either ")" "]" -> filter

WHOLE_PATH_ROOT: /[$@]/
ROOT: /[$@]/
STAR.2: "*"
NAME: /[^.\[\]\s*][^.\[\]\s]*/
INNER_NAME: /\w+/
NUMBER: /-?[0-9]{1,30}(\.[0-9]{1,30})?/
STRING: /'([^'\\]++|\\.)*+'/ | /"([^"\\]++|\\.)*+"/
WORD: /true|false|null|nil/
OR: "||"
AND: "&&"
COMPARISON: /[=!<>]=|=~|[<>]|(not )?in\b/
SUM: /[-+]/
PRODUCT: /\*\*?|[\/%]/
%ignore /\s+/
"""

# A part of a path or filter, given the document and the current value.
Script = Callable[[Any, Any], Any]


@dataclass(frozen=True)
class _Step:
    select: Script
    many: bool = False
    indexable: bool = False  # an index that follows picks from the selection
    is_index: bool = False
    flattens: bool = False


def query(document: Any, path: str) -> Any:
    running().spend_once(f"jsonpath {path}", 50 + 15 * len(path))
    return _compiled(path)(document, document)


@cached
def _compiled(path: str) -> Script:
    try:
        script: Script = _GRAMMAR.parse(path)
    except Failure as failure:
        raise Failure(f"invalid path: {failure.reason}") from None
    return script


def _walk(steps: tuple[_Step, ...], document: Any, value: Any) -> Any:
    for number, step in enumerate(steps, 1):
        spend(2)
        value = step.select(document, value)
        rest = steps[number:]
        if step.many and rest and not (step.indexable and rest[0].is_index):
            found = [result for item in value if (result := _attempt(_walk, rest, document, item)) is not None]
            return _flattened(found) if step.flattens else found
    return value


def _attempt(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except LimitExceeded:
        raise
    except Failure:
        spend(3)
        return None


def _flattened(results: list[Any]) -> list[Any]:
    flat = [item for result in results for item in (result if isinstance(result, list) else (result,))]
    spend(len(flat) // 8)
    return flat


def _children(value: Any) -> list[Any]:
    if not isinstance(value, list | dict):
        raise Failure(f"{kind_of(value)} has no members")
    spend(len(value) // 8)
    return value if isinstance(value, list) else values(value)


def _descendants(value: Any, depth: int = 0) -> Iterable[Any]:
    check_nesting(depth)
    spend(1 + depth // 8)
    if value is not None:
        yield value
    if isinstance(value, list | dict):
        for child in _children(value):
            yield from _descendants(child, depth + 1)


def _child(value: Any, key: Any) -> Any:
    if isinstance(value, dict) and isinstance(key, str) and key in value:
        return value[key]
    if isinstance(value, list) and is_number(key) and -len(value) <= key < len(value):
        return value[int(key)]
    if key == "length" and isinstance(value, str | list | dict):
        return len(value if isinstance(value, dict) else operators.indexable(value))
    raise Failure(f"{show(key)} was not found")


def _combined(symbol: str, left: Any, right: Any) -> Any:
    if symbol in ("&&", "||"):
        if not (isinstance(left, bool | None) and isinstance(right, bool | None)):
            raise Failure(f"cannot apply {symbol}")
        return bool(left and right if symbol == "&&" else left or right)
    if symbol in ("==", "!="):
        return equal(left, right) == (symbol == "==")
    if symbol in ("in", "not in"):
        return is_in(left, _children(right)) == (symbol == "in")
    if symbol == "=~" and isinstance(left, str) and isinstance(right, str):
        return regexes.matches(left, right)
    if symbol != "=~" and is_number(left) and is_number(right):
        return operators.INFIX[symbol].implementation(float(left), float(right))
    raise Failure(f"cannot apply {symbol}")


def _constant(value: Any) -> Script:
    return lambda document, current: value


class _Builder:
    def path(self, root: str, *steps: _Step) -> Script:
        check_nesting(len(steps))
        if root == "$":
            return lambda document, current: _walk(steps, document, document)
        return lambda document, current: _walk(steps, document, current)

    def name(self, name: str) -> _Step:
        key = str(name)
        return _Step(lambda document, current: _child(current, key))

    def wildcard(self) -> _Step:
        return _Step(lambda document, current: _children(current), many=True)

    def descent(self, name: str | None = None) -> _Step:
        if name is None:
            return _Step(lambda document, current: list(_descendants(current)), many=True, flattens=True)
        steps = (self.descent(), self.wildcard() if name == "*" else self.name(name))
        return _Step(lambda document, current: _walk(steps, document, current))

    def subscripts(self, *keys: Script) -> _Step:
        if len(keys) == 1:
            is_index = is_number(_attempt(keys[0], None, None))
            return _Step(lambda document, current: _child(current, keys[0](document, current)), is_index=is_index)

        def select(document: Any, current: Any) -> list[Any]:
            _children(current)
            spend(len(keys))
            found = (_attempt(lambda key: [_child(current, key)], key(document, current)) for key in keys)
            return [each[0] for each in found if each]

        return _Step(select, many=True, indexable=True)

    def range(self, *bounds: Script | None) -> _Step:
        def select(document: Any, current: Any) -> list[Any]:
            start, stop, step = (None if bound is None else int(bound(document, current)) for bound in bounds)
            if not isinstance(current, list) or step == 0:
                raise Failure("a range needs an array and a step other than 0")
            return _children(current)[start:stop][::step]

        return _Step(select, many=True, indexable=True)

    def filter(self, test: Script) -> _Step:
        def select(document: Any, current: Any) -> list[Any]:
            items = _children(current)
            spend(len(items))
            return [item for item in items if _attempt(test, document, item)]

        return _Step(select, many=True, indexable=True)

    def binary(self, left: Script, token: str, right: Script) -> Script:
        symbol = str(token)

        def evaluate(document: Any, current: Any) -> Any:
            spend(3)
            # Both sides always run, so a field that either lacks rules the item out.
            return _combined(symbol, left(document, current), right(document, current))

        return evaluate

    def negation(self, operand: Script) -> Script:
        def evaluate(document: Any, current: Any) -> bool:
            spend(1)
            return not operand(document, current)

        return evaluate

    def array(self, *items: Script) -> Script:
        def evaluate(document: Any, current: Any) -> list[Any]:
            spend(1 + len(items) // 4)
            return [item(document, current) for item in items]

        return evaluate

    def number(self, digits: str) -> Script:
        return _constant(float(digits))

    def string(self, quoted: str) -> Script:
        return _constant(re.sub(r"\\(['\"])", r"\1", quoted[1:-1]))

    def word(self, word: str) -> Script:
        return _constant({"true": True, "false": False}.get(str(word)))


_GRAMMAR = Grammar(_RULES, _Builder(), max_tokens=1000)
