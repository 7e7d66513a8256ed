"""Parsing expr-lang.

The grammar reads a run of operators flat, and a table groups it afterwards. expr's levels do not nest the way
grammar rules do: `not` binds looser than `*`, and any operator may follow a pipe.
"""

import math
import re
from collections import deque
from dataclasses import dataclass
from typing import Any

from tiphys.controller.expressions.errors import Failure, abridged
from tiphys.controller.expressions.expr import syntax
from tiphys.controller.expressions.expr.syntax import SyntaxNode
from tiphys.controller.expressions.grammar import Grammar
from tiphys.controller.expressions.limits import check_nesting

_RULES = r"""
?start: sequence
?sequence: expression | expression ";" -> only | expression (";" expression)+ ";"?
?expression: operation
    | operation QUESTION [expression] ":" expression -> ternary
    | "let" NAME "=" expression ";" sequence -> let
    | if_else
if_else: IF expression "{" sequence "}" "else" ("{" sequence "}" | if_else)
operation: _operand (INFIX _operand)*
_operand: (PREFIX | NOT)* postfix

?postfix: atom
    | postfix (DOT | OPTIONAL_DOT) NAME [arguments] -> member
    | postfix [OPTIONAL_DOT] LSQB expression "]" -> index
    | postfix LSQB [expression] ":" [expression] "]" -> slice
?atom: NUMBER -> number
    | STRING -> string
    | "::"? NAME [arguments] -> name
    | POINTER -> pointer
    | DOT NAME [arguments] -> pointer_member
    | "(" sequence ")" -> group
    | LSQB _expressions? "]" -> array
    | LBRACE (pair ("," pair)* ","?)? "}" -> map
    | LBRACE sequence "}" -> block
arguments: "(" _expressions? ")"
_expressions: expression ("," expression)* ","?
pair: expression ":" expression

IF: "if"
NOT: "not"
DOT: "."
LSQB: "["
LBRACE: "{"
OPTIONAL_DOT.2: "?."
QUESTION: "?"
PREFIX: /[-+!]/
INFIX.2: /\?\?|\|\|?|&&|[=!<>]=|\*\*?|\.\.|[-+<>%^]|\/(?![\/*])/
    | /(and|or|(not\s+)?(in|matches|contains|startsWith|endsWith))(?![\w$])/
NAME: /(?!\d)[\w$]+/
POINTER: /#\w*/
NUMBER.2: /(0[xX][0-9a-fA-F_]+|0[oO][0-7_]+|0[bB][01_]+)(?![\w$])/
    | /([0-9][0-9_]*+(\.(?!\.)[0-9_]*+)?|\.[0-9][0-9_]*+)([eE][-+]?[0-9_]++)?(?![\w$])/
STRING: /"([^"\\\n]++|\\.)*+"/ | /'([^'\\\n]++|\\.)*+'/ | /`([^`]++|``)*+`/
%ignore /\s+|\/\/[^\n]*|\/\*[\s\S]*?\*\//
"""

_PREFIX_LEVELS = {"!": 5, "-": 7, "+": 7}
_INFIX_LEVELS = {
    symbol: level
    for level, symbols in {
        0: "|",
        1: "||",
        2: "&&",
        3: "== != < > <= >= in matches contains startsWith endsWith",
        3.5: "..",
        4: "+ -",
        6: "* / %",
        8: "**",
        9: "??",
    }.items()
    for symbol in symbols.split()
}
_SPELLINGS = {"and": "&&", "or": "||", "not": "!", "^": "**"}
_ORDERINGS = ("<", ">", "<=", ">=")
_KEYWORD_VALUES = {"true": True, "false": False, "nil": None}
_ESCAPE = re.compile(r"\\(u\{[0-9a-fA-F]{1,6}\}|[xX][0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[0-3][0-7]{2}|.)")
_SIMPLE_ESCAPES = dict(zip("abfnrtv\\'\"`?", "\a\b\f\n\r\t\v\\'\"`?", strict=True))


@dataclass(frozen=True, slots=True)
class _Group(SyntaxNode):
    """Parentheses, kept until the parent is built: `{a: 1}` and `{(a): 1}` differ."""

    inner: SyntaxNode


def _bare(node: Any) -> Any:
    return node.inner if isinstance(node, _Group) else node


def _all_bare(nodes: tuple[SyntaxNode, ...]) -> tuple[SyntaxNode, ...]:
    return tuple(map(_bare, nodes))


class _Builder:
    """A method for each rule of the grammar, which builds that rule's node."""

    def only(self, node: SyntaxNode) -> SyntaxNode:
        return node

    def sequence(self, *parts: SyntaxNode) -> SyntaxNode:
        return syntax.ExpressionList(parts[0].position, _all_bare(parts))

    def ternary(self, condition: SyntaxNode, mark: Any, then: SyntaxNode | None, otherwise: SyntaxNode) -> SyntaxNode:
        return syntax.Conditional(mark.start_pos, _bare(condition), _bare(then), _bare(otherwise))

    def if_else(self, keyword: Any, condition: SyntaxNode, then: SyntaxNode, otherwise: SyntaxNode) -> SyntaxNode:
        return self.ternary(condition, keyword, then, otherwise)

    def let(self, name: Any, value: SyntaxNode, body: SyntaxNode) -> SyntaxNode:
        return syntax.Let(name.start_pos, str(name), _bare(value), _bare(body))

    def operation(self, *parts: Any) -> Any:
        return parts[0] if len(parts) == 1 else _grouped(deque(parts), 0, 0)

    def member(self, target: SyntaxNode, dot: Any, name: Any, arguments: tuple[SyntaxNode, ...] | None) -> SyntaxNode:
        target = _bare(target)
        if arguments is None:
            return syntax.Member(name.start_pos, target, syntax.Literal(name.start_pos, str(name)), dot == "?.")
        if isinstance(target, syntax.Name) and target.name == "sprig":
            return syntax.FunctionCall(target.position, f"sprig.{name}", arguments)
        return syntax.MethodCall(name.start_pos, target, str(name), arguments, dot == "?.")

    def index(self, target: SyntaxNode, optional: Any, bracket: Any, key: SyntaxNode) -> SyntaxNode:
        return syntax.Member(bracket.start_pos, _bare(target), _bare(key), optional is not None)

    def slice(self, target: SyntaxNode, bracket: Any, start: SyntaxNode | None, stop: SyntaxNode | None) -> SyntaxNode:
        return syntax.Slice(bracket.start_pos, _bare(target), _bare(start), _bare(stop))

    def number(self, token: Any) -> SyntaxNode:
        digits = token.replace("_", "").lower()
        based = digits[:2] in ("0x", "0o", "0b")
        try:
            value = int(digits, 0 if based else 10) if based or digits.isdigit() else float(digits)
        except ValueError:
            value = math.inf
        if value == math.inf or (isinstance(value, int) and value >= 1 << 63):
            raise Failure(f"invalid number {abridged(token, 40)}", token.start_pos)
        return syntax.Literal(token.start_pos, value)

    def string(self, token: Any) -> SyntaxNode:
        if token[0] == "`":
            return syntax.Literal(token.start_pos, token[1:-1].replace("``", "`"))
        return syntax.Literal(token.start_pos, _ESCAPE.sub(lambda found: _unescaped(found[1], token), token[1:-1]))

    def name(self, name: Any, arguments: tuple[SyntaxNode, ...] | None) -> SyntaxNode:
        if arguments is not None:
            return syntax.FunctionCall(name.start_pos, str(name), arguments)
        if name in _KEYWORD_VALUES:
            return syntax.Literal(name.start_pos, _KEYWORD_VALUES[name])
        return syntax.Name(name.start_pos, str(name))

    def pointer(self, token: Any) -> SyntaxNode:
        return syntax.Pointer(token.start_pos, token[1:])

    def pointer_member(self, dot: Any, name: Any, arguments: tuple[SyntaxNode, ...] | None) -> SyntaxNode:
        return self.member(syntax.Pointer(dot.start_pos, ""), dot, name, arguments)

    def group(self, inner: SyntaxNode) -> SyntaxNode:
        return _Group(inner.position, _bare(inner))

    def array(self, bracket: Any, *items: SyntaxNode) -> SyntaxNode:
        return syntax.Array(bracket.start_pos, _all_bare(items))

    def map(self, brace: Any, *pairs: tuple[SyntaxNode, SyntaxNode]) -> SyntaxNode:
        return syntax.Map(brace.start_pos, tuple(key for key, _ in pairs), tuple(value for _, value in pairs))

    def block(self, brace: Any, body: SyntaxNode) -> SyntaxNode:
        return syntax.Block(brace.start_pos, _bare(body))

    def arguments(self, *items: SyntaxNode) -> tuple[SyntaxNode, ...]:
        return _all_bare(items)

    def pair(self, key: SyntaxNode, value: SyntaxNode) -> tuple[SyntaxNode, SyntaxNode]:
        if isinstance(key, syntax.Name):
            key = syntax.Literal(key.position, key.name)
        elif isinstance(key, syntax.Literal) and not isinstance(key.value, str):
            words = {meaning: word for word, meaning in _KEYWORD_VALUES.items() if meaning is key.value}
            key = syntax.Literal(key.position, next(iter(words.values()), str(key.value)))
        return _bare(key), _bare(value)


def _unescaped(escape: str, token: Any) -> str:
    if escape in _SIMPLE_ESCAPES:
        return _SIMPLE_ESCAPES[escape]
    if len(escape) > 1:
        code = int(escape, 8) if escape[0].isdigit() else int(escape[1:].strip("{}"), 16)
        if code <= 0x10FFFF:
            return "\ufffd" if 0xD800 <= code <= 0xDFFF else chr(code)
    raise Failure(f"invalid escape \\{escape} in a string", token.start_pos)


def _symbol(token: str) -> str:
    word = token.split()[-1]
    return _SPELLINGS.get(word, word)


def _grouped(parts: deque[Any], lowest: float, depth: int) -> SyntaxNode:
    """Take operands and operators off the front for as long as they bind at least as tightly as `lowest`."""
    check_nesting(depth)
    first = parts.popleft()
    left: SyntaxNode = _bare(first)
    if not isinstance(first, SyntaxNode):
        symbol = _symbol(first)
        left = syntax.Unary(first.start_pos, symbol, _grouped(parts, _PREFIX_LEVELS[symbol], depth + 1))
    previous = ""
    while parts and _INFIX_LEVELS[symbol := _symbol(parts[0])] >= lowest:
        if previous == "??" and symbol not in ("??", "|"):
            raise Failure(f"{symbol} and ?? cannot be mixed; put either in parentheses", parts[0].start_pos)
        left = _extended(left, symbol, parts, depth + 1)
        previous = symbol
    return left


def _extended(left: SyntaxNode, symbol: str, parts: deque[Any], depth: int) -> SyntaxNode:
    """`left`, joined to what follows by the operator at the front of `parts`."""
    position = parts[0].start_pos
    level = _INFIX_LEVELS[symbol]
    if symbol in ("&&", "||"):
        operands = [left]
        while parts and _symbol(parts[0]) == symbol:
            parts.popleft()
            operands.append(_grouped(parts, level + 0.1, depth))
        return syntax.Logical(position, symbol, tuple(operands))
    if symbol in _ORDERINGS:
        links: list[SyntaxNode] = []
        while parts and parts[0] in _ORDERINGS:
            token = parts.popleft()
            right = _grouped(parts, level + 0.1, depth)
            links.append(syntax.Binary(token.start_pos, str(token), left, right))
            left = right
        return links[0] if len(links) == 1 else syntax.Logical(position, "&&", tuple(links))
    negated = parts.popleft().startswith("not")
    if symbol == "|":
        if not isinstance(call := parts.popleft(), syntax.FunctionCall):
            raise Failure("a function call must follow |", position)
        return syntax.FunctionCall(call.position, call.name, (left, *call.arguments))
    node = syntax.Binary(position, symbol, left, _grouped(parts, level if symbol == "**" else level + 0.1, depth))
    return syntax.Unary(position, "!", node) if negated else node


_GRAMMAR = Grammar(_RULES, _Builder())


def parse_tree(source: str) -> SyntaxNode:
    tree: SyntaxNode = _bare(_GRAMMAR.parse(source))
    return tree
