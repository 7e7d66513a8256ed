"""What counts of the status that `argo retry` or `argo resubmit --memoized` leaves."""

from tiphys.controller.engine.policies.parallelism import FAIL_FAST_MESSAGE
from tiphys.controller.model.events.values import PriorNode
from tiphys.controller.model.phases import UNFINISHED, NodeType, Phase


def left_by_retry(prior_nodes: dict[str, PriorNode]) -> dict[str, PriorNode]:
    """The rest run again."""
    return {name: node for name, node in prior_nodes.items() if _counts(node)}


def _counts(node: PriorNode) -> bool:
    if node.phase in UNFINISHED:  # A Suspend node waits again, with the values that it was given.
        return node.type == NodeType.SUSPEND and node.phase is Phase.PENDING and node.outputs is not None
    # Argo leaves what `failFast` cut short as Running, so its retry does not know to reset it.
    return node.message != FAIL_FAST_MESSAGE
