"""Kubernetes label selectors whose keys are dotted paths into an object: Argo's resource conditions."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tiphys.controller.expressions.cel.functions import Function
from tiphys.controller.expressions.cel.translation import Program, Translation
from tiphys.controller.expressions.errors import Failure, abridged
from tiphys.controller.expressions.expr.operators import INFIX
from tiphys.controller.expressions.go.values import Value, plain_float, to_text
from tiphys.controller.expressions.grammar import Grammar

_RULES = r"""
start: (requirement ("," requirement)*)?
?requirement: [NOT] WORD -> existence
    | WORD COMPARISON [WORD] -> comparison
    | WORD MEMBERSHIP "(" [WORD] ("," [WORD])* ")" -> comparison

NOT: "!"
COMPARISON: /==|!=|[=<>]/
MEMBERSHIP: /(in|notin)(?![^ \t\r\n=!(),<>])/
WORD: /[^ \t\r\n=!(),<>]+/
%ignore /[ \t\r\n]+/
"""
_NAME = r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_KEY = re.compile(rf"((?=[^/]{{1,253}}/){_DNS_LABEL}(\.{_DNS_LABEL})*/)?{_NAME}", re.ASCII)
_VALUE = re.compile(f"({_NAME})?", re.ASCII)
_INTEGER = re.compile(r"[-+]?[0-9]{1,63}")
_SAME_AS = {"=": "in", "==": "in", "!=": "notin"}


@dataclass(frozen=True)
class Requirement:
    """One clause. The operator is "" for `key` and "!" for `!key`."""

    key: str
    operator: str
    values: tuple[str, ...]

    @property
    def text(self) -> str:
        """As Kubernetes prints it, and so as Argo's messages quote it."""
        if self.operator in ("in", "notin"):
            return f"{self.key} {self.operator} ({','.join(self.values)})"
        return f"{self.key}{self.operator}{self.values[0]}" if self.values else self.operator + self.key

    @property
    def paths(self) -> Mapping[str, tuple[str, ...]]:
        return {self.key: tuple(self.key.split("."))}

    @property
    def meaning(self) -> "Requirement":
        """Equal for clauses that differ only in spelling, such as `a=b` and `a in (b)`."""
        return Requirement(self.key, _SAME_AS.get(self.operator, self.operator), self.values)

    def holds(self, fields: Mapping[str, Value]) -> bool:
        return bool(self._program.run({"field": _as_label(fields[self.key]) if self.key in fields else None}))

    @cached_property
    def _program(self) -> Program:
        output = Translation()
        operator = self.meaning.operator
        if operator in ("in", "notin"):
            cel = f"(field in {output.constant(list(self.values))})"
        elif operator in ("<", ">"):
            cel = output.call(_COMPARISONS[operator], 0, "field", output.constant(int(self.values[0])))
        else:
            cel = output.call(INFIX["!="], 0, "field", "null")
        return output.program(f"!{cel}" if operator in ("notin", "!") else cel)


class _Builder:
    def start(self, *requirements: Requirement) -> tuple[Requirement, ...]:
        return tuple(sorted(requirements, key=lambda requirement: requirement.key))

    def existence(self, negation: str | None, key: Any) -> Requirement:
        return Requirement(_checked(key, _KEY, "key"), str(negation or ""), ())

    def comparison(self, key: Any, operator: Any, *words: Any) -> Requirement:
        values = sorted({"" if word is None else _checked(word, _VALUE, "value") for word in words})
        if operator in ("<", ">") and _as_integer(values[0]) is None:
            raise Failure(f"{operator} needs an integer", operator.start_pos)
        return Requirement(_checked(key, _KEY, "key"), str(operator), tuple(values))


_GRAMMAR = Grammar(_RULES, _Builder())


def parse_selector(source: str) -> tuple[Requirement, ...]:
    """The clauses, sorted by key. Raises Failure if the text is not a selector."""
    requirements: tuple[Requirement, ...] = _GRAMMAR.parse(source)
    return requirements


def _checked(word: Any, form: re.Pattern[str], role: str) -> str:
    if not form.fullmatch(word):
        raise Failure(f"{abridged(word, 80)} is not a valid {role}", word.start_pos)
    return str(word)


def _as_label(value: Value) -> str:
    if value is None:
        return ""
    return plain_float(value) if isinstance(value, float) else to_text(value)


def _as_integer(text: str | None) -> int | None:
    return int(text) if text and _INTEGER.fullmatch(text) and -(1 << 63) <= int(text) < 1 << 63 else None


def _above(text: str | None, bound: int) -> bool:
    return (number := _as_integer(text)) is not None and number > bound


def _below(text: str | None, bound: int) -> bool:
    return (number := _as_integer(text)) is not None and number < bound


_COMPARISONS = {">": Function("above", _above, ">"), "<": Function("below", _below, "<")}
