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
    """The Steps or DAG node, or the workflow, whose `parallelism` the call must queue for. None if it can start."""
    nodes = ctx.state.nodes
    parent = nodes.get(call.position.parent)
    in_exit_handler = call.position.hook == EXIT_HOOK or bool(parent and parent.in_exit_handler)
    if shutdown.halted(ctx.state, in_exit_handler) or shutdown.lost_daemon(ctx.state, call.position):
        return None  # It is about to fail, which takes no slot.
    caller = parent if parent and parent.type is NodeType.RETRY else nodes.get(call.node)
    needs_slot = call.position.boundary and not (caller and caller.keeps_slot)
    limiters = (call.position.boundary, WORKFLOW) if needs_slot else (WORKFLOW,)
    return next((limiter for limiter in limiters if _is_full(ctx, limiter)), None)


def _is_full(ctx: DecisionContext, limiter: str) -> bool:
    state = ctx.state
    if limiter == WORKFLOW:
        limit = state.controls.parallelism
        return ctx.catching_up or shutdown.paused(state) or (limit is not None and limit <= state.active_pods)
    boundary = state.nodes[limiter]
    return 0 < (ctx.template_of(boundary).parallelism or 0) <= boundary.active_within


def parallelism_slot_of(ctx: DecisionContext, node: Node) -> ParallelismSlot:
    """What becomes of the node's slot under its template's `parallelism` while it waits for a lock.

    As in Argo, the slot comes before the lock, so no holder queues for a slot that its waiters have. The workflow's
    slots need no order: only running pods have them, and those wait for nothing.

    A node that was adopted past the limit has no slot to keep. Once one has given up its slot, so must the rest of its
    template, or they could wait for its lock in the very slot that it needs.
    """
    boundary = node.boundary
    if not boundary or boundary.has_given_up_slot or not (limit := ctx.template_of(boundary).parallelism):
        return ParallelismSlot.GIVEN_UP
    if ctx.template_of(node).node_type not in TAKES_A_SLOT:
        return ParallelismSlot.NOT_NEEDED
    if node.type is NodeType.RETRY and node.prior_node and node.prior_node.phase is Phase.RUNNING:
        # It holds its lock, so its next attempt must not queue behind those that wait for that.
        return ParallelismSlot.KEPT
    return ParallelismSlot.KEPT if boundary.active_within - node.slots < limit else ParallelismSlot.GIVEN_UP


def failing_fast(ctx: DecisionContext, boundary: Node) -> bool:
    return boundary.failed_within > 0 and ctx.template_of(boundary).fail_fast


def is_dropped_by_fail_fast(ctx: DecisionContext, call: Call) -> bool:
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
