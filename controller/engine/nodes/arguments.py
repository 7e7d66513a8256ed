"""What a step, a hook or the workflow passes to a template, and how the template's inputs are bound to that."""

from collections.abc import Callable

from msgspec.structs import replace

from tiphys.controller.engine.errors import SpecError
from tiphys.controller.engine.nodes import artifacts
from tiphys.controller.engine.scope.scope import Scope
from tiphys.controller.engine.scope.variables import status_value
from tiphys.controller.engine.spec.references import paths_read
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.model.events.values import Call, ConfigMapParameter, NodePosition, Value
from tiphys.controller.model.names import workflow_template_key
from tiphys.controller.model.spec.workflow import Hook, Parameter, Parameters, Step
from tiphys.controller.model.state.workflow import Node


def call_to(scope: Scope, caller: Step | Hook, node: str, position: NodePosition, text: Callable[[str], str]) -> Call:
    """A call with no arguments yet. Without a `templateRef`, the template is in the same spec as the caller's.

    A prior node keeps its template, though `argo retry -p` may have changed a variable that names it.
    """
    prior = scope.ctx.state.prior_nodes.get(node)
    if ref := caller.template_ref:
        if prior and prior.workflow_template and OPEN in ref.name + ref.template:
            return Call(node, replace(position, workflow_template=prior.workflow_template), prior.template)
        key = workflow_template_key(text(ref.name), ref.cluster_scope)
        return Call(node, replace(position, workflow_template=key), text(ref.template))
    boundary = scope.ctx.state.nodes.get(position.boundary)
    if boundary and boundary.position.workflow_template:
        position = replace(position, workflow_template=boundary.position.workflow_template)
    if prior and prior.template and OPEN in caller.template:
        return Call(node, position, prior.template)
    return Call(node, position, text(caller.template))


def with_arguments(scope: Scope, call: Call, given: Parameters, text: Callable[[str], str | None]) -> Call:
    return replace(
        call,
        arguments={each.name: text(each.value) for each in given.parameters if each.value is not None},
        sourced={each.name: source for each in given.parameters if (source := source_of(scope, each))},
        artifacts=artifacts.resolve_arguments(scope, call.node, given.artifacts),
    )


def with_workflow_arguments(scope: Scope, call: Call) -> Call:
    given, known = scope.ctx.compiled_spec.spec.arguments, scope.ctx.cache.workflow_variables
    arguments = {each.name: known[f"workflow.parameters.{each.name}"] for each in given.parameters}
    return replace(
        call,
        arguments={name: value for name, value in arguments.items() if value is not None},
        artifacts=artifacts.resolve_arguments(scope, call.node, given.artifacts),
    )


def source_of(scope: Scope, parameter: Parameter) -> ConfigMapParameter | None:
    """The ConfigMap key that gives the parameter its value, if one does."""
    return None if parameter.value is not None else source_of_input(scope, parameter)


def source_of_input(scope: Scope, parameter: Parameter) -> ConfigMapParameter | None:
    """Unlike an argument, an input takes the ConfigMap's key even if it has a `value`, as in Argo."""
    source = parameter.value_from
    if source is None or (ref := source.config_map_key_ref) is None:
        return None
    default = "" if source.default is None and ref.optional else source.default
    return ConfigMapParameter(scope.text(ref.name), scope.text(ref.key), default and scope.text(default))


def bind_inputs(scope: Scope, declared: list[Parameter], arguments: dict[str, str | None]) -> tuple[Value, ...]:
    """A template's input parameters: each is its argument, else its `value`, else its `default`."""
    values: dict[str, str] = {}
    for parameter in declared:
        candidates = arguments.get(parameter.name), parameter.value, parameter.default
        value = next((candidate for candidate in candidates if candidate is not None), None)
        if value is None and parameter.name in arguments:
            raise SpecError(
                f"inputs.parameters.{parameter.name}: its argument is an absent optional: its step did not run"
            )
        if value is None:
            raise SpecError(f"inputs.parameters.{parameter.name} was not supplied")
        values[parameter.name] = str(value)
    siblings = scope.plus({f"inputs.parameters.{name}": value for name, value in values.items()})
    for name in _in_order_of_use(values):
        values[name] = siblings.own[f"inputs.parameters.{name}"] = siblings.lenient_text(values[name])
    shown = (status_value(parameter, values[parameter.name]) for parameter in declared)
    return tuple(replace(each, default=siblings.lenient_text(each.default)) if each.default else each for each in shown)


def _in_order_of_use(values: dict[str, str]) -> list[str]:
    """The inputs that have variables, each after those that it reads, or an expression would see their raw text."""
    reads = {
        name: [path[2] for path in paths_read(value) if path[:2] == ("inputs", "parameters") and path[2:]]
        for name, value in values.items()
        if OPEN in value
    }
    order: dict[str, None] = {}
    pending = [*reversed(reads)]
    entered = set[str]()
    while pending:  # Depth first, which leaves out only the edges that close a cycle.
        if (name := pending[-1]) in entered:
            order[pending.pop()] = None
        else:
            entered.add(name)
            pending += (each for each in reads[name] if each in reads and each not in entered)
    return [*order]


def with_sources(
    inputs: tuple[Value, ...], sourced: dict[str, ConfigMapParameter], retry: Node | None
) -> tuple[Value, ...]:
    """Those that were read from a ConfigMap say so. An attempt has them from its Retry node."""
    sources = {each.name: each.value_from for each in retry.inputs if each.value_from} if retry else {}
    for name, source in sourced.items():
        default = {} if source.default is None else {"default": source.default}
        sources[name] = {"configMapKeyRef": {"name": source.name, "key": source.key}, **default}
    return tuple(replace(each, value_from=sources.get(each.name)) for each in inputs) if sources else inputs
