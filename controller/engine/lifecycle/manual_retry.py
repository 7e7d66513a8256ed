"""What counts of the status that `argo retry` or `argo resubmit --memoized` leaves."""

from tiphys.controller.engine.policies.parallelism import FAIL_FAST_MESSAGE
from tiphys.controller.model.events.values import PriorNode
from tiphys.controller.model.phases import UNFINISHED, NodeType, Phase

_GROUPS = (NodeType.STEP_GROUP, NodeType.TASK_GROUP)


def left_by_retry(prior_nodes: dict[str, PriorNode]) -> dict[str, PriorNode]:
    """The rest run again."""
    left = {name: node for name, node in prior_nodes.items() if _counts(node)}
    for name in _cut_short(prior_nodes):
        if _enclosing(name, prior_nodes) not in left:
            left.pop(name, None)
    return left


def _counts(node: PriorNode) -> bool:
    if node.phase in UNFINISHED:  # A Suspend node waits again, with the values that it was given.
        return node.type == NodeType.SUSPEND and node.phase is Phase.PENDING and node.outputs is not None
    return True


def _cut_short(nodes: dict[str, PriorNode]) -> list[str]:
    """By their template's `failFast`. Argo leaves these unfinished, so its retry does not know to reset them."""
    failed = [name for name, node in nodes.items() if node.message == FAIL_FAST_MESSAGE]
    begun = {_enclosing(name, nodes) for name in nodes} if failed else set()
    return [name for name in failed if name not in begun]


def _enclosing(name: str, nodes: dict[str, PriorNode]) -> str | None:
    """The nearest node around it that is no group."""
    outer = (name[:end] for end in reversed(range(len(name))) if name[end] in ".[(")
    return next((each for each in outer if each in nodes and nodes[each].type not in _GROUPS), None)
