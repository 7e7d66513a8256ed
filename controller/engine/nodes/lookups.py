"""What must be read before a call can start: a template whose name held a tag, or a parameter in a ConfigMap.

The call waits in the queue of its request. A ConfigMap is read again for each turn's calls, since a step may write it.
"""

from msgspec.structs import replace

from tiphys.controller.engine.core.context import Turn
from tiphys.controller.engine.core.errors import SpecError
from tiphys.controller.engine.nodes.arguments import source_of
from tiphys.controller.engine.scope.scope import Scope
from tiphys.controller.model.events.operations import ChoreDone, ChoreRequested, ReadConfigMap, ReadTemplate, queue_of
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import WORKFLOW, Call, Sourced
from tiphys.controller.model.events.workflow import CallQueued
from tiphys.controller.model.names import ARGO


def must_wait(turn: Turn, call: Call) -> bool:
    if call.place.library and call.place.library not in turn.state.library:
        chore: ReadTemplate | ReadConfigMap = ReadTemplate(call.place.library)
    elif unread := _first_unread(turn, call):
        chore = ReadConfigMap(unread[1].name, unread[1].key)
    else:
        return False
    if chore not in turn.lookups:
        turn.lookups[chore] = turn.emit(Rule.LOOKUP_REQUEST, ChoreRequested(WORKFLOW, chore))
    turn.emit(Rule.LOOKUP_WAITING, CallQueued(call, queue_of(turn.lookups[chore])))
    return True


def answered(turn: Turn, call: Call, chore: ReadTemplate | ReadConfigMap, done: ChoreDone) -> Call:
    if done.error:
        raise SpecError(done.error)
    if isinstance(chore, ReadTemplate) or not (unread := _first_unread(turn, call)):
        return call
    name, source = unread
    return replace(call, arguments=call.arguments | {name: value_of(f"inputs.parameters.{name}", source, done.answer)})


def value_of(subject: str, source: Sourced, answer: str | None) -> str:
    if (value := source.default if answer is None else answer) is None:
        where = f"a ConfigMap '{source.name}' with the label {ARGO}configmap-type: Parameter"
        raise SpecError(f"unable to retrieve {subject}: there is no key '{source.key}' in {where}")
    return value


def _first_unread(turn: Turn, call: Call) -> tuple[str, Sourced] | None:
    state = turn.state
    if not turn.program.reads_config_maps or ((before := state.precedents.get(call.node)) and before.inputs):
        return None
    template = turn.program.routine(call.template, call.place, state.nodes.get(call.place.boundary)).template
    scope = Scope(turn, {f"inputs.parameters.{name}": value for name, value in call.arguments.items()})
    for parameter in template.inputs.parameters:
        if call.arguments.get(parameter.name) is None and (
            source := call.sourced.get(parameter.name) or source_of(scope, parameter)
        ):
            return parameter.name, source
    return None
