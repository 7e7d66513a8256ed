"""Workflows that come with nodes: after `argo retry` or `argo resubmit --memoized`, from Argo, or from a lost log.

A status does not say all that the state does, so it is not converted. The rules run from the start, and since they
give the same names, each node finds its *prior node*: a leaf that had ended ends the same way at once, and one that
was running follows its pod. A call with no prior node waits until all the others have been matched, and then runs.
"""

from tiphys.controller.engine.core.context import DecisionContext
from tiphys.controller.engine.nodes import create as nodes
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import Call, NodePosition
from tiphys.controller.model.phases import EXECUTABLE, UNFINISHED, UNSUCCESSFUL, NodeType, Phase
from tiphys.controller.model.state.workflow import Node, State


def had_ended_as_leaf(ctx: DecisionContext, node: Node) -> bool:
    """Whether it had ended with no other template run: as a leaf, or from a cache."""
    return node.is_kept and (node.type in EXECUTABLE or bool(node.prior_node and node.prior_node.cached))


def was_skipped(state: State, node: str) -> bool:
    return node in state.prior_nodes and state.prior_nodes[node].type == NodeType.SKIPPED


def skip_again(ctx: DecisionContext, call: Call) -> None:
    prior = ctx.state.prior_nodes[call.node]
    node = nodes.start(
        ctx,
        Rule.PRIOR_NODE_KEPT,
        call.node,
        call.position,
        NodeType.SKIPPED,
        prior.phase,
        template=call.template,
        message=prior.message,
        outputs=prior.outputs,
    )
    if prior.outputs:  # `argo resubmit --memoized` turns the pods that succeeded into skipped nodes.
        ctx.export(node, prior.outputs)


def had_ended(state: State, node: str) -> bool:
    """Of a node that has yet to start again."""
    return node in state.prior_nodes and state.prior_nodes[node].phase not in UNFINISHED


def fails_as_before(ctx: DecisionContext, node: Node, outbound: tuple[str, ...] = ()) -> bool:
    """End a node that had failed, for a reason that the rules have not come to again.

    A manual retry resets only what has a failed pod, so after one a steps template or DAG gets another chance.
    """
    is_final = ctx.state.is_adopted or node.type in (NodeType.STEP_GROUP, NodeType.TASK_GROUP)
    if is_final and (prior := node.prior_node) and prior.phase in UNSUCCESSFUL:
        ctx.change(Rule.PRIOR_NODE_KEPT, node, prior.phase, prior.message, outbound=outbound)
    return node.finished


def phase_of_failure(ctx: DecisionContext, node: Node, phase: Phase) -> Phase:
    """Hooks may have run for the phase that the other controller gave it."""
    prior = node.prior_node if ctx.state.is_adopted else None
    return prior.phase if prior and prior.phase in UNSUCCESSFUL else phase


def is_closed(state: State, position: NodePosition) -> bool:
    """Nothing new starts inside a node that had ended, even if a condition or a parameter now says that it should."""
    return (parent := state.nodes.get(position.parent)) is not None and (parent.is_kept or parent.finished)


def omit(ctx: DecisionContext, call: Call) -> None:
    message = "omitted: its parent had already ended"
    nodes.skip(ctx, Rule.PRIOR_NODE_PARENT_ENDED, call.node, call.position, call.template, Phase.OMITTED, message)
