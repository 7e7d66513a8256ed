"""What holds a call back: `parallelism`, `spec.suspend`, a template's `failFast`, and its depth."""

from tiphys.controller.engine.core import shutdown
from tiphys.controller.engine.core.context import Turn
from tiphys.controller.model.events.locks import Seat
from tiphys.controller.model.events.values import WORKFLOW, Call
from tiphys.controller.model.names import EXIT_HOOK
from tiphys.controller.model.phases import TAKES_A_PLACE, NodeType, Phase
from tiphys.controller.model.state.workflow import Node, State

FAIL_FAST_MESSAGE = "template has failed or errored children and failFast enabled"


def limiter_of(turn: Turn, call: Call) -> str | None:
    """The node, or the workflow, that has no room for the call."""
    nodes = turn.state.nodes
    parent = nodes.get(call.place.parent)
    if shutdown.halted(turn.state, call.place.hook == EXIT_HOOK or bool(parent and parent.in_exit_handler)):
        return None  # It is about to fail, which takes no room.
    caller = parent if parent and parent.type is NodeType.RETRY else nodes.get(call.node)
    needs_place = call.place.boundary and not (caller and caller.keeps_place)
    limiters = (call.place.boundary, WORKFLOW) if needs_place else (WORKFLOW,)
    return next((limiter for limiter in limiters if _is_full(turn, limiter)), None)


def _is_full(turn: Turn, limiter: str) -> bool:
    state = turn.state
    if limiter == WORKFLOW:
        return turn.catching_up or shutdown.paused(state) or 0 < (state.controls.parallelism or 0) <= state.active_pods
    boundary = state.nodes[limiter]
    return 0 < (turn.program.routine_of(boundary).template.parallelism or 0) <= boundary.active_within


def seat_of(turn: Turn, node: Node) -> Seat:
    """As in Argo, a template's place comes before a lock, so no holder queues for a place that its waiters have.

    The workflow's places need no order: only running pods have them, and those wait for nothing.
    A node that was adopted past the limit has no place to keep. Once one has given up its place, in this release or an
    earlier one, so must the rest of its template, or they could wait for its lock in the very place that it needs.
    """
    boundary = node.boundary
    if not boundary or boundary.lends_places or not (most := turn.program.routine_of(boundary).template.parallelism):
        return Seat.GIVEN_UP
    if turn.program.routine_of(node).template.node_type not in TAKES_A_PLACE:
        return Seat.NOT_NEEDED
    if node.type is NodeType.RETRY and node.precedent and node.precedent.phase is Phase.RUNNING:
        return Seat.KEPT  # It holds its lock, so its next attempt must not queue behind those that wait for that.
    return Seat.KEPT if boundary.active_within - node.places < most else Seat.GIVEN_UP


def failing_fast(turn: Turn, boundary: Node) -> bool:
    return boundary.failed_within > 0 and turn.program.routine_of(boundary).template.fail_fast


def is_unwanted(turn: Turn, call: Call) -> bool:
    """`failFast` starts no more steps, but those under way keep their retries and hooks."""
    nodes, place = turn.state.nodes, call.place
    if not place.boundary or place.hook or nodes[place.parent].type is NodeType.RETRY:
        return False
    return failing_fast(turn, nodes[place.boundary])


def is_too_deep(state: State, boundary: Node, template: str) -> bool:
    """Once one call has hit the limit nothing recurses, or a template that calls itself twice would never end."""
    deepest = state.workflow.settings.max_depth - 1
    if boundary.depth + 1 >= deepest:
        return True
    caller = boundary if template and state.deepest_failure >= deepest else None
    while caller and caller.template != template:
        caller = caller.boundary
    return caller is not None
