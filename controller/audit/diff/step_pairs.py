"""Matching each step of one run with the same step of another."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from tiphys.controller.audit.diff.run_facts import RunFacts
from tiphys.controller.audit.timing.stages import step_path
from tiphys.controller.model.phases import NodeType
from tiphys.controller.model.state.workflow import Node

_ATTEMPT = re.compile(r"\(\d+\)")
_ITEM = re.compile(r"\((\d+):([^()]*)\)")


@dataclass(slots=True, eq=False)
class Step:
    """A step or task, one item of a loop, or a hook, with all its attempts."""

    path: str  # As in `build.test(2:linux)`. The entrypoint's is "".
    node: Node  # Its Retry node, if it has one.
    last: Node  # The last attempt, or else `node`.
    nodes: list[Node] = field(default_factory=list)  # Those of every attempt, also at the templates around it.

    @property
    def attempts(self) -> int:
        return sum(node.type is not NodeType.RETRY for node in self.nodes)

    @property
    def item(self) -> str | None:
        """Its own, as its name shows it."""
        return next((found[2] for found in _ITEM.finditer(self.path) if found.end() == len(self.path)), None)

    @property
    def path_without_items(self) -> str:
        return _ITEM.sub("", self.path)


class StepPair(NamedTuple):
    """At least one of the two is given."""

    before: Step | None
    after: Step | None


def step_pairs(before: RunFacts, after: RunFacts) -> list[StepPair]:
    """In the order in which they started in `after`. Those that it lacks come last.

    An item of a loop is matched by its value, and failing that by its position.
    """
    old, new = _steps_of(before), _steps_of(after)
    partners: dict[Step, Step] = {}
    keys: tuple[Callable[[str], str], ...] = (
        str,
        lambda path: _ITEM.sub(r"(\2)", path),
        lambda path: _ITEM.sub(r"(\1)", path),
    )
    for key in keys:
        taken = set(partners.values())
        free = {key(before.masked(step.path)): step for step in reversed(old) if step not in taken}
        for step in new:
            if step not in partners and (partner := free.pop(key(after.masked(step.path)), None)):
                partners[step] = partner
    taken = set(partners.values())
    unmatched = (StepPair(step, None) for step in old if step not in taken)
    return [*(StepPair(partners.get(step), step) for step in new), *unmatched]


def _steps_of(run: RunFacts) -> list[Step]:
    steps: dict[str, Step] = {}
    for node in run.state.nodes.values():
        if node.type is not NodeType.STEP_GROUP:
            path = _ATTEMPT.sub("", step_path(node.name, run.state.workflow.name)).removeprefix(".")
            step = steps.setdefault(path, Step(path, node, node))
            step.node, step.last = node.caller, node
            step.nodes.append(node)
    return sorted(steps.values(), key=lambda step: step.nodes[0].started)
