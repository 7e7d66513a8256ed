"""From a call to a running node: wait for room, bind the inputs, and hand over to the template's own rule."""

import contextlib
from collections.abc import Callable, Iterator

from controller.engine import (
    dag,
    halting,
    limits,
    locks,
    metrics,
    nodes,
    pods,
    precedents,
    resources,
    retry,
    steps,
    suspend,
)
from controller.engine.errors import AUTHOR_ERRORS, SpecError
from controller.engine.scope import Scope, call_scope, input_variables, template_scope
from controller.engine.turn import Stage, Turn
from controller.engine.variables import shown
from controller.model.events import WORKFLOW, Call, CallDropped, CallQueued, NodeLetIn, Value
from controller.model.names import DISPLAY_NAME_ANNOTATION
from controller.model.phases import NodeType, Phase
from controller.model.spec import Parameter
from controller.model.state import Node


def _begin_leaf(turn: Turn, node: Node) -> None:
    has_pod = node.precedent and node.precedent.pod_uid  # In Argo, a resource template has one too.
    (resources if turn.program.routine_of(node).template.resource and not has_pod else pods).begin(turn, node)


_BEGIN: dict[NodeType, Callable[[Turn, Node], None]] = {
    NodeType.POD: _begin_leaf,
    NodeType.STEPS: steps.begin,
    NodeType.DAG: dag.begin,
    NodeType.SUSPEND: suspend.begin,
    NodeType.RETRY: retry.begin,
}


def launch(turn: Turn, call: Call) -> None:
    if node := turn.state.nodes.get(call.node):
        _let_in(turn, node, call)
    elif precedents.was_skipped(turn.state, call.node):
        precedents.skip_again(turn, call)
    elif call.node in turn.state.precedents:
        _start(turn, call)
    elif limits.is_unwanted(turn, call):
        turn.emit("limits.fail-fast", CallDropped(call.node, call.place.parent))
    elif precedents.is_closed(turn.state, call.place):
        precedents.omit(turn, call)
    elif (limiter := limits.limiter_of(turn, call)) is not None:
        turn.emit("precedent.catching-up" if turn.catching_up else "limits.no-room", CallQueued(call, limiter))
    else:
        _start(turn, call)


def dequeue(turn: Turn, limiter: str) -> None:
    """Launch the call that has waited longest for `limiter`, and come back for the next."""
    if not (queue := turn.state.queues.get(limiter)):
        return
    call = next(iter(queue.values()))
    if limits.limiter_of(turn, call) == limiter and not limits.is_unwanted(turn, call):
        return
    launch(turn, call)
    # If the call only moved to the workflow's queue, the rest would too. They stay, and it wakes them when it starts.
    if turn.state.queued.get(call.node) != WORKFLOW:
        for waiting in dict.fromkeys([limiter, call.place.boundary]):
            turn.later(Stage.DEQUEUE, dequeue, waiting)


def _start(turn: Turn, call: Call) -> None:
    try:
        node = _start_node(turn, call)
    except AUTHOR_ERRORS as error:
        nodes.pass_over(turn, "call.invalid", call.node, call.place, call.template, Phase.ERROR, str(error))
        return
    metrics.of_node(turn, node)
    with _errors_end(turn, node):
        if precedents.is_kept_leaf(node):
            precedents.keep(turn, node)
        elif not _waits_for_locks(turn, node):
            _begin(turn, node)


@contextlib.contextmanager
def _errors_end(turn: Turn, node: Node) -> Iterator[None]:
    try:
        yield
    except AUTHOR_ERRORS as error:
        turn.change("template.invalid", node, Phase.ERROR, str(error))


def _waits_for_locks(turn: Turn, node: Node) -> bool:
    """A Retry node holds them for all its attempts."""
    wanted = turn.program.routine_of(node).template.synchronization
    if wanted is None or node.is_attempt or node.is_kept or halting.halted(turn.state, node.in_exit_handler):
        return False
    before = node.precedent
    held = before is not None and (before.phase is Phase.RUNNING or bool(before.pod_uid))
    if waits := locks.must_wait(turn, node.name, locks.locks_in(template_scope(turn, node), wanted), held):
        turn.change("locks.waiting", node, Phase.PENDING)
    return waits


def has_locks(turn: Turn, node: Node) -> None:
    _let_in(turn, node, Call(node.name, node.place))


def _let_in(turn: Turn, node: Node, call: Call) -> None:
    if limits.is_unwanted(turn, call):
        turn.change("limits.fail-fast", node, Phase.FAILED, limits.FAIL_FAST_MESSAGE)
    elif (limiter := limits.limiter_of(turn, call)) is not None:
        turn.emit("limits.no-room", CallQueued(call, limiter))
    else:
        turn.because("locks.granted", NodeLetIn(node.name))
        turn.change("locks.granted", node, _first_phase(node.type))
        with _errors_end(turn, node):
            _begin(turn, node)


def _begin(turn: Turn, node: Node) -> None:
    _BEGIN[node.type](turn, node)


def _first_phase(kind: NodeType) -> Phase:
    return Phase.PENDING if kind is NodeType.POD else Phase.RUNNING


def _start_node(turn: Turn, call: Call) -> Node:
    state, place = turn.state, call.place
    parent, boundary = state.nodes.get(place.parent), state.nodes.get(place.boundary)
    if boundary and limits.is_too_deep(state, boundary, call.template):
        raise SpecError(
            f"Maximum recursion depth exceeded: templates are nested {state.workflow.settings.max_depth} deep"
        )
    template = turn.program.routine(call.template, place, boundary).template
    is_attempt = parent is not None and parent.type is NodeType.RETRY
    precedent = state.precedents.get(call.node)
    retries = precedent.type == NodeType.RETRY if precedent else not is_attempt and retry.strategy_for(turn, template)
    kind = NodeType.RETRY if retries else template.node_type
    node_id = nodes.free_id(state, call.node)
    # Only an attempt knows its pod's name.
    scope = call_scope(turn, call.node, "" if kind is NodeType.RETRY else node_id, place, call.template, template)
    inputs = (precedent and precedent.inputs) or _bind(scope, template.inputs.parameters, call.arguments)
    display_name = "" if is_attempt else template.annotations.get(DISPLAY_NAME_ANNOTATION, "")
    return nodes.start(
        *(turn, "call", call.node, place, kind, _first_phase(kind)),
        node_id=node_id,
        template=call.template,
        display_name=display_name and scope.plus(input_variables(inputs)).text(display_name),
        inputs=suspend.with_choices(inputs) if kind is NodeType.SUSPEND else inputs,
    )


def _bind(scope: Scope, declared: list[Parameter], arguments: dict[str, str | None]) -> tuple[Value, ...]:
    values: dict[str, str] = {}
    for parameter in declared:
        candidates = arguments.get(parameter.name), parameter.value, parameter.default
        value = next((candidate for candidate in candidates if candidate is not None), None)
        if value is None and parameter.name in arguments:
            raise SpecError(f"inputs.parameters.{parameter.name}: its argument is an output of a step that did not run")
        if value is None:
            raise SpecError(f"inputs.parameters.{parameter.name} was not supplied")
        values[parameter.name] = value
    # A default may name another input. An argument's tags were the caller's, bar those only the callee knows.
    siblings = scope.plus({f"inputs.parameters.{name}": value for name, value in values.items()})
    for name, value in values.items():
        values[name] = scope.leniently(value) if arguments.get(name) is not None else siblings.leniently(value)
    return tuple(shown(parameter, values[parameter.name]) for parameter in declared)
