import json

import pytest

from tests.audit.whatif.conftest import nodes, seed

FAILS = "run; wait 7; exit 2"


def edited(spec, old, new):
    text = json.dumps(spec)
    assert old in text
    return json.loads(text.replace(old, new))


def steps(*templates, **more):
    groups = [[{"name": name, "template": template}] for name, template in zip("abc", templates, strict=False)]
    return {"templates": [{"name": "main", "steps": groups}], **more}


def single(**template):
    return {
        "templates": [{"name": "main", **({} if "resource" in template else {"container": {"image": "i"}}), **template}]
    }


def settling(answer):
    assert answer["phase"] is None
    return [each["assume"] for each in answer["unknowns"]]


def test_argo_issue_an_exit_hook_would_not_have_run(bench):
    fixed = seed("000-exit-hook-false")
    bench.record(edited(fixed, "!=", "=="))
    answer = bench.what_if(fixed)
    assert answer["changes"] == [{"node": "w.onExit", "recorded": "Succeeded", "supposed": None}]
    assert "is false" in answer["divergence"]["supposed"]["because"][-1]


def test_argo_issue_a_hook_that_outlives_main_would_not_have_held_the_workflow(bench):
    spec = seed("001-running-hook-outlives-main")
    bench.record(spec, {"w.hooks.running": "run; wait 15; exit 0"})
    assert bench.what_if(spec)["status"]["finishedAt"].endswith(":35Z")
    assert bench.what_if(edited(spec, "Running", "Failed"))["status"]["finishedAt"].endswith(":21Z")


def test_argo_issue_a_deleted_pod_would_have_been_retried(bench):
    run = bench.record(seed("002-retry-on-failed"), {"w(0)": "run; wait 3; delete 0"})
    fixed = edited(run.state.workflow.spec, '\\"Failed\\"', '\\"Error\\"')
    result = bench("what-if", "w", "--spec", bench.file(fixed))
    assert result.exit_code == 3
    assert "w(1): it never ran. Settle it with --assume 'w(1)=Succeeded'" in result.stdout
    assert '`lastRetry.status == "Failed"` is false' in result.stdout
    assert '`lastRetry.status == "Error"` is true' in result.stdout
    answer = bench.what_if(fixed, "main=Succeeded")
    assert (answer["recorded"]["phase"], answer["phase"]) == ("Error", "Succeeded")
    assert answer["assumed"] == {"w(1)": "main=Succeeded"}
    assert nodes(answer)["w(0)"]["message"] == "pod deleted"


RECOVERING = 'locate; act; wait 3; show {"status.phase": "recover", "status.status": "running"}'


def test_argo_issue_a_resource_would_not_have_failed_early(bench):
    fixed = seed("003-explicit-and")
    bench.record(edited(fixed, '&& status.status == \\"failed', '|| status.status == \\"failed'), {"w": RECOVERING})
    answer = bench.what_if(fixed)
    assert answer["recorded"]["phase"] == "Failed"
    assert settling(answer) == ["w={fields: {status.phase: VALUE, status.status: VALUE}}"]
    for status, phase in ("success", "Succeeded"), ("failed", "Failed"):
        rest = f"main={{fields: {{status: {{phase: recover, status: {status}}}}}}}"
        assert bench.what_if(fixed, rest)["phase"] == phase


def test_argo_issue_the_steps_would_not_have_been_retried_as_well(bench):
    bench.record(seed("004-defaults-cover-every-template"), {"*": FAILS})
    fixed = seed("004-defaults-for-pods-only")
    answer = bench.what_if(fixed, name="w", annotations={"tiphys.dev/default-retries": "pods"})
    assert (answer["phase"], answer["assumed"]) == ("Failed", {})
    assert [name for name, node in nodes(answer).items() if node["type"] == "Pod"] == ["w[0].a(0)", "w[0].a(1)"]


def test_a_new_retry_strategy_keeps_the_recorded_pod_as_its_first_attempt(bench):
    bench.record(steps("work"), {"*": FAILS})
    fixed = steps("work", retryStrategy={"limit": 1})
    assert settling(bench.what_if(fixed)) == ["w(0)[0].a(1)=Succeeded"]
    answer = bench.what_if(fixed, "*=Succeeded")
    assert (answer["phase"], nodes(answer)["w(0)[0].a(0)"]["phase"]) == ("Succeeded", "Failed")


def test_only_a_full_name_overrules_the_log(bench):
    bench.record(steps("work"), {"*": FAILS})
    assert bench.what_if(steps("work"), "a=Succeeded")["phase"] == "Failed"
    assert "was not needed" in bench("what-if", "w", "--assume", "a=Succeeded").stderr
    assert bench.what_if(steps("work"), "w[0].a=Succeeded")["phase"] == "Succeeded"


@pytest.mark.parametrize("change", [{"image": "j"}, {"command": ["x"]}, {"env": [{"name": "A", "value": "1"}]}])
def test_another_pod_is_unknown(bench, change):
    bench.record(single())
    answer = bench.what_if(single(container={"image": "i"} | change))
    assert settling(answer) == ["w=Succeeded"]
    assert f"containers[0].{next(iter(change))}" in answer["unknowns"][0]["reason"]


def test_a_parameter_changes_the_pods_that_read_it(bench):
    bench.record(
        single(container={"image": "{{workflow.parameters.p}}"})
        | {"arguments": {"parameters": [{"name": "p", "value": "x"}]}}
    )
    assert bench("what-if", "w", "-p", "p=x").exit_code == 0
    result = bench("what-if", "w", "-p", "p=y")
    assert (result.exit_code, 'Parameter p was "x" and is now "y"' in result.stdout) == (3, True)


def test_a_pod_keeps_its_duration_when_it_starts_later(bench):
    bench.record(steps("work"), {"*": FAILS})
    fixed = {
        "templates": [
            {"name": "main", "steps": [[{"name": "z", "template": "work"}], [{"name": "a", "template": "work"}]]}
        ]
    }
    node = nodes(bench.what_if(fixed, "z={after: 10}"))["w[1].a"]
    assert (node["phase"], node["startedAt"][-3:], node["finishedAt"][-3:]) == ("Failed", "30Z", "37Z")


def test_a_timeout_may_shrink_but_what_lies_beyond_it_is_unknown(bench):
    bench.record(single(timeout="5s"), {"w": FAILS})
    assert bench.what_if(single(timeout="2s"))["status"]["finishedAt"].endswith(":22Z")
    assert settling(bench.what_if(single(timeout="60s"))) == ["w=Succeeded"]
    assert bench.what_if(single(timeout="60s"), "main={after: 50s}")["phase"] == "Succeeded"
    assert bench.what_if(single(timeout="60s"), "main={after: 70s}")["phase"] == "Failed"


def test_the_kubelets_deadline_counts(bench):
    bench.record(single(), {"w": "run; wait 7; exit 0"})
    assert bench.what_if(single(activeDeadlineSeconds=8))["phase"] == "Succeeded"
    assert settling(bench.what_if(single(activeDeadlineSeconds=3))) == ["w=143"]


def test_an_output_that_was_not_collected_is_unknown(bench):
    bench.record(single())
    fixed = single(outputs={"parameters": [{"name": "n", "valueFrom": {"path": "/n", "default": "0"}}]})
    assert settling(bench.what_if(fixed)) == ["w={exit: 0, outputs: {n: VALUE}}"]
    answer = bench.what_if(fixed, "main={exit: 0, outputs: {n: 1.10}}")
    assert nodes(answer)["w"]["outputs"]["parameters"][0]["value"] == "1.10"


def test_conditions_are_judged_only_over_logged_fields(bench):
    def waiting_for(condition, **more):
        return single(resource={"action": "get", "flags": ["thing", "it"], "successCondition": condition}, **more)

    bench.record(waiting_for("n > 1"), {"w": 'locate; act; show {"n": 1}; wait 9; show {"n": 2}'})
    assert bench.what_if(waiting_for("n > 0"))["status"]["finishedAt"].endswith(":20Z")
    assert "read m, which the log does not hold" in bench.what_if(waiting_for("!m"))["unknowns"][0]["reason"]
    outputs = {"parameters": [{"name": "o", "valueFrom": {"jsonPath": "{.o}"}}]}
    assert settling(bench.what_if(waiting_for("n > 1", outputs=outputs))) == ["w={outputs: {o: VALUE}}"]


def test_a_stop_comes_at_its_time_and_leaves_the_new_controls_alone(bench):
    bench.record(
        steps("gate", activeDeadlineSeconds=500),
        {"workflow": 'wait 5; edit parallelism 3; wait 95; edit shutdown "Stop"'},
    )
    answer = bench.what_if(steps("gate"))
    assert (answer["message"], len(answer["notes"])) == ("Stopped with strategy 'Stop'", 2)
    assert "deadline" in nodes(bench.what_if(steps("gate", activeDeadlineSeconds=50)))["w[0].a"]["message"]


def test_a_resume_that_would_have_come_too_early_is_unknown(bench):
    bench.record(steps("work", "gate"), {"workflow": "wait 5; node w[1].b Succeeded"})
    assert bench.what_if(steps("work", "gate"), "w[0].a={after: 4}")["status"]["finishedAt"].endswith(":25Z")
    assert settling(bench.what_if(steps("work", "gate"), "w[0].a={after: 6}")) == ["w[1].b=Succeeded"]


def test_a_run_that_is_still_going_has_no_end(bench):
    bench.record(single(), {"w": "run"})
    answer = bench.what_if(single())
    assert (settling(answer), answer["divergence"]) == (["w=Succeeded"], None)


def test_what_cannot_be_answered(bench):
    bench.record(single())
    for arguments, said in (
        (["nope"], "there is no workflow"),
        (["w", "--spec", "missing.yaml"], "cannot read"),
        (["w", "--spec", bench.file(steps("nowhere"))], "invalid spec"),
        (["w", "--spec", bench.file(single()), "--spec", bench.file(single())], "one Workflow"),
        (["w", "--spec", bench.file(single(), "WorkflowTemplate")], "no workflowTemplateRef"),
        (["w", "--assume", "x=Failed"], "matches no"),
    ):
        result = bench("what-if", *arguments)
        assert (result.exit_code, result.stdout, said in result.stderr) == (1, "", True), result.stderr


def test_a_real_run_of_a_template_with_that_template_edited(bench):
    def template(**more):
        return bench.file(single(container={"image": "i", "command": ["false"]}, **more), "WorkflowTemplate", name="t")

    workflow = bench.file({"workflowTemplateRef": {"name": "t"}}, stock=False)
    assert bench("run", workflow, template()).exit_code == 1
    assert "No divergence.\n" in bench("what-if", "w", "--spec", template()).stdout
    retrying = ["what-if", "w", "--spec", template(retryStrategy={"limit": 1}), "--expect", "Succeeded"]
    assert [bench(*retrying, *more).exit_code for more in ([], ["--assume=main=0"], ["--assume=main=1"])] == [3, 0, 1]


def test_a_stopped_pod_reports_as_it_did_and_says_nothing_of_a_run_without_the_stop(bench):
    saving = {"outputs": {"parameters": [{"name": "o", "valueFrom": {"path": "/o"}}]}}
    bench.record(single(timeout="5s", **saving), {"w": "deaf; run; wait 8; write /o half; exit 143"})
    for timeout, end in (("5s", ":28Z"), ("2s", ":25Z")):
        node = bench.what_if(single(timeout=timeout, **saving))["status"]["nodes"]["w"]
        assert (node["phase"], node["finishedAt"][-4:]) == ("Failed", end)
        assert node["outputs"]["parameters"][0]["value"] == "half"
    assert settling(bench.what_if(single(**saving)))


def test_a_pod_that_only_the_simulated_run_stops_goes_at_once(bench):
    saving = {"outputs": {"parameters": [{"name": "o", "valueFrom": {"path": "/o"}}]}}
    bench.record(single(**saving), {"w": "run; wait 4; exit 0"})
    status = bench.what_if(single(timeout="2s", **saving))["status"]
    assert (status["phase"], status["finishedAt"][-4:]) == ("Failed", ":22Z")
