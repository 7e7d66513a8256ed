"""Resolving the node that a user names, by ID, display name, pod or step, to its full name."""

import difflib
from collections.abc import Iterable

from tiphys.controller.audit.errors import NotInLog
from tiphys.controller.audit.explain.explanation import Aliases
from tiphys.controller.model.state.workflow import Node, State


class AmbiguousNode(Exception):
    """Several nodes have the name. `candidates` are their full names."""

    def __init__(self, candidates: list[str]) -> None:
        super().__init__("several nodes have this name")
        self.candidates = candidates


def aliases_in(state: State) -> Aliases:
    return {name: _aliases_of(node) for name, node in state.nodes.items()}


def _aliases_of(node: Node) -> tuple[str, ...]:
    """A loop's items also go by their step's name, unless a node stands for the whole loop."""
    pod_name = node.pod.name if node.pod else ""
    is_ungrouped_item = node.position.item and node.parent and not node.parent.position.step
    return node.id, node.display_name, pod_name, node.position.step if is_ungrouped_item else ""


def resolve_node(tiers: Iterable[Aliases], reference: str, workflow: str) -> str:
    """The full name of the one node that `reference` means. Raises `AmbiguousNode` or `NotInLog` otherwise."""
    display_names = set[str]()
    for aliases in tiers:
        if reference in aliases:
            return reference
        if found := [name for name, others in aliases.items() if reference in filter(None, others)]:
            if len(found) > 1:
                raise AmbiguousNode(found)
            return found[0]
        display_names.update(others[1] for others in aliases.values())
    near = difflib.get_close_matches(reference, display_names, n=1, cutoff=0.7)
    raise NotInLog(f"{workflow} has no node '{reference}'" + (f"; did you mean {near[0]}?" if near else ""))
