"""Accepted differences in the phase of a DAG whose tasks ended alike."""

import re

from tests.harness.differential.accepted.course.parting import (
    HOOK,
    Rule,
    parting,
)
from tests.harness.differential.accepted.runs import UNSUCCESSFUL, Runs


def _dags_that_end_differently(runs: Runs) -> list[str]:
    """Although their tasks ended alike. Argo then infers a phase for each task that never ran."""
    argo, tiphys = runs.argo, runs.tiphys
    found = []
    for dag in (name for name in argo.names if argo.field(name, "type") == "DAG"):
        tasks = [name for name in argo.names if argo.boundary_of(name) == dag]
        infers = any(
            argo.field(name, "phase") in ("Skipped", "Omitted") or tiphys.field(name, "podIP") for name in tasks
        )
        ended = (name for name in tasks if not (argo.field(name, "phase") == "Running" and tiphys.field(name, "podIP")))
        is_alike_inside = all(_ended_alike(runs, name) for name in ended)
        # Argo may take it to have succeeded, and then fail over its outputs.
        came_to_outputs = dag in argo.saying("^(?!task '|Workflow operation).") and dag not in tiphys.saying("^outputs")
        if infers and is_alike_inside and (came_to_outputs or argo.field(dag, "phase") != tiphys.field(dag, "phase")):
            found.append(dag)
    return found


def _ended_alike(runs: Runs, node: str) -> bool:
    """Whether a hook failed or was in Error decides nothing about its task."""
    phases = {run.field(node, "phase") for run in (runs.argo, runs.tiphys)}
    return len(phases) == 1 or bool(HOOK.search(node) and phases == set(UNSUCCESSFUL))


def _dags_with_continue_on(runs: Runs) -> list[str]:
    failed = [name for name in runs.argo.names if runs.argo.field(name, "phase") in UNSUCCESSFUL]
    dags = set(_dags_that_end_differently(runs)) & set(map(runs.argo.boundary_of, failed))
    return [*dags] if "continueOn" in str(runs.case) else []


def _dags_with_inner_phases(runs: Runs) -> list[str]:
    """Those with a failure inside a task, from which Argo's edges to the next task may start."""
    argo = runs.argo
    failed = [name for name in argo.names if argo.field(name, "phase") in UNSUCCESSFUL]

    def is_a_set_or_its_hook(name: str) -> bool:
        member = HOOK.sub("", name) + ".main"
        is_refused = runs.tiphys.field(member, "type") == "Container" and not argo.field(member, "id")
        has_members = argo.field(member, "type") == "Container" or argo.field(HOOK.sub("", name), "type") == "Retry"
        return is_refused or bool(HOOK.search(name) and has_members)

    def is_passed_over(name: str, dag: str) -> bool:
        """Tiphys gives the DAG its task's phase, so a task that failed is no reason for it to succeed."""
        task = re.match(rf"{re.escape(dag)}\.[\w-]+", name)
        return runs.tiphys.field(dag, "phase") == "Succeeded" and task is not None and task[0] in failed

    return [
        dag
        for dag in _dags_that_end_differently(runs)
        if any(
            name.startswith(f"{dag}.")
            and not is_passed_over(name, dag)
            and (argo.boundary_of(name) != dag or argo.field(name, "type") != "Pod" or is_a_set_or_its_hook(name))
            for name in failed
        )
    ]


def _dags_with_both_failures(runs: Runs) -> list[str]:
    """Those with a Failed task and one in Error, of which each controller reports another."""
    argo, tiphys = runs.argo, runs.tiphys
    return [
        dag
        for dag in _dags_that_end_differently(runs)
        if {argo.field(dag, "phase"), tiphys.field(dag, "phase")}
        == {argo.field(name, "phase") for name in argo.names if argo.boundary_of(name) == dag} & set(UNSUCCESSFUL)
    ]


RULES: dict[str, Rule] = {
    "dag-continue-on": parting(_dags_with_continue_on, at_their_end=True),
    "dag-inner-phase": parting(_dags_with_inner_phases, at_their_end=True),
    "dag-failed-or-error": parting(_dags_with_both_failures, at_their_end=True),
}
