"""Accepted differences where Argo leaves work undone: it gives up, hangs or rejects the spec."""

import re

from tests.harness.differential.accepted.course.parting import Rule, is_work_that_argo_left, parting, written_under
from tests.harness.differential.accepted.runs import EDGES_AND_SUMS, UNFINISHED, UNSUCCESSFUL, Graph, Runs
from tests.harness.differential.differences import Difference

_UNRESOLVED = r"failed to resolve \{\{|absent optional|is missing|\.outputs\b.*the result is nil"


def nodes_left_running(difference: Difference, runs: Runs) -> bool:
    argo = runs.argo
    groups = [name for name in argo.saying("") if argo.field(name, "type") == "StepGroup"]
    tasks = [name for name in argo.saying("") if argo.field(name, "type") == "Skipped"] or argo.saying("^task '")
    gave_up = groups or tasks or argo.of_workflow("message").startswith("error in")
    # It may also have begun on a loop before it came to the item that it could not evaluate.
    is_begun = difference.path[2:] == () and any(difference.node.startswith(f"{group}.") for group in groups)
    begun = (name for name in argo.names if name.startswith(tuple(groups)) and not runs.tiphys.field(name, "id"))
    exported = {("workflow", "outputs", "parameters", _global_name(argo, name)) for name in begun}
    return bool(gave_up) and (is_begun or difference.path[:4] in exported or is_work_that_argo_left(difference, runs))


def _global_name(run: Graph, node: str) -> str:
    return run.field(node, "outputs", "parameters", "out", "globalName")


def daemon_stops_steps(difference: Difference, runs: Runs) -> bool:
    was_stopped = any(runs.tiphys.field(name, "message").startswith("Stopped because") for name in runs.tiphys.names)
    # Argo may have seen the step end in the same look as the daemon.
    is_stopped = runs.tiphys.field(difference.node, "message").startswith("Stopped because")
    is_its_end = is_stopped and re.match(r"node/\*/(message|phase|outputs)", difference.kind)
    return was_stopped and bool(is_its_end or is_work_that_argo_left(difference, runs))


def refused_set(difference: Difference, runs: Runs) -> bool:
    tiphys = runs.tiphys
    members = [name for name in tiphys.saying("is invalid") if tiphys.field(name, "type") == "Container"]
    return bool(members) and (difference.node in members or bool(EDGES_AND_SUMS.match(difference.kind)))


def _unstarted_inline_tasks(runs: Runs) -> list[str]:
    """Argo waits for the variable. That is a hang, unless another task's failure ends the DAG."""
    if not re.search(r"\{\{=?(steps|tasks)\.name", written_under("inline", runs.case)):
        return []
    argo, tiphys = runs.argo, runs.tiphys
    lone = (name for name in tiphys.names if not argo.field(name, "id") and not tiphys.field(name, "templateName"))
    tasks = (name for name in lone if argo.field(tiphys.boundary_of(name), "phase") in UNSUCCESSFUL)
    return [name for name in tasks if tiphys.field(tiphys.boundary_of(name), "type") == "DAG"]


def _hanging(runs: Runs) -> list[str]:
    argo = runs.argo
    if argo.of_workflow("finishedAt") or not runs.tiphys.of_workflow("finishedAt"):
        return []
    return [name for name in argo.names if argo.field(name, "phase") in UNFINISHED]


def _hanging_on_an_output(runs: Runs) -> list[str]:
    """Another task's failure may end the DAG in which Argo waits."""
    argo, tiphys = runs.argo, runs.tiphys
    unresolved = tiphys.saying(_UNRESOLVED)
    lone = (name for name in unresolved if not argo.field(name, "id"))
    dags = {name: tiphys.boundary_of(name) for name in lone if tiphys.field(tiphys.boundary_of(name), "type") == "DAG"}
    unstarted = [name for name, dag in dags.items() if argo.field(dag, "phase") in UNSUCCESSFUL]
    waiting = [name for name in unresolved if argo.field(name, "phase") in ("", *UNFINISHED)]
    return waiting if _hanging(runs) else unstarted


def other_hangs(difference: Difference, runs: Runs) -> bool:
    """What Argo did get done must be alike."""
    is_of_the_whole = not difference.node and not difference.kind.startswith("workflow/stored")
    hanging = _hanging(runs)
    has_a_daemon = any(name.startswith(f"{difference.node}.") for name in hanging)  # It may yet fail its group.
    return bool(hanging) and (is_of_the_whole or has_a_daemon or is_work_that_argo_left(difference, runs))


def missing_child(difference: Difference, runs: Runs) -> bool:
    """Argo draws an edge to a task that `parallelism` holds back, and then gives up on the whole workflow."""
    argo = runs.argo
    gave_up = argo.of_workflow("message").startswith("was unable to obtain child") and "parallelism" in str(runs.case)
    is_its_verdict = not difference.node or difference.node in argo.saying("^Workflow operation error")
    return gave_up and not runs.only_tiphys_hangs and (is_its_verdict or is_work_that_argo_left(difference, runs))


def rejected_by_argo(_: Difference, runs: Runs) -> bool:
    theirs, ours = (run.of_workflow("message") for run in (runs.argo, runs.tiphys))
    if not theirs.startswith("invalid spec"):
        return False
    is_needless = re.search(r"failed to resolve \{\{|\.from, artifact location, or key is required", theirs)
    is_needless = is_needless or ("workflowTemplateRef" in runs.case["workflow"] and "was not supplied" in theirs)
    is_listed = is_needless and not runs.only_tiphys_hangs
    return bool(is_listed or ours.startswith("invalid spec"))


RULES: dict[str, Rule] = {
    "refused-set": refused_set,
    "daemon-stops-steps": daemon_stops_steps,
    "nodes-left-running": nodes_left_running,
    "unstarted-inline-task": parting(_unstarted_inline_tasks),
    "missing-output": parting(_hanging_on_an_output),
    "missing-child": missing_child,
    "other-hangs": other_hangs,
    "rejected-by-argo": rejected_by_argo,
}
