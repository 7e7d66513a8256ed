"""Running CEL that an author wrote.

cel-python passes errors along as values and quotes each in the next, which grows without bound in a loop. Here
they are raised, so that a field that is absent can also be told from a mistake.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from celpy import celtypes
from celpy.evaluation import CELEvalError

from tiphys.controller.expressions.cel.interpreter import Bindings, MeteredInterpreter, Tree, identifier_of
from tiphys.controller.expressions.cel.standard_functions import FUNCTIONS, TYPES, from_json, to_plain
from tiphys.controller.expressions.errors import Failure
from tiphys.controller.expressions.go.values import show
from tiphys.controller.expressions.limits import LimitExceeded

MACROS = ("all", "exists", "exists_one", "map", "filter")


class Absent(Failure):
    """The object lacks something that the condition reads, so the condition does not hold yet."""


def evaluate(tree: Tree, obj: Mapping[str, Any]) -> bool:
    """Whether the condition holds of the object. Raises `Absent` or `Failure`. Call it inside `metered`."""
    variables = {**{name: from_json(value) for name, value in obj.items()}, **TYPES}
    return _as_bool(_AuthoredInterpreter(tree, Bindings(variables, FUNCTIONS)).evaluate())


class _AuthoredInterpreter(MeteredInterpreter):
    steps_per_node = 4  # cel-python's own types are slower than plain values

    def visit(self, tree: Tree) -> Any:
        try:
            result = super().visit(tree)
            if isinstance(result, CELEvalError):
                raise Failure(str(result.args[0]))
        except Failure as failure:
            if failure.position is None:
                failure.position = getattr(tree.meta, "start_pos", None)
            raise
        return result

    def ident_value(self, name: str, root_scope: bool = False) -> Any:
        if name not in self.scope.variables:
            raise Absent(name)
        return self.scope.variables[name]

    def member_dot(self, tree: Any) -> Any:
        return _member(self.visit(tree.children[0]), celtypes.StringType(tree.children[1].value))

    def member_index(self, tree: Any) -> Any:
        return _member(*self.visit_children(tree))

    def macro_has_eval(self, exprlist: Any) -> celtypes.BoolType:
        try:
            self.visit_children(exprlist)
        except Absent:
            return celtypes.BoolType(False)
        return celtypes.BoolType(True)

    def function_eval(self, name_token: Any, exprlist: Any = None) -> Any:
        return _call_function(name_token, *(exprlist or ()))

    def method_eval(self, object: Any, method_ident: Any, exprlist: Any = None) -> Any:
        return _call_function(method_ident, object, *(exprlist or ()))

    def conditionaland(self, tree: Any) -> Any:
        return self._any_decisive(tree.children, self.visit, decisive=False)

    def conditionalor(self, tree: Any) -> Any:
        return self._any_decisive(tree.children, self.visit, decisive=True)

    def member_dot_arg(self, tree: Any) -> Any:
        if (macro := tree.children[1].value) not in MACROS:
            return super().member_dot_arg(tree)
        items = self.visit(tree.children[0])
        if not isinstance(items, list | dict):
            raise Absent("null") if items is None else Failure(f"{macro} needs a list, not {show(to_plain(items))}")
        body = self._body(*tree.children[2].children)
        if macro in ("all", "exists"):
            return self._any_decisive(items, body, decisive=macro == "exists")
        if macro == "map":
            return celtypes.ListType(map(body, items))
        kept = celtypes.ListType(item for item in items if _as_bool(body(item)))
        return kept if macro == "filter" else celtypes.BoolType(len(kept) == 1)

    def _body(self, variable: Tree, body: Tree) -> Callable[[Any], Any]:
        name, variables = identifier_of(variable), dict(self.scope.variables)
        inner = _AuthoredInterpreter(body, Bindings(variables, FUNCTIONS))
        self.spend(5)

        def call(item: Any) -> Any:
            variables[name] = item
            return inner.visit(body)

        return call

    def _any_decisive(self, items: Iterable[Any], test: Callable[[Any], Any], *, decisive: bool) -> celtypes.BoolType:
        """CEL's AND and OR: one operand with the `decisive` value settles it, even if others fail."""
        error: Failure | None = None
        for item in items:
            try:
                if _as_bool(test(item)) is decisive:
                    return celtypes.BoolType(decisive)
            except LimitExceeded:
                raise
            except Failure as failure:
                self.spend(20)
                if error is None or isinstance(error, Absent):
                    error = failure
        if error:
            raise error
        return celtypes.BoolType(not decisive)


def _as_bool(value: Any) -> bool:
    if not isinstance(value, celtypes.BoolType):
        raise Absent("null") if value is None else Failure(f"expected true or false, got {show(to_plain(value))}")
    return bool(value)


def _member(target: Any, key: Any) -> Any:
    if isinstance(target, dict) and isinstance(key, str | int):
        if key in target:
            return dict.__getitem__(target, key)
    elif isinstance(target, list) and isinstance(key, celtypes.IntType | celtypes.UintType) and int(key) >= 0:
        if int(key) < len(target):
            return target[key]
    elif target is not None:
        raise Failure(f"cannot read {show(to_plain(key))} from {show(to_plain(target))}")
    raise Absent("no such field")


def _call_function(name: Any, *arguments: Any) -> Any:
    if arguments and arguments[0] is None and name != "type":
        raise Absent("null")
    return FUNCTIONS[name.value](*arguments)
