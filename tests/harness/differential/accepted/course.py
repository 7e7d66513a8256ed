"""Accepted differences in the course that a workflow takes. What ran before the two runs parted must still be alike."""

import functools
import re
from collections.abc import Callable

from tests.harness.differential.accepted.runs import EDGES_AND_SUMS, UNFINISHED, UNSUCCESSFUL, Graph, Runs
from tests.harness.differential.differences import Difference

Rule = Callable[[Difference, Runs], object]

_HOOK = re.compile(r"\.(onExit|hooks\.\w+)(\(\d+\))?$")
_ITEM = r"(\(\d+:[^()]*\))"
_ARGUMENT = ("inputs", "parameters", "p", "value")
_COMPUTED_INPUT = "inputs.parameters.q"
_UNRESOLVED = r"failed to resolve \{\{|absent optional|is missing"
_VERDICT = ("workflow/phase", "workflow/labels/workflows.argoproj.io/phase")


def _parting(origins_in: Callable[[Runs], list[str]], *, at_their_end: bool = False) -> Rule:
    """A rule for runs that part at some nodes, or only once all within those has run."""

    def accepts(difference: Difference, runs: Runs) -> bool:
        origins = origins_in(runs)
        is_earlier = runs.ran_before(difference.node, origins) and not EDGES_AND_SUMS.match(difference.kind)
        if not origins or is_earlier or runs.only_tiphys_hangs:
            return False
        if difference.kind in _VERDICT:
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
    """The nodes around an origin only pass a phase on."""
    argo, tiphys = runs.argo, runs.tiphys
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


def _argo_says(pattern: str) -> Rule:
    return _parting(lambda runs: runs.argo.saying(pattern))


def _is_work_that_argo_left(difference: Difference, runs: Runs) -> bool:
    """Tiphys ran or finished a node that Argo did not. The verdicts that both came to must agree."""
    phase = runs.argo.field(difference.node, "phase")
    has_no_end = difference.kind == "node/*/finishedAt" and difference.argo is None
    is_left = difference.node and (not phase or phase in UNFINISHED or has_no_end)
    is_left = is_left and not _is_given_to_a_pod(difference)
    is_exported = difference.kind.startswith("workflow/outputs/") and difference.argo is None
    return bool(is_left or is_exported or EDGES_AND_SUMS.match(difference.kind))


def nodes_left_running(difference: Difference, runs: Runs) -> bool:
    argo = runs.argo
    groups = [name for name in argo.saying("") if argo.field(name, "type") == "StepGroup"]
    tasks = [name for name in argo.saying("") if argo.field(name, "type") == "Skipped"] or argo.saying("^task '")
    gave_up = groups or tasks or argo.of_workflow("message").startswith("error in")
    # It may also have begun on a loop before it came to the item that it could not evaluate.
    is_begun = difference.path[2:] == () and any(difference.node.startswith(f"{group}.") for group in groups)
    begun = (name for name in argo.names if name.startswith(tuple(groups)) and not runs.tiphys.field(name, "id"))
    exported = {("workflow", "outputs", "parameters", _global_name(argo, name)) for name in begun}
    return bool(gave_up) and (is_begun or difference.path[:4] in exported or _is_work_that_argo_left(difference, runs))


def _global_name(run: Graph, node: str) -> str:
    return run.field(node, "outputs", "parameters", "out", "globalName")


def daemon_stops_steps(difference: Difference, runs: Runs) -> bool:
    was_stopped = any(runs.tiphys.field(name, "message").startswith("Stopped because") for name in runs.tiphys.names)
    # Argo may have seen the step end in the same look as the daemon.
    is_stopped = runs.tiphys.field(difference.node, "message").startswith("Stopped because")
    is_its_end = is_stopped and re.match(r"node/\*/(message|phase|outputs)", difference.kind)
    return was_stopped and bool(is_its_end or _is_work_that_argo_left(difference, runs))


def hook_arguments(difference: Difference, runs: Runs) -> bool:
    inputs = [(path[1], value) for path, value in runs.argo.facts.items() if path[0] == "node" and path[2] == "inputs"]
    hooks = {
        name
        for name, value in inputs
        if _HOOK.search(name) and re.search(r"\{\{=?((steps|tasks)[.\[](?!name)|workflow\.outputs)", str(value))
    }
    if _COMPUTED_INPUT in _written_under("hooks", runs.case):
        given = {name: [run.field(name, *_ARGUMENT) for run in (runs.argo, runs.tiphys)] for name in runs.argo.names}
        hooks |= {name for name, (argo, tiphys) in given.items() if _HOOK.search(name) and argo != tiphys}
        # The text may stay only in an input that is made from the argument.
        hooks |= {name for name, value in inputs if _HOOK.search(name) and "{{=inputs.parameters.p " in str(value)}
    is_only_in_argo = difference.path[2:] == () and difference.node in hooks and difference.tiphys is None
    return any(difference.node.startswith(hook) for hook in hooks) and not is_only_in_argo


def _written_under(field: str, value: object) -> str:
    if isinstance(value, dict):
        return str(value.get(field, "")) + _written_under(field, list(value.values()))
    return "".join(_written_under(field, each) for each in value) if isinstance(value, list) else ""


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


def _loops_with_dropped_items(runs: Runs) -> list[str]:
    """Whatever reads such a loop's outputs or phase differs too."""
    lone = (re.fullmatch(r"(.*)\(\d+:.*\)", name) for name in runs.tiphys.names if not runs.argo.field(name, "id"))
    return [found[1] for found in lone if found and runs.argo.field(f"{found[1]}.onExit", "id")]


def _late_cache_hits(runs: Runs) -> list[str]:
    """Argo looks again while it waits for a slot or a first attempt, and another node may have filled the cache."""
    argo, tiphys = runs.argo, runs.tiphys
    missed = [name for name in tiphys.names if tiphys.field(name, "memoizationStatus", "key")]
    missed = [name for name in missed if not tiphys.field(name, "memoizationStatus", "hit")]
    ran = (name for name in missed if tiphys.field(f"{name}(0)", "id") or "parallelism" in str(runs.case))
    return [name for name in ran if argo.field(name, "memoizationStatus", "hit") and not argo.field(f"{name}(0)", "id")]


def _hooks_that_cannot_start(runs: Runs) -> list[str]:
    tiphys = runs.tiphys
    hooks = [name for name in tiphys.saying("") if _HOOK.search(name) and not tiphys.field(name, "outputs", "exitCode")]
    steps = (_HOOK.sub("", hook) for hook in hooks if not _has_run(runs.argo, hook))
    return [step for step in steps if _phase_around(tiphys, step) in UNSUCCESSFUL]


def _phase_around(run: Graph, node: str) -> str:
    """That of its template, or else of the workflow."""
    return run.field(run.boundary_of(node), "phase") or run.of_workflow("phase")


def _has_run(run: Graph, node: str) -> bool:
    return run.field(node, "phase") == "Succeeded" or bool(run.field(node, "outputs", "exitCode"))


def _hanging(runs: Runs) -> list[str]:
    argo = runs.argo
    if argo.of_workflow("finishedAt") or not runs.tiphys.of_workflow("finishedAt"):
        return []
    return [name for name in argo.names if argo.field(name, "phase") in UNFINISHED]


def other_hangs(difference: Difference, runs: Runs) -> bool:
    """What Argo did get done must be alike."""
    is_of_the_whole = not difference.node and not difference.kind.startswith("workflow/stored")
    return bool(_hanging(runs)) and (is_of_the_whole or _is_work_that_argo_left(difference, runs))


def _hanging_on_an_output(runs: Runs) -> list[str]:
    """Another task's failure may end the DAG in which Argo waits."""
    argo, tiphys = runs.argo, runs.tiphys
    unresolved = tiphys.saying(_UNRESOLVED)
    lone = (name for name in unresolved if not argo.field(name, "id"))
    dags = {name: tiphys.boundary_of(name) for name in lone if tiphys.field(tiphys.boundary_of(name), "type") == "DAG"}
    unstarted = [name for name, dag in dags.items() if argo.field(dag, "phase") in UNSUCCESSFUL]
    waiting = [name for name in unresolved if argo.field(name, "phase") in ("", *UNFINISHED)]
    return waiting if _hanging(runs) else unstarted


def _loops_with_hooks_among_items(runs: Runs) -> list[str]:
    """Those on which a task's `depends`, or the DAG's phase, came out differently."""
    argo = runs.argo
    loops = [name for name in argo.names if argo.field(name, "type") == "TaskGroup"]
    loops = [
        loop for loop in loops if any(name.startswith((f"{loop}.onExit", f"{loop}.hooks.")) for name in argo.names)
    ]
    omitted = [{name for name in run.names if run.field(name, "phase") == "Omitted"} for run in (argo, runs.tiphys)]
    if omitted[0] != omitted[1] and re.search("AllFailed|AnySucceeded", str(runs.case)):
        return loops
    dags = {loop: argo.boundary_of(loop) for loop in loops}
    return [loop for loop, dag in dags.items() if argo.field(dag, "phase") != runs.tiphys.field(dag, "phase")]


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

    hooks = (name for name in runs.tiphys.names if _HOOK.search(name) and not argo.field(name, "id"))
    missed = tuple(hook for hook in hooks if may_be_missed(hook, _HOOK.sub("", hook)))
    return bool(missed) and (difference.node.startswith(missed) or bool(EDGES_AND_SUMS.match(difference.kind)))


def _dags_with_continue_on(runs: Runs) -> list[str]:
    failed = [name for name in runs.argo.names if runs.argo.field(name, "phase") in UNSUCCESSFUL]
    dags = set(_dags_that_end_differently(runs)) & set(map(runs.argo.boundary_of, failed))
    return [*dags] if "continueOn" in str(runs.case) else []


def _outputs_of_empty_loops(runs: Runs) -> list[str]:
    """The templates that Argo failed over such an output, or where it had nil or defaults for Tiphys's empty list."""
    values = {
        name: [run.field(name, "outputs", "parameters", "out", "value") for run in (runs.argo, runs.tiphys)]
        for name in runs.argo.names
    }
    as_nil = [name for name, (argo, tiphys) in values.items() if argo != tiphys and re.search(r"<nil>|map\[out:", argo)]
    as_nil = [name for name in as_nil if runs.argo.field(name, "phase") == runs.tiphys.field(name, "phase")]
    failed = runs.argo.saying(r'(Unable to resolve:|failed to evaluate expression) ".*(steps|tasks)[.\[].*outputs')
    return [name for name in as_nil + failed if _has_a_loop_without_outputs(runs, name)]


def loop_without_outputs(difference: Difference, runs: Runs) -> bool:
    rules = _parting(_outputs_of_empty_loops, at_their_end=True), _parting(_tasks_waiting_for_an_empty_loop)
    return any(accepts(difference, runs) for accepts in rules)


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
    lone = (name for name in tiphys.names if not argo.field(name, "id") and not _HOOK.search(name))
    return [name for name in lone if any(not name.startswith(loop) for loop in empty & tiphys.before(name))]


def _has_a_loop_without_outputs(runs: Runs, template: str) -> bool:
    tiphys = runs.tiphys
    inside = (name for name in tiphys.names if name.startswith(template))
    has_idle_step = any(tiphys.field(name, "phase") in ("Skipped", "Omitted", *UNSUCCESSFUL) for name in inside)
    return has_idle_step and bool(re.search("withItems|withParam|withSequence", str(runs.case)))


def _dags_with_inner_phases(runs: Runs) -> list[str]:
    """Those with a failure inside a task, from which Argo's edges to the next task may start."""
    argo = runs.argo
    failed = [name for name in argo.names if argo.field(name, "phase") in UNSUCCESSFUL]

    def is_a_set_or_its_hook(name: str) -> bool:
        member = _HOOK.sub("", name) + ".main"
        is_refused = runs.tiphys.field(member, "type") == "Container" and not argo.field(member, "id")
        has_members = argo.field(member, "type") == "Container" or argo.field(_HOOK.sub("", name), "type") == "Retry"
        return is_refused or bool(_HOOK.search(name) and has_members)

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


def _optional_inputs_lost(runs: Runs) -> list[str]:
    argo = runs.argo
    bare = [name for name in argo.names if argo.field(name, "inputs", "artifacts", "in", "path")]
    given = {name: functools.partial(runs.tiphys.field, name, "inputs", "artifacts", "in") for name in bare}
    has_skipped = any(argo.field(name, "phase") == "Skipped" for name in argo.names)
    bare = [name for name in bare if given[name]("optional") or (given[name]("raw", "data") and has_skipped)]
    fields = ("optional",), ("s3", "key"), ("raw", "data")
    lost = [name for name in bare if not any(argo.field(name, "inputs", "artifacts", "in", *each) for each in fields)]
    patched = argo.saying("^Failed to substitute the PodSpecPatch variables")
    unresolved = argo.saying(r'^Unable to resolve: "tasks\.[^"]*\.outputs\.artifacts') if has_skipped else []
    lost += [name for name in unresolved if runs.tiphys.field(name, "inputs", "artifacts", "in", "optional")]
    return lost + [
        name for name in patched if any(argo.field(each, "phase") == "Skipped" for each in argo.before(name))
    ]


def refused_set(difference: Difference, runs: Runs) -> bool:
    tiphys = runs.tiphys
    members = [name for name in tiphys.saying("is invalid") if tiphys.field(name, "type") == "Container"]
    return bool(members) and (difference.node in members or bool(EDGES_AND_SUMS.match(difference.kind)))


def _dags_that_end_differently(runs: Runs) -> list[str]:
    """Although their tasks ended alike. Argo then infers a phase for each task that never ran."""
    argo, tiphys = runs.argo, runs.tiphys
    found = []
    for dag in (name for name in argo.names if argo.field(name, "type") == "DAG"):
        tasks = [name for name in argo.names if argo.boundary_of(name) == dag]
        infers = any(
            argo.field(name, "phase") in ("Skipped", "Omitted") or tiphys.field(name, "podIP") for name in tasks
        )
        is_alike_inside = all(argo.field(name, "phase") == tiphys.field(name, "phase") for name in tasks)
        if infers and is_alike_inside and argo.field(dag, "phase") != tiphys.field(dag, "phase"):
            found.append(dag)
    return found


def _failing_expressions_in_inputs(runs: Runs) -> list[str]:
    """The steps that Argo failed over an expression that stayed as it was written in their template's input."""
    argo = runs.argo

    def fails_over_its_input(name: str) -> bool:
        written = re.findall(r"\{\{=(.*?)\}\}", argo.field(argo.boundary_of(name), *_ARGUMENT))
        if runs.tiphys.field(name, "phase") != "Error":  # Argo evaluates all that is written within a step at once.
            within = _written_under("hooks", runs.case) + _written_under("inline", runs.case)
            written += re.findall(r"\{\{=(.*?)\}\}", within)
        return any(source in argo.field(name, "message") for source in written)

    return list(filter(fails_over_its_input, argo.saying("failed to evaluate expression")))


def _steps_whose_hooks_read_a_skipped_one(runs: Runs) -> list[str]:
    said = {name: runs.argo.field(name, "message") for name in runs.argo.saying("absent optional")}
    tags = {name: re.findall(r"\{\{.*?\}\}", message) for name, message in said.items()}
    hooks = _written_under("hooks", runs.case)
    return [
        name
        for name in said
        if any(tag in hooks for tag in tags[name]) and runs.tiphys.field(name, "message") != said[name]
    ]


def _unstarted_inline_tasks(runs: Runs) -> list[str]:
    """Argo waits for the variable. That is a hang, unless another task's failure ends the DAG."""
    if not re.search(r"\{\{=?(steps|tasks)\.name", _written_under("inline", runs.case)):
        return []
    argo, tiphys = runs.argo, runs.tiphys
    lone = (name for name in tiphys.names if not argo.field(name, "id") and not tiphys.field(name, "templateName"))
    tasks = (name for name in lone if argo.field(tiphys.boundary_of(name), "phase") in UNSUCCESSFUL)
    return [name for name in tasks if tiphys.field(tiphys.boundary_of(name), "type") == "DAG"]


def _readers_of_a_retried_global_output(runs: Runs) -> list[str]:
    """Those to which Argo gave what an earlier attempt had exported."""
    argo = runs.argo
    exporters = (name for name in argo.names if argo.field(name, "outputs", "parameters", "out", "globalName"))
    attempts = (name for name in exporters if argo.field(name, "nodeFlag", "retried"))
    values = {argo.field(name, "outputs", "parameters", "out", "value") for name in attempts}
    given = {name: {run.field(name, *_ARGUMENT) for run in (argo, runs.tiphys)} for name in argo.names}
    is_read = "workflow.outputs" in str(runs.case)
    return [name for name, both in given.items() if is_read and len(both) > 1 and both <= values]


def _steps_with_a_blank_list(runs: Runs) -> list[str]:
    said = runs.tiphys.saying("^withParam value could not be parsed as a JSON list: :")
    groups = (name for name in said if runs.argo.field(name, "type") == "TaskGroup")
    tasks = [name for name in groups if not any(each.startswith(f"{name}(") for each in runs.argo.names)]
    given = {name: runs.argo.field(name, *_ARGUMENT) for name in said}
    return tasks + [name for name in said if re.search(r"\{\{[^}]*\bitem", given[name])]


def _loops_that_argo_skipped_whole(runs: Runs) -> list[str]:
    """Those of which Tiphys listed the items, since their `when` reads the item."""
    skipped = (name for name in runs.argo.names if runs.argo.field(name, "message") == "Skipped, empty params")
    listed = [loop for loop in skipped if any(name.startswith(f"{loop}(") for name in runs.tiphys.names)]
    return listed if re.search(r"\{\{[^}]*\bitem", _written_under("when", runs.case)) else []


def _readers_of_a_skipped_default(runs: Runs) -> list[str]:
    """The templates whose output, or the loops whose list, has the default of a step that never ran, as written."""
    argo, tiphys = runs.argo, runs.tiphys
    skipped = (name for name in argo.names if argo.field(name, "phase") in ("Skipped", "Omitted"))
    defaults = _written_under("valueFrom", runs.case)

    def has_unread_default(template: str) -> bool:
        theirs, ours = (run.field(template, "outputs", "parameters", "out", "value") for run in (argo, tiphys))
        is_unread = any(tag in defaults and tag not in ours for tag in re.findall(r"\{\{.*?\}\}", theirs))
        is_measured = theirs != ours and "len(" in defaults and re.search(r"'default': .[^,]*\{\{", defaults)
        return bool(is_unread or is_measured) and argo.field(template, "phase") == tiphys.field(template, "phase")

    templates = set(map(argo.boundary_of, skipped))
    unparsed = (name for name in argo.saying("^withParam value could not") if argo.boundary_of(name) in templates)
    quoting = {name: re.findall(r"\{\{.*?\}\}", argo.field(name, "message")) for name in unparsed}
    loops = [name for name, tags in quoting.items() if any(tag in defaults for tag in tags)]
    return [*filter(has_unread_default, templates), *loops]


def _readers_of_an_outer_last_retry(runs: Runs) -> list[str]:
    """The pods, within an attempt at a steps or DAG template, that Argo told of that attempt itself."""
    if "lastRetry" not in _written_under("inline", runs.case):
        return []
    argo, tiphys = runs.argo, runs.tiphys
    attempts = [name for name in argo.names if argo.field(name, "nodeFlag", "retried")]
    outer = tuple(name for name in attempts if argo.field(name, "type") in ("Steps", "DAG"))
    written = (
        path
        for path in argo.facts
        if path[0] == "pod" and path[2:4] == ("main", "env") and path[4:5] in (("WRITE",), ("PRINT",))
    )
    differing = (path for path in written if argo.facts[path] != tiphys.facts.get(path))
    running = (path for path in differing if re.fullmatch(r"(\S+ )?(|0|Running)(\.| \{x\})?", argo.facts[path]))
    return [path[1] for path in running if path[1].startswith(outer)]


def loop_in_error(difference: Difference, runs: Runs) -> bool:
    """Only where the task is in Error under both, and none of its items had a pod."""
    node, tiphys = difference.node, runs.tiphys
    seen = [(run.field(node, "type"), run.field(node, "phase")) for run in (runs.argo, tiphys)]
    items = {tiphys.field(name, "type") for name in tiphys.names if name.startswith(f"{node}(")}
    is_its_own = difference.kind in ("node/*/type", "node/*/message")
    return is_its_own and seen == [("Skipped", "Error"), ("TaskGroup", "Error")] and items == {"Skipped"}


def zipped_file(difference: Difference, runs: Runs) -> bool:
    """If the step failed by itself, Argo only leaves the artifact out."""
    key = runs.tiphys.field(difference.node, "outputs", "artifacts", "art", "s3", "key")
    is_left_out = difference.kind.startswith("node/*/outputs/artifacts/") and difference.argo is None
    has_failed = runs.argo.field(difference.node, "phase") in UNSUCCESSFUL
    fails = _argo_says(r"^wait: Error \(exit code 64\): stat /tmp/argo/outputs/artifacts/")
    return bool((is_left_out and has_failed and key.endswith(".zip")) or fails(difference, runs))


def hook_parallelism(difference: Difference, runs: Runs) -> bool:
    """If the steps end before Argo looks again, the error is left only as their group's message."""
    is_left_over = (difference.argo, difference.tiphys) == ("Max parallelism reached", None)
    return is_left_over or bool(_argo_says("^Max parallelism reached")(difference, runs))


def rejected_by_argo(_: Difference, runs: Runs) -> bool:
    theirs, ours = (run.of_workflow("message") for run in (runs.argo, runs.tiphys))
    is_needless = re.search(r"failed to resolve \{\{|\.from, artifact location, or key is required", theirs)
    is_listed = is_needless and not runs.only_tiphys_hangs
    return theirs.startswith("invalid spec") and bool(is_listed or ours.startswith("invalid spec"))


RULES: dict[str, Rule] = {
    "hook-arguments": hook_arguments,
    "looped-task-exit-hook": looped_task_exit_hook,
    "missed-hook": missed_hook,
    "refused-set": refused_set,
    "daemon-stops-steps": daemon_stops_steps,
    "nodes-left-running": nodes_left_running,
    "unstarted-inline-task": _parting(_unstarted_inline_tasks),
    "retried-global-output": _parting(_readers_of_a_retried_global_output),
    "skipped-default": _parting(_readers_of_a_skipped_default),
    "outer-last-retry": _parting(_readers_of_an_outer_last_retry),
    "item-in-when": _parting(_loops_that_argo_skipped_whole),
    "blank-list": _parting(_steps_with_a_blank_list),
    "dropped-items": _parting(_loops_with_dropped_items),
    "late-cache-hit": _parting(_late_cache_hits),
    "hook-reads-skipped": _parting(_steps_whose_hooks_read_a_skipped_one),
    "loop-in-error": loop_in_error,
    "failing-input": _parting(_failing_expressions_in_inputs),
    "dag-continue-on": _parting(_dags_with_continue_on, at_their_end=True),
    "dag-inner-phase": _parting(_dags_with_inner_phases, at_their_end=True),
    "dag-failed-or-error": _parting(_dags_with_both_failures, at_their_end=True),
    "extra-attempts": _parting(_retries_with_extra_attempts),
    "hook-parallelism": hook_parallelism,
    "missing-parent": _argo_says(r"\(\d+:\d+\)\n \| .*\.outputs\b"),
    "hook-cannot-start": _parting(_hooks_that_cannot_start),
    "missing-output": _parting(_hanging_on_an_output),
    "other-hangs": other_hangs,
    "loop-hooks-as-items": _parting(_loops_with_hooks_among_items),
    "looped-inline-task": _argo_says("failed to get a template"),
    "optional-input": _parting(_optional_inputs_lost),
    "zipped-file": zipped_file,
    "loop-result-is-text": _argo_says(r"(^|error: |errored: )(invalid character|unexpected end of JSON)"),
    "loop-without-outputs": loop_without_outputs,
    "loop-with-other-tags": _argo_says(r"^failed to (resolve \{\{(?!item)|evaluate expression: \w+ is missing)"),
    "looped-step-status": _argo_says(r"unable to evaluate expression 'steps\S+\.status"),
    "rejected-by-argo": rejected_by_argo,
}
