"""`tiphys what-if` over a selection of runs."""

import itertools
import json

import pytest
from msgspec.structs import replace

from tests.audit.explain.helpers import edited
from tests.audit.report.incidents import recorded
from tests.cli.invoking import answer, invoke
from tests.engine.simulator import START, admitted, play
from tests.formats.recording import EXPORTS
from tests.store.logs import tamper
from tiphys.controller.audit.whatif.many_runs import verdict
from tiphys.controller.audit.whatif.many_runs.tally import Tally
from tiphys.controller.engine.decide import Engine
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.names import RECORDER_ORIGIN
from tiphys.controller.model.state.fold import fold

RETRY_ON_75 = "templates: [{name: load, retryStrategy: {limit: 2, expression: 'lastRetry.exitCode == \"75\"'}}]"


def spec_of(day="1", image="etl:1", **load):
    main = {
        "name": "main",
        "steps": [[{"name": "load", "template": "load"}], [{"name": "publish", "template": "work"}]],
    }
    container = {"image": image, "args": ["{{workflow.parameters.day}}"]}
    arguments = {"parameters": [{"name": "day", "value": day}]}
    return {"arguments": arguments, "templates": [main, {"name": "load", "container": container, **load}]}


@pytest.fixture
def record(bench):
    numbers = itertools.count(1)

    def record(code=0, spec=None, world=None, pipeline="nightly-", **admission):
        number = next(numbers)
        world = world or {"*.load*": f"run; wait 5; exit {code}"}
        spec = spec or spec_of(str(number), f"etl:{number % 2}")
        return bench.record(spec, world, name=f"{pipeline}{number}", generate_name=pipeline, **admission)

    return record


def results(bench, *arguments):
    runs = answer(bench.log, "what-if", *arguments)["runs"]
    return [run["result"] + "".join(f" {name.rpartition('.')[2]}" for name in run["retried"]) for run in runs]


def test_a_retry_rule_is_tried_on_runs_whose_specs_differ(bench, record):
    for code in (0, 75, 1, 75, 0):
        record(code)
    record(75, pipeline="other-")
    result = bench("what-if", "--pipeline", "nightly", "--patch", RETRY_ON_75)
    assert (result.exit_code, result.stderr) == (0, "")
    assert result.stdout.splitlines()[:9] == [
        "With this edit, 2 of 3 failures would have been retried, and no success would have changed.",
        "",
        "Runs that failed (3):",
        "  2  would have retried load, and how that would have gone is unknown",
        "       ns/nightly-2, ns/nightly-4",
        "  1  would have ended the same",
        "",
        "Runs that succeeded (2):",
        "  2  would have ended the same",
    ]
    summary = answer(bench.log, "what-if", "--pipeline", "nightly", "--patch", RETRY_ON_75)
    counts = {name: count for name, count in summary["failures"].items() if count}
    assert (summary["selected"], counts) == (5, {"runs": 3, "retried": 2, "same": 1, "unknown": 2})


def test_an_assumed_outcome_is_called_so(bench, record):
    record(75)
    record(75)
    arguments = ("--all", "--patch", RETRY_ON_75, "--assume", "load=[75, 75, 0]", "--assume", "publish=0")
    result = bench("what-if", *arguments, "--assume", "typo=0")
    assert "2 of 2 failures would have been retried, 2 would have succeeded as assumed." in result.stdout
    assert result.stderr == "--assume typo=0 was not needed in any run: it matches no node.\n"


def test_a_success_that_would_have_failed(bench, record):
    record(spec=spec_of(retryStrategy={"limit": 1}), world={"*(0)": "run; exit 1"})
    record()
    result = bench("what-if", "--all", "--patch", "templates: [{name: load, retryStrategy: null}]")
    assert "1 of 2 successes would have failed" in result.stdout
    assert "The edit changes nothing in 1 run of these." in result.stdout


def test_a_success_whose_pod_would_differ_is_not_said_to_be_unchanged(bench, record):
    record()
    text = bench("what-if", "--all", "--patch", "templates: [{name: load, container: {image: new}}]").stdout
    assert "it is unknown whether 1 of 1 success would have changed" in text
    assert "load: it is not the pod that ran" in text


def test_a_pod_with_an_init_container_is_the_same_pod_under_a_retry_node(bench, record):
    record(spec=spec_of(initContainers=[{"name": "fetch", "image": "i"}]))
    assert results(bench, "--all", "--patch", RETRY_ON_75) == ["same"]


def test_a_success_in_which_a_step_would_have_been_skipped(bench, record):
    record()
    patch = "templates: [{name: main, steps: [[{name: publish, when: 'false'}]]}]"
    assert results(bench, "--all", "--patch", patch) == ["steps-changed"]


def test_a_retry_in_its_backoff_counts_when_something_else_is_unknown(bench, record):
    spec = spec_of()
    spec["templates"][0]["steps"] = [[{"name": name, "template": "load"} for name in ("load", "other")]]
    record(spec=spec, world={"*.load": "run; wait 1; exit 1", "*": "run; wait 3; exit 2"})
    patch = "templates: [{name: load, retryStrategy: {limit: 1, backoff: {duration: 1m}}}]"
    assert results(bench, "--all", "--patch", patch) == ["unknown load other"]


def test_a_patch_reaches_the_templates_of_a_template_ref(bench, record):
    library = {"namespaced/lib": {"templates": [{"name": "load", "container": {"image": "i"}}]}}
    steps = [[{"name": "load", "templateRef": {"name": "lib", "template": "load"}}]]
    record(75, {"templates": [{"name": "main", "steps": steps}]}, workflow_templates=library)
    steps = [[{"name": "load", "templateRef": {"name": "{{workflow.parameters.p}}", "template": "load"}}]]
    late = {
        "arguments": {"parameters": [{"name": "p", "value": "lib"}]},
        "templates": [{"name": "main", "steps": steps}],
    }
    record(spec=late, world={"*.load": "exit 75", "ReadTemplate namespaced/lib": library["namespaced/lib"]})
    assert results(bench, "--all", "--patch", RETRY_ON_75) == ["unknown load"] * 2


def test_a_whole_workflow_keeps_each_runs_own_parameters(bench, record):
    record(1, spec_of("monday"))
    record(0, spec_of("tuesday"))
    file = bench.file(spec_of("default", retryStrategy={"limit": 1}))
    assert results(bench, "--all", "--spec", file) == ["unknown load", "same"]
    assert results(bench, "--all", "--spec", file, "-p", "day=tuesday") == ["unknown", "same"]


def test_a_workflow_template_applies_to_the_runs_that_use_it(bench, record):
    record(1, spec_of(), written={"workflowTemplateRef": {"name": "base"}})
    record(1)
    file = bench.file(spec_of(retryStrategy={"limit": 1}), "WorkflowTemplate", name="base")
    assert results(bench, "--all", "--spec", file) == ["unknown load", "same"]


def test_one_run_that_cannot_be_simulated_does_not_stop_the_rest(bench, record, monkeypatch):
    record(world={"*": "run"})
    bench.store(recorded(), RECORDER_ORIGIN)
    record(world={"*": "run; exit 1 Damaged"})
    tamper(bench.log, "UPDATE events SET body = replace(body, 'Damaged', 'Altered')")
    record(spec=spec_of() | {"entrypoint": "absent"}, errors=("no such template",))
    record(75)
    record(75)
    simulate = verdict.run_simulation

    def faulty(workflow, *rest):
        return 1 / 0 if workflow.name == "nightly-4" else simulate(workflow, *rest)

    monkeypatch.setattr(verdict, "run_simulation", faulty)
    *skipped, last = answer(bench.log, "what-if", "--all", "--patch", RETRY_ON_75)["runs"]
    reasons = ["has not finished", "only recorded", "is corrupt", "invalid spec", "ZeroDivisionError"]
    assert [reason for run, reason in zip(skipped, reasons, strict=True) if reason in run["reason"]] == reasons
    assert ({run["result"] for run in skipped}, len(last["retried"])) == ({"not-simulated"}, 1)
    assert "5 runs could not be simulated." in bench("what-if", "--all", "--patch", RETRY_ON_75).stdout


def test_a_run_that_todays_rules_would_end_otherwise_is_not_put_down_to_the_edit(bench):
    log = play(admitted(spec_of()), {}).log
    bench.store(edited(log, e.WorkflowFinished, lambda event: replace(event, phase="Failed")))
    (run,) = answer(bench.log, "what-if", "--all", "--patch", RETRY_ON_75)["runs"]
    assert (run["result"], "even with no edit" in run["reason"]) == ("not-simulated", True)


def test_the_runs_of_an_earlier_release_can_be_tried():
    """Its pods had other variables and annotations of ours."""
    runs = answer(EXPORTS / "004.jsonl", "what-if", "--all", "--patch", "priority: 3")["runs"]
    assert {run["name"] for run in runs if run["result"] != "same"} == {"unfinished", "w"}


def test_exports(bench, record, tmp_path):
    record(75)
    record(75)
    export = tmp_path / "export.jsonl"
    export.write_text(bench("export", "nightly-1").stdout + bench("export", "nightly-2", "--redact").stdout)
    whole, redacted = answer(export, "what-if", "--pipeline", "nightly", "--patch", RETRY_ON_75)["runs"]
    assert (whole["retried"], "it is redacted" in redacted["reason"]) == (["nightly-1[0].load"], True)
    export.write_text(bench("export", "nightly-2", "--redact").stdout)
    result = invoke(export, "what-if", "--all")
    assert (result.exit_code, "None of the 1 selected run" in result.stdout) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "exit_code"),
    [
        (["--phase", "Succeeded", "--expect", "Succeeded"], 0),
        (["--all", "--expect", "Succeeded"], 3),
        (["--all", "--expect", "Failed"], 1),
    ],
)
def test_expectations_hold_for_each_run(bench, record, arguments, exit_code):
    record(0)
    record(75)
    assert bench("what-if", "--patch", RETRY_ON_75, *arguments).exit_code == exit_code


@pytest.mark.parametrize(
    ("arguments", "exit_code", "complaint"),
    [
        ([], 2, "Give either a WORKFLOW"),
        (["nightly-1", "--all"], 2, "Give either a WORKFLOW"),
        (["--pipeline", "absent"], 1, "no run is selected"),
        (["--all", "--patch", "templates: [{name: lod, timeout: 1s}]"], 1, "none of the runs has a template lod"),
        (["nightly-1", "--patch", "templates: [{name: lod, timeout: 1s}]"], 1, "nightly-1 has no template lod"),
        (
            ["--all", "--patch", "templates: [{name: main, steps: [[{name: x, when: w}]]}]"],
            1,
            "step x of template main",
        ),
        (["--all", "--patch", "{"], 2, "--patch"),
        (["--all", "--patch-file", "absent.yaml"], 2, "cannot read absent.yaml"),
    ],
)
def test_bad_input(bench, record, arguments, exit_code, complaint):
    record()
    result = bench("what-if", *arguments, "-o", "json")
    assert (result.exit_code, result.stdout, complaint in result.stderr) == (exit_code, "", True)


def test_a_patch_works_on_one_run_too(bench, record, tmp_path):
    record(75)
    (file := tmp_path / "patch.yaml").write_text(RETRY_ON_75)
    result = bench("what-if", "nightly-1", "--patch-file", str(file), "-o", "json")
    assert (result.exit_code, json.loads(result.stdout)["unknowns"][0]["node"]) == (3, "nightly-1[0].load(1)")


def test_evidence_changes_no_answer(bench):
    """Warning Events, the last lines and the root cause are in the log, and no rule reads them."""
    log = play(admitted(spec_of()), {"*": "place"}).log
    engine, node, pod = Engine(fold(log)), "w[0].load", log[-1].event.pod
    ended = replace(pod, phase="Failed", message="evicted", last_output="bye", host_conditions=("NotReady",))
    for observation in e.WarningObserved(node, pod.uid, "FailedMount", "no Secret"), e.PodObserved(node, ended):
        log.append(engine.observe(observation, START + 5000))
        list(engine.decide(observation, log))
    bench.store(log)
    assert answer(bench.log, "what-if", "w", "-p", "day=1")["divergence"] is None
    assert results(bench, "--all", "--patch", "retryStrategy: {limit: 1}")[0] == "unknown load"


def test_the_tally_does_not_grow_with_the_runs():
    tally = Tally()
    for number in range(2000):
        fields = {"namespace": "ns", "name": "w", "uid": "", "recorded": "Failed", "reason": f"reason {number}"}
        tally.add(verdict.Verdict(result=verdict.Result.NOT_SIMULATED, **fields))
    assert (tally.runs, len(tally.groups) < 250) == (2000, True)
