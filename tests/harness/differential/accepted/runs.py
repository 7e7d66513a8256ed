"""What the rules may ask about the two runs of a case."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from tests.harness.api import Object
from tests.harness.differential.facts import Facts

EDGES_AND_SUMS = re.compile(r"node/\*/(children|outboundNodes|progress)$|workflow/(progress|storedTemplates/)")
UNFINISHED = ("Pending", "Running")
UNSUCCESSFUL = ("Failed", "Error")


class Graph:
    """The nodes of one run."""

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.names = [path[1] for path in facts if path[0] == "node" and path[2:] == ("id",)]
        self._by_id = {self.field(name, "id"): name for name in self.names}

    def field(self, node: str, *path: str) -> Any:
        return self.facts.get(("node", node, *path), "")

    def of_workflow(self, *path: str) -> Any:
        return self.facts.get(("workflow", *path), "")

    def saying(self, pattern: str) -> list[str]:
        """The nodes in Error whose message has the pattern."""
        errors = (name for name in self.names if self.field(name, "phase") == "Error")
        return [name for name in errors if re.search(pattern, self.field(name, "message"))]

    def boundary_of(self, node: str) -> str:
        return self._by_id.get(self.field(node, "boundaryID"), "")

    def before(self, node: str) -> set[str]:
        """The nodes from which edges lead to it."""
        found, pending = set[str](), [node]
        while pending:
            new = self._parents[pending.pop()] - found
            found |= new
            pending += new
        return found

    @functools.cached_property
    def _parents(self) -> dict[str, set[str]]:
        parents = defaultdict[str, set[str]](set)
        for name in self.names:
            for child in self.field(name, "children"):
                parents[self._by_id.get(child, "")].add(name)
        return parents


@dataclass
class Runs:
    case: Object
    argo: Graph
    tiphys: Graph

    @property
    def only_tiphys_hangs(self) -> bool:
        return bool(self.argo.of_workflow("finishedAt") and not self.tiphys.of_workflow("finishedAt"))

    def ran_before(self, node: str, origins: Iterable[str]) -> bool:
        """Whether Argo had finished a step before any of `origins` began, so that they cannot have changed it."""
        is_step = self.argo.field(node, "type") == "Pod" and self.argo.field(node, "outputs", "exitCode")
        is_step = is_step and not self.tiphys.field(node, "podIP")  # A daemon runs on.
        return bool(is_step) and all(node in self.argo.before(each) and not each.startswith(node) for each in origins)
