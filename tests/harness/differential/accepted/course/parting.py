"""What rules about the course of a run share. What ran before the two runs parted must still be alike."""

import re
from collections.abc import Callable

from tests.harness.differential.accepted.runs import EDGES_AND_SUMS, UNFINISHED, UNSUCCESSFUL, Runs
from tests.harness.differential.differences import Difference

Rule = Callable[[Difference, Runs], object]
HOOK = re.compile(r"\.(onExit|hooks\.\w+)(\(\d+\))?$")
ARGUMENT = ("inputs", "parameters", "p", "value")
VERDICT = ("workflow/phase", "workflow/labels/workflows.argoproj.io/phase")


def parting(origins_in: Callable[[Runs], list[str]], *, at_their_end: bool = False) -> Rule:
    """A rule for runs that part at some nodes, or only once all within those has run."""

    def accepts(difference: Difference, runs: Runs) -> bool:
        origins = origins_in(runs)
        is_earlier = runs.ran_before(difference.node, origins) and not EDGES_AND_SUMS.match(difference.kind)
        if not origins or is_earlier or runs.only_tiphys_hangs:
            return False
        if difference.kind in VERDICT:
            return _has_a_cause_for_another_verdict(runs, origins)
        if _is_given_to_a_pod(difference):
            return any(_may_reach(runs, origin, difference.node, at_their_end) for origin in origins)
        if at_their_end and difference.path[0] == "pod" and any(_is_within(difference.node, each) for each in origins):
            return any(_may_reach(runs, origin, difference.node, at_their_end) for origin in origins)
        return True

    return accepts


def _is_given_to_a_pod(difference: Difference) -> bool:
    """To one that both runs have."""
    return difference.path[0] in ("pod", "process") and len(difference.path) > 2


def _is_within(node: str, outer: str) -> bool:
    return node.startswith(tuple(outer + mark for mark in ".[("))


def _has_a_cause_for_another_verdict(runs: Runs, origins: list[str]) -> bool:
    """The nodes around an origin only pass a phase on, though as Failed or as Error by why it failed."""
    argo, tiphys = runs.argo, runs.tiphys
    if all(run.of_workflow("phase") in UNSUCCESSFUL for run in (argo, tiphys)) and set(origins) & set(argo.saying("")):
        return True
    differing = (
        name for name in {*argo.names, *tiphys.names} if argo.field(name, "phase") != tiphys.field(name, "phase")
    )
    return any(name in origins or not any(_is_within(each, name) for each in origins) for name in differing)


def _may_reach(runs: Runs, origin: str, pod: str, at_its_end: bool) -> bool:
    """Whether what happened at `origin` can have changed what a pod is given."""
    if re.search(r"workflow\.outputs|memoize", str(runs.case)):
        return True  # These carry values between branches.
    owners = (pod[: found.start()] for found in re.finditer(r"\.(onExit|hooks\.)", pod))
    if any(owner == origin or _is_within(origin, owner) for owner in owners):
        return True
    if pod == origin or _is_within(pod, origin):
        return not at_its_end
    # The edges to a later attempt, or to what follows a loop, need not start at the origin.
    earlier = runs.argo.before(pod) | runs.tiphys.before(pod)
    return any(name == origin or (_is_within(origin, name) and not _is_within(pod, name)) for name in earlier) or any(
        _is_within(origin, f"{pod[: found.start()]}({int(found[1]) - 1})") or origin == f"{pod[: found.start()]}(0)"
        for found in re.finditer(r"\(([1-9]\d*)\)", pod)
    )


def argo_says(pattern: str) -> Rule:
    return parting(lambda runs: runs.argo.saying(pattern))


def is_work_that_argo_left(difference: Difference, runs: Runs) -> bool:
    """Tiphys ran or finished a node that Argo did not. The verdicts that both came to must agree."""
    phase = runs.argo.field(difference.node, "phase")
    has_no_end = difference.kind == "node/*/finishedAt" and difference.argo is None
    is_left = difference.node and (not phase or phase in UNFINISHED or has_no_end)
    is_left = is_left and not _is_given_to_a_pod(difference)
    is_exported = difference.kind.startswith("workflow/outputs/") and difference.argo is None
    return bool(is_left or is_exported or EDGES_AND_SUMS.match(difference.kind))


def written_under(field: str, value: object) -> str:
    if isinstance(value, dict):
        return str(value.get(field, "")) + written_under(field, list(value.values()))
    return "".join(written_under(field, each) for each in value) if isinstance(value, list) else ""
