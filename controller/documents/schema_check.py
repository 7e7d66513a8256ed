"""Walking a raw document against the schema: unknown fields, unsupported ones and wrong types.

It is the only walk over every value, so it also gathers the texts that hold `{{...}}` variables or expressions.
"""

import re
from typing import Any

from tiphys.controller.documents.findings import FieldPath, Finding
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.messages import did_you_mean, quoted
from tiphys.controller.documents.schema import UNSUPPORTED_FIELDS, is_choice, objects
from tiphys.controller.expressions.tags import OPEN

MAX_DEPTH = 100

_MAX_ERRORS = 100
_QUANTITY = re.compile(r"\s*[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?\s*")
_SCALARS: dict[str, tuple[tuple[type, ...], str]] = {
    "string": ((str,), "a string"),
    "integer": ((int,), "a whole number"),
    "boolean": ((bool,), "true or false"),
    "intOrString": ((int, str), "a whole number or a string"),
    "quantity": ((int, float, str), "a quantity such as 500m or 1Gi"),
    "text": ((str, int, float, bool), "a string, a number or a boolean"),
}


class SchemaCheck:
    """Checks a document against a shape of `schema` as it is constructed, and holds the results."""

    def __init__(self, document: Any, shape: str) -> None:
        self.errors: list[Finding] = []  # With any of these, the spec cannot be read as its author meant.
        self.unsupported: list[FieldPath] = []
        self.texts_with_variables: list[tuple[FieldPath, str]] = []  # Every string that holds `{{`.
        self.expressions: list[tuple[FieldPath, str]] = []
        self._objects = objects()
        self._walk(document, shape, ())

    def _walk(self, value: Any, shape: str, where: FieldPath) -> None:
        if shape in _SCALARS:
            self._scalar(value, shape, where)
        elif len(where) >= MAX_DEPTH:
            self._add_error(
                LintRule.TOO_DEEP, where[:6], f"nested more deeply than the limit of {MAX_DEPTH} levels", "flatten it"
            )
        elif shape == "any":
            if isinstance(value, str | list | dict):
                self._walk(value, "string" if isinstance(value, str) else _shape_of_any(value), where)
        elif shape[0] == "[":
            self._list(value, shape[1:-1], where)
        elif "|" in shape and shape[0] != "{":
            if is_choice(value, shape):
                self._scalar(value, "string", where)
            else:
                fix = f"use {' or '.join(filter(None, shape.split('|')))}"
                self._add_error(LintRule.INVALID_VALUE, where, f"{_describe(value)} is not allowed", fix)
        elif shape != "unchecked":
            self._mapping(value, shape, where)

    def _scalar(self, value: Any, shape: str, where: FieldPath) -> None:
        types, expected = _SCALARS[shape]
        kind = str if isinstance(value, str) else type(value)
        if kind not in types:
            if value is not None or where[-2] not in ("args", "command"):  # There, Kubernetes reads it as "".
                can_be_quoted = str in types and value is not None and kind is not list
                self._wrong_type(value, expected, where, "quote it" if can_be_quoted else "")
        elif kind is str:
            if shape == "quantity" and not _QUANTITY.fullmatch(value):
                self._wrong_type(value, expected, where)
            elif OPEN in value:
                self.texts_with_variables.append((where, value))
        elif shape == "integer" and abs(value) >= 2**63:
            self._add_error(LintRule.INVALID_VALUE, where, "the number does not fit in 64 bits", "use a smaller one")

    def _list(self, value: Any, item_shape: str, where: FieldPath) -> None:
        if not isinstance(value, list):
            hint = "a group of steps is a list: start its first step with '- -'" if item_shape == "Step" else ""
            self._wrong_type(value, "a list", where, hint)
            return
        for index, item in enumerate(value):
            self._walk(item, item_shape, (*where, index))

    def _mapping(self, value: Any, shape: str, where: FieldPath) -> None:
        if not isinstance(value, dict):
            self._wrong_type(value, "a mapping", where)
            return
        fields = self._objects.get(shape)
        for key, item in value.items():
            if item is None:
                continue
            if fields is None:
                self._scalar(key, "string", (*where, key))
                self._walk(item, shape[1:-1], (*where, key))
            elif key in fields:
                self._walk(item, fields[key], (*where, key))
                if key in ("expression", "fromExpression") and item and shape not in ("Transformation", "StopStrategy"):
                    self.expressions.append(((*where, key), item))
            elif key not in UNSUPPORTED_FIELDS.get(shape, ()):
                self._unknown_field(str(key), shape, where)
            elif not is_empty(item):
                self.unsupported.append((*where, key))

    def _unknown_field(self, key: str, shape: str, where: FieldPath) -> None:
        if len(self.errors) >= _MAX_ERRORS:
            return
        fields = self._objects[shape]
        parents = [field for field, inner in fields.items() if key in self._objects.get(inner, ())]
        parents = [parent for parent in parents if parent not in ("templateDefaults", "inline")]
        misplaced = f"move it under {' or '.join(parents[:3])}" if parents else ""
        fix = misplaced or did_you_mean(
            key, [*fields, *UNSUPPORTED_FIELDS.get(shape, ())], "remove it, or check its indentation"
        )
        self._add_error(LintRule.UNKNOWN_FIELD, (*where, key), f"unknown field {quoted(key)}", fix)

    def _wrong_type(self, value: Any, expected: str, where: FieldPath, fix: str = "") -> None:
        if isinstance(value, dict) and fix == "quote it":
            fix = "quote it, or start it with | to make it text"
        self._add_error(
            LintRule.WRONG_TYPE, where, f"expected {expected}, got {_describe(value)}", fix or f"write {expected}"
        )

    def _add_error(self, rule: LintRule, where: FieldPath, message: str, fix: str) -> None:
        if len(self.errors) < _MAX_ERRORS:
            self.errors.append(Finding(rule, where, message, fix))


def is_empty(value: Any) -> bool:
    """Whether a field is as good as absent, as tools often write them. Neither 0 nor `plugin: {name: {}}` is."""
    parts = value.values() if isinstance(value, dict) else [value]
    return all(part is None or part is False or part in ("", []) for part in parts)


def _shape_of_any(value: list[Any] | dict[str, Any]) -> str:
    return "[any]" if isinstance(value, list) else "{any}"


def _describe(value: Any) -> str:
    match value:
        case None:
            return "nothing"
        case bool():
            return f"the boolean {str(value).lower()}"
        case str():
            return quoted(value)
        case int() | float():
            return f"the number {value}"
    return "a mapping" if isinstance(value, dict) else "a list"
