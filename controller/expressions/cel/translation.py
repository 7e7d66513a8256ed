"""Writing CEL for another syntax.

Nothing that an author wrote becomes a CEL identifier. Variables, awkward literals and every call get generated
names, and each call's name stands for one place in the source, so that an error can point there.
"""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tiphys.controller.expressions.cel.functions import Function

_PLAIN_TEXT = re.compile(r"[ !#-\[\]-~]{0,80}")


@dataclass(frozen=True)
class Program:
    """Translated CEL with the functions and constants that it names. It can be run any number of times."""

    cel: str
    functions: Mapping[str, Callable[..., Any]]
    constants: Mapping[str, Any]

    def run(self, bindings: Mapping[str, Any]) -> Any:
        # Importing cel-python takes a third of a second, which lint never has to spend.
        from tiphys.controller.expressions.cel.interpreter import run_translation

        return run_translation(self.cel, self.functions, {**self.constants, **bindings})


class Translation:
    """Builds one `Program`. `call` and `constant` return CEL text, and remember what that text refers to."""

    def __init__(self) -> None:
        self._functions: dict[str, Callable[..., Any]] = {}
        self._constants: dict[str, Any] = {}
        self._names = 0

    def name(self, stem: str) -> str:
        self._names += 1
        return f"{stem}{self._names}"

    def call(self, function: Function, position: int, *arguments: str) -> str:
        name = self.name(function.name.replace(".", "_") + "_")
        self._functions[name] = function.at(position, len(arguments))
        return f"{name}({', '.join(arguments)})"

    def constant(self, value: Any) -> str:
        is_natural_number = type(value) is int and value >= 0
        is_plain_text = type(value) is str and _PLAIN_TEXT.fullmatch(value)
        if is_natural_number or is_plain_text or value is None or type(value) is bool:
            return json.dumps(value)
        name = self.name("c")
        self._constants[name] = value
        return name

    def program(self, cel: str) -> Program:
        return Program(cel, self._functions, self._constants)


def joined(operator: str, operands: Sequence[str]) -> str:
    """`&&` or `||` over many operands, as a balanced tree: the interpreter recurses once for each level."""
    if len(operands) == 1:
        return operands[0]
    middle = len(operands) // 2
    return f"({joined(operator, operands[:middle])} {operator} {joined(operator, operands[middle:])})"
