"""A resource condition written in CEL, over the object's top-level fields."""

import re
from collections.abc import Mapping
from typing import Any

from celpy.celparser import CELParseError

from tiphys.controller.expressions.cel.evaluate import MACROS, Absent, evaluate
from tiphys.controller.expressions.cel.interpreter import identifier_of, parse_cel, string_of
from tiphys.controller.expressions.cel.standard_functions import FUNCTIONS, TYPES
from tiphys.controller.expressions.errors import Failure, abridged
from tiphys.controller.expressions.go.values import Value
from tiphys.controller.expressions.limits import MAX_CEL_LENGTH, LimitExceeded, check_nesting

_STRING_OR_COMMENT = re.compile(
    r"""//[^\n]*+ | (?P<long>"{3}|'{3}) (?:(?!(?P=long))[^\\]|\\.)*+ (?P=long)
    | (?!"{3}|'{3}) (?P<short>["']) (?:(?!(?P=short))[^\\\n]|\\[^\n])*+ (?P=short) | (?P<unclosed>["'])""",
    re.VERBOSE | re.DOTALL,
)


class CelCondition:
    """Parses and checks the source, or raises `Failure`. `paths` has the fields that it reads, by dotted name."""

    def __init__(self, source: str) -> None:
        if len(source) > MAX_CEL_LENGTH:
            raise LimitExceeded(f"longer than the limit of {MAX_CEL_LENGTH:,} characters")
        self.text = self.meaning = source.strip()
        _check_strings_close(self.text)
        self.paths: dict[str, tuple[str, ...]] = {}
        try:
            self._tree = parse_cel(self.text)
            self._inspect(self._tree, frozenset(TYPES), 0)
        except CELParseError as error:
            lines = self.text.split("\n")[: (error.line or 1) - 1]
            line_start = sum(len(line) + 1 for line in lines)
            raise Failure("a syntax error", line_start + (error.column or 1) - 1) from None

    def holds(self, fields: Mapping[str, Value]) -> bool:
        try:
            return evaluate(self._tree, self._object_from(fields))
        except Absent:
            return False

    def _object_from(self, fields: Mapping[str, Value]) -> dict[str, Any]:
        root: dict[str, Any] = {}
        # Longest first, so that a field read whole replaces its parts and is not written into.
        for name in sorted(fields, key=lambda name: -len(self.paths[name])):
            *parents, leaf = self.paths[name]
            branch = root
            for parent in parents:
                branch = branch.setdefault(parent, {})
            branch[leaf] = fields[name]
        return root

    def _inspect(self, tree: Any, bound: frozenset[str], depth: int) -> None:
        """Note the fields read, and refuse what could never be evaluated."""
        check_nesting(depth // 2)
        if path := _static_path(tree):
            if path[0] not in bound:
                self.paths[".".join(key.replace("\\", "\\\\").replace(".", "\\.") for key in path)] = path
            return
        _check(tree, bound)
        children = [child for child in tree.children if not isinstance(child, str)]
        if tree.data == "member_dot_arg" and tree.children[1] in MACROS:
            variable, body = children.pop().children
            self._inspect(body, bound | {identifier_of(variable)}, depth + 2)
        for child in children:
            self._inspect(child, bound, depth + 1)


def _check_strings_close(source: str) -> None:
    """cel-python's lexer takes exponential time to give up on an unclosed string with escapes in it."""
    for found in _STRING_OR_COMMENT.finditer(source):
        if found["unclosed"]:
            raise Failure("unclosed string", found.start())


def _static_path(tree: Any) -> tuple[str, ...]:
    keys: list[str] = []
    while not (root := identifier_of(tree)):
        if tree.data == "member_dot":
            keys.append(str(tree.children[1]))
        elif tree.data == "member_index" and (key := string_of(tree.children[1])) is not None:
            keys.append(key)
        else:
            return ()
        tree = tree.children[0]
    return (root, *reversed(keys))


def _check(tree: Any, bound: frozenset[str]) -> None:
    if tree.data in ("member_object", "dot_ident", "dot_ident_arg"):
        raise Failure("messages and leading dots are not supported", tree.meta.start_pos)
    if tree.data in ("ident_arg", "member_dot_arg"):
        _check_call(tree)
    if tree.data == "relation":
        _check_quoted(tree.children[1], bound)


def _check_call(tree: Any) -> None:
    is_method = tree.data == "member_dot_arg"
    name, *rest = tree.children[1:] if is_method else tree.children
    arguments = rest[0].children if rest else []
    if is_method and name in MACROS:
        if len(arguments) != 2 or not identifier_of(arguments[0]):
            raise Failure(f"{name} takes a variable and an expression", name.start_pos)
    elif not is_method and name in ("has", "dyn"):
        if len(arguments) != 1:
            raise Failure(f"{name} takes one argument", name.start_pos)
    elif name not in FUNCTIONS:
        raise Failure(f"unsupported function {abridged(name, 80)}", name.start_pos)


def _check_quoted(operand: Any, bound: frozenset[str]) -> None:
    """`phase == Done` is fine in a selector. In CEL it would wait for ever for a field named Done."""
    is_list = operand.data == "primary" and operand.children[0].data == "list_lit"
    items = [item for items in operand.children[0].children for item in items.children] if is_list else [operand]
    for item in items:
        if (word := identifier_of(item)) and word not in bound:
            raise Failure(f'{word} needs quotes, as in "{word}"', item.meta.start_pos)
