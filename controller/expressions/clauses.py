"""Splitting a condition at its ANDs, ORs and NOTs, so that `explain` can say which clause decided it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

_MAX_DEPTH = 20
_TOKEN = re.compile(
    r"""
      (?P<quoted> "(?:[^"\\]++|\\.)*+" | '(?:[^'\\]++|\\.)*+' | `[^`]*+` )
    | (?P<open> [(\[{] ) | (?P<close> [)\]}] )
    | (?P<any> \|\| ) | (?P<all> && )
    | (?<![\w.$-]) (?: (?P<any_word> or ) | (?P<all_word> and ) ) (?![\w.$-])
    | \?\. | (?P<looser> [?:;,|] | // | /\* )
    """,
    re.VERBOSE | re.DOTALL,
)
_NEGATED = re.compile(r"(?:!|not\b)\s*(\(.*\))", re.DOTALL)


@dataclass(frozen=True, slots=True)
class ClauseTree:
    """A single clause or, with an `operator` (any, all or not), a combination of `operands`."""

    text: str
    operator: str = ""
    operands: tuple[ClauseTree, ...] = ()

    def clauses(self) -> Iterator[str]:
        if not self.operator:
            yield self.text
        for operand in self.operands:
            yield from operand.clauses()

    def truth(self, of_clause: Callable[[str], bool | None]) -> bool | None:
        """None stands for unknown."""
        if not self.operator:
            return of_clause(self.text)
        truths = {operand.truth(of_clause) for operand in self.operands}
        if self.operator == "not":
            return None if None in truths else False in truths
        decisive = self.operator == "any"
        if decisive in truths:
            return decisive
        return None if None in truths else not decisive


def split_clauses(source: str, words: bool = False, depth: int = 0) -> ClauseTree:
    """With `words`, `and` and `or` are operators too. What is not plainly a run of clauses stays whole."""
    text = source.strip()
    marks = _top_level(text)
    if depth > _MAX_DEPTH or any(mark.lastgroup == "looser" for mark in marks):
        return ClauseTree(text)
    for operator in ("any", "all"):
        if cuts := [mark for mark in marks if mark.lastgroup in (operator, f"{operator}_word" if words else "")]:
            starts = [0, *(cut.end() for cut in cuts)]
            ends = [*(cut.start() for cut in cuts), len(text)]
            pieces = (text[start:end] for start, end in zip(starts, ends, strict=True))
            return ClauseTree(text, operator, tuple(split_clauses(piece, words, depth + 1) for piece in pieces))
    if _is_bracketed(text):
        return split_clauses(text[1:-1], words, depth + 1)
    negated = _NEGATED.fullmatch(text)
    if negated and _is_bracketed(negated[1]) and (inner := split_clauses(negated[1], words, depth + 1)).operator:
        return ClauseTree(text, "not", (inner,))
    return ClauseTree(text)


def _top_level(text: str) -> list[re.Match[str]]:
    """The tokens outside all brackets, and the outermost brackets themselves."""
    marks = []
    depth = 0
    for mark in _TOKEN.finditer(text):
        if mark.lastgroup == "close":
            depth -= 1
        if depth == 0:
            marks.append(mark)
        if mark.lastgroup == "open":
            depth += 1
    return marks


def _is_bracketed(text: str) -> bool:
    return text.startswith("(") and text.endswith(")") and len(_top_level(text)) == 2
