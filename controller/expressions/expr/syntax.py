"""The syntax tree of an expr-lang expression. A position is an offset into the source."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class SyntaxNode:
    """Any part of an expression. Nodes are immutable, so a parsed expression can be cached and shared."""

    position: int


@dataclass(frozen=True, slots=True)
class Literal(SyntaxNode):
    value: bool | int | float | str | None


@dataclass(frozen=True, slots=True)
class Name(SyntaxNode):
    name: str


@dataclass(frozen=True, slots=True)
class Pointer(SyntaxNode):
    """`#`, `#index` or `#acc` in a closure; the name of the first is ""."""

    name: str


@dataclass(frozen=True, slots=True)
class Array(SyntaxNode):
    items: tuple[SyntaxNode, ...]


@dataclass(frozen=True, slots=True)
class Map(SyntaxNode):
    keys: tuple[SyntaxNode, ...]
    values: tuple[SyntaxNode, ...]


@dataclass(frozen=True, slots=True)
class Unary(SyntaxNode):
    """`!`, `-` or `+`. `not a` is `!a`, and `a not in b` is `!(a in b)`."""

    operator: str
    operand: SyntaxNode


@dataclass(frozen=True, slots=True)
class Binary(SyntaxNode):
    """Any infix operator but `&&`, `||` and the pipe. `^` is spelled `**`."""

    operator: str
    left: SyntaxNode
    right: SyntaxNode


@dataclass(frozen=True, slots=True)
class Logical(SyntaxNode):
    """A run of `&&` or of `||`, however they were spelled. `a < b < c` is one too."""

    operator: str
    operands: tuple[SyntaxNode, ...]


@dataclass(frozen=True, slots=True)
class Conditional(SyntaxNode):
    """`c ? a : b` and `if c { a } else { b }`. In `c ?: b`, `then` is None."""

    condition: SyntaxNode
    then: SyntaxNode | None
    otherwise: SyntaxNode


@dataclass(frozen=True, slots=True)
class Member(SyntaxNode):
    """`a.b` and `a[b]`; optional after `?.`."""

    target: SyntaxNode
    key: SyntaxNode
    optional: bool


@dataclass(frozen=True, slots=True)
class Slice(SyntaxNode):
    target: SyntaxNode
    start: SyntaxNode | None
    stop: SyntaxNode | None


@dataclass(frozen=True, slots=True)
class FunctionCall(SyntaxNode):
    """`f(a)`, `sprig.f(a)` and `a | f()`."""

    name: str
    arguments: tuple[SyntaxNode, ...]


@dataclass(frozen=True, slots=True)
class MethodCall(SyntaxNode):
    target: SyntaxNode
    name: str
    arguments: tuple[SyntaxNode, ...]
    optional: bool


@dataclass(frozen=True, slots=True)
class Block(SyntaxNode):
    """`{ a }`, the long way to write a closure."""

    body: SyntaxNode


@dataclass(frozen=True, slots=True)
class Let(SyntaxNode):
    name: str
    value: SyntaxNode
    body: SyntaxNode


@dataclass(frozen=True, slots=True)
class ExpressionList(SyntaxNode):
    """`a; b`, whose value is the last."""

    parts: tuple[SyntaxNode, ...]


def children(node: SyntaxNode) -> Iterator[SyntaxNode]:
    for field in node.__match_args__:
        value = getattr(node, field)
        for child in value if isinstance(value, tuple) else (value,):
            if isinstance(child, SyntaxNode):
                yield child


def walk(node: SyntaxNode) -> Iterator[SyntaxNode]:
    """The node and everything under it, parents first."""
    pending = [node]
    while pending:
        current = pending.pop()
        yield current
        pending += reversed(list(children(current)))
