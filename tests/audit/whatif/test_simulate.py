import json

import pytest

from tests.audit.whatif.conftest import nodes, seed
from tiphys.controller.audit.whatif import simulator

ONE = "templates: [{name: main, steps: [[{name: a, template: work}]]}]"
FLIPS = """
    templates:
    - name: main
      steps:
      - [{name: flip, template: work}]
      - [{name: again, template: main, when: "{{steps.flip.outputs.result}} == tails"}]
"""
GATE = """
    templates:
    - name: main
      steps:
      - [{name: ask, template: ask}]
      - [{name: go, template: work, when: "{{steps.ask.outputs.parameters.ok}} == yes"}]
    - {name: ask, suspend: {}, outputs: {parameters: [{name: ok, valueFrom: {supplied: {}}}]}}
"""


@pytest.mark.parametrize(
    ("outcome", "phase", "message"),
    [
        ("succeeded", "Succeeded", ""),
        ("Failed", "Failed", "exit code 1)"),
        ("137", "Failed", "exit code 137)"),
        ("{phase: Error, message: forbidden}", "Error", "forbidden"),
        ("deleted", "Error", "pod deleted"),
        ("evicted", "Failed", "low on resource"),
    ],
)
def test_how_a_pod_may_end(bench, outcome, phase, message):
    node = nodes(bench.simulate(ONE, f"a={outcome}"))["w[0].a"]
    assert (node["phase"], message in node.get("message", "")) == (phase, True)


@pytest.mark.parametrize("name", ["w[0].a", "a", "work", "w[0].*", "*"])
def test_how_a_node_may_be_named(bench, name):
    assert bench.simulate(ONE, f"{name}=Failed")["phase"] == "Failed"


def test_the_closest_name_wins_and_each_retried_step_counts_its_own_attempts(bench):
    spec = "templates: [{name: main, steps: [[{name: a, template: retried, withItems: [x, y, k=v]}]]}]"
    found = nodes(bench.simulate(spec, "a(2:k=v)=Succeeded", "retried=[Failed, 0]", "*=evicted"))
    pods = {node["displayName"]: node["phase"][0] for node in found.values() if node["type"] == "Pod"}
    assert pods == {"a(0:x)(0)": "F", "a(0:x)(1)": "S", "a(1:y)(0)": "F", "a(1:y)(1)": "S", "a(2:k=v)(0)": "S"}


def test_a_result_is_never_invented(bench):
    answer = bench.simulate(FLIPS)
    assert (answer["phase"], answer["unknowns"][0]["assume"]) == (None, "w[0].flip={result: VALUE}")
    answer = bench.simulate(FLIPS, "flip=[{result: tails}, {result: tails}, {result: heads}]")
    assert (answer["phase"], len(answer["assumed"])) == ("Succeeded", 3)


def test_a_suspend_node_waits_for_an_assumption(bench):
    assert bench.simulate(GATE)["unknowns"][0]["assume"] == "w[0].ask={outputs: {ok: VALUE}}"
    for word, phase in ("yes", "Succeeded"), ("no", "Skipped"):
        assert nodes(bench.simulate(GATE, f"ask={{after: 48h, outputs: {{ok: {word}}}}}"))["w[1].go"]["phase"] == phase
    assert "for ever" in bench.simulate(GATE, "ask=Running")["unknowns"][0]["reason"]
    assert bench.simulate(GATE + "    activeDeadlineSeconds: 60", "ask=Running")["phase"] == "Failed"
    assert bench.simulate("templates: [{name: main, suspend: {duration: 5h}}]")["phase"] == "Succeeded"


@pytest.mark.parametrize(
    ("limit", "outcome", "message"),
    [("activeDeadlineSeconds: 5", "{after: 6}", "longer than"), ("pendingTimeout: 5s", "Pending", "timeout")],
)
def test_time_limits_apply(bench, limit, outcome, message):
    answer = bench.simulate(f"templates: [{{name: main, {limit}, container: {{image: i}}}}]", f"main={outcome}")
    assert (answer["phase"], message in answer["message"]) == ("Failed", True)


@pytest.mark.parametrize(
    ("outcome", "phase"),
    [
        ("Succeeded", "Succeeded"),
        ("Failed", "Failed"),
        ("deleted", "Failed"),
        ("{fields: {status.phase: recover, status.status: running}}", None),
        ("{fields: [{status.phase: recover}, {status: {phase: recover, status: success}}]}", "Succeeded"),
        ("{fields: {status.phase: recover, status.status: failed}}", "Failed"),
    ],
)
def test_resources(bench, outcome, phase):
    assert bench.simulate(seed("003-explicit-and"), f"main={outcome}")["phase"] == phase


def test_exit_codes(bench):
    hooked = bench.file(seed("000-exit-hook-true"))
    for arguments, code in (
        ("", 0),
        ("--assume a=Failed", 1),
        ("--assume a=Failed --expect Failed --expect notify=Succeeded", 0),
        ("--expect notify=Succeeded", 1),
        ("--expect notify=Absent", 0),
        ("--expect a=Absent", 1),
        ("--expect Done", 2),
        ("--assume a=Running --expect Failed", 3),
    ):
        assert bench("simulate", hooked, *arguments.split()).exit_code == code, arguments


@pytest.mark.parametrize(
    ("assumption", "said"),
    [
        ("wrk=Failed", "did you mean work?"),
        ("main=Failed", "matches no pod"),
        ("a", "not NODE=OUTCOME"),
        ("a=", "no outcome"),
        ("a=Faild", "Succeeded, Failed"),
        ("a=256", "255"),
        ("a={exit", "not YAML"),
        ("a={exti: 1}", "exti"),
        ("a={after: soon}", "duration"),
        ("a={phase: Succeeded, exit: 2}", "does not go with"),
        ("a={outputs: {x: 1}}", "no output parameter 'x'"),
        ("a={fields: {x: 1}}", "does not apply to a pod"),
        ("\x1b[2J=Failed", r"\x1b[2J"),
    ],
)
def test_a_bad_assumption_is_an_error(bench, assumption, said):
    result = bench("simulate", bench.file(ONE), "--assume", assumption)
    assert (result.exit_code > 0, result.stdout, said in result.stderr) == (True, "", True), result.stderr


def test_an_invalid_spec_does_not_pass_for_an_expected_failure(bench):
    result = bench("simulate", bench.file(ONE.replace("work", "nowhere")), "--expect", "Failed")
    assert (result.exit_code, "invalid spec" in result.stderr) == (1, True)


@pytest.mark.parametrize(
    ("template", "said"),
    [
        ("retryStrategy: {}, container: {image: i}", "tried more than 1,000 times"),
        ("retryStrategy: {backoff: {duration: 1h, factor: 2}}, container: {image: i}", "after 10 years"),
        ("steps: [[{name: a, template: work, continueOn: {failed: true}}], [{name: b, template: main}]]", "recursion"),
        ("steps: [[{name: a, template: work, withSequence: {count: '5000'}}]]", "more than 2,000 nodes"),
    ],
)
def test_what_would_never_end_does(bench, monkeypatch, template, said):
    monkeypatch.setattr(simulator, "MAX_NODES", 2_000)
    result = bench("simulate", bench.file(f"templates: [{{name: main, {template}}}]"), "--assume", "*=Failed")
    assert (result.exit_code > 0, said in result.stdout) == (True, True)


def test_templates_and_generated_names(bench):
    workflow = bench.file({"workflowTemplateRef": {"name": "t"}}, stock=False, generateName="job-")
    result = bench("simulate", workflow, bench.file(ONE, "WorkflowTemplate", name="t"), "-o", "json")
    assert json.loads(result.stdout)[0]["assumed"] == {"job-sim[0].a": ""}
    assert not bench.log.exists()
