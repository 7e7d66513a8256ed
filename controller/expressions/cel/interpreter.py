"""cel-python's interpreter, with a meter on it.

Its other runner compiles CEL to Python and lets identifiers reach attributes, so it is never used. Translated
programs run on plain Python values and have two macros of their own:

    bind(x, value, body)       the body, with x standing for the value
    closure(x, y, ..., body)   the body as a function, for `filter`, `map` and the like to call
"""

import json
import operator
import sys
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import lark
from celpy.celparser import CELParser
from celpy.evaluation import Activation, Evaluator, celstr

from tiphys.controller.expressions.limits import CACHE_BYTES, MAX_NESTING, cached, check_nesting, running

Tree = lark.Tree[Any]

# Rules that the grammar passes through on the way to each operand. Dropping them saves nine visits in ten.
_PASS_THROUGH = frozenset(
    ("expr", "conditionalor", "conditionaland", "relation", "addition", "multiplication", "unary", "member")
)
_MACROS = ("bind", "closure")
_LOGIC: dict[str, Callable[..., Any]] = {
    "!_": operator.not_,
    "_?_:_": lambda condition, then, otherwise: then if condition else otherwise,
    "_in_": lambda item, items: item in items,
}
_plain_literal = cached(json.loads, growth=0)


class Bindings(Activation):
    """Names in two dictionaries. cel-python's own scope copies every variable for each turn of a loop."""

    def __init__(self, variables: dict[str, Any], functions: Mapping[str, Callable[..., Any]]) -> None:
        self.variables = variables
        self.callables = functions

    def resolve_variable(self, name: str) -> Any:
        return self.variables[name]

    def resolve_function(self, name: str) -> Any:
        return self.callables.get(name) or _LOGIC[name]

    def __repr__(self) -> str:
        return "scope"


class MeteredInterpreter(Evaluator):
    """Charges the running evaluation for each node that it visits."""

    steps_per_node = 1

    def __init__(self, tree: Tree, scope: Bindings) -> None:
        super().__init__(tree, scope)
        self.scope = scope
        self.spend = running().spend

    def visit(self, tree: Tree) -> Any:
        self.spend(self.steps_per_node)
        return getattr(self, tree.data)(tree)

    def visit_children(self, tree: Tree) -> list[Any]:
        return [self.visit(child) if type(child) is lark.Tree else child for child in tree.children]


class _TranslationInterpreter(MeteredInterpreter):
    """Its trees have no `primary` nodes, whose chain of comparisons would double the time of every operand."""

    def literal(self, tree: Any) -> Any:
        return _plain_literal(tree.children[0].value)

    def ident(self, tree: Any) -> Any:
        return self.ident_value(tree.children[0].value)

    def ident_arg(self, tree: Any) -> Any:
        self.spend(2)
        name, *arguments = tree.children
        return self.function_eval(name, self.visit_children(arguments[0]) if arguments else ())

    def function_eval(self, name_token: Any, exprlist: Any = ()) -> Any:
        # Errors are raised here, never passed as values, so the search for them among the arguments is spared.
        return self.scope.callables[name_token.value](*exprlist)

    # cel-python evaluates both sides. Argo's languages stop at the first that decides.
    def conditionaland(self, tree: Any) -> Any:
        return self.visit(tree.children[0]) and self.visit(tree.children[1])

    def conditionalor(self, tree: Any) -> Any:
        return self.visit(tree.children[0]) or self.visit(tree.children[1])

    # Generated names are unique and nothing recurses, so one dictionary serves as every scope.
    def bind(self, tree: Any) -> Any:
        name, value, body = tree.children
        self.scope.variables[name.children[0].value] = self.visit(value)
        return self.visit(body)

    def closure(self, tree: Any) -> Callable[..., Any]:
        *parameters, body = tree.children
        names = [parameter.children[0].value for parameter in parameters]

        def call(*arguments: Any) -> Any:
            self.spend(1)
            self.scope.variables.update(zip(names, arguments, strict=False))
            return self.visit(body)

        return call


def run_translation(cel: str, functions: Mapping[str, Callable[..., Any]], variables: dict[str, Any]) -> Any:
    return _TranslationInterpreter(_parse_translation(cel), Bindings(variables, functions)).evaluate()


def parse_cel(cel: str) -> Tree:
    return _shortened(_parser().parse(cel), _PASS_THROUGH, 0)


def warm_up() -> None:
    """Building the parser would otherwise hold up all work at the first condition."""
    _parser()


def identifier_of(tree: Any) -> str:
    """The name, if the tree is a bare identifier, or else ""."""
    is_identifier = tree.data == "primary" and tree.children[0].data == "ident"
    return str(tree.children[0].children[0]) if is_identifier else ""


def string_of(tree: Any) -> str | None:
    """The text, if the tree is a string literal."""
    is_literal = tree.data == "primary" and tree.children[0].data == "literal"
    token = tree.children[0].children[0] if is_literal else None
    return str.__str__(celstr(token)) if token and token.type == "STRING_LIT" else None


@partial(cached, growth=400, max_bytes=4 * CACHE_BYTES)
def _parse_translation(cel: str) -> Tree:
    tree = _shortened(_parser().parse(cel), _PASS_THROUGH | {"primary"}, 0)
    for call in tree.find_pred(lambda node: node.data == "ident_arg" and node.children[0] in _MACROS):
        macro, arguments = call.children
        call.data, call.children = str(macro), arguments.children
    return tree


@cache
def _parser() -> CELParser:
    # Room for the deepest tree allowed, so that the limit decides and the caller's own depth does not.
    sys.setrecursionlimit(max(sys.getrecursionlimit(), 1000 + 30 * MAX_NESTING))
    return CELParser()


def _shortened(tree: Any, dropped: frozenset[str], depth: int) -> Tree:
    """A copy of the tree without parentheses, or `dropped` rules that have one child."""
    check_nesting(depth // 6)  # one level of a source becomes up to six here
    while len(tree.children) == 1 and (tree.data in dropped or _is_parenthesis(tree)):
        tree = tree.children[0]
    children = [_shortened(each, dropped, depth + 1) if type(each) is lark.Tree else each for each in tree.children]
    return lark.Tree(str(tree.data), children, tree.meta)


def _is_parenthesis(tree: Any) -> bool:
    return bool(tree.data == "paren_expr" or (tree.data == "primary" and tree.children[0].data == "paren_expr"))
