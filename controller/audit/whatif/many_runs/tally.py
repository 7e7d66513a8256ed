"""Counting verdicts, in memory that does not grow with their number."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from tiphys.controller.audit.timing.stages import step_path
from tiphys.controller.audit.whatif.many_runs.verdict import Result, Verdict
from tiphys.controller.audit.whatif.node_match import without_attempts
from tiphys.controller.model.phases import UNSUCCESSFUL, Phase

FAILURES, SUCCESSES, UNFINISHED = "failures", "successes", "unfinished"

_MAX_EXAMPLES = 3
_MAX_DETAILS = 200  # A detail may quote a run's own values, so there could be one for each run.


class Group(NamedTuple):
    """Runs of which the same can be said."""

    recorded: str  # FAILURES, SUCCESSES or UNFINISHED.
    result: Result
    is_retried: bool
    phase: str  # If it changed.
    is_assumed: bool
    detail: str


@dataclass(slots=True)
class GroupCount:
    runs: int = 0
    examples: list[str] = field(default_factory=list)


class Tally:
    def __init__(self) -> None:
        self.groups: dict[Group, GroupCount] = {}
        self.unedited = 0  # Of those that were simulated.
        self.unmet = 0
        self.first_unmet: list[str] = []

    def add(self, verdict: Verdict) -> None:
        phase = verdict.phase or "" if verdict.result is Result.CHANGED else ""
        group = Group(
            _kind_of(verdict), verdict.result, bool(verdict.retried), phase, verdict.assumed, _detail(verdict)
        )
        if group not in self.groups and len(self.groups) >= _MAX_DETAILS:
            group = group._replace(detail="")
        count = self.groups.setdefault(group, GroupCount())
        count.runs += 1
        full_name = f"{verdict.namespace}/{verdict.name}"
        if len(count.examples) < _MAX_EXAMPLES:
            count.examples.append(full_name)
        self.unedited += verdict.result is not Result.NOT_SIMULATED and not verdict.edited
        self.unmet += bool(verdict.unmet)
        if verdict.unmet and len(self.first_unmet) < _MAX_EXAMPLES:
            self.first_unmet.append(f"{full_name}: {verdict.unmet[0]}")

    @property
    def runs(self) -> int:
        return sum(count.runs for count in self.groups.values())

    def runs_with(self, result: Result) -> int:
        return sum(count.runs for group, count in self.groups.items() if group.result is result)

    def counts_of(self, recorded: str) -> dict[str, int]:
        """The results add up to `runs`. Those that would have been `retried` are among the results too."""
        counts = Counter(dict.fromkeys(["runs", "retried", *Result], 0))
        for group, count in self.groups.items():
            if group.recorded == recorded:
                counts.update({"runs": count.runs, group.result: count.runs, "retried": count.runs * group.is_retried})
        return dict(counts)


def _kind_of(verdict: Verdict) -> str:
    if verdict.recorded == Phase.SUCCEEDED:
        return SUCCESSES
    return FAILURES if verdict.recorded in UNSUCCESSFUL else UNFINISHED


def _detail(verdict: Verdict) -> str:
    """The step that it comes down to, in words that other runs of the pipeline share."""

    def step(name: str) -> str:
        return without_attempts(step_path(name, verdict.name)).removeprefix(".").partition("(")[0] or "the entrypoint"

    if verdict.retried:
        return step(verdict.retried[0])
    if verdict.unknowns:
        unknown = verdict.unknowns[0]
        reason = _without_name(unknown.reason, verdict.name)
        return f"{step(unknown.node)}: {reason}" if unknown.node else reason
    if verdict.changes:
        change = verdict.changes[-1]
        return f"{step(change.node)}: {change.recorded or 'absent'} → {change.supposed or 'absent'}"
    return _without_name(verdict.reason, verdict.name)


def _without_name(text: str, workflow: str) -> str:
    return re.sub(rf"(?<![\w-]){re.escape(workflow)}(?!\w)", "{{workflow.name}}", text)
