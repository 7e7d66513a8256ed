"""Taking a condition apart at its ANDs, ORs and NOTs, which all of the condition languages write alike."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

_DEEPEST = 20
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
class Part:
    """A clause, or with an `operator` (any, all or not), what joins some."""

    text: str
    operator: str = ""
    operands: tuple["Part", ...] = ()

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
        return decisive if decisive in truths else None if None in truths else not decisive


def taken_apart(source: str, words: bool = False, depth: int = 0) -> Part:
    """With `words`, `and` and `or` are operators too. What is not plainly a run of clauses stays whole."""
    text = source.strip()
    marks = _top_level(text)
    if depth > _DEEPEST or any(mark.lastgroup == "looser" for mark in marks):
        return Part(text)
    for operator in ("any", "all"):
        if cuts := [mark for mark in marks if mark.lastgroup in (operator, f"{operator}_word" if words else "")]:
            starts, ends = [0, *(cut.end() for cut in cuts)], [*(cut.start() for cut in cuts), len(text)]
            pieces = (text[start:end] for start, end in zip(starts, ends, strict=True))
            return Part(text, operator, tuple(taken_apart(piece, words, depth + 1) for piece in pieces))
    if _is_bracketed(text):
        return taken_apart(text[1:-1], words, depth + 1)
    negated = _NEGATED.fullmatch(text)
    if negated and _is_bracketed(negated[1]) and (inner := taken_apart(negated[1], words, depth + 1)).operator:
        return Part(text, "not", (inner,))
    return Part(text)


def _top_level(text: str) -> list[re.Match[str]]:
    marks, depth = [], 0
    for mark in _TOKEN.finditer(text):
        depth -= mark.lastgroup == "close"
        if depth == 0:
            marks.append(mark)
        depth += mark.lastgroup == "open"
    return marks


def _is_bracketed(text: str) -> bool:
    return text.startswith("(") and text.endswith(")") and len(_top_level(text)) == 2
