"""`when` conditions, in govaluate's language, after their tags were substituted.

A loop gives thousands of texts that differ only in their literals. So a text is first split into literals and a
*shape*, such as `v == v && v > v`; only the shape is parsed and translated, and the literals are bound to it.
"""

from typing import Any

from tiphys.controller.expressions.cel.translation import Program, Translation, joined
from tiphys.controller.expressions.errors import Failure, explained
from tiphys.controller.expressions.go.values import show
from tiphys.controller.expressions.grammar import Grammar
from tiphys.controller.expressions.limits import cached, check_nesting, check_source, metered
from tiphys.controller.expressions.when import operators
from tiphys.controller.expressions.when.tokens import Token, tokenize

_GRAMMAR = Grammar(
    r"""
    ?start: items
    ?items: choice ("," choice)*
    ?choice: either (CHOICE either)*
    ?either: both ("||" both)*
    ?both: comparison ("&&" comparison)*
    ?comparison: bitwise (COMPARISON bitwise)*
    ?bitwise: shift (BITWISE shift)*
    ?shift: sum (SHIFT sum)*
    ?sum: product ((PLUS | MINUS) product)*
    ?product: power (PRODUCT power)*
    ?power: prefixed (POWER prefixed)*
    ?prefixed: atom | (MINUS | PREFIX) atom
    ?atom: VALUE | "(" items ")"

    VALUE: "v"
    CHOICE: /(\?\??|:)(?= )/
    COMPARISON: /([=!][=~]|[<>]=?|in)(?= )/
    BITWISE: /[&|^](?= )/
    SHIFT: "<<" | ">>"
    PLUS: "+"
    MINUS: "-"
    PRODUCT: /[*\/%](?= )/
    POWER: "**"
    PREFIX: /[!~](?= )/
    %ignore " "
    """
)


def evaluate_when(text: str) -> bool:
    """An empty condition holds."""
    if not text:
        return True
    with explained("'when' expression", text), metered():
        check_source(text)
        result = _run(text, tokenize(text))
        if not isinstance(result, bool):
            raise Failure(f"expected true or false, got {show(result)}")
        return result


def _run(text: str, tokens: list[Token]) -> Any:
    """Positions in a shape count tokens. Errors leave here with offsets into the text."""
    shape = "".join(f"{token.symbol} " for token in tokens)
    try:
        program = translated_shape(shape)
        return program.run({f"v{index}": token.value for index, token in enumerate(tokens) if token.symbol == "v"})
    except Failure as failure:
        if failure.position is not None:
            token = tokens[failure.position] if failure.position < len(tokens) else None
            failure.position = token.start if token else len(text)
            if token and failure.reason.startswith("unexpected"):
                failure.reason = f"unexpected {show(text[token.start : token.end])}"
        raise


@cached
def translated_shape(shape: str) -> Program:
    try:
        tree = _GRAMMAR.parse(shape)
    except Failure as failure:
        failure.position = failure.position and shape.count(" ", 0, failure.position)
        raise
    translator = _Translator(shape)
    return translator.output.program(translator.translate(tree, 0))


class _Translator:
    def __init__(self, shape: str) -> None:
        self.output = Translation()
        self._shape = shape

    def translate(self, tree: Any, depth: int) -> str:
        check_nesting(depth)
        if isinstance(tree, str):
            return f"v{self._index(tree)}"
        if tree.data == "prefixed":
            symbol, operand = tree.children
            function = operators.PREFIX[symbol]
            return self.output.call(function, self._index(symbol), self.translate(operand, depth + 1))
        if tree.data == "items":
            items = [self.translate(child, depth + 1) for child in tree.children]
            return self.output.call(operators.LIST, self._index(tree), *items)
        if tree.data in ("either", "both"):
            operands = [self._boolean(self.translate(child, depth + 1), child) for child in tree.children]
            return joined("||" if tree.data == "either" else "&&", operands)
        depth += len(tree.children) // 2  # Each operator of the run nests one more call.
        check_nesting(depth)
        cel = self.translate(tree.children[0], depth)
        for symbol, operand in zip(tree.children[1::2], tree.children[2::2], strict=True):
            cel = self._infix(cel, symbol, self.translate(operand, depth))
        return cel

    def _infix(self, left: str, symbol: str, right: str) -> str:
        # `?` and `:` are separate operators in govaluate: the first gives nil when false, the second replaces nil.
        if symbol == "?":
            return f"({self._boolean(left, symbol)} ? {right} : null)"
        if symbol in (":", "??"):
            name = self.output.name("x")
            is_nil = self.output.call(operators.INFIX["=="], self._index(symbol), name, "null")
            return f"bind({name}, {left}, {is_nil} ? {right} : {name})"
        return self.output.call(operators.INFIX[symbol], self._index(symbol), left, right)

    def _boolean(self, cel: str, tree: Any) -> str:
        return self.output.call(operators.BOOLEAN, self._index(tree), cel)

    def _index(self, tree: Any) -> int:
        while not isinstance(tree, str):
            tree = tree.children[0]
        token: Any = tree
        return self._shape.count(" ", 0, token.start_pos)
