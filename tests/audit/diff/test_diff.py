"""`tiphys diff`, over runs that the engine's simulator played."""

import json
import subprocess
import sys

import pytest
import yaml
from msgspec.structs import replace

from tests.audit.explain.helpers import edited
from tests.audit.report.incidents import stored
from tests.cli.invoking import answer, invoke
from tests.engine.nodes.test_adoption import retried
from tests.engine.simulator import START, admitted, play
from tests.engine.test_generated import given
from tests.recorder import argo
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.times import rfc3339

SPEC = """
arguments: {parameters: [{name: region, value: eu}, {name: unread, value: x}]}
templates:
- name: main
  steps:
  - - name: extract
      template: extract
      arguments:
        parameters:
        - {name: key, value: "runs/{{workflow.name}}/{{workflow.uid}}"}
        - {name: day, value: "{{workflow.creationTimestamp.d}}"}
  - - name: load
      template: load
      arguments:
        parameters: [{name: rows, value: "{{steps.extract.outputs.parameters.rows}}"}]
        artifacts: [{name: in, from: "{{steps.extract.outputs.artifacts.out}}"}]
  - [{name: publish, template: work}]
- name: extract
  inputs: {parameters: [{name: key}, {name: day}]}
  container: {image: "etl:1", args: ["{{pod.name}}"], env: [{name: A, value: a}, {name: B, value: b}]}
  outputs: {parameters: [{name: rows, valueFrom: {path: /rows}}], artifacts: [{name: out, path: /out}]}
- name: load
  inputs: {parameters: [{name: rows}], artifacts: [{name: in, path: /in}]}
  script: {image: "etl:1", source: "one\\nload {{workflow.parameters.region}}\\nthree"}
"""
REPOSITORY = {"s3": {"endpoint": "s3", "bucket": "b", "keyFormat": "{{workflow.creationTimestamp.d}}/{{pod.name}}"}}
DAY = 86_400_000
SECTIONS = ("spec", "parameters", "configMaps", "images", "steps", "slower")


class Pipeline:
    """Runs of one generateName, a day apart."""

    def __init__(self, log):
        self.log, self._runs = log, 0

    def play(self, spec=SPEC, world=None, **admission):
        self._runs += 1
        start = START + self._runs * DAY
        workflow = admitted(
            spec, f"nightly-r{self._runs}", generate_name="nightly-", repository=REPOSITORY, **admission
        )
        workflow = replace(workflow, created=rfc3339(start))
        return play(workflow, world or {}, [e.Entry(1, start, workflow)])

    def run(self, spec=SPEC, world=None, digest="", **admission):
        def pulled(event):
            containers = tuple(replace(each, image_id=f"docker.io/etl@{digest}") for each in event.pod.containers)
            return replace(event, pod=replace(event.pod, containers=containers))

        log = self.play(spec, world, **admission).log
        stored(self.log, edited(log, e.PodObserved, pulled) if digest else log)

    def diff(self, *runs):
        return answer(self.log, "diff", *(runs or ["@latest"]))

    def text(self, *runs):
        result = invoke(self.log, "diff", *(runs or ["@latest"]))
        return result.stdout or result.stderr


@pytest.fixture
def pipeline(tmp_path):
    return Pipeline(tmp_path / "log.db")


def changed(old, new, spec=SPEC):
    assert old in spec
    return spec.replace(old, new)


def found(diff):
    return {section: diff[section] for section in SECTIONS if diff[section]}


def outcomes(diff):
    return [
        (each["step"], *(each[side] and each[side]["phase"] for side in ("before", "after"))) for each in diff["steps"]
    ]


def test_what_differs_in_every_run_is_no_difference(pipeline):
    pipeline.run(digest="sha256:aa")
    pipeline.run(digest="sha256:aa")
    assert found(pipeline.diff()) == {}
    assert pipeline.text().splitlines()[2:] == [
        *("", "No change in the spec, parameters, ConfigMap values or images."),
        *("", "No step's inputs or outcome differ.", "", "Nothing got slower."),
    ]


@pytest.mark.parametrize("seed", range(12))
def test_a_generated_workflow_does_not_differ_from_its_twin(pipeline, seed):
    for _ in range(2):
        pipeline.run(*given(seed))
    assert found(pipeline.diff("nightly-r2", "nightly-r1")) == {}


def test_it_compares_with_the_last_success_before_the_run(pipeline):
    for world in ({}, {}, {"*.load": "exit 1"}, {"*.load": "exit 1"}, {}):
        pipeline.run(world=world)
    assert pipeline.diff("nightly-r4")["before"]["name"] == "nightly-r2"
    assert pipeline.diff("nightly-r4", "nightly-r5")["before"]["name"] == "nightly-r5"
    assert "no success of the same pipeline before ns/nightly-r1" in pipeline.text("nightly-r1")


def test_a_value_is_followed_from_the_step_that_gave_it_to_the_one_that_failed(pipeline):
    pipeline.run(world={"*.extract": "run; write /rows 10; exit 0"})
    pipeline.run(world={"*.extract": "run; write /rows 0; exit 0", "*.load": "run; wait 1; exit 3"})
    diff = pipeline.diff()
    assert diff["firstStep"]["inputs"] == [
        {"name": "parameter rows", "before": "10", "after": "0", "source": "extract"}
    ]
    assert outcomes(diff) == [("load", "Succeeded", "Failed"), ("publish", "Succeeded", None)]
    assert 'parameter rows: "10" → "0" (from extract)\n    outcome: Succeeded → Failed (exit code 3)' in pipeline.text()


def test_a_parameter_is_an_input_of_the_step_that_reads_it(pipeline):
    pipeline.run()
    pipeline.run(changed("value: eu}, {name: unread, value: x", "value: us}, {name: unread, value: y"))
    diff = pipeline.diff()
    assert [tuple(each.values()) for each in diff["parameters"]] == [("region", "eu", "us"), ("unread", "x", "y")]
    assert [(each["step"], each["inputs"][0]["name"]) for each in diff["steps"]] == [
        ("load", "workflow.parameters.region")
    ]
    assert diff["spec"] == []


def test_a_value_that_is_only_a_part_of_an_argument_is_followed_too(pipeline):
    spec = changed('value: "{{steps.extract', 'value: "--rows={{steps.extract')
    for rows in "10", "0":
        pipeline.run(spec, world={"*.extract": f"run; write /rows {rows}; exit 0"})
    assert [each["source"] for each in pipeline.diff()["firstStep"]["inputs"]] == ["extract"]


def test_a_spec_is_compared_by_names_and_a_script_by_lines(pipeline):
    pipeline.run()
    spec = changed("env: [", "env: [{name: NEW, value: n}, ", changed("\\nthree", "\\nfour"))
    pipeline.run(changed("  - [{name: publish", "  - [{name: check, template: work}]\n  - [{name: publish", spec))
    assert [each["path"] for each in pipeline.diff()["spec"]] == [
        "templates[main].steps[check]",
        "templates[extract].container.env[NEW]",
        "templates[load].script.source",
    ]
    assert "    templates[load].script.source:\n      - three\n      + four\n" in pipeline.text()
    assert outcomes(pipeline.diff())[-1] == ("check", None, "Succeeded")


def test_steps_in_another_order(pipeline):
    for order in ("ab", "ba"):
        pipeline.run({"templates": [{"name": "main", "steps": [[{"name": n, "template": "work"}] for n in order]}]})
    assert [(each["path"], each["after"]) for each in found(pipeline.diff()).pop("spec")] == [
        ("templates[main].steps (order)", [["b"], ["a"]])
    ]


def test_a_change_is_put_down_to_the_workflow_template_that_has_it(pipeline):
    written = {"workflowTemplateRef": {"name": "base"}}
    main = {"name": "main", "steps": [[{"name": "a", "templateRef": {"name": "lib", "template": "t"}}]]}
    for version in (1, 2):
        library = {"namespaced/lib": {"templates": [{"name": "t", "container": {"image": f"lib:{version}"}}]}}
        own = {"priority": version}
        pipeline.run(
            {"templates": [main], "parallelism": version, **own}, written=written | own, workflow_templates=library
        )
    diff = pipeline.diff()
    assert [(each["source"], each["path"]) for each in diff["spec"]] == [
        ("WorkflowTemplate base", "parallelism"),
        ("Workflow", "priority"),
        ("WorkflowTemplate lib", "templates[t].container.image"),
    ]
    assert [(each["before"]["name"], each["after"]["name"]) for each in diff["images"]] == [("lib:1", "lib:2")]


def test_config_map_values(pipeline):
    spec = changed("value: eu}", "valueFrom: {configMapKeyRef: {name: settings, key: region}}}")
    spec = changed("{name: A, value: a}", "{name: A, valueFrom: {configMapKeyRef: {name: env, key: a}}}", spec)
    for region in ("eu", "us"):
        pipeline.run(spec, {"ReadConfigMap settings": region})
    diff = pipeline.diff()
    assert diff["configMaps"] == [{"configMap": "settings", "key": "region", "before": "eu", "after": "us"}]
    assert (diff["parameters"], diff["firstStep"]["step"]) == ([], "load")
    assert "The log does not have the ConfigMaps that pods read themselves: env." in diff["notes"]


def test_a_tag_that_has_moved(pipeline):
    pipeline.run()
    pipeline.run(digest=f"sha256:{'a' * 64}")
    assert (pipeline.diff()["images"], "no image digests for ns/nightly-r1," in pipeline.text()) == ([], True)
    pipeline.run(digest=f"sha256:{'b' * 64}")
    assert "etl:1@sha256:aaaaaaaaaaaa → etl:1@sha256:bbbbbbbbbbbb, in extract and load\n" in pipeline.text()
    assert pipeline.diff()["firstStep"]["inputs"][0]["name"] == "image of main"


def loop(*items):
    task = {"name": "each", "template": "echo", "withItems": list(items)}
    task["arguments"] = {"parameters": [{"name": "text", "value": "{{item}}"}]}
    return {"templates": [{"name": "main", "dag": {"tasks": [task]}}]}


def test_items_are_matched_by_value_and_then_by_position(pipeline):
    pipeline.run(loop("a", "b"))
    pipeline.run(loop("new", "a", "b"))
    assert outcomes(pipeline.diff()) == [("each(0:new)", None, "Succeeded")]
    pipeline.run(loop("other", "a", "b"))
    assert [(each["before"], each["after"]) for each in pipeline.diff()["firstStep"]["inputs"]] == [("new", "other")]


def test_attempts_are_one_step_and_what_is_within_a_skipped_step_is_not_listed(pipeline):
    spec = """
    arguments: {parameters: [{name: go, value: "true"}]}
    templates:
    - name: main
      steps: [[{name: a, template: retried}, {name: b, template: inner, when: "{{workflow.parameters.go}}"}]]
    - {name: inner, steps: [[{name: x, template: work}]]}
    """
    pipeline.run(spec)
    pipeline.run(changed('"true"', '"false"', spec), {"*.a(0)": "run; exit 1"})
    assert outcomes(pipeline.diff()) == [("a", "Succeeded", "Succeeded"), ("b", "Succeeded", "Skipped")]
    assert "outcome: Succeeded → Succeeded (2 attempts)" in pipeline.text()
    assert "First step that ended otherwise:\n  b\n" in pipeline.text()


def test_what_got_slower_and_in_which_stage(pipeline):
    spec = {"templates": [{"name": "main", "dag": {"tasks": [{"name": n, "template": "work"} for n in "abc"]}}]}
    pipeline.run(spec, {"*": "run; wait 10; exit 0"})
    slow = {"*.a": "place; wait 40; run; wait 10; exit 0", "*.b": "run; wait 30; exit 0", "*": "run; wait 11; exit 0"}
    pipeline.run(spec, slow)
    assert pipeline.text().partition("Slower:\n")[2].splitlines()[:4] == [
        "  The whole run  10.0s → 50.0s  pulling +40.0s",
        "  a              10.0s → 50.0s  pulling +40.0s",
        "  b              10.0s → 30.0s  running +20.0s (not on the critical path)",
        "",
    ]
    assert pipeline.diff()["slower"][0]["stages"][0] == {"stage": "pulling", "beforeMs": 0, "afterMs": 40_000}


def test_a_run_that_was_stopped_or_is_unfinished(pipeline):
    pipeline.run()
    pipeline.run(world={"*.load": "run"})
    diff = pipeline.diff()
    assert (diff["steps"], diff["slower"][0]["step"], "has not finished" in diff["notes"][0]) == ([], "load", True)
    pipeline.run(world={"*.load": "run", "workflow": 'wait 2; edit shutdown "Stop"'})
    assert [(each["path"], each["after"]) for each in pipeline.diff()["spec"]] == [("shutdown", "Stop")]


def test_after_a_manual_retry_each_step_counts_as_it_last_ran(pipeline):
    pipeline.run()
    stored(pipeline.log, retried(pipeline.play(world={"*.load": "exit 1"}), {}, wiped=lambda node: node.failed).log)
    diff = pipeline.diff()
    assert (found(diff), "was retried" in diff["notes"][0]) == ({}, True)


@pytest.mark.parametrize("flags", [([], []), (["--redact"], ["--redact"]), ([], ["--redact"])])
def test_two_exports_in_one_file(pipeline, tmp_path, flags):
    pipeline.run(digest="sha256:aa")
    pipeline.run(world={"*.load": "run; wait 9; exit 3"}, digest="sha256:aa")
    both = tmp_path / "both.jsonl"
    both.write_text("".join(invoke(pipeline.log, "export", f"nightly-r{n}", *flags[n - 1]).stdout for n in (1, 2)))
    diff = answer(both, "diff", "nightly-r2")
    assert (list(found(diff)), outcomes(diff)) == (["steps", "slower"], outcomes(pipeline.diff()))
    assert any("redacted" in note for note in diff["notes"]) == any(flags)


async def test_runs_that_argo_ran(tmp_path):
    def run(name, outcome, code):
        text = json.dumps(argo.sample(outcome)).replace('"w', f'"{name}').replace(f'"{name}hen', '"when')
        workflow = json.loads(text.replace(f'"{name}ithItems', '"withItems'))
        workflow["metadata"] |= {"uid": f"uid-{name}", "generateName": "job-"}
        workflow["spec"]["arguments"]["parameters"][0]["value"] = code
        return workflow

    async with argo.recorder(log := tmp_path / "log.db") as watcher:
        await watcher.sees(run("good", "retried", "0"), run("bad", "failed", "3"))
    diff = answer(log, "diff", "bad", "good")
    assert diff["parameters"] == [{"name": "code", "before": "0", "after": "3"}]
    assert outcomes(diff) == [
        ("b", "Succeeded", "Failed"),
        ("c", "Succeeded", "Omitted"),
        ("b.onExit", "Succeeded", None),
    ]
    assert diff["firstStep"]["inputs"][0]["name"] == "workflow.parameters.code"


@pytest.mark.parametrize("spec", [None, "text", {"templates": 3, "arguments": {"parameters": [1, {"value": []}]}}])
def test_an_invalid_spec_can_be_compared(pipeline, spec):
    pipeline.run()
    workflow = replace(admitted(SPEC, "invalid"), spec=spec, errors=("it is wrong",))
    stored(pipeline.log, play(workflow, {}).log)
    assert outcomes(pipeline.diff("invalid", "nightly-r1")) == [("", "Succeeded", None)]
    assert "templates" in pipeline.text("nightly-r1", "invalid")


def test_users_text_stays_text(pipeline):
    hostile = "\x1b[2J\x9b\u202e"
    pipeline.run(loop("a"))
    spec = loop(hostile) | yaml.safe_load("arguments: {parameters: [{name: p}]}")
    spec["arguments"]["parameters"][0]["value"] = f"{hostile}\nsecond"
    pipeline.run(spec, {"*": f"run; wait 9; exit 1 {hostile}"})
    text = pipeline.text()
    assert (r"\x1b[2J\x9b\u202e" in text, text.replace("\n", "").isprintable()) == (True, True)


def test_it_starts_without_the_engine():
    script = "import sys, tiphys.controller.cli.commands.many_runs.diff; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "tiphys.controller.audit.diff.compare" in loaded
    assert not {"tiphys.controller.engine.decide", "celpy", "yaml", "rich"}.intersection(loaded)
