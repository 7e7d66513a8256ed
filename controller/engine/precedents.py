"""Workflows that come with nodes: after `argo retry` or `argo resubmit --memoized`, from Argo, or from a lost log.

A status does not say all that the state does, so it is not converted. The rules run from the start, and since they
give the same names, each node meets its precedent: a leaf that had ended ends the same way at once, and one that was
running follows its pod. Whatever has no precedent waits until all the others have been met, and then runs.
"""

from controller.engine import nodes
from controller.engine.turn import Turn
from controller.model.events import Call, Place
from controller.model.phases import NodeType, Phase
from controller.model.state import Node, State

_LEAVES = frozenset({NodeType.POD, NodeType.SUSPEND})


def is_kept_leaf(node: Node) -> bool:
    return node.is_kept and node.type in _LEAVES


def keep(turn: Turn, node: Node) -> None:
    assert node.precedent
    turn.change("precedent.kept", node, node.precedent.phase, node.precedent.message, node.precedent.outputs)


def was_skipped(state: State, node: str) -> bool:
    return node in state.precedents and state.precedents[node].type == NodeType.SKIPPED


def skip_again(turn: Turn, call: Call) -> None:
    before = turn.state.precedents[call.node]
    nodes.start(
        *(turn, "precedent.kept", call.node, call.place, NodeType.SKIPPED, before.phase),
        template=call.template,
        message=before.message,
        outputs=before.outputs,
    )


def is_closed(state: State, place: Place) -> bool:
    """Nothing new starts inside a node that had ended, even if a condition or a parameter now says that it should."""
    return place.parent in state.nodes and state.nodes[place.parent].is_kept


def omit(turn: Turn, call: Call) -> None:
    message = "omitted: its parent had already ended"
    nodes.pass_over(turn, "precedent.parent-ended", call.node, call.place, call.template, Phase.OMITTED, message)
