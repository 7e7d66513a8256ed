"""Walking a raw document against the schema: unknown fields, unsupported ones and wrong types.

It is the only walk over every value, so it also gathers the texts that hold tags or expressions.
"""

import re
from typing import Any

from tiphys.controller.documents.findings import Finding, Location
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.schema import ARGO_FIELDS, objects
from tiphys.controller.documents.wording import nearest, quoted
from tiphys.controller.expressions.tags import OPEN

MAX_DEPTH = 100

_MOST_FAULTS = 100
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
    """What one walk found."""

    def __init__(self, document: Any, shape: str) -> None:
        self.faults: list[Finding] = []  # With any of these, the spec cannot be read as its author meant.
        self.unsupported: list[Location] = []
        self.tagged: list[tuple[Location, str]] = []
        self.expressions: list[tuple[Location, str]] = []
        self._objects = objects()
        self._walk(document, shape, ())

    def _walk(self, value: Any, shape: str, where: Location) -> None:
        if shape in _SCALARS:
            self._scalar(value, shape, where)
        elif len(where) >= MAX_DEPTH:
            self._fault(LintRule.TOO_DEEP, where[:6], f"nested more deeply than the limit of {MAX_DEPTH} levels", "flatten it")
        elif shape == "any":
            if isinstance(value, str | list | dict):
                self._walk(value, "string" if isinstance(value, str) else _holding_any(value), where)
        elif shape[0] == "[":
            self._list(value, shape[1:-1], where)
        elif "|" in shape and shape[0] != "{":
            if value not in (options := shape.split("|")):
                fix = f"use {' or '.join(filter(None, options))}"
                self._fault(LintRule.INVALID_VALUE, where, f"{_described(value)} is not allowed", fix)
        elif shape != "unchecked":
            self._mapping(value, shape, where)

    def _scalar(self, value: Any, shape: str, where: Location) -> None:
        types, expected = _SCALARS[shape]
        kind = str if isinstance(value, str) else type(value)
        if kind not in types:
            if value is not None or where[-2] not in ("args", "command"):  # There, Kubernetes reads it as "".
                self._wrong_type(
                    value,
                    expected,
                    where,
                    "quote it" if str in types and value is not None and kind is not list else "",
                )
        elif kind is str:
            if shape == "quantity" and not _QUANTITY.fullmatch(value):
                self._wrong_type(value, expected, where)
            elif OPEN in value:
                self.tagged.append((where, value))
        elif shape == "integer" and abs(value) >= 2**63:
            self._fault(LintRule.INVALID_VALUE, where, "the number does not fit in 64 bits", "use a smaller one")

    def _list(self, value: Any, item_shape: str, where: Location) -> None:
        if not isinstance(value, list):
            hint = "a group of steps is a list: start its first step with '- -'" if item_shape == "Step" else ""
            self._wrong_type(value, "a list", where, hint)
            return
        for index, item in enumerate(value):
            self._walk(item, item_shape, (*where, index))

    def _mapping(self, value: Any, shape: str, where: Location) -> None:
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
                if key in ("expression", "fromExpression") and item and shape != "Transformation":
                    self.expressions.append(((*where, key), item))
            elif key not in ARGO_FIELDS.get(shape, ()):
                self._unknown_field(str(key), shape, where)
            elif not is_empty(item):
                self.unsupported.append((*where, key))

    def _unknown_field(self, key: str, shape: str, where: Location) -> None:
        if len(self.faults) >= _MOST_FAULTS:
            return
        fields = self._objects[shape]
        homes = [field for field, inner in fields.items() if key in self._objects.get(inner, ())]
        homes = [home for home in homes if home not in ("templateDefaults", "inline")]
        misplaced = f"move it under {' or '.join(homes[:3])}" if homes else ""
        fix = misplaced or nearest(key, [*fields, *ARGO_FIELDS.get(shape, ())], "remove it, or check its indentation")
        self._fault(LintRule.UNKNOWN_FIELD, (*where, key), f"unknown field {quoted(key)}", fix)

    def _wrong_type(self, value: Any, expected: str, where: Location, fix: str = "") -> None:
        if isinstance(value, dict) and fix == "quote it":
            fix = "quote it, or start it with | to make it text"
        self._fault(LintRule.WRONG_TYPE, where, f"expected {expected}, got {_described(value)}", fix or f"write {expected}")

    def _fault(self, rule: LintRule, where: Location, message: str, fix: str) -> None:
        if len(self.faults) < _MOST_FAULTS:
            self.faults.append(Finding(rule, where, message, fix))


def is_empty(value: Any) -> bool:
    """Tools write out fields that say nothing. A zero says something, and so does `plugin: {name: {}}`."""
    parts = value.values() if isinstance(value, dict) else [value]
    return all(part is None or part is False or part in ("", []) for part in parts)


def _holding_any(value: list[Any] | dict[str, Any]) -> str:
    return "[any]" if isinstance(value, list) else "{any}"


def _described(value: Any) -> str:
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
