"""`--assume NODE=OUTCOME`: parsing assumptions, and finding the one that applies to a node."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from tiphys.controller.audit.whatif.node_match import Match, match_of, split_pair, without_attempts
from tiphys.controller.audit.whatif.outcomes import AssumedOutcome, BadAssumption, parse_outcomes
from tiphys.controller.model.state.workflow import Node


@dataclass(eq=False)
class Assumption:
    """One `--assume`. Its flags let the command point out an assumption that had no effect."""

    text: str
    pattern: str
    outcomes: list[AssumedOutcome]
    matched: bool = False
    used: bool = False
    attempts: Counter[tuple[str, str]] = field(default_factory=Counter)  # By workflow and retried step.

    @property
    def is_for_cache(self) -> bool:
        """Whether it says what a memoize cache holds, rather than how a node ends."""
        return self.outcomes[0].phase == "cached"


@dataclass(frozen=True)
class MatchedAssumption:
    """The assumption that applies to a node, and which of its outcomes is this attempt's."""

    assumption: Assumption
    outcome: AssumedOutcome
    match: Match


class Assumptions:
    """All the assumptions of one command. They count attempts, so they serve for one simulation of each workflow."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self.all = [_parsed(text) for text in texts]

    def forget_attempts(self) -> None:
        """Between workflows, so that the counts do not grow with their number."""
        for each in self.all:
            each.attempts.clear()

    def best_match(self, workflow: str, node: Node, for_cache: bool = False) -> MatchedAssumption | None:
        """The closest match, and of equals the last. Call it once a node: each call takes a list's next outcome."""
        relevant = (each for each in reversed(self.all) if each.is_for_cache == for_cache)
        matching = [(closeness, each) for each in relevant if (closeness := match_of(each.pattern, node))]
        if not matching:
            return None
        for _, each in matching:
            each.matched = True
        closeness, best = max(matching, key=lambda pair: pair[0])
        step = without_attempts(node.name)
        counter_key = workflow, step if step != node.name else ""
        outcome = best.outcomes[min(best.attempts[counter_key], len(best.outcomes) - 1)]
        best.attempts[counter_key] += 1
        return MatchedAssumption(best, outcome, closeness)


def _parsed(text: str) -> Assumption:
    pattern, outcome = split_pair(text)
    try:
        if not pattern:
            raise BadAssumption("it is not NODE=OUTCOME")
        return Assumption(text, pattern, parse_outcomes(outcome))
    except BadAssumption as error:
        raise BadAssumption(f"--assume {text}: {error}") from error
