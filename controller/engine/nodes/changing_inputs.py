"""Inputs that read a global output or a ConfigMap, either of which may change while their node waits.

Argo binds inputs on every pass, so a step sees what the last holder of its lock or slot left. Here they are bound again
when a wait ends, and for each further attempt.
"""

from msgspec.structs import replace

from tiphys.controller.engine.core.context import DecisionContext
from tiphys.controller.engine.errors import SpecError
from tiphys.controller.engine.nodes import arguments, artifacts, lookups
from tiphys.controller.engine.scope.scope import call_scope, input_variables, step_scope
from tiphys.controller.engine.spec.loop_items import item_suffix
from tiphys.controller.engine.spec.references import overlaps, paths_read
from tiphys.controller.model.artifacts import Artifact
from tiphys.controller.model.events.codec import to_plain
from tiphys.controller.model.events.operations import OperationDone, OperationRequested, ReadConfigMap
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import Call, ConfigMapParameter
from tiphys.controller.model.events.workflow import NodeInputsChanged
from tiphys.controller.model.names import EXIT_HOOK
from tiphys.controller.model.phases import NodeType
from tiphys.controller.model.spec.workflow import Parameters, Step, hooks_of
from tiphys.controller.model.state.workflow import Node

_GLOBALS = ("workflow", "outputs")


def follow_global_outputs(ctx: DecisionContext, node: Node) -> None:
    has_globals = ctx.state.global_outputs or ctx.state.global_artifacts
    if has_globals and _reads([_written_arguments(ctx, node.caller), ctx.template_of(node).inputs], _GLOBALS):
        _bind_again(ctx, node, {})


def must_read(ctx: DecisionContext, node: Node, after: ReadConfigMap | None = None) -> bool:
    """Ask for the next ConfigMap key that an input came from, if there is one."""
    if read := lookups.next_read(_sources(node).values(), after):
        ctx.emit(Rule.LOOKUP_REQUEST, OperationRequested(node.name, read))
    return read is not None


def on_read(ctx: DecisionContext, node: Node, read: ReadConfigMap, done: OperationDone) -> None:
    if done.error:
        raise SpecError(done.error)
    values = {
        name: lookups.value_of(f"inputs.parameters.{name}", source, done.answer)
        for name, source in _sources(node).items()
        if (source.name, source.key) == (read.name, read.key)
    }
    if any(values.get(each.name, each.value) != each.value for each in node.inputs):
        _bind_again(ctx, node, values)


def _sources(node: Node) -> dict[str, ConfigMapParameter]:
    found = {}
    for each in node.inputs:
        match source := each.value_from or {}:
            case {"configMapKeyRef": {"name": str(name), "key": str(key)} as ref}:
                default = source.get("default", "" if ref.get("optional") else None)
                found[each.name] = ConfigMapParameter(name, key, default)
    return found


def _written_arguments(ctx: DecisionContext, caller: Node) -> Parameters:
    spec, position = ctx.compiled_spec.spec, caller.position
    if step := ctx.compiled_spec.step_of(caller):
        return step.arguments
    if position.hook:
        written = hooks_of(ctx.compiled_spec.step_of(ctx.state.nodes[position.hook_of]) or spec)[
            position.hook
        ].arguments
        if position.hook != EXIT_HOOK or written != Parameters():
            return written
    return spec.arguments


def _reads(written: object, *subjects: tuple[str, ...]) -> bool:
    return any(overlaps(path, subject) for path in paths_read([to_plain(written)]) for subject in subjects)


def _bind_again(ctx: DecisionContext, node: Node, read: dict[str, str]) -> None:
    """What cannot have changed keeps its value, which may be random."""
    template = ctx.template_of(node)
    parameters, files = _arguments_now(ctx, node)
    is_retry = node.type is NodeType.RETRY
    scope = call_scope(ctx, node.name, "" if is_retry else node.id, node.position, node.template, template)
    bound = {
        each.name: each.value for each in arguments.bind_inputs(scope, template.inputs.parameters, parameters | read)
    }
    inputs = tuple(replace(each, value=bound.get(each.name, each.value)) for each in node.inputs)
    scope = scope.plus(input_variables(inputs))
    sourced = _sources(node)
    given = {each.name for each in _written_arguments(ctx, node.caller).parameters}
    for each in template.inputs.parameters:  # One input may name the ConfigMap of another.
        if each.name in sourced.keys() - given and (source := arguments.source_of_input(scope, each)):
            sourced[each.name] = source
    inputs = arguments.with_sources(inputs, sourced, None)
    scope.inputs = inputs
    located = artifacts.bind_inputs(scope, template, files, is_retry)
    if (inputs, located) != (node.inputs, node.artifacts):
        ctx.emit_cause(Rule.CALL_INPUTS_CHANGED, NodeInputsChanged(node.name, inputs, located))


def _arguments_now(ctx: DecisionContext, node: Node) -> tuple[dict[str, str | None], dict[str, Artifact | None]]:
    """The node's inputs, without those that its template computes, and with its step's arguments as they are now."""
    caller, declared = node.caller, ctx.template_of(node).inputs
    written = _written_arguments(ctx, caller)
    parameters: dict[str, str | None] = {each.name: each.value for each in node.inputs}
    files: dict[str, Artifact | None] = {each["name"]: each for each in node.artifacts}
    given = {each.name for each in written.parameters} | _sources(node).keys()
    for parameter in declared.parameters:
        if parameter.name not in given and _reads(parameter, _GLOBALS, ("inputs",)):
            parameters.pop(parameter.name, None)
    given = {each.name for each in written.artifacts}
    for artifact in declared.artifacts:
        if artifact.name not in given and _reads(artifact, _GLOBALS, ("inputs",)):
            files.pop(artifact.name, None)
    if caller.boundary and (step := ctx.compiled_spec.step_of(caller)) and _reads(written, _GLOBALS):
        call = _called_again(ctx, caller, caller.boundary, step)
        parameters |= {x.name: call.arguments[x.name] for x in written.parameters if _reads(x.value, _GLOBALS)}
        changing = {each.name for each in written.artifacts if _reads(each, _GLOBALS)}
        files |= {name: artifact for name, artifact in call.artifacts.items() if name in changing}
    return parameters, files


def _called_again(ctx: DecisionContext, caller: Node, boundary: Node, step: Step) -> Call:
    """In the order of the first time, so that the items of a loop still share their random values."""
    scope = step_scope(ctx, boundary, item := caller.position.item)
    if item:
        scope = scope.seeded(caller.name.removesuffix(item_suffix(item)))
    call = arguments.call_to(scope, step, caller.name, caller.position, scope.text)
    return arguments.with_arguments(scope, call, step.arguments, scope.argument)
