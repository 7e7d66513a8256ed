"""Workflows that come with nodes: after `argo retry` or `argo resubmit --memoized`, from Argo, or from a lost log.

A status does not say all that the state does, so it is not converted. The rules run from the start, and since they
give the same names, each node meets its precedent: a leaf that had ended ends the same way at once, and one that was
running follows its pod. Whatever has no precedent waits until all the others have been met, and then runs.
"""

from tiphys.controller.engine.core.context import DecisionContext
from tiphys.controller.engine.nodes import create as nodes
from tiphys.controller.engine.pods import container_sets
from tiphys.controller.engine.pods.containers import containers_of
from tiphys.controller.engine.scope.scope import template_scope
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import Call, NodePosition
from tiphys.controller.model.phases import EXECUTABLE, NodeType, Phase
from tiphys.controller.model.state.workflow import Node, State


def ended_alone(ctx: DecisionContext, node: Node) -> bool:
    """Whether it had ended with no other template run: as a leaf, or from a cache."""
    return node.is_kept and (node.type in EXECUTABLE or bool(node.prior_node and node.prior_node.cached))


def keep(ctx: DecisionContext, node: Node) -> None:
    before = node.prior_node
    assert before
    if (
        ctx.compiled_spec.compiled_template_of(node).template.container_set
        and node.type is NodeType.POD
        and not before.cached
    ):
        members = containers_of(
            template_scope(ctx, node), ctx.compiled_spec.compiled_template_of(node).template
        ).members
        container_sets.start_members(ctx, node, members)
        container_sets.end_members(ctx, Rule.PRIOR_NODE_KEPT, node, before.phase, before.message)
    ctx.change(Rule.PRIOR_NODE_KEPT, node, before.phase, before.message, before.outputs)


def was_skipped(state: State, node: str) -> bool:
    return node in state.prior_nodes and state.prior_nodes[node].type == NodeType.SKIPPED


def skip_again(ctx: DecisionContext, call: Call) -> None:
    before = ctx.state.prior_nodes[call.node]
    nodes.start(
        *(ctx, Rule.PRIOR_NODE_KEPT, call.node, call.position, NodeType.SKIPPED, before.phase),
        template=call.template,
        message=before.message,
        outputs=before.outputs,
    )


def is_closed(state: State, position: NodePosition) -> bool:
    """Nothing new starts inside a node that had ended, even if a condition or a parameter now says that it should."""
    return (parent := state.nodes.get(position.parent)) is not None and (parent.is_kept or parent.finished)


def omit(ctx: DecisionContext, call: Call) -> None:
    message = "omitted: its parent had already ended"
    nodes.pass_over(ctx, Rule.PRIOR_NODE_PARENT_ENDED, call.node, call.position, call.template, Phase.OMITTED, message)
