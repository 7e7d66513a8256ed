"""What holds a call back: `parallelism`, `spec.suspend`, a template's `failFast`, and its depth."""

from tiphys.controller.engine.core import shutdown
from tiphys.controller.engine.core.context import DecisionContext
from tiphys.controller.model.events.locks import ParallelismSlot
from tiphys.controller.model.events.values import WORKFLOW, Call
from tiphys.controller.model.names import EXIT_HOOK
from tiphys.controller.model.phases import TAKES_A_SLOT, NodeType, Phase
from tiphys.controller.model.state.workflow import Node, State

FAIL_FAST_MESSAGE = "template has failed or errored children and failFast enabled"


def limiter_of(ctx: DecisionContext, call: Call) -> str | None:
    """The node, or the workflow, that has no room for the call."""
    nodes = ctx.state.nodes
    parent = nodes.get(call.position.parent)
    if shutdown.halted(ctx.state, call.position.hook == EXIT_HOOK or bool(parent and parent.in_exit_handler)):
        return None  # It is about to fail, which takes no room.
    caller = parent if parent and parent.type is NodeType.RETRY else nodes.get(call.node)
    needs_place = call.position.boundary and not (caller and caller.keeps_slot)
    limiters = (call.position.boundary, WORKFLOW) if needs_place else (WORKFLOW,)
    return next((limiter for limiter in limiters if _is_full(ctx, limiter)), None)


def _is_full(ctx: DecisionContext, limiter: str) -> bool:
    state = ctx.state
    if limiter == WORKFLOW:
        return ctx.catching_up or shutdown.paused(state) or 0 < (state.controls.parallelism or 0) <= state.active_pods
    boundary = state.nodes[limiter]
    return 0 < (ctx.compiled_spec.compiled_template_of(boundary).template.parallelism or 0) <= boundary.active_within


def parallelism_slot_of(ctx: DecisionContext, node: Node) -> ParallelismSlot:
    """As in Argo, a template's place comes before a lock, so no holder queues for a place that its waiters have.

    The workflow's places need no order: only running pods have them, and those wait for nothing.
    A node that was adopted past the limit has no place to keep. Once one has given up its place, in this release or an
    earlier one, so must the rest of its template, or they could wait for its lock in the very place that it needs.
    """
    boundary = node.boundary
    if (
        not boundary
        or boundary.lends_slots
        or not (most := ctx.compiled_spec.compiled_template_of(boundary).template.parallelism)
    ):
        return ParallelismSlot.GIVEN_UP
    if ctx.compiled_spec.compiled_template_of(node).template.node_type not in TAKES_A_SLOT:
        return ParallelismSlot.NOT_NEEDED
    if node.type is NodeType.RETRY and node.prior_node and node.prior_node.phase is Phase.RUNNING:
        return (
            ParallelismSlot.KEPT
        )  # It holds its lock, so its next attempt must not queue behind those that wait for that.
    return ParallelismSlot.KEPT if boundary.active_within - node.slots < most else ParallelismSlot.GIVEN_UP


def failing_fast(ctx: DecisionContext, boundary: Node) -> bool:
    return boundary.failed_within > 0 and ctx.compiled_spec.compiled_template_of(boundary).template.fail_fast


def is_unwanted(ctx: DecisionContext, call: Call) -> bool:
    """`failFast` starts no more steps, but those under way keep their retries and hooks."""
    nodes, position = ctx.state.nodes, call.position
    if not position.boundary or position.hook or nodes[position.parent].type is NodeType.RETRY:
        return False
    return failing_fast(ctx, nodes[position.boundary])


def is_too_deep(state: State, boundary: Node, template: str) -> bool:
    """Once one call has hit the limit nothing recurses, or a template that calls itself twice would never end."""
    deepest = state.workflow.settings.max_depth - 1
    if boundary.depth + 1 >= deepest:
        return True
    caller = boundary if template and state.deepest_failure >= deepest else None
    while caller and caller.template != template:
        caller = caller.boundary
    return caller is not None
