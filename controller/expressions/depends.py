"""A DAG task's `depends`: `&&`, `||`, `!` and parentheses over `task` and `task.Result`."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from controller.expressions.errors import Failure, explained
from controller.expressions.grammar import Grammar
from controller.expressions.limits import CACHED_TEXTS, check_nesting, metered
from controller.expressions.translation import Program, joined

RESULTS = ("Succeeded", "Failed", "Errored", "Skipped", "Omitted", "Daemoned", "AnySucceeded", "AllFailed")
MAX_DEPENDS_TOKENS = 50_000

Term = tuple[str, str | None]

_KIND = "'depends' expression"
_LONG_RUN = 8
_REMEMBERED_RESULTS = 64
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


class Depends:
    """A parsed `depends`. Get one from `parse_depends`."""

    source: str
    cel: str
    terms: tuple[Term, ...]  # distinct, in order; the result is None for a bare task
    tasks: tuple[str, ...]

    def __init__(self, source: str) -> None:
        self._indexes: dict[Term, int] = {}
        self._singles: dict[str, int] = {}
        self._runs: dict[str, list[int]] = {}
        self._results: dict[bytes, bool] = {}
        self.source = source
        self.cel = self._translate(_GRAMMAR.parse(source), 0)
        self.terms = tuple(self._indexes)
        self.tasks = tuple(dict.fromkeys(task for task, _ in self.terms))

    def evaluate(self, truths: Sequence[bool]) -> bool:
        """`truths` says whether each of `terms` holds."""
        key = bytes(map(bool, truths))
        if key not in self._results:
            if len(self._results) >= _REMEMBERED_RESULTS:
                self._results.clear()
            with explained(_KIND, self.source), metered():
                self._results[key] = self._run(truths)
        return self._results[key]

    def _run(self, truths: Sequence[bool]) -> bool:
        if len(truths) != len(self.terms):
            raise Failure(f"expected {len(self.terms)} truths, got {len(truths)}")
        singles = {name: bool(truths[index]) for name, index in self._singles.items()}
        runs = {name: [bool(truths[index]) for index in run] for name, run in self._runs.items()}
        return bool(Program(self.cel, {}, singles).run(runs))

    def _translate(self, tree: Any, depth: int) -> str:
        check_nesting(depth)
        if isinstance(tree, str):
            index = self._index(tree)
            self._singles[f"t{index}"] = index
            return f"t{index}"
        if tree.data == "negation":
            return f"!{self._translate(tree.children[0], depth + 1)}"
        if len(tree.children) > _LONG_RUN and all(isinstance(child, str) for child in tree.children):
            # One list stands for the whole run, so a wide fan-in costs no more CEL than a narrow one.
            name = f"run{len(self._runs)}"
            self._runs[name] = [self._index(child) for child in tree.children]
            return f"(true in {name})" if tree.data == "either" else f"!(false in {name})"
        operands = [self._translate(child, depth + 1) for child in tree.children]
        return joined("||" if tree.data == "either" else "&&", operands)

    def _index(self, token: Any) -> int:
        task, _, result = str(token).partition(".")
        if result and result not in RESULTS:
            raise Failure(f"task result '{result}' for task '{task}' is invalid", token.start_pos)
        return self._indexes.setdefault((task, result or None), len(self._indexes))


@lru_cache(8 * CACHED_TEXTS)  # one large DAG has thousands of distinct texts, all in use at once
def parse_depends(source: str) -> Depends:
    with explained(_KIND, source):
        return Depends(source)
