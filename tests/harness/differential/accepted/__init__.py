"""The differences from Argo that are meant. Each rule has a row, under its name, in docs/reference/compatibility.md."""

from collections.abc import Callable

from tests.harness.differential.accepted import course, pods, status
from tests.harness.differential.accepted.runs import Runs
from tests.harness.differential.differences import Difference

# The counts name the first rule that accepts a difference.
RULES: dict[str, Callable[[Difference, Runs], object]] = pods.RULES | status.RULES | course.RULES


def rule_for(difference: Difference, runs: Runs) -> str | None:
    return next((name for name, accepts in RULES.items() if accepts(difference, runs)), None)
