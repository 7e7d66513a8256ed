"""From a call to a node: wait for room and for what must be read, then bind the inputs."""

from tiphys.controller.engine.core.context import Stage, Turn
from tiphys.controller.engine.core.errors import AUTHOR_ERRORS, SpecError
from tiphys.controller.engine.core.size_limits import check_attempts
from tiphys.controller.engine.lifecycle import preconditions
from tiphys.controller.engine.nodes import adoption, arguments, artifacts, lookups
from tiphys.controller.engine.nodes import create as nodes
from tiphys.controller.engine.policies import metrics, parallelism, retry
from tiphys.controller.engine.scope.scope import call_scope, input_variables
from tiphys.controller.engine.templates import suspend
from tiphys.controller.model.events.operations import ChoreDone, ReadConfigMap, ReadTemplate, queue_of
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import WORKFLOW, Call
from tiphys.controller.model.events.workflow import CallDropped, CallQueued
from tiphys.controller.model.names import DISPLAY_NAME_ANNOTATION
from tiphys.controller.model.phases import NodeType, Phase
from tiphys.controller.model.state.workflow import Node


def launch(turn: Turn, call: Call) -> None:
    if node := turn.state.nodes.get(call.node):
        preconditions.has_locks(turn, node)
    elif adoption.was_skipped(turn.state, call.node):
        adoption.skip_again(turn, call)
    elif call.node in turn.state.precedents:
        _start(turn, call)
    elif parallelism.is_unwanted(turn, call):
        turn.emit(Rule.LIMITS_FAIL_FAST, CallDropped(call.node, call.place.parent))
    elif adoption.is_closed(turn.state, call.place):
        adoption.omit(turn, call)
    elif (limiter := parallelism.limiter_of(turn, call)) is not None:
        turn.emit(Rule.PRECEDENT_CATCHING_UP if turn.catching_up else Rule.LIMITS_NO_ROOM, CallQueued(call, limiter))
    else:
        _start(turn, call)


def dequeue(turn: Turn, limiter: str) -> None:
    """Launch the call that has waited longest for `limiter`, and come back for the next."""
    if limiter.startswith("#") or not (queue := turn.state.queues.get(limiter)):
        return
    call = next(iter(queue.values()))
    if parallelism.limiter_of(turn, call) == limiter and not parallelism.is_unwanted(turn, call):
        return
    launch(turn, call)
    # If the call only moved to the workflow's queue, the rest would too. They stay, and it wakes them when it starts.
    if turn.state.queued.get(call.node) != WORKFLOW:
        for waiting in dict.fromkeys([limiter, call.place.boundary]):
            turn.later(Stage.DEQUEUE, dequeue, waiting)


def looked_up(turn: Turn, chore: ReadTemplate | ReadConfigMap, done: ChoreDone) -> None:
    def go_on(_: Turn, call: Call) -> None:
        try:
            launch(turn, lookups.answered(turn, call, chore, done))
        except AUTHOR_ERRORS as error:
            _cannot_start(turn, call, error)

    for call in turn.state.queues.get(queue_of(done.request), {}).values():
        turn.later(Stage.START, go_on, call)


def _start(turn: Turn, call: Call) -> None:
    try:
        if lookups.must_wait(turn, call):
            return
        node = _start_node(turn, call)
    except AUTHOR_ERRORS as error:
        _cannot_start(turn, call, error)
    else:
        metrics.of_node(turn, node)
        preconditions.enter(turn, node)


def _cannot_start(turn: Turn, call: Call, error: Exception) -> None:
    nodes.pass_over(turn, Rule.CALL_INVALID, call.node, call.place, call.template, Phase.ERROR, str(error))


def _start_node(turn: Turn, call: Call) -> Node:
    state, place = turn.state, call.place
    parent, boundary = state.nodes.get(place.parent), state.nodes.get(place.boundary)
    if boundary and parallelism.is_too_deep(state, boundary, call.template):
        most = state.workflow.settings.max_depth
        raise SpecError(f"Maximum recursion depth exceeded: templates are nested {most} deep")
    template = turn.program.routine(call.template, place, boundary).template
    is_attempt = parent is not None and parent.type is NodeType.RETRY
    precedent = state.precedents.get(call.node)
    if parent and is_attempt and not precedent:
        check_attempts(parent, turn.now)
    retries = precedent.type == NodeType.RETRY if precedent else not is_attempt and retry.strategy_for(turn, template)
    kind = NodeType.RETRY if retries else template.node_type
    node_id = nodes.free_id(state, call.node)
    # Only an attempt knows its pod's name.
    scope = call_scope(turn, call.node, "" if kind is NodeType.RETRY else node_id, place, call.template, template)
    inputs = (precedent and precedent.inputs) or arguments.bound(scope, template.inputs.parameters, call.arguments)
    display_name = "" if is_attempt else template.annotations.get(DISPLAY_NAME_ANNOTATION, "")
    if display_name or template.inputs.artifacts:
        scope = scope.plus(input_variables(inputs))
    return nodes.start(
        *(turn, Rule.CALL, call.node, place, kind, preconditions.first_phase(kind)),
        node_id=node_id,
        template=call.template,
        display_name=scope.text(display_name),
        inputs=suspend.with_choices(inputs) if kind is NodeType.SUSPEND else inputs,
        artifacts=artifacts.bound(scope, template.inputs.artifacts, call.artifacts, kind is NodeType.RETRY),
    )
