"""Accepted differences in retries, and in the cache."""

import re

from tests.harness.differential.accepted.course.parting import (
    ARGUMENT,
    Rule,
    parting,
    written_under,
)
from tests.harness.differential.accepted.runs import UNFINISHED, Graph, Runs

_OF_A_RUNNING_ATTEMPT = re.compile(r"(.* )?(|0|Running)(\.| \{x\})?")  # Its message, exit code or status.


def _retries_with_extra_attempts(runs: Runs) -> list[str]:
    """Argo takes a hook for an attempt, or sees an attempt that ended early twice."""
    argo = runs.argo
    extra = (re.fullmatch(r"(.*)\(\d+\)", name) for name in argo.names if not runs.tiphys.field(name, "id"))
    retries = {found[1] for found in extra if found and runs.tiphys.field(found[1], "type") == "Retry"}
    causes = [name for name in argo.names if ".hooks." in name or argo.field(name, "phase") in UNFINISHED]
    causes += argo.saying("^step group deemed errored")
    mistaken = [
        name
        for name in argo.names
        if argo.field(name, "type") == argo.field(f"{name}.hooks.running", "type") == "Retry"
    ]
    return mistaken + [retry for retry in retries if any(name.startswith(retry) for name in causes)]


def _readers_of_a_retried_global_output(runs: Runs) -> list[str]:
    """Those to which Argo gave what an earlier attempt had exported."""
    argo = runs.argo
    exporters = (name for name in argo.names if argo.field(name, "outputs", "parameters", "out", "globalName"))
    attempts = (name for name in exporters if argo.field(name, "nodeFlag", "retried"))
    values = {argo.field(name, "outputs", "parameters", "out", "value") for name in attempts}
    given = {name: {run.field(name, *ARGUMENT) for run in (argo, runs.tiphys)} for name in argo.names}
    is_read = "workflow.outputs" in str(runs.case)
    return [name for name, both in given.items() if is_read and len(both) > 1 and both <= values]


def _readers_of_an_outer_last_retry(runs: Runs) -> list[str]:
    """The pods, within an attempt at a steps or DAG template, that Argo told of that attempt itself."""
    if "lastRetry" not in written_under("inline", runs.case):
        return []
    argo, tiphys = runs.argo, runs.tiphys
    attempts = [name for name in argo.names if argo.field(name, "nodeFlag", "retried")]
    outer = tuple(name for name in attempts if argo.field(name, "type") in ("Steps", "DAG"))

    def is_of_a_running_attempt(path: tuple[str, ...]) -> bool:
        theirs, ours = argo.facts[path], tiphys.facts.get(path)
        pairs = zip(theirs, ours, strict=False) if isinstance(theirs, list) and ours else [(theirs, ours)]
        return any(one != other and _OF_A_RUNNING_ATTEMPT.fullmatch(str(one)) for one, other in pairs)

    given = (path for path in argo.facts if path[0] in ("pod", "process") or path[2:3] == ("inputs",))
    given = (path for path in given if path[1].startswith(outer) and path in tiphys.facts)
    return [path[1] for path in given if is_of_a_running_attempt(path)]


def _late_cache_hits(runs: Runs) -> list[str]:
    """Argo looks again while it waits for a slot or a first attempt, and another node may have filled the cache."""
    argo, tiphys = runs.argo, runs.tiphys
    missed = [name for name in tiphys.names if tiphys.field(name, "memoizationStatus", "key")]
    missed = [name for name in missed if not tiphys.field(name, "memoizationStatus", "hit")]
    ran = (name for name in missed if tiphys.field(f"{name}(0)", "id") or "parallelism" in str(runs.case))
    return [name for name in ran if argo.field(name, "memoizationStatus", "hit") and not argo.field(f"{name}(0)", "id")]


def _hits_on_another_writer(runs: Runs) -> list[str]:
    """Those that got from the cache what one of several nodes with their key had written, but not the same one."""
    argo, tiphys = runs.argo, runs.tiphys

    def outputs(run: Graph, node: str) -> dict[tuple[str, ...], object]:
        return {path[3:]: value for path, value in run.facts.items() if path[:3] == ("node", node, "outputs")}

    def key(node: str) -> object:
        return tiphys.field(node, "memoizationStatus", "key")

    hits = [name for name in argo.names if all(run.field(name, "memoizationStatus", "hit") for run in (argo, tiphys))]
    writers = [name for name in tiphys.names if key(name) and not tiphys.field(name, "memoizationStatus", "hit")]

    def is_a_writers(run: Graph, hit: str) -> bool:
        return any(key(each) == key(hit) and outputs(run, each) == outputs(run, hit) for each in writers)

    differing = (hit for hit in hits if outputs(argo, hit) != outputs(tiphys, hit))
    return [hit for hit in differing if is_a_writers(argo, hit) and is_a_writers(tiphys, hit)]


RULES: dict[str, Rule] = {
    "retried-global-output": parting(_readers_of_a_retried_global_output),
    "outer-last-retry": parting(_readers_of_an_outer_last_retry),
    "extra-attempts": parting(_retries_with_extra_attempts),
    "late-cache-hit": parting(_late_cache_hits),
    "cache-writers": parting(_hits_on_another_writer),
}
