"""What must be read before a call can start: a WorkflowTemplate named by a variable, or a ConfigMap parameter.

The call waits in the queue of its request. A ConfigMap is read again for each observation: a step may write it.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from tiphys.controller.engine.core.context import DecisionContext
from tiphys.controller.engine.errors import SpecError
from tiphys.controller.engine.nodes.arguments import source_of_input
from tiphys.controller.engine.scope.scope import Scope
from tiphys.controller.model.events.operations import (
    OperationDone,
    OperationRequested,
    ReadConfigMap,
    ReadTemplate,
    queue_of,
)
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import WORKFLOW, Call, ConfigMapParameter
from tiphys.controller.model.events.workflow import CallQueued
from tiphys.controller.model.names import ARGO


def must_wait(ctx: DecisionContext, call: Call) -> bool:
    """Queue the call if something must be read first, and say whether it was queued."""
    if call.position.workflow_template and call.position.workflow_template not in ctx.state.workflow_templates:
        operation: ReadTemplate | ReadConfigMap = ReadTemplate(call.position.workflow_template)
    elif unread := _first_unread(ctx, call):
        _, source = unread
        operation = ReadConfigMap(source.name, source.key)
    else:
        return False
    if operation not in ctx.lookups:
        ctx.lookups[operation] = ctx.emit(Rule.LOOKUP_REQUEST, OperationRequested(WORKFLOW, operation))
    ctx.emit(Rule.LOOKUP_WAITING, CallQueued(call, queue_of(ctx.lookups[operation])))
    return True


def with_answer(ctx: DecisionContext, call: Call, operation: ReadTemplate | ReadConfigMap, done: OperationDone) -> Call:
    """The call, with the value that was read among its arguments."""
    if done.error:
        raise SpecError(done.error)
    if isinstance(operation, ReadTemplate) or not (unread := _first_unread(ctx, call)):
        return call
    name, source = unread
    value = value_of(f"inputs.parameters.{name}", source, done.answer)
    return replace(call, arguments=call.arguments | {name: value}, sourced=call.sourced | {name: source})


def next_read(sources: Iterable[ConfigMapParameter], after: ReadConfigMap | None) -> ReadConfigMap | None:
    """Keys are read again one at a time, since each may name the next."""
    reads = iter(dict.fromkeys(ReadConfigMap(each.name, each.key) for each in sources))
    return next(reads, None) if after is None or after in reads else None  # `in` consumes those up to it.


def value_of(subject: str, source: ConfigMapParameter, answer: str | None) -> str:
    if (value := source.default if answer is None else answer) is None:
        where = f"a ConfigMap '{source.name}' with the label {ARGO}configmap-type: Parameter"
        raise SpecError(f"unable to retrieve {subject}: there is no key '{source.key}' in {where}")
    return value


def _first_unread(ctx: DecisionContext, call: Call) -> tuple[str, ConfigMapParameter] | None:
    state = ctx.state
    if not ctx.compiled_spec.reads_config_maps or ((prior := state.prior_nodes.get(call.node)) and prior.inputs):
        return None
    boundary = state.nodes.get(call.position.boundary)
    template = ctx.compiled_spec.compiled_template(call.template, call.position, boundary).template
    scope = Scope(ctx, {f"inputs.parameters.{name}": value for name, value in call.arguments.items()})
    for parameter in template.inputs.parameters:
        if call.arguments.get(parameter.name) is not None:
            continue
        if source := call.sourced.get(parameter.name) or source_of_input(scope, parameter):
            return parameter.name, source
    return None
