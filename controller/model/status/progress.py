"""Argo's progress: a node's is the sum over every pod and suspension that its edges reach.

Walking from each node would be quadratic. Instead, one backward pass adds up what hangs from a node as a
tree, and keeps a bit for the tree behind each join, where paths meet and a plain sum would count twice.
"""

import graphlib
import re
from collections import defaultdict

from tiphys.controller.model.phases import EXECUTABLE, NEVER_RAN, Phase
from tiphys.controller.model.pods import parse_progress
from tiphys.controller.model.state.fold_recorded import recorded_of
from tiphys.controller.model.state.workflow import Node, State

Progress = tuple[int, int]  # Done, and total.

_FRACTION = re.compile(r"(\d{1,18})/(\d{1,18})")


class _WeightedBits:
    """Gives each bit a weight, and sums those of any set of bits with one count for each binary digit."""

    def __init__(self) -> None:
        self._by_digit: dict[int, int] = defaultdict(int)

    def add(self, bit: int, weight: int) -> None:
        for digit in range(weight.bit_length()):
            if weight >> digit & 1:
                self._by_digit[digit] |= bit

    def sum_of(self, bits: int) -> int:
        return sum((bits & members).bit_count() << digit for digit, members in self._by_digit.items()) if bits else 0


def progress(state: State) -> tuple[Progress, dict[str, Progress]]:
    """The workflow's, and each node's by name."""
    by_node: dict[str, Progress] = {}
    reach: dict[Node, tuple[int, int, int]] = {}  # Done and total in its tree, and its bits behind joins.
    done_bits, total_bits = _WeightedBits(), _WeightedBits()
    all_done = all_units = joins = 0
    for node in reversed(state.nodes.values()):  # Edges only ever lead to later nodes.
        is_unit = node.type in EXECUTABLE
        own = done, total = _own_progress(node) if is_unit else (0, 0)
        bits = 0
        all_done += done
        all_units += total
        for child in node.children:
            child_done, child_total, child_bits = reach[child]
            done += child_done
            total += child_total
            bits = bits | child_bits if bits else child_bits  # Avoids copying a large integer.
        by_node[node.name] = own if is_unit else (done + done_bits.sum_of(bits), total + total_bits.sum_of(bits))
        if len(node.position.after) > 1:
            bit = 1 << joins
            bits |= bit
            done_bits.add(bit, done)
            total_bits.add(bit, total)
            joins += 1
            done = total = 0
        reach[node] = done, total, bits
    return (all_done, all_units), by_node


def _own_progress(node: Node) -> Progress:
    reported = parse_progress(node.pod.progress) if node.pod and node.pod.progress else None
    done, total = reported or (0, 1)
    return total if node.phase is Phase.SUCCEEDED else done, total


def usual_progress(phase: Phase) -> str:
    """Of an executable node that reports none of its own."""
    return "1/1" if phase is Phase.SUCCEEDED or phase in NEVER_RAN else "0/1"


def recorded_progress(state: State) -> dict[str, str]:
    """Each node's by name. Argo's edges may lead to earlier nodes, and its pods may count in any units.

    A Steps or DAG node's progress is summed here, on reading. Argo rewrites it for every earlier node at every step, so
    logging it would be quadratic.
    """
    shown = recorded_of(state).nodes
    reach: dict[Node, int] = {}
    by_node: dict[str, str] = {}
    alike: dict[Progress, int] = defaultdict(int)  # A bit for each executable node, by its progress.
    try:
        order = list(graphlib.TopologicalSorter({node: node.children for node in state.nodes.values()}).static_order())
    except graphlib.CycleError:
        return {}
    for position, node in enumerate(order):
        bits = 0
        for child in node.children:
            bits |= reach[child]
        if node.type in EXECUTABLE:
            by_node[node.name] = shown[node.name].progress or usual_progress(node.phase)
            if (own := _FRACTION.fullmatch(by_node[node.name])) and int(own[1]) <= int(own[2]):
                alike[int(own[1]), int(own[2])] |= 1 << position
                bits |= 1 << position
        elif bits:
            counts = [(each, (bits & members).bit_count()) for each, members in alike.items()]
            by_node[node.name] = "/".join(str(sum(each[part] * count for each, count in counts)) for part in (0, 1))
        reach[node] = bits
    return by_node
