"""The kinds and subjects by which failures are grouped, and the condition, which holds nothing that a step wrote."""

import pytest
from msgspec.structs import replace

from tests.engine.simulator import admitted, play
from tiphys.controller.engine.causes.diagnose import Diagnosis, cause_of_node, cause_of_workflow
from tiphys.controller.engine.causes.waits import lock_wait
from tiphys.controller.model.events.locks import Lock, LockKind, LocksAwaited
from tiphys.controller.model.state.fold import fold
from tiphys.controller.model.status.workflow import STATUS_VERSION, status_of

SECRET = "hunter2 s3cret"
RESULT = "{{steps.a.outputs.result}}"
USE = {"name": "use", "inputs": {"parameters": [{"name": "p"}]}, "container": {"image": "i"}}


def ended(spec, world, version=STATUS_VERSION):
    return fold(play(replace(admitted(spec), status_version=version), world).log)


def one_pod(script, **template):
    return ended({"templates": [{"name": "main", "container": {"image": "i"}, **template}]}, {"*": script})


def condition_of(state):
    return next((each["message"] for each in status_of(state).conditions if each["type"] == "RootCause"), None)


def given(value):
    return {"template": "use", "arguments": {"parameters": [{"name": "p", "value": value}]}}


@pytest.mark.parametrize(
    ("script", "kind", "subject"),
    [
        ("run; exit 1", "exit-code", ""),
        ("run; exit 137", "exit-code", ""),
        ("run; killed 1Gi", "memory", ""),
        ("run; exit 1 OOMKilled", "memory", ""),
        ("run n1; trouble NotReady; killed 1Gi", "node", "n1"),
        ("run n1; trouble DiskPressure; exit 1", "exit-code", ""),
        ("run n1; evict The node was low on resource: memory.", "node", "n1"),
        ('run n1; evict Usage of EmptyDir volume "tmp" exceeds the limit "1Mi".', "storage-limit", ""),
        ("run n1; disrupt PreemptionByScheduler: preempting; delete; gone", "preempted", "n1"),
        ("run n1; disrupt DeletionByTaintManager: deleting; delete; gone", "node", "n1"),
        ("run; delete; gone", "deleted", ""),
        ("run; warn Unhealthy Liveness probe failed: no; killed 1Gi", "probe", ""),
        ("run n1; disrupt TerminationByKubelet: shutting down; killed 1Gi", "node", "n1"),
        ("unschedulable Insufficient cpu; wait 12; scheduled 12; run; since 12", "timeout", ""),
        ("delay exceeded quota: team-a; wait 12; run; since 12", "quota", "team-a"),
        ("run; warn Unhealthy Readiness probe failed: no; killed 1Gi", "memory", ""),
        ("run; warn Unhealthy Readiness probe failed: no", "timeout", ""),
        ("place; warn FailedMount once; run", "timeout", ""),
        ('refuse admission webhook "gate.example" denied the request: no', "refused", "gate.example"),
        ('delay pods "w" is forbidden: exceeded quota: team-a, requested: pods=1', "quota", "team-a"),
        (
            "unschedulable 0/31 nodes are available: 31 Insufficient cpu. preemption: 0/31",
            "scheduling",
            "Insufficient cpu",
        ),
        ("place; stuck ContainerCreating; warn FailedCreatePodSandBox no addresses", "node", "host"),
        ('place; stuck CreateContainerConfigError secret "s" not found', "config", "secret/s"),
    ],
)
def test_equal_causes_share_a_kind_and_a_subject(script, kind, subject):
    state = one_pod(script, timeout="15s")
    for cause in cause_of_workflow(state), cause_of_node(state, state.root):
        assert (cause.kind, cause.subject, cause.node) == (kind, subject, "w")
    assert condition_of(state) == cause_of_workflow(state).text


@pytest.mark.parametrize(
    ("step", "script"),
    [
        (given(RESULT), f"run; tail {SECRET}; exit 1"),
        (given(RESULT), f"run; warn Unhealthy Liveness probe failed: {SECRET}; exit 143"),
        (given(RESULT), f'refuse Pod "w" is invalid: image: Invalid value: "{SECRET}"'),
        (given("{{item}}") | {"withItems": [RESULT]}, "run; exit 1"),
        (given("{{=upper(steps.a.outputs.result)}}"), f"refuse invalid image {SECRET.upper()}"),
        ({"template": "work", "withParam": RESULT}, ""),
        ({"template": "work", "when": f"{RESULT} > 1"}, ""),
        (given("{{=asInt(steps.a.outputs.result)}}"), ""),
    ],
)
def test_the_condition_names_the_producer_and_nothing_that_it_wrote(step, script):
    steps = [[{"name": "a", "template": "work"}], [{"name": "b", **step}]]
    world = {"*.a": f"run; print {SECRET}; exit 0", "*.b*": script}
    state = ended({"templates": [{"name": "main", "steps": steps}, USE]}, world)
    assert condition_of(state).endswith("came from a.")
    texts = condition_of(state), cause_of_node(state, state.failed_nodes[0]).text
    assert not any(word in text.lower() for word in SECRET.split() for text in texts)


def test_the_condition_does_not_quote_a_response():
    main = {"name": "main", "http": {"url": "u", "successCondition": "fromJSON(response.body).ok"}}
    state = ended({"templates": [main]}, {"w": f"print {SECRET}; exit 0"})
    assert SECRET in state.message
    assert condition_of(state) == "w failed: Invalid expression."


def test_a_deadline_that_was_mostly_spent_waiting_for_a_node_is_blamed_on_that():
    spec = {"activeDeadlineSeconds": 15, "templates": [{"name": "main", "container": {"image": "i"}}]}
    cause = cause_of_workflow(
        ended(spec, {"*": "unschedulable Insufficient cpu; wait 12; scheduled 12; run; since 12"})
    )
    assert (cause.kind, cause.subject) == ("scheduling", "Insufficient cpu")


def test_only_a_failed_workflow_has_the_condition():
    assert condition_of(one_pod("run; exit 0")) is None
    assert condition_of(one_pod("run; exit 3")) == "w failed: main exited with code 3."


def test_a_run_from_before_the_condition_is_decided_as_it_was():
    state = ended({"templates": [{"name": "main", "container": {"image": "i"}}]}, {"*": "run; exit 3"}, version=2)
    assert condition_of(state) is None
    assert cause_of_workflow(state).kind == "exit-code"


def test_of_the_steps_that_a_deadline_ends_the_one_that_is_stuck_is_named():
    tasks = [{"name": name, "template": "work"} for name in ("runs", "stuck", "also-runs")]
    spec = {"activeDeadlineSeconds": 60, "templates": [{"name": "main", "dag": {"tasks": tasks}}]}
    state = ended(spec, {"*runs": "run", "*.stuck": "place; stuck ErrImagePull no such tag"})
    assert cause_of_workflow(state).node == "w.stuck"


def test_a_loops_failed_items_are_counted_without_their_attempts():
    step = {"name": "each", "template": "retried", "withSequence": {"count": "20"}}
    state = ended(
        {"templates": [{"name": "main", "steps": [[step]]}]}, {"*:1)(*": "run; exit 1", "*7)(*": "run; exit 1"}
    )
    assert condition_of(state).endswith(" 3 of the 20 items of each failed.")


def test_a_probe_that_failed_long_before_a_kill_is_not_blamed():
    assert (
        cause_of_workflow(one_pod("run; warn Unhealthy Startup probe failed: no; wait 3600; killed 1Gi")).kind
        == "memory"
    )


def test_a_sidecar_that_died_is_named_and_its_output_is_not_taken_for_the_steps():
    state = one_pod("run; wait 2; sidecar 2", timeout="60s")
    text = Diagnosis(state, quotes=True).of_workflow(state.message).text
    assert text.endswith("Before that, its sidecar db had been OOMKilled at 64Mi.")
    assert "from db" not in text


def test_a_stop_does_not_hide_a_failure_that_nothing_provided_for():
    tasks = [{"name": "soft", "template": "work", "continueOn": {"failed": True}}]
    tasks += [{"name": name, "template": "work"} for name in ("hard", "long")]
    world = {
        "*.soft": "run; exit 1",
        "*.hard": "run; wait 1; killed 1Gi",
        "*.long": "run",
        "workflow": "wait 5; stop ann",
    }
    text = condition_of(ended({"templates": [{"name": "main", "dag": {"tasks": tasks}}]}, world))
    assert "stopped by ann" in text
    assert "Before that, hard was killed" in text


def test_a_value_is_followed_past_another_variable_in_the_same_argument():
    inner = {"name": "inner", "inputs": {"parameters": [{"name": "env", "value": "prod"}, {"name": "p"}]}}
    inner["steps"] = [[{"name": "c", **given("{{inputs.parameters.env}}/{{inputs.parameters.p}}")}]]
    steps = [[{"name": "a", "template": "work"}], [{"name": "b", **given(RESULT), "template": "inner"}]]
    state = ended({"templates": [{"name": "main", "steps": steps}, inner, USE]}, {"*.c": "run; exit 1"})
    assert condition_of(state).endswith("Its input p came from a.")


def said(state):
    return Diagnosis(state, quotes=True).of_workflow(state.message).text


def test_a_failure_that_a_task_provided_for_gives_way_to_that_tasks_own():
    tasks = [{"name": "primary"}, {"name": "fallback", "depends": "primary.Failed"}]
    tasks += [{"name": "publish", "depends": "primary.Succeeded || fallback.Succeeded"}]
    dag = {"tasks": [each | {"template": "work"} for each in tasks]}
    assert cause_of_workflow(ended({"templates": [{"name": "main", "dag": dag}]}, {"*": "exit 1"})).node == "w.fallback"


@pytest.mark.parametrize(
    ("first", "is_named"),
    [("tail disk full; exit 1", True), ("exit 28", True), ("tail locked at 12:01; exit 1", False)],
)
def test_a_first_attempt_is_named_if_it_failed_in_another_way(first, is_named):
    main = {"name": "main", "container": {"image": "i"}, "retryStrategy": {"limit": 2}}
    state = ended({"templates": [main]}, {"w(0)": f"run; {first}", "*": "run; tail locked at 12:02; exit 1"})
    assert ("The first attempt had ended otherwise: w(0) failed" in said(state)) == is_named
    assert "disk" not in condition_of(state)


def test_a_value_that_a_step_only_passed_on_is_followed_further():
    steps = [[{"name": "a", "template": "work"}], [{"name": "b", **given(RESULT)}]]
    steps += [[{"name": "c", **given("{{steps.b.outputs.result}}")}]]
    world = {"*.c": "run; exit 1", "*": "run; print v9; exit 0"}
    state = ended({"templates": [{"name": "main", "steps": steps}, USE]}, world)
    assert condition_of(state).endswith("came from b, which had it from a.")


def test_a_global_artifact_leads_to_the_step_that_exported_it():
    saved = {"name": "a", "path": "/a", "globalName": "dump", "s3": {"endpoint": "e", "bucket": "b", "key": "k"}}
    export = {"name": "export", "container": {"image": "i"}, "outputs": {"artifacts": [saved]}}
    load = {"name": "load", "container": {"image": "i"}, "inputs": {"artifacts": [{"name": "in", "path": "/in"}]}}
    arguments = {"artifacts": [{"name": "in", "from": "{{workflow.outputs.artifacts.dump}}"}]}
    steps = [[{"name": "a", "template": "export"}], [{"name": "b", "template": "load", "arguments": arguments}]]
    state = ended({"templates": [{"name": "main", "steps": steps}, export, load]}, {"*.b": "run; exit 1"})
    assert condition_of(state).endswith("Its input in came from a.")


def test_a_step_that_was_stopped_for_a_daemon_blames_no_node():
    db = {"name": "db", "daemon": True, "container": {"image": "i"}}
    steps = [[{"name": "db", "template": "db"}], [{"name": "test", "template": "work"}]]
    world = {"*.db": "run; ready; wait 5; exit 3", "*.test": "run"}
    state = ended({"templates": [{"name": "main", "steps": steps}, db]}, world)
    cause = cause_of_node(state, state.nodes["w[1].test"])
    assert (cause.kind, cause.text) == ("stopped", "test was stopped because w[0].db failed.")


@pytest.mark.parametrize(
    ("main", "script", "words"),
    [
        ({"suspend": {"duration": "1h"}}, "", "for its duration of 1h to pass"),
        ({"suspend": {}}, "", "for someone to resume it"),
        ({"http": {"url": "u"}}, "respond 403; exit 0", "response code: 403"),
        (
            {"resource": {"action": "create", "manifest": "{}", "failureCondition": "phase == Bad"}},
            'locate; act; show {"phase": "Bad"}',
            "met its failureCondition `phase == Bad`.",
        ),
    ],
)
def test_a_step_without_a_container_has_its_own_cause(main, script, words):
    state = ended({"activeDeadlineSeconds": 25, "templates": [{"name": "main", **main}]}, {"w": script})
    assert words in condition_of(state)


@pytest.mark.parametrize(
    ("limit", "holders", "words"),
    [(0, (), "its limit is 0"), (1, ("ns/w",), "this is a deadlock"), (2, ("ns/w", "ns/x"), "held by ns/w and ns/x")],
)
def test_a_lock_that_can_never_be_had_is_said_to_be_so(limit, holders, words):
    awaited = LocksAwaited("w", 1, Lock(LockKind.SEMAPHORE, "ns", "c", "k"), limit, limit, holders)
    assert words in lock_wait(one_pod("run; exit 0"), awaited).detail
