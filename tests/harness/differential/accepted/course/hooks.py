"""Accepted differences in when hooks run, and with what."""

import re

from tests.harness.differential.accepted.course.parting import (
    HOOK,
    VERDICT,
    Rule,
    argo_says,
    parting,
    written_under,
)
from tests.harness.differential.accepted.runs import EDGES_AND_SUMS, UNFINISHED, UNSUCCESSFUL, Graph, Runs
from tests.harness.differential.differences import Difference

_ITEM = r"(\(\d+:[^()]*\))"
_COMPUTED_INPUT = "inputs.parameters.q"


def hook_arguments(difference: Difference, runs: Runs) -> bool:
    inputs = [(path[1], value) for path, value in runs.argo.facts.items() if path[0] == "node" and path[2] == "inputs"]
    hooks = {
        name
        for name, value in inputs
        if HOOK.search(name) and re.search(r"\{\{=?((steps|tasks)[.\[](?!name)|workflow\.outputs)", str(value))
    }
    if _COMPUTED_INPUT in written_under("hooks", runs.case):
        # The text may show only in an input that is made from the argument.
        given = (path for path in runs.argo.facts if path[0] == "node" and path[2] == "inputs" and HOOK.search(path[1]))
        hooks |= {path[1] for path in given if runs.argo.facts[path] != runs.tiphys.facts.get(path)}
    is_only_in_argo = difference.path[2:] == () and difference.node in hooks and difference.tiphys is None
    return any(difference.node.startswith(hook) for hook in hooks) and not is_only_in_argo


def looped_task_exit_hook(difference: Difference, runs: Runs) -> bool:
    tiphys = runs.tiphys
    loops = [name for name in tiphys.names if tiphys.field(name, "type") == "TaskGroup"]
    names = [*tiphys.names, *runs.argo.names]
    loops = [
        each for each in loops if any(re.fullmatch(re.escape(each) + _ITEM + r"?\.onExit", name) for name in names)
    ]
    is_lone = not (runs.argo.field(difference.node, "id") and tiphys.field(difference.node, "id"))
    is_in_loop = difference.node.startswith(tuple(loop + part for loop in loops for part in ("(", ".onExit")))
    return bool(loops) and ((is_lone and is_in_loop) or bool(EDGES_AND_SUMS.match(difference.kind)))


def missed_hook(difference: Difference, runs: Runs) -> bool:
    """Argo does see the end of a final task that is one pod."""
    argo = runs.argo

    def may_be_missed(hook: str, task: str) -> bool:
        if "running" in hook and argo.field(task, "type") == "Retry":
            return True  # Argo may never look while it is Running.
        if "running" in hook and "parallelism" in str(runs.case) and argo.field(task, "phase") not in UNFINISHED:
            return bool(argo.field(task, "id"))
        is_daemon = runs.tiphys.field(task, "podIP")
        is_followed = argo.field(task, "children") or argo.field(task, "type") != "Pod" or is_daemon
        has_ended = argo.field(task, "phase") in ("Succeeded", *UNSUCCESSFUL)
        return (
            has_ended and argo.field(argo.boundary_of(task), "type") == "DAG" and bool(is_followed or "running" in hook)
        )

    hooks = (name for name in runs.tiphys.names if HOOK.search(name) and not argo.field(name, "id"))
    missed = tuple(hook for hook in hooks if may_be_missed(hook, HOOK.sub("", hook)))
    return bool(missed) and (difference.node.startswith(missed) or bool(EDGES_AND_SUMS.match(difference.kind)))


def hook_cannot_start(difference: Difference, runs: Runs) -> bool:
    """The hook is in Error under both, so no node need differ but those around it."""
    fails_by_it = difference.kind in VERDICT and runs.tiphys.of_workflow("phase") in UNSUCCESSFUL
    return bool((fails_by_it and _hooks_that_cannot_start(runs)) or parting(_hooks_that_cannot_start)(difference, runs))


def _hooks_that_cannot_start(runs: Runs) -> list[str]:
    tiphys = runs.tiphys
    hooks = [name for name in tiphys.saying("") if HOOK.search(name) and not tiphys.field(name, "outputs", "exitCode")]
    steps = (HOOK.sub("", hook) for hook in hooks if not _has_run(runs.argo, hook))
    return [step for step in steps if _phase_around(tiphys, step) in UNSUCCESSFUL]


def _phase_around(run: Graph, node: str) -> str:
    """That of its template, or else of the workflow."""
    return run.field(run.boundary_of(node), "phase") or run.of_workflow("phase")


def _has_run(run: Graph, node: str) -> bool:
    return run.field(node, "phase") == "Succeeded" or bool(run.field(node, "outputs", "exitCode"))


def _steps_whose_hooks_read_a_skipped_one(runs: Runs) -> list[str]:
    argo = runs.argo
    said = {name: argo.field(name, "message") for name in argo.saying(r"absent optional|\.outputs\S* is missing")}
    skipped = {name.rpartition(".")[2] for name in argo.names if argo.field(name, "phase") in ("Skipped", "Omitted")}
    tags = {name: re.findall(r"\{\{.*?\}\}", message) for name, message in said.items()}
    for name, message in said.items():  # An expression's error names the step, which may be in either notation.
        for kind, step in re.findall(r"(steps|tasks)\.([\w-]+)\.outputs\S* is missing", message):
            tags[name] += [f"{kind}.{step}.outputs", f"{kind}['{step}'].outputs"] if step in skipped else []
    hooks = written_under("hooks", runs.case)
    return [
        name
        for name in said
        if any(tag in hooks for tag in tags[name]) and runs.tiphys.field(name, "message") != said[name]
    ]


def hook_parallelism(difference: Difference, runs: Runs) -> bool:
    """If the steps end before Argo looks again, the error is left only as their group's message."""
    is_left_over = (difference.argo, difference.tiphys) == ("Max parallelism reached", None)
    return is_left_over or bool(argo_says("^Max parallelism reached")(difference, runs))


RULES: dict[str, Rule] = {
    "hook-arguments": hook_arguments,
    "looped-task-exit-hook": looped_task_exit_hook,
    "missed-hook": missed_hook,
    "hook-reads-skipped": parting(_steps_whose_hooks_read_a_skipped_one),
    "hook-parallelism": hook_parallelism,
    "hook-cannot-start": hook_cannot_start,
    "looped-step-status": argo_says(r"unable to evaluate expression 'steps\S+\.status"),
}
