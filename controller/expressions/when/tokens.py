"""govaluate's tokens. Its lexer is the source of most surprises in `when`, and each is kept."""

import re
from typing import NamedTuple

from tiphys.controller.expressions.errors import Failure, abridged
from tiphys.controller.expressions.go.time_layouts import RFC3339, parse_time
from tiphys.controller.expressions.go.times import SECOND
from tiphys.controller.expressions.limits import check_operations
from tiphys.controller.expressions.when.operators import INFIX, PREFIX

_TOKEN = re.compile(
    r"""
      (?P<hexadecimal> 0x[0-9a-fA-F]+ )
    | (?P<number> [0-9.]+ )
    | (?P<punctuation> [(),] )
    | \[ (?P<bracketed> (?:[^\]\\]++|\\.)*+ ) \]
    | (?P<word> [^\W\d_] (?:[\w.]++|\\.)*+ )
    | ['"] (?P<quoted> (?:[^'"\\]++|\\.)*+ ) ['"]   # either quote closes a string
    | (?P<symbol> (?:[^\w\s()\[\]'"]|_)+ )          # the whole run, so `&&!` is one unknown operator
    | (?P<invalid> \S )
    """,
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_SYMBOLS = {*INFIX, *PREFIX, "&&", "||", "?", ":", "??", "(", ")", ","}
_COULD_BE_DATE = re.compile(r"[0-9]{4}-|[0-9]{1,2}:|[a-zA-Z]{3} +[a-zA-Z]{3} +[0-9]")
_DATE_LAYOUTS = (
    "2006-01-02",
    "2006-01-02 15:04",
    "2006-01-02 15:04:05",
    "2006-01-02 15:04:05-07:00",
    "2006-01-02T15Z0700",
    "2006-01-02T15:04Z0700",
    "2006-01-02T15:04:05Z0700",
    RFC3339,
    "Mon Jan _2 15:04:05 2006",
    "Mon Jan _2 15:04:05 MST 2006",
    "Mon Jan 02 15:04:05 -0700 2006",
    "3:04PM",
)
_QUOTING_HINT = '(hint: try wrapping the affected expression in quotes ("))'


class Token(NamedTuple):
    symbol: str  # an operator, or "v" for any value
    value: bool | float | str | None
    start: int
    end: int


def tokenize(text: str) -> list[Token]:
    tokens: list[Token] = []
    for found in _TOKEN.finditer(text):
        check_operations(len(tokens) + 1)
        kind = str(found.lastgroup)
        if kind in ("symbol", "punctuation") and found[0] in _SYMBOLS:
            tokens.append(Token(found[0], None, *found.span()))
        elif found[0] in ("in", "IN"):
            tokens.append(Token("in", None, *found.span()))
        else:
            tokens.append(Token("v", _value(kind, found[kind], found.start()), *found.span()))
    return tokens


def _value(kind: str, text: str, position: int) -> bool | float | str:
    if "\\" in text and kind != "symbol":
        text = _ESCAPE.sub(r"\1", text)
    if kind == "quoted":
        return _as_date(text)
    if kind == "bracketed":
        return text
    if kind == "word" and "." not in text:
        return {"true": True, "false": False}.get(text, text)
    if kind == "hexadecimal" and int(text, 16) < 1 << 64:
        return float(int(text, 16))
    if kind == "number" and text.count(".") <= 1 and text != "." and float(text) < float("inf"):
        return float(text)
    if text in ("'", '"', "["):
        raise Failure("Unclosed parameter bracket" if text == "[" else "Unclosed string literal", position)
    raise Failure(f"Invalid token: '{abridged(text, 80)}' {_QUOTING_HINT}", position)


def _as_date(text: str) -> float | str:
    """A quoted date stands for its epoch seconds."""
    if _COULD_BE_DATE.match(text):
        for layout in _DATE_LAYOUTS:
            if time := parse_time(text, layout):
                return float(time.nanoseconds // SECOND)
    return text
