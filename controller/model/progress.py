"""Argo's progress: a node's is the sum over every pod and suspension that its edges reach.

Walking from each node would be quadratic. Instead, one backward pass adds up what hangs from a node as a
tree, and keeps a bit for each unit behind a join, where paths meet and a plain sum would count twice.
"""

from controller.model.phases import NodeType, Phase
from controller.model.state import Node, State

Progress = tuple[int, int]  # Done, and total.

_UNITS = frozenset({NodeType.POD, NodeType.SUSPEND})


def progress(state: State) -> tuple[Progress, dict[str, Progress]]:
    """The workflow's, and each node's by name."""
    by_node: dict[str, Progress] = {}
    reach: dict[Node, tuple[int, int, int]] = {}  # Done and total in its tree, and its bits behind joins.
    all_done = all_units = done_bits = bits_used = 0
    for node in reversed(state.nodes.values()):  # Edges only ever lead to later nodes.
        is_unit = node.type in _UNITS
        done, total, bits = int(is_unit and node.phase is Phase.SUCCEEDED), int(is_unit), 0
        all_done, all_units = all_done + done, all_units + total
        own = done, total
        for child in node.children:
            child_done, child_total, child_bits = reach[child]
            done, total, bits = done + child_done, total + child_total, bits | child_bits if bits else child_bits
        by_node[node.name] = own if is_unit else (done + (bits & done_bits).bit_count(), total + bits.bit_count())
        if len(node.place.after) > 1:
            bits |= (1 << total) - 1 << bits_used
            done_bits |= (1 << done) - 1 << bits_used
            bits_used += total
            done = total = 0
        reach[node] = done, total, bits
    return (all_done, all_units), by_node
