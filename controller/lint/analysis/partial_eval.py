"""Whether an expression can be true when only one of its variables is known."""

from collections.abc import Iterable

from tiphys.controller.engine.spec.references import Path
from tiphys.controller.expressions.errors import ExpressionError
from tiphys.controller.expressions.expr import syntax
from tiphys.controller.expressions.expr.expression import parse_expr
from tiphys.controller.expressions.tags import OPEN


def can_be_true(source: str, variable: Path, values: Iterable[str]) -> bool:
    """False only if it is certainly false for each of the variable's values."""
    if not source or OPEN in source:
        return True
    try:
        tree = parse_expr(source).tree
    except ExpressionError:  # Reported where it is parsed.
        return True
    return any(_truth(tree, {variable: value}) is not False for value in values)


def path_of(node: syntax.SyntaxNode) -> Path:
    """Empty, unless the node is a variable with fixed keys."""
    match node:
        case syntax.Name(name=name):
            return (name,)
        case syntax.Member(target=target, key=syntax.Literal(value=str(key))) if path := path_of(target):
            return (*path, key)
    return ()


def _truth(node: syntax.SyntaxNode, known: dict[Path, str]) -> bool | None:
    """None if it depends on something else."""
    match node:
        case syntax.Literal(value=bool(value)):
            return value
        case syntax.Unary(operator="!", operand=operand):
            return None if (truth := _truth(operand, known)) is None else not truth
        case syntax.Logical(operator=operator, operands=operands):
            truths = [_truth(operand, known) for operand in operands]
            short_circuit = operator == "||"  # One operand with this value decides the whole.
            if short_circuit in truths:
                return short_circuit
            return None if None in truths else not short_circuit
        case syntax.Binary(operator="==" | "!=" as operator, left=left, right=right):
            one = _text(left, known)
            other = _text(right, known)
            return None if one is None or other is None else (one == other) == (operator == "==")
        case syntax.Binary(operator="in", left=left, right=syntax.Array(items=items)):
            one = _text(left, known)
            options = [_text(item, known) for item in items]
            return None if one is None or None in options else one in options
    return None


def _text(node: syntax.SyntaxNode, known: dict[Path, str]) -> str | None:
    if isinstance(node, syntax.Literal) and isinstance(node.value, str):
        return node.value
    return known.get(path_of(node))
