"""From what a user calls a node to its full name."""

import difflib
from collections.abc import Iterable

from tiphys.controller.audit.errors import NotInLog
from tiphys.controller.audit.explain.explanation import Aliases as Aliases
from tiphys.controller.model.state.workflow import State


class AmbiguousNode(Exception):
    def __init__(self, candidates: list[str]) -> None:
        super().__init__("several nodes have this name")
        self.candidates = candidates


def aliases_in(state: State) -> Aliases:
    """A loop's items also answer to their step, unless a node stands for the whole loop."""
    return {
        name: (
            node.id,
            node.display_name,
            node.pod.name if node.pod else "",
            node.position.step if node.position.item and node.parent and not node.parent.position.step else "",
        )
        for name, node in state.nodes.items()
    }


def node_among(tiers: Iterable[Aliases], reference: str, workflow: str) -> str:
    known = set[str]()
    for aliases in tiers:
        if reference in aliases:
            return reference
        if found := [name for name, others in aliases.items() if reference in filter(None, others)]:
            if len(found) > 1:
                raise AmbiguousNode(found)
            return found[0]
        known.update(other for others in aliases.values() for other in others[1:2])
    near = difflib.get_close_matches(reference, known, n=1, cutoff=0.7)
    raise NotInLog(f"{workflow} has no node '{reference}'" + (f"; did you mean {near[0]}?" if near else ""))
