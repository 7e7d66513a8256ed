"""The critical path of each shape of workflow. In these worlds a pod is scheduled, pulled and started in one moment."""

import pytest

from tests.audit.explain.helpers import history_of, played
from tests.audit.report.incidents import run_of, step
from tests.audit.timing.helpers import check, path_of, told
from tests.engine.nodes.test_adoption import adopted, retried
from tests.engine.simulator import START, admitted, play
from tests.engine.test_generated import given
from tiphys.controller.audit.redact.events import redacted
from tiphys.controller.audit.timing.critical_path import critical_path, critical_path_within, totals_of
from tiphys.controller.audit.timing.run_timing import timing_of
from tiphys.controller.audit.timing.stages import StageKind
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.state.fold import fold

MUTEX = {"synchronization": {"mutexes": [{"name": "db"}]}}
CONTAINER = {"container": {"image": "i"}}


def takes(seconds, code=0):
    return f"run; wait {seconds}; exit {code}"


def detailed(log, now=None):
    return told(timing_of(history_of(log), now), details=True)


def test_of_parallel_steps_only_the_last_to_end_counts():
    main = {"steps": [[step("a"), step("b")], [step("skipped", when="false")], [step("c")]]}
    assert path_of(run_of(main, {"*.a": takes(2), "*.b": takes(5)})) == ["b running 5", "c running 1"]


def test_a_task_follows_its_own_dependency_and_not_whatever_ended_last():
    tasks = [step("a"), step("unrelated"), step("b"), step("c", depends="a && b")]
    world = {"w.a": takes(4), "w.b": takes(3), "w.unrelated": takes(4), "w.c": takes(2)}
    assert path_of(run_of({"dag": {"tasks": tasks}}, world)) == ["a running 4", "c running 2"]


def test_the_path_goes_through_loops_and_nested_templates():
    inner = {"name": "inner", "steps": [[step("x")], [step("y")]]}
    tasks = [step("each", "inner", withItems=["p", "q"]), step("last", depends="each")]
    log = run_of({"dag": {"tasks": tasks}}, {"*(0:p)*.y": takes(7)}, inner)
    assert path_of(log) == ["each(0:p).x running 1", "each(0:p).y running 7", "last running 1"]


def test_every_attempt_and_backoff_counts():
    flaky = {"name": "flaky", "retryStrategy": {"limit": 2, "backoff": {"duration": "10", "factor": 2}}, **CONTAINER}
    log = run_of({"steps": [[step("a", "flaky")]]}, {"*(2)": takes(3), "*": takes(2, 1)}, flaky)
    assert path_of(log) == ["a(0) running 2", "a backoff 10", "a(1) running 2", "a backoff 20", "a(2) running 3"]


def test_hooks_and_the_exit_handler_are_awaited():
    hooks = {"exit": {"template": "work"}}
    tasks = [step("a", hooks=hooks), step("b", depends="a")]
    log = run_of({"dag": {"tasks": tasks}}, {"w.a.onExit": takes(4), "w.onExit": takes(2)}, onExit="work")
    assert path_of(log) == ["a running 1", "a.onExit running 4", "b running 1", "onExit running 2"]


def test_a_hook_that_outlives_its_step_takes_over_where_it_started():
    hooks = {"watch": {"template": "work", "expression": 'steps.a.status == "Running"'}}
    log = run_of({"steps": [[step("a", hooks=hooks)]]}, {"*.a": f"wait 2; {takes(1)}", "*.watch": takes(9)})
    assert path_of(log) == ["a scheduling 2", "a.hooks.watch running 9"]


def test_a_hook_about_another_step_follows_that_step():
    hooks = {"watch": {"template": "work", "expression": 'steps.slow.status == "Succeeded"'}}
    log = run_of({"steps": [[step("a", hooks=hooks), step("slow")]]}, {"*.slow": takes(5)})
    assert path_of(log) == ["slow running 5", "a.hooks.watch running 1"]


@pytest.mark.parametrize(
    ("template", "spec", "owner"), [({"parallelism": 1}, {}, "w"), ({}, {"parallelism": 1}, "the workflow")]
)
def test_a_queued_step_waits_for_a_slot(template, spec, owner):
    log = run_of({"steps": [[step("each", withItems=[1, 2, 3])]], **template}, {"*": takes(2)}, **spec)
    assert detailed(log) == [f"each(2:3) waiting 4 (the parallelism of {owner})", "each(2:3) running 2"]


def test_a_wait_for_a_lock_names_it():
    locked = {"name": "locked", **MUTEX, **CONTAINER}
    log = run_of({"steps": [[step("a", "locked"), step("b", "locked")]]}, {"*": takes(3)}, locked)
    assert detailed(log) == ["b waiting 3 (lock ns/Mutex/db)", "b running 3"]


def test_a_wait_for_the_workflows_own_lock_comes_before_its_start():
    log = run_of(CONTAINER, **MUTEX)
    granted = next(entry.seq for entry in log[1:] if isinstance(entry.event, e.Observation))
    assert detailed(delayed(log, granted, 30)) == ["w waiting 30 (lock ns/Mutex/db)", "w running 1"]


def test_a_quota_is_a_wait():
    assert path_of(run_of(CONTAINER, {"w": f"delay quota; wait 8; {takes(1)}"})) == ["w waiting 8", "w running 1"]


def test_a_suspend_step_and_a_suspended_workflow():
    world = {"workflow": "wait 5; node w[0].gate Succeeded; wait 0.5; edit suspend true; wait 6; edit suspend false"}
    log = run_of({"steps": [[step("gate", "gate")], [step("a")], [step("b")]]}, world)
    assert path_of(log) == ["gate suspended 5", "a running 1", "b suspended 5.5", "b running 1"]


def test_a_workflow_that_is_suspended_at_its_end():
    log = run_of(CONTAINER, {"workflow": "wait 0.5; edit suspend true; wait 4.5; edit suspend false"})
    assert path_of(log) == ["w running 1", "w suspended 4"]


def test_a_daemon_counts_until_it_is_ready_and_while_it_stops():
    world = {"*.db": "deaf; run; wait 3; ready; wait 9; exit 143", "*.a": takes(5)}
    log = run_of({"steps": [[step("db", "serve")], [step("a")]]}, world)
    assert path_of(log) == ["db running 3", "a running 5", "db stopping 4"]


def test_a_container_set_is_split_by_its_dependencies():
    members = [{"name": "a"}, {"name": "quick"}, {"name": "main", "dependencies": ["a", "quick"]}]
    world = {"w": "wait 2; run; wait 1; end quick 0; wait 3; end a 0; wait 5; exit 0"}
    log = run_of({"containerSet": {"containers": [each | {"image": "i"} for each in members]}}, world)
    assert path_of(log) == ["w scheduling 2", "a running 4", "main running 5"]


def test_a_cache_hit_takes_only_the_lookup():
    cached = {"name": "cached", "memoize": {"key": "k", "cache": {"configMap": {"name": "c"}}}, **CONTAINER}
    log = run_of({"steps": [[step("a", "cached")], [step("b")]]}, {"ReadCache c": {"created": 0}}, cached)
    answered = next(entry.seq for entry in log[1:] if isinstance(entry.event, e.Observation))
    timing = timing_of(history_of(delayed(log, answered, 0.25)))
    assert told(timing, details=True) == ["a controller 0.25 (reading the cache)", "b running 1"]
    assert timing.latest_nodes["w[0].a"].is_cached


def test_a_resource_runs_until_its_condition_holds():
    resource = {"action": "get", "flags": ["thing", "it"], "successCondition": "ok"}
    log = run_of({"resource": resource}, {"w": 'delay busy; wait 2; locate; act; wait 6; show {"ok": true}'})
    assert path_of(log) == ["w waiting 2", "w running 6"]


def test_a_step_that_is_stopped_counts_until_its_pod_has():
    log = run_of({"timeout": "5s", **CONTAINER}, {"w": "deaf; run; wait 12; exit 137"})
    assert path_of(log) == ["w running 5", "w stopping 7"]


def test_volumes_are_set_up_and_cleaned_up():
    log = run_of(CONTAINER, volumeClaimTemplates=[{"metadata": {"name": "v"}}])
    created, deleted = (entry.seq for entry in log if entry.event.KIND == "ChoreDone")
    assert detailed(delayed(delayed(log, created, 2), deleted, 3)) == [
        "w controller 2 (waiting to create the PersistentVolumeClaim w-v)",
        "w running 1",
        "w cleanup 3",
    ]


def test_a_manual_retry_adds_the_wait_for_it_and_what_ran_again():
    main = {"name": "main", "steps": [[step("a")], [step("b")]]}
    first = played({"templates": [main], "world": {"*.a": takes(3), "*.b": takes(2, 1)}})
    timing = timing_of(history_of(retried(first, {"*.b": takes(4)}, wiped=lambda node: node.failed).log))
    assert told(timing) == ["a running 3", "b running 2", "w awaiting-retry 60", "b running 4"]
    assert ["w[0].a" in execution.nodes for execution in timing.executions] == [True, False]


def test_an_adopted_workflow_is_unknown_until_then():
    log = run_of({"steps": [[step("a")], [step("b")], [step("c")]]}, {"*": takes(3)})
    b_ends = [entry.seq for entry in log if isinstance(entry.event, e.PodObserved)][3]
    assert path_of(adopted(fold(log[: b_ends - 1]), {"*": takes(3)}).log) == [
        "a unknown 3",
        "b running 3",
        "c running 3",
    ]


def test_an_unfinished_run_lasts_until_now_and_waits_for_its_oldest_step():
    tasks = [step("a"), step("young", depends="a"), step("old")]
    log = run_of({"dag": {"tasks": tasks}}, {"w.young": "run", "w.old": "place; wait 2; stuck ErrImagePull no"})
    assert detailed(log, START + 60_000) == ["old pulling 2", "old pulling 58 (ImagePullBackOff)"]
    assert not timing_of(history_of(log)).finished


def test_a_step_that_is_still_queued_is_on_the_path():
    log = run_of(CONTAINER, suspend=True)
    assert path_of(log, START + 9000) == ["w suspended 9"]


def test_a_timer_that_fired_late_is_the_controllers_time():
    flaky = {"retryStrategy": {"limit": 1, "backoff": {"duration": "10"}}, **CONTAINER}
    log = run_of(flaky, {"w(0)": takes(1, 1)})
    fired = next(entry.seq for entry in log if isinstance(entry.event, e.TimerFired))
    assert path_of(delayed(log, fired, 300)) == ["(0) running 1", "w backoff 10", "w controller 300", "(1) running 1"]
    assert path_of(log[: fired - 1], START + 50_000) == ["(0) running 1", "w backoff 10", "w controller 39"]


def test_a_workflow_that_was_admitted_late_starts_at_its_creation():
    assert path_of(delayed(run_of(CONTAINER), 1, 90)) == ["w controller 90", "w running 1"]


def test_the_path_within_one_node():
    inner = {"name": "inner", "steps": [[step("x")], [step("y")]]}
    log = run_of({"steps": [[step("a", "inner"), step("b")]]}, {"*.b": takes(9)}, inner)
    assert [each.name for each in critical_path_within(timing_of(history_of(log)), "w[0].a")] == [
        "w[0].a[0].x",
        "w[0].a[1].y",
    ]


def test_deep_nesting_needs_no_deep_stack():
    depth = 400
    templates = [{"name": f"t{level}", "steps": [[step("s", f"t{level + 1}")]]} for level in range(depth)]
    spec = {"entrypoint": "t0", "templates": [*templates, {"name": f"t{depth}", **CONTAINER}]}
    log = played(spec | {"settings": {"max_depth": 1000}}).log
    assert totals_of(each.stage for each in critical_path(timing_of(history_of(log))))[StageKind.RUNNING] == 1000


@pytest.mark.parametrize("seed", range(0, 60, 10))
def test_the_parts_add_up_in_generated_runs(seed):
    """Whole, cut short, redacted, adopted and retried. Their controller takes no time, so none is put down to it."""
    for each in range(seed, seed + 10):
        spec, world = given(each)
        run = play(admitted(spec), world)
        timing = timing_of(history := history_of(run.log))
        assert (timing.start, timing.end) == (START, run.state.finished_at), each
        unexplained = [
            part for part in told(timing, details=True) if " controller " in part and "(creating" not in part
        ]
        assert not unexplained, each
        assert totals(timing_of(redacted(history))) == totals(timing), each
        cuts = [entry.seq - 1 for entry in run.log[1:] if isinstance(entry.event, e.Observation)]
        for cut in cuts[:: len(cuts) // 2 + 1]:
            check(timing_of(history_of(run.log[:cut]), run.state.time))
            check(timing_of(history_of(adopted(fold(run.log[:cut]), world).log)))
        check(timing_of(history_of(retried(run, world, wiped=lambda node: node.failed).log)))


def totals(timing):
    return totals_of(segment.stage for segment in critical_path(timing))


def delayed(log, seq, seconds):
    """As if event `seq` had come later, and with it all that follows."""
    return [e.Entry(each.seq, each.time + round(seconds * 1000) * (each.seq >= seq), each.event) for each in log]


def test_of_the_steps_that_a_deadline_ends_the_path_takes_the_one_that_was_stuck():
    spec = {
        "activeDeadlineSeconds": 30,
        "templates": [{"name": "main", "dag": {"tasks": [step("stuck"), step("slow")]}}],
    }
    world = {"*.stuck": "delay exceeded quota: pods", "*.slow": "run; deaf; wait 32; exit 143"}
    assert detailed(play(admitted(spec), world).log) == ["stuck waiting 30 (the quota pods)", "slow stopping 2"]
