"""Both commands, with what is read as a workflow runs: templates, ConfigMaps and caches."""

import json

import yaml

from tests.audit.whatif.conftest import nodes

FROM_A_CONFIG_MAP = """
    arguments: {parameters: [{name: mode, valueFrom: {configMapKeyRef: {name: site, key: mode}}}]}
    templates: [{name: main, steps: [[{name: a, template: work, when: "{{workflow.parameters.mode}} == fast"}]]}]
"""
REFERRING = "templates: [{name: main, steps: [[{name: a, templateRef: {name: lib, template: t}}]]}]"
LATE = "templates: [{name: main, steps: [[{name: a, templateRef: {name: '{{item}}', template: t}, withItems: [lib]}]]}]"
WORKFLOW_TEMPLATE = {"templates": [{"name": "t", "container": {"image": "i"}}]}
RETRYING = {"templates": [WORKFLOW_TEMPLATE["templates"][0] | {"retryStrategy": {"limit": 1}}]}
CACHED = """
    templates:
    - name: main
      steps: [[{name: a, template: build}], [{name: b, template: build}]]
    - name: build
      memoize: {key: one, cache: {configMap: {name: c}}}
      container: {image: i}
      outputs: {parameters: [{name: out, valueFrom: {path: /out}}]}
"""
VOLUME = "{entrypoint: work, volumeClaimTemplates: [{metadata: {name: v}}], templates: []}"


def config_map(bench, data, labelled=True):
    labels = {"workflows.argoproj.io/configmap-type": "Parameter"} if labelled else {}
    path = bench.folder / "site.yaml"
    body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "site", "labels": labels}, "data": data}
    path.write_text(json.dumps(body))
    return str(path)


def workflow_template(bench, spec, name="lib"):
    return bench.file(spec, "WorkflowTemplate", stock=False, name=name)


def answer(bench, *arguments):
    result = bench(*arguments, "-o", "json")
    assert result.stdout, result.stderr
    found = json.loads(result.stdout)
    return found[0] if isinstance(found, list) else found


def test_a_config_map_is_unknown_until_a_file_gives_it_with_its_label(bench):
    workflow = bench.file(FROM_A_CONFIG_MAP)
    unknown = bench("simulate", workflow)
    assert (unknown.exit_code, "key mode of the ConfigMap site" in unknown.stdout) == (3, True)
    assert nodes(answer(bench, "simulate", workflow, config_map(bench, {"mode": "fast"})))["w[0].a"]["type"] == "Pod"
    assert "no key 'mode'" in answer(bench, "simulate", workflow, config_map(bench, {"mode": "fast"}, False))["message"]
    assert "invalid ConfigMap" in bench("simulate", workflow, config_map(bench, {"mode": []})).stderr


def test_a_recorded_value_stands_until_a_file_overrules_it(bench):
    bench.record(FROM_A_CONFIG_MAP, {"ReadConfigMap site": "fast"})
    assert bench.what_if(FROM_A_CONFIG_MAP)["divergence"] is None
    changed = answer(bench, "what-if", "w", "--spec", config_map(bench, {"mode": "slow"}))
    assert changed["changes"] == [{"node": "w[0].a", "recorded": "Succeeded", "supposed": "Skipped"}]


def test_a_recorded_value_stands_for_a_step_that_now_reads_it_again(bench):
    spec = """
        templates:
        - {name: main, steps: [[{name: a, template: reads, withItems: [1, 2]}]]}
        - name: reads
          inputs: {parameters: [{name: mode, valueFrom: {configMapKeyRef: {name: site, key: mode}}}]}
          container: {image: i, args: ["{{inputs.parameters.mode}}"]}
    """
    bench.record(spec, {"ReadConfigMap site": "fast"})
    locked = bench.what_if(spec.rstrip() + "\n          synchronization: {mutexes: [{name: m}]}")
    assert (locked["phase"], locked["unknowns"]) == ("Succeeded", [])


def test_a_referenced_template_comes_from_the_files(bench):
    for spec in (REFERRING, LATE):
        assert (
            answer(bench, "simulate", bench.file(spec), workflow_template(bench, WORKFLOW_TEMPLATE))["phase"]
            == "Succeeded"
        )
    assert "not found" in bench("simulate", bench.file(REFERRING)).stderr
    assert "the WorkflowTemplate lib" in bench.simulate(LATE)["unknowns"][0]["reason"]
    invalid = workflow_template(
        bench, {"templates": [{"name": "t", "steps": [[{"name": "s", "template": "nowhere"}]]}]}
    )
    assert "nowhere" in answer(bench, "simulate", bench.file(LATE), invalid)["message"]


def test_the_recorded_workflow_template_stands_until_a_file_overrules_it(bench):
    bench.record(REFERRING, {"*": "run; exit 1"}, workflow_templates={"namespaced/lib": WORKFLOW_TEMPLATE})
    assert bench.what_if(REFERRING)["divergence"] is None
    fixed = answer(bench, "what-if", "w", "--spec", workflow_template(bench, RETRYING), "--assume", "a=0")
    assert (fixed["phase"], list(fixed["assumed"])) == ("Succeeded", ["w[0].a(1)"])
    assert (
        "to the WorkflowTemplate other"
        in bench("what-if", "w", "--spec", workflow_template(bench, RETRYING, "other")).stderr
    )


def test_a_template_that_was_missing_can_be_given(bench):
    bench.record(LATE, {"ReadTemplate namespaced/lib": "!not found"})
    assert bench.what_if(LATE)["phase"] == "Failed"
    assert (
        answer(bench, "what-if", "w", "--spec", workflow_template(bench, WORKFLOW_TEMPLATE), "--assume", "a=0")["phase"]
        == "Succeeded"
    )


def hits(found):
    return [node["memoizationStatus"].get("hit", False) for node in nodes(found).values() if node["type"] == "Pod"]


def test_a_simulated_cache_starts_empty_and_holds_what_the_run_wrote(bench):
    found = bench.simulate(CACHED, "a={outputs: {out: made}}")
    assert (hits(found), nodes(found)["w[1].b"]["outputs"]["parameters"][0]["value"]) == ([False, True], "made")
    assert "The cache c is taken to lack a key" in found["notes"][0]


def test_a_hit_can_be_assumed_but_its_outputs_are_not_invented(bench):
    assert (
        bench.simulate(CACHED, "build=cached")["unknowns"][0]["assume"]
        == "w[0].a={phase: cached, outputs: {out: VALUE}}"
    )
    assert hits(bench.simulate(CACHED, "build={phase: cached, outputs: {out: old}}")) == [True, True]
    assert "no step with memoize" in bench("simulate", bench.file(VOLUME), "--assume", "w=cached").stderr


def test_a_recorded_hit_is_no_answer_for_another_key(bench):
    bench.record(CACHED, {"ReadCache c": {"created": 0, "outputs": {"parameters": [{"name": "out", "value": "old"}]}}})
    assert hits(bench.what_if(CACHED)) == [True, True]
    assert [each["node"] for each in bench.what_if(CACHED.replace("one", "two"))["unknowns"]] == ["w[0].a"]


def test_a_pvc_is_refused_as_it_was_until_it_is_changed(bench):
    assert bench.simulate(VOLUME)["phase"] == "Succeeded"
    bench.record(VOLUME, {"CreateClaim w-v": "!exceeded quota"})
    assert bench.what_if(VOLUME)["message"] == "exceeded quota"
    smaller = yaml.safe_load(VOLUME) | {
        "volumeClaimTemplates": [{"metadata": {"name": "v"}, "spec": {"storageClassName": "s"}}]
    }
    found = bench.what_if(smaller, "w=0")
    assert (found["phase"], found["notes"]) == (
        "Succeeded",
        ["The workflow is taken to be able to create the PersistentVolumeClaim w-v."],
    )
