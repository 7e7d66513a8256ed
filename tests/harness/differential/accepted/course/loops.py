"""Accepted differences in loops."""

import re

from tests.harness.differential.accepted.course.parting import ARGUMENT, HOOK, Rule, argo_says, parting, written_under
from tests.harness.differential.accepted.runs import UNSUCCESSFUL, Runs
from tests.harness.differential.differences import Difference


def _loops_with_dropped_items(runs: Runs) -> list[str]:
    """Whatever reads such a loop's outputs or phase differs too."""
    lone = (re.fullmatch(r"(.*)\(\d+:.*\)", name) for name in runs.tiphys.names if not runs.argo.field(name, "id"))
    return [found[1] for found in lone if found and runs.argo.field(f"{found[1]}.onExit", "id")]


def _loops_with_hooks_among_items(runs: Runs) -> list[str]:
    """Those on which a task's `depends` came out differently, or else those and the DAGs whose phases did."""
    argo = runs.argo
    loops = [name for name in argo.names if argo.field(name, "type") == "TaskGroup"]
    loops = [
        loop for loop in loops if any(name.startswith((f"{loop}.onExit", f"{loop}.hooks.")) for name in argo.names)
    ]
    omitted = [{name for name in run.names if run.field(name, "phase") == "Omitted"} for run in (argo, runs.tiphys)]
    if omitted[0] != omitted[1] and re.search("AllFailed|AnySucceeded", str(runs.case)):
        return loops
    dags = {loop: argo.boundary_of(loop) for loop in loops}
    differing = {loop: dag for loop, dag in dags.items() if argo.field(dag, "phase") != runs.tiphys.field(dag, "phase")}
    return [*differing, *differing.values()]


def loop_without_outputs(difference: Difference, runs: Runs) -> bool:
    rules = parting(_outputs_of_empty_loops, at_their_end=True), parting(_tasks_waiting_for_an_empty_loop)
    return any(accepts(difference, runs) for accepts in rules)


def _outputs_of_empty_loops(runs: Runs) -> list[str]:
    """The templates that Argo failed over such an output, or where it had nil or defaults for Tiphys's empty list."""
    values = {
        name: [run.field(name, "outputs", "parameters", "out", "value") for run in (runs.argo, runs.tiphys)]
        for name in runs.argo.names
    }
    is_measured = re.search(r"len\((steps|tasks)\S*\.outputs\.parameters\)", written_under("valueFrom", runs.case))
    differing = {name: argo for name, (argo, tiphys) in values.items() if argo != tiphys}
    as_nil = [name for name, argo in differing.items() if re.search(r"<nil>|map\[out:", argo)]
    as_nil += [name for name in differing if is_measured and runs.argo.field(name, "type") in ("Steps", "DAG")]
    as_nil = [name for name in as_nil if runs.argo.field(name, "phase") == runs.tiphys.field(name, "phase")]
    failed = runs.argo.saying(r'(Unable to resolve:|failed to evaluate expression) ".*(steps|tasks)[.\[].*outputs')
    return [name for name in as_nil + failed if _has_a_loop_without_outputs(runs, name)]


def _tasks_waiting_for_an_empty_loop(runs: Runs) -> list[str]:
    """Argo waits for the output. That is a hang, unless the loop's failure ends the DAG."""
    argo, tiphys = runs.argo, runs.tiphys
    loops = (name for name in argo.names if argo.field(name, "type") == "TaskGroup")
    empty = {
        loop
        for loop in loops
        if argo.field(argo.boundary_of(loop), "phase") in UNSUCCESSFUL
        and re.search(rf"tasks\W+{re.escape(loop.rpartition('.')[2])}\W+outputs", str(runs.case))
        and not any(argo.field(name, "phase") == "Succeeded" for name in argo.names if name.startswith(f"{loop}("))
    }
    lone = (name for name in tiphys.names if not argo.field(name, "id") and not HOOK.search(name))
    return [name for name in lone if any(not name.startswith(loop) for loop in empty & tiphys.before(name))]


def _has_a_loop_without_outputs(runs: Runs, template: str) -> bool:
    tiphys = runs.tiphys
    inside = (name for name in tiphys.names if name.startswith(template))
    has_idle_step = any(tiphys.field(name, "phase") in ("Skipped", "Omitted", *UNSUCCESSFUL) for name in inside)
    return has_idle_step and bool(re.search("withItems|withParam|withSequence", str(runs.case)))


def _steps_with_a_blank_list(runs: Runs) -> list[str]:
    said = runs.tiphys.saying("^withParam value could not be parsed as a JSON list: :")
    groups = (name for name in said if runs.argo.field(name, "type") == "TaskGroup")
    with_items = {found[1] for each in runs.argo.names if (found := re.fullmatch(r"(.*)\(\d+:.*", each, re.DOTALL))}
    tasks = [name for name in groups if name not in with_items]
    given = {name: runs.argo.field(name, *ARGUMENT) for name in said}
    return tasks + [name for name in said if re.search(r"\{\{[^}]*\bitem", given[name])]


def _loops_that_argo_skipped_whole(runs: Runs) -> list[str]:
    """Those of which Tiphys listed the items, since their `when` reads the item."""
    skipped = (name for name in runs.argo.names if runs.argo.field(name, "message") == "Skipped, empty params")
    listed = [loop for loop in skipped if any(name.startswith(f"{loop}(") for name in runs.tiphys.names)]
    return listed if re.search(r"\{\{[^}]*\bitem", written_under("when", runs.case)) else []


def loop_in_error(difference: Difference, runs: Runs) -> bool:
    """Only where the task is in Error under both, and none of its items had a pod."""
    node, tiphys = difference.node, runs.tiphys
    seen = [(run.field(node, "type"), run.field(node, "phase")) for run in (runs.argo, tiphys)]
    items = {tiphys.field(name, "type") for name in tiphys.names if name.startswith(f"{node}(")}
    is_its_own = difference.kind in ("node/*/type", "node/*/message")
    return is_its_own and seen == [("Skipped", "Error"), ("TaskGroup", "Error")] and items == {"Skipped"}


RULES: dict[str, Rule] = {
    "item-in-when": parting(_loops_that_argo_skipped_whole),
    "blank-list": parting(_steps_with_a_blank_list),
    "dropped-items": parting(_loops_with_dropped_items),
    "loop-in-error": loop_in_error,
    "loop-hooks-as-items": parting(_loops_with_hooks_among_items),
    "looped-inline-task": argo_says("failed to get a template"),
    "loop-result-is-text": argo_says(r"(^|error: |errored: )(invalid character|unexpected end of JSON)"),
    "loop-without-outputs": loop_without_outputs,
    "loop-with-other-tags": argo_says(
        r"^failed to (resolve \{\{(?!item)|evaluate expression: (?!item|steps|tasks)[\w.]+ is missing)"
    ),
}
