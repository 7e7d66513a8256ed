"""What a step, a hook or the workflow passes to a template, and how the template's inputs are bound to that."""

from collections.abc import Callable

from msgspec.structs import replace

from tiphys.controller.engine.core.errors import SpecError
from tiphys.controller.engine.nodes import artifacts
from tiphys.controller.engine.scope.scope import Scope
from tiphys.controller.engine.scope.variables import shown
from tiphys.controller.model.events.values import Call, ConfigMapParameter, NodePosition, Value
from tiphys.controller.model.names import workflow_template_key
from tiphys.controller.model.spec.workflow import Hook, Parameter, Parameters, Step


def aimed(scope: Scope, caller: Step | Hook, node: str, position: NodePosition, text: Callable[[str], str]) -> Call:
    """A call with no arguments yet. A plain name means a template beside the caller's."""
    if ref := caller.template_ref:
        return Call(
            node,
            replace(position, workflow_template=workflow_template_key(text(ref.name), ref.cluster_scope)),
            text(ref.template),
        )
    boundary = scope.ctx.state.nodes.get(position.boundary)
    if boundary and boundary.position.workflow_template:
        position = replace(position, workflow_template=boundary.position.workflow_template)
    return Call(node, position, text(caller.template))


def with_arguments(scope: Scope, call: Call, given: Parameters, text: Callable[[str], str | None]) -> Call:
    return replace(
        call,
        arguments={each.name: text(each.value) for each in given.parameters if each.value is not None},
        sourced={each.name: source for each in given.parameters if (source := source_of(scope, each))},
        artifacts=artifacts.given(scope, call.node, given.artifacts),
    )


def with_workflow_arguments(scope: Scope, call: Call) -> Call:
    given, known = scope.ctx.compiled_spec.spec.arguments, scope.ctx.memory.workflow_variables
    arguments = {each.name: known[f"workflow.parameters.{each.name}"] for each in given.parameters}
    return replace(
        call,
        arguments={name: value for name, value in arguments.items() if value is not None},
        artifacts=artifacts.given(scope, call.node, given.artifacts),
    )


def source_of(scope: Scope, parameter: Parameter) -> ConfigMapParameter | None:
    source = parameter.value_from
    if parameter.value is not None or source is None or (ref := source.config_map_key_ref) is None:
        return None
    default = source.default if source.default is not None else "" if ref.optional else None
    return ConfigMapParameter(scope.text(ref.name), scope.text(ref.key), default and scope.text(default))


def bound(scope: Scope, declared: list[Parameter], arguments: dict[str, str | None]) -> tuple[Value, ...]:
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
        values[parameter.name] = value
    # A default may name another input. An argument's tags were the caller's, bar those only the callee knows.
    siblings = scope.plus({f"inputs.parameters.{name}": value for name, value in values.items()})
    for name, value in values.items():
        values[name] = scope.leniently(value) if arguments.get(name) is not None else siblings.leniently(value)
    return tuple(shown(parameter, values[parameter.name]) for parameter in declared)
