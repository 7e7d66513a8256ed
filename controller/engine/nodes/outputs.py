"""The outputs of Steps and DAG templates, which are taken from their members'."""

import re

from tiphys.controller.engine.core.context import DecisionContext
from tiphys.controller.engine.errors import AUTHOR_ERRORS, SpecError
from tiphys.controller.engine.nodes import artifacts
from tiphys.controller.engine.scope.conditions import expression_text
from tiphys.controller.engine.scope.scope import Scope, template_scope
from tiphys.controller.engine.scope.variables import NO_ITEMS, status_value
from tiphys.controller.engine.spec.references import Path, paths_read
from tiphys.controller.expressions.go.values import go_string
from tiphys.controller.expressions.tags import CLOSE, OPEN
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import Outputs, Value
from tiphys.controller.model.phases import NodeType, Phase
from tiphys.controller.model.spec.workflow import Parameter, ValueFrom
from tiphys.controller.model.state.workflow import Node

_CHOICE = re.compile(r"\?|&&|\|\||\b(if|and|or)\b")  # An expression with one may never read some of its variables.


def succeed(ctx: DecisionContext, rule: Rule, node: Node, outbound: tuple[str, ...]) -> None:
    """End the node as Succeeded with its outputs, or as Error if one cannot be resolved."""
    if node.had_succeeded and node.prior_node and node.prior_node.outputs:  # A parameter may have changed since.
        ctx.change(rule, node, Phase.SUCCEEDED, outputs=node.prior_node.outputs, outbound=outbound)
        return
    declared = ctx.template_of(node).outputs
    scope = template_scope(ctx, node)
    try:
        values = tuple(output_value(scope, output, _value(scope, node, output)) for output in declared.parameters)
        saved = artifacts.resolve_outputs(scope, node.name, declared.artifacts)
    except AUTHOR_ERRORS as error:
        outbound = () if node.type is NodeType.DAG else outbound  # As in Argo, where only steps have them by then.
        ctx.change(Rule.OUTPUTS_UNRESOLVABLE, node, Phase.ERROR, str(error), outbound=outbound)
    else:
        outputs = Outputs(values, artifacts=saved) if values or saved else None
        ctx.change(rule, node, Phase.SUCCEEDED, outputs=outputs, outbound=outbound)


def output_value(scope: Scope, output: Parameter, text: str | None) -> Value:
    value = status_value(output, text)
    value.global_name = scope.text(output.global_name)
    return value


def _value(scope: Scope, node: Node, output: Parameter) -> str:
    source = output.value_from
    if source is None:
        return scope.text(output.value or "")
    if source.default is not None and _has_no_value_in_argo(scope, source):
        return scope.text(source.default)
    try:
        if source.expression:
            return expression_text(scope, node.name, f"outputs.{output.name}", source.expression, go_string)
        return scope.value_of(_name_in(scope, source.parameter))
    except AUTHOR_ERRORS as error:
        if source.default is None:
            raise SpecError(f"outputs.parameters.{output.name}: {error}") from error
        return scope.text(source.default)


def _has_no_value_in_argo(scope: Scope, source: ValueFrom) -> bool:
    """Whether it is sure to read a loop with no items, or through outputs that a step does not have at all."""
    if _CHOICE.search(source.expression.replace("??", "")):
        return False
    paths = {
        path for path in paths_read([{"expression": source.expression}, source.parameter]) if "outputs" in path[:3]
    }
    if "??" not in source.expression and any(scope.under([path]).get(".".join(path)) is NO_ITEMS for path in paths):
        return True
    return any(not _holds_outputs(scope, path[:-1]) for path in paths if path[0] in ("steps", "tasks") and path[3:])


def _holds_outputs(scope: Scope, path: Path) -> bool:
    """A skipped step has its declared parameters in Argo, even if they are nil, but it has no `result`."""
    found = scope.under([path]).items()
    below = ((name, value) for name, value in found if name != ".".join(path) and value is not NO_ITEMS)
    return any(value is not None or not name.endswith(".outputs.result") for name, value in below)


def _name_in(scope: Scope, parameter: str) -> str:
    """`valueFrom.parameter` names one variable, with or without braces. It is not text with variables in it."""
    name = parameter.removeprefix(OPEN).removesuffix(CLOSE).strip()
    return scope.text(name) if parameter.startswith(OPEN) else parameter
