"""Parsing and evaluating an expr-lang expression: this package's entry point."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tiphys.controller.expressions.errors import Failure, explained
from tiphys.controller.expressions.expr.parser import parse_tree
from tiphys.controller.expressions.expr.syntax import SyntaxNode
from tiphys.controller.expressions.expr.translator import Path, Translator
from tiphys.controller.expressions.go.times import Time
from tiphys.controller.expressions.go.values import Value, export, show
from tiphys.controller.expressions.limits import cached, metered

# Callers pass only the variables that an expression reads, so these may be absent without being misspelt.
KNOWN_ROOTS = frozenset(("workflow", "inputs", "outputs", "steps", "tasks", "item", "lastRetry", "pod", "node"))

Variables = Mapping[str, "Value | Time"]


class Expression:
    """A parsed expression. Get one from `parse_expr`."""

    source: str
    tree: SyntaxNode
    cel: str
    paths: tuple[Path, ...]  # the longest static variable paths read
    required_paths: tuple[Path, ...]  # those read at least once without `??` or `?.`
    reads_clock: bool
    is_random: bool

    def __init__(self, source: str) -> None:
        translator = Translator()
        self.source = source
        self.tree = parse_tree(source)
        self.cel = translator.translate(self.tree)
        self.paths = _distinct(read.path for read in translator.reads)
        self.required_paths = _distinct(read.path for read in translator.reads if not read.guarded)
        self.reads_clock = translator.reads_clock
        self.is_random = translator.is_random
        self._program = translator.output.program(self.cel)
        self._roots = translator.roots
        self._must_exist = [read for read in translator.reads if not read.guarded and read.path[0] not in KNOWN_ROOTS]

    def evaluate(
        self, variables: Variables, *, now: float = 0.0, seed: str = "", spent: Callable[[int], None] | None = None
    ) -> Value:
        """`variables` is flat, with dotted names. `now` is in epoch seconds; `seed` feeds the random functions."""
        with metered(now, seed, spent), explained("expression", self.source):
            return export(self._program.run(self._bindings(variables)))

    def test(self, variables: Variables, *, now: float = 0.0, seed: str = "") -> bool:
        result = self.evaluate(variables, now=now, seed=seed)
        if isinstance(result, bool):
            return result
        with explained("expression", self.source):
            raise Failure(f"expected true or false, got {show(result)}")

    def _bindings(self, variables: Variables) -> dict[str, Any]:
        nested = _nested(variables)
        for read in self._must_exist:
            if read.path[0] not in nested:
                raise Failure(f"unknown name {read.path[0]}", read.position)
        return {identifier: nested.get(root) for root, identifier in self._roots.items()}


@cached
def parse_expr(source: str) -> Expression:
    with explained("expression", source):
        return Expression(source)


def _distinct(paths: Iterable[Path]) -> tuple[Path, ...]:
    return tuple(dict.fromkeys(paths))


def _nested(variables: Variables) -> dict[str, Any]:
    """Dotted names as nested maps. Of `a` and `a.b`, `a` is dropped, as in Argo."""
    root: dict[str, Any] = {}
    branches = {id(root)}
    for name, value in variables.items():
        *parents, leaf = name.split(".")
        branch = root
        for parent in parents:
            if id(branch.get(parent)) not in branches:
                branch[parent] = {}
                branches.add(id(branch[parent]))
            branch = branch[parent]
        if id(branch.get(leaf)) not in branches:
            branch[leaf] = value
    return root
