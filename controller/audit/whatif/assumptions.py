"""What the user says of nodes: `--assume NODE=OUTCOME`."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from tiphys.controller.audit.whatif.node_match import Fit, fit, lineage, split_pair
from tiphys.controller.audit.whatif.outcomes import AssumedOutcome, BadAssumption, parse_outcomes
from tiphys.controller.model.state.workflow import Node


@dataclass(eq=False)
class Assumption:
    text: str
    pattern: str
    outcomes: list[AssumedOutcome]
    matched: bool = False
    used: bool = False
    turns: Counter[tuple[str, str]] = field(default_factory=Counter)


@dataclass(frozen=True)
class Choice:
    assumption: Assumption
    outcome: AssumedOutcome
    fit: Fit


class Assumptions:
    def __init__(self, texts: Iterable[str] = ()) -> None:
        self.all = [_parsed(text) for text in texts]

    def choose(self, workflow: str, node: Node, of_cache: bool = False) -> Choice | None:
        """The closest fit, and of equals the last. Ask once for each node, since a list moves on each time."""
        relevant = (each for each in reversed(self.all) if (each.outcomes[0].phase == "cached") == of_cache)
        fitting = [(closeness, each) for each in relevant if (closeness := fit(each.pattern, node))]
        if not fitting:
            return None
        for _, each in fitting:
            each.matched = True
        closeness, best = max(fitting, key=lambda pair: pair[0])
        step = lineage(node.name)
        series = workflow, step if step != node.name else ""
        outcome = best.outcomes[min(best.turns[series], len(best.outcomes) - 1)]
        best.turns[series] += 1
        return Choice(best, outcome, closeness)


def _parsed(text: str) -> Assumption:
    pattern, outcome = split_pair(text)
    try:
        if not pattern:
            raise BadAssumption("it is not NODE=OUTCOME")
        return Assumption(text, pattern, parse_outcomes(outcome))
    except BadAssumption as error:
        raise BadAssumption(f"--assume {text}: {error}") from error
