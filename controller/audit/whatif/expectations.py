"""What the user requires of a run: `--expect PHASE` and `--expect NODE=PHASE`."""

from collections.abc import Iterator
from typing import NamedTuple

from tiphys.controller.audit.whatif.node_match import Match, match_of, split_pair
from tiphys.controller.model.phases import UNFINISHED, NodeType, Phase
from tiphys.controller.model.state.workflow import State

ABSENT = "Absent"
_WORKFLOW_PHASES = (Phase.SUCCEEDED, Phase.FAILED, Phase.ERROR)
_NODE_PHASES = (*(phase for phase in Phase if phase not in UNFINISHED), ABSENT)


class Expectation(NamedTuple):
    """One `--expect`."""

    pattern: str  # "" for the workflow.
    phase: str


def parse_expectation(text: str) -> Expectation:
    pattern, word = split_pair(text)
    phases = _NODE_PHASES if pattern else _WORKFLOW_PHASES
    for phase in phases:
        if phase.lower() == word.lower():
            return Expectation(pattern, phase)
    raise ValueError(f"{word!r} is not one of {', '.join(phases)}")


def unmet_expectations(state: State, expectations: list[Expectation]) -> list[str]:
    """A message for each. Nothing is held against a workflow whose end is unknown."""
    return list(_unmet(state, expectations)) if state.finished else []


def _unmet(state: State, expectations: list[Expectation]) -> Iterator[str]:
    """A retried step counts as it ended. An attempt counts only if it is named."""
    for pattern, phase in expectations:
        if not pattern:
            if state.phase != phase:
                yield f"expected the workflow to be {phase}, and it is {state.phase}"
            continue
        nodes = [
            node
            for node in state.nodes.values()
            if node.type is not NodeType.STEP_GROUP
            and match_of(pattern, node) >= (Match.DISPLAY_NAME if node.is_attempt else Match.GLOB)
        ]
        if other := next((node for node in nodes if node.phase != phase), None):
            yield f"expected {pattern} to be {phase}, and {other.name} is {other.phase}"
        elif not nodes and phase != ABSENT:
            yield f"expected {pattern} to be {phase}, and there is no such node"
