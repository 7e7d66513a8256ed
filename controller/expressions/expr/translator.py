"""Translating an expr-lang syntax tree to CEL, and noting which variables it reads."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tiphys.controller.expressions.cel.translation import Translation, joined
from tiphys.controller.expressions.errors import Failure
from tiphys.controller.expressions.expr import operators, syntax
from tiphys.controller.expressions.expr.library import CLOSURE_FUNCTIONS, find_function, find_method
from tiphys.controller.expressions.expr.syntax import SyntaxNode
from tiphys.controller.expressions.limits import check_nesting, check_operations

Path = tuple[str, ...]
Step = syntax.Member | syntax.Slice | syntax.MethodCall


@dataclass(frozen=True)
class Read:
    """One place where a variable is read."""

    path: Path
    position: int
    guarded: bool


class Translator:
    """Translates one expression. A node's class `Name` is handled by the method `_name`."""

    def __init__(self) -> None:
        self.output = Translation()
        self.reads: list[Read] = []
        self.roots: dict[str, str] = {}  # a variable's first segment, and its identifier in CEL
        self.reads_clock = False
        self.is_random = False
        self._locals: dict[str, str] = {}  # likewise for `let` names and a closure's pointers
        self._guarded = False
        self._depth = 0
        self._nodes = 0

    def translate(self, node: SyntaxNode) -> str:
        self._depth += 1
        self._nodes += 1
        check_nesting(self._depth)
        check_operations(self._nodes)
        cel: str = getattr(self, f"_{type(node).__name__.lower()}")(node)
        self._depth -= 1
        return cel

    def _literal(self, node: syntax.Literal) -> str:
        return self.output.constant(node.value)

    def _pointer(self, node: syntax.Pointer) -> str:
        if f"#{node.name}" not in self._locals:
            raise Failure(f"#{node.name} has no meaning here", node.position)
        return self._locals[f"#{node.name}"]

    def _array(self, node: syntax.Array) -> str:
        literals = [item.value for item in node.items if isinstance(item, syntax.Literal)]
        if len(literals) == len(node.items):  # a substituted parameter can make this very long
            return self.output.constant(literals)
        return self.output.call(operators.ARRAY, node.position, *map(self.translate, node.items))

    def _map(self, node: syntax.Map) -> str:
        parts = [self.translate(part) for pair in zip(node.keys, node.values, strict=True) for part in pair]
        return self.output.call(operators.MAP, node.position, *parts)

    def _unary(self, node: syntax.Unary) -> str:
        if node.operator == "!":
            return f"!{self._boolean(node.operand)}"
        return self.output.call(operators.PREFIX[node.operator], node.position, self.translate(node.operand))

    def _binary(self, node: syntax.Binary) -> str:
        if node.operator == "??":
            return self._coalescing(node)
        left, right = self.translate(node.left), self.translate(node.right)
        return self.output.call(operators.INFIX[node.operator], node.position, left, right)

    def _coalescing(self, node: syntax.Binary) -> str:
        outer = self._guarded
        self._guarded = True
        left = self.translate(node.left)
        self._guarded = outer
        name = self.output.name("x")
        return f"bind({name}, {left}, {self._is_nil(name, node)} ? {self.translate(node.right)} : {name})"

    def _logical(self, node: syntax.Logical) -> str:
        *tested, last = node.operands  # expr hands the last one back as it is
        return joined(node.operator, [*map(self._boolean, tested), self.translate(last)])

    def _conditional(self, node: syntax.Conditional) -> str:
        condition = self._boolean(node.condition)
        then = "true" if node.then is None else self.translate(node.then)
        return f"({condition} ? {then} : {self.translate(node.otherwise)})"

    def _let(self, node: syntax.Let) -> str:
        if node.name in self._locals:
            raise Failure(f"cannot redeclare {node.name}", node.position)
        value = self.translate(node.value)
        with self._declaring(node.name) as (name,):
            return f"bind({name}, {value}, {self.translate(node.body)})"

    def _expressionlist(self, node: syntax.ExpressionList) -> str:
        return self.output.call(operators.SEQUENCE, node.position, *map(self.translate, node.parts))

    def _block(self, node: syntax.Block) -> str:
        raise Failure("expected key: value pairs between { and }", node.position)

    def _functioncall(self, node: syntax.FunctionCall) -> str:
        function = find_function(node.name, node.position)
        self.reads_clock |= function.reads_clock
        self.is_random |= node.name.startswith(("sprig.rand", "sprig.uuid"))
        arguments = [
            self._closure(node.name, each) if index == 1 and node.name in CLOSURE_FUNCTIONS else self.translate(each)
            for index, each in enumerate(node.arguments)
        ]
        return self.output.call(function, node.position, *arguments)

    def _closure(self, function: str, node: SyntaxNode) -> str:
        pointers = ("#", "#index", "#acc") if function == "reduce" else ("#", "#index")
        with self._declaring(*pointers) as names:
            body = self.translate(node.body if isinstance(node, syntax.Block) else node)
        return f"closure({', '.join(names)}, {body})"

    def _access(self, node: SyntaxNode) -> str:
        steps: list[Step] = []
        while isinstance(node, Step):
            steps.append(node)
            node = node.target
        steps.reverse()
        if not isinstance(node, syntax.Name):
            return self._follow(self.translate(node), steps)
        if node.name in self._locals:
            return self._follow(self._locals[node.name], steps)
        return self._variable(node, steps)

    _name = _member = _slice = _methodcall = _access

    def _variable(self, root: syntax.Name, steps: list[Step]) -> str:
        if root.name == "sprig":
            raise Failure("sprig's functions can only be called, as in sprig.trim(text)", root.position)
        keys: list[str] = []
        for step in steps:
            if not (isinstance(step, syntax.Member) and isinstance(step.key, syntax.Literal)):
                break
            if not isinstance(step.key.value, str):
                break
            keys.append(step.key.value)
        rest = steps[len(keys) :]
        optional = any(_is_optional(step) for step in steps[: len(keys) + 1])
        self.reads.append(Read((root.name, *keys), root.position, bool(keys) and (self._guarded or optional)))
        if root.name not in self.roots:
            self.roots[root.name] = self.output.name("v")
        cel = self.roots[root.name]
        if keys:
            cel = self.output.call(operators.PATH, root.position, cel, *map(self.output.constant, keys))
        if rest and isinstance(rest[0], syntax.Member) and not rest[0].optional:
            cel = self.output.call(operators.OR_EMPTY, root.position, cel)
        return self._follow(cel, rest)

    def _follow(self, cel: str, steps: list[Step]) -> str:
        """Apply the steps in turn. A `?.` that meets nil skips all that follow it."""
        outer = self._depth
        opened = []
        for step in steps:
            self._depth += 1
            check_nesting(self._depth)
            if _is_optional(step):
                name = self.output.name("x")
                opened.append(f"bind({name}, {cel}, {self._is_nil(name, step)} ? null : ")
                cel = name
            cel = self._step(cel, step)
        self._depth = outer
        return "".join(opened) + cel + ")" * len(opened)

    def _step(self, target: str, step: Step) -> str:
        if isinstance(step, syntax.Member):
            return self.output.call(operators.MEMBER, step.position, target, self.translate(step.key))
        if isinstance(step, syntax.Slice):
            start = "0" if step.start is None else self.translate(step.start)
            stop = () if step.stop is None else (self.translate(step.stop),)
            return self.output.call(operators.SLICE, step.position, target, start, *stop)
        method = find_method(step.name, step.position)
        return self.output.call(method, step.position, target, *map(self.translate, step.arguments))

    def _boolean(self, node: SyntaxNode) -> str:
        cel = self.translate(node)
        return cel if _is_boolean(node) else self.output.call(operators.BOOLEAN, node.position, cel)

    def _is_nil(self, name: str, node: SyntaxNode) -> str:
        return self.output.call(operators.INFIX["=="], node.position, name, "null")

    @contextmanager
    def _declaring(self, *names: str) -> Iterator[list[str]]:
        outer = self._locals
        identifiers = [self.output.name("x") for _ in names]
        self._locals = outer | dict(zip(names, identifiers, strict=True))
        yield identifiers
        self._locals = outer


def _is_optional(step: Step) -> bool:
    return not isinstance(step, syntax.Slice) and step.optional


def _is_boolean(node: SyntaxNode) -> bool:
    if isinstance(node, syntax.Binary):
        return node.operator != "??" and operators.INFIX[node.operator].returns_bool
    if isinstance(node, syntax.Logical):
        return _is_boolean(node.operands[-1])
    return isinstance(node, syntax.Unary) and node.operator == "!"
