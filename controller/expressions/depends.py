"""A DAG task's `depends`: `&&`, `||`, `!` and parentheses over `task` and `task.Result`."""

from collections.abc import Sequence
from typing import Any

from tiphys.controller.expressions.cel.translation import Program, joined
from tiphys.controller.expressions.errors import Failure, explained
from tiphys.controller.expressions.grammar import Grammar
from tiphys.controller.expressions.limits import cached, check_nesting, metered

RESULTS = ("Succeeded", "Failed", "Errored", "Skipped", "Omitted", "Daemoned", "AnySucceeded", "AllFailed")
MAX_DEPENDS_TOKENS = 50_000

Term = tuple[str, str | None]

_KIND = "'depends' expression"
_LONG_RUN = 8
_MAX_CACHED_RESULTS = 64
_GRAMMAR = Grammar(
    r"""
    ?start: either
    ?either: both ("||" both)*
    ?both: operand ("&&" operand)*
    ?operand: TERM | "!" operand -> negation | "(" either ")"
    TERM: /[a-zA-Z0-9][-a-zA-Z0-9]*(\.\w+)?/
    %ignore /\s+/
    """,
    max_tokens=MAX_DEPENDS_TOKENS,
)


class _Formula:
    """One CEL program, with its identifiers numbered from 0 so that formulas of one shape share their parsing."""

    def __init__(self, tree: Any, terms: dict[Term, int], depth: int) -> None:
        self._terms = terms
        self._singles: list[int] = []
        self._runs: list[list[int | _Formula]] = []
        self.cel = self._translate(tree, depth)

    def holds(self, truths: Sequence[bool]) -> bool:
        bindings: dict[str, Any] = {f"t{number}": truths[index] for number, index in enumerate(self._singles)}
        for number, run in enumerate(self._runs):
            bindings[f"run{number}"] = [truths[part] if isinstance(part, int) else part.holds(truths) for part in run]
        return bool(Program(self.cel, {}, {}).run(bindings))

    def _translate(self, tree: Any, depth: int) -> str:
        check_nesting(depth)
        if isinstance(tree, str):
            self._singles.append(self._index(tree))
            return f"t{len(self._singles) - 1}"
        if tree.data == "negation":
            return f"!{self._translate(tree.children[0], depth + 1)}"
        if len(tree.children) <= _LONG_RUN:
            operands = [self._translate(child, depth + 1) for child in tree.children]
            return joined("||" if tree.data == "either" else "&&", operands)
        # One list stands for the whole run, so a wide fan-in costs no more CEL than a narrow one.
        name = f"run{len(self._runs)}"
        self._runs.append([self._part(child, depth + 1) for child in tree.children])
        return f"(true in {name})" if tree.data == "either" else f"!(false in {name})"

    def _part(self, tree: Any, depth: int) -> "int | _Formula":
        return self._index(tree) if isinstance(tree, str) else _Formula(tree, self._terms, depth)

    def _index(self, token: Any) -> int:
        task, _, result = str(token).partition(".")
        if result and result not in RESULTS:
            raise Failure(f"task result '{result}' for task '{task}' is invalid", token.start_pos)
        return self._terms.setdefault((task, result or None), len(self._terms))


class Depends:
    """A parsed `depends`. Get one from `parse_depends`."""

    source: str
    terms: tuple[Term, ...]  # distinct, in order; the result is None for a bare task
    tasks: tuple[str, ...]

    def __init__(self, source: str) -> None:
        terms: dict[Term, int] = {}
        self._formula = _Formula(_GRAMMAR.parse(source), terms, 0)
        self._results: dict[bytes, bool] = {}
        self.source = source
        self.terms = tuple(terms)
        self.tasks = tuple(dict.fromkeys(task for task, _ in terms))

    def evaluate(self, truths: Sequence[bool]) -> bool:
        """`truths` says whether each of `terms` holds."""
        key = bytes(map(bool, truths))
        if key not in self._results:
            if len(self._results) >= _MAX_CACHED_RESULTS:
                self._results.clear()
            with explained(_KIND, self.source), metered():
                if len(truths) != len(self.terms):
                    raise Failure(f"expected {len(self.terms)} truths, got {len(truths)}")
                self._results[key] = self._formula.holds(truths)
        return self._results[key]


def _parse(source: str) -> Depends:
    with explained(_KIND, source):
        return Depends(source)


# One large DAG has thousands of distinct texts, all in use at once.
parse_depends = cached(_parse, growth=0)
