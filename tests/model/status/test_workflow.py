"""The fields that Argo's clients read. What is expected here is what Argo v4.1.2 wrote for such workflows."""

import msgspec
import pytest
import yaml
from msgspec.structs import replace

from tests.audit.logs import append
from tests.cli.commands.test_export import export_of
from tests.cli.invoking import answer, invoke
from tests.engine.simulator import play
from tiphys.controller.kube.status.parse import parse_node_status, parse_status
from tiphys.controller.model.events.codec import to_json, to_plain
from tiphys.controller.model.events.values import Baseline, Settings
from tiphys.controller.model.events.workflow import PodRequested
from tiphys.controller.model.status.estimates import baseline_key
from tiphys.controller.model.status.workflow import status_of
from tiphys.controller.service.admission import WorkflowTemplateName, admission

METADATA = {"name": "w", "namespace": "ns", "uid": "u", "creationTimestamp": "2023-01-01T00:00:00Z"}
LIBRARY = """
entrypoint: outer
podMetadata: {labels: {team: library, tier: library}}
templates:
  - name: outer
    steps:
      - - {name: plain, template: leaf}
        - name: own
          templateRef: {name: lib, template: leaf}
          hooks: {exit: {templateRef: {name: lib, template: leaf}}}
        - name: inline
          inline: {container: {image: i}, outputs: {parameters: [{name: out, valueFrom: {path: /inline}}]}}
  - name: leaf
    metadata: {labels: {tier: leaf}}
    container: {image: i}
    outputs: {parameters: [{name: out, valueFrom: {path: /out}}]}
  - {name: set, retryStrategy: {limit: 1}, containerSet: {containers: [{name: main, image: i}]}}
  - {name: unused, container: {image: i}}
"""
CALLER = """
entrypoint: main
templates:
  - name: main
    dag:
      tasks:
        - {name: a, templateRef: {name: lib, template: outer}}
        - {name: b, templateRef: {name: lib, template: set}, withItems: [1], depends: a}
"""
OF_TEMPLATE = "workflowTemplateRef: {name: lib}"


def run_of(spec, **changes):
    templates = {WorkflowTemplateName.of("lib", False): yaml.safe_load(LIBRARY)}
    workflow = admission({"metadata": METADATA, "spec": yaml.safe_load(spec)}, Settings(), templates)
    run = play(replace(workflow, **changes), {})
    assert run.state.phase == "Succeeded", run.state.message
    return run


def shown(spec, **changes):
    status = to_plain(status_of(run_of(spec, **changes).state))
    return status, {node["name"]: node for node in status["nodes"].values()}


def test_a_run_of_a_template_stores_all_its_templates_and_has_a_nameless_scope():
    status, nodes = shown(OF_TEMPLATE)
    stored = {key.removeprefix("namespaced/lib/") for key in status["storedTemplates"]}
    assert stored == {"outer", "leaf", "set", "unused", "inline/inline"}
    assert {node["templateScope"] for node in nodes.values()} == {"local/"}


def test_an_inline_template_is_not_read_back_as_a_template_of_its_own():
    status, _ = shown(OF_TEMPLATE)
    assert all("name" in each for each in parse_status(msgspec.Raw(to_json(status))).stored_templates.values())


def test_a_node_s_template_is_read_back_from_the_status():
    _, nodes = shown(CALLER)
    priors = [parse_node_status(to_json(nodes[name])).prior_node(0) for name in ("w.b", "w.a[0].plain")]
    assert [(each.workflow_template, each.template) for each in priors] == [("namespaced/lib", "set"), ("", "leaf")]


def test_a_node_refers_to_its_template_as_its_step_does():
    status, nodes = shown(CALLER)
    for name, template in {"w.a[0].own": "leaf", "w.a[0].own.onExit": "leaf", "w.b": "set"}.items():
        assert (nodes[name]["templateRef"], nodes[name].get("templateName")) == (
            {"name": "lib", "template": template},
            None,
        )
    assert (nodes["w.a[0].plain"]["templateName"], nodes["w.a[0].plain"].get("templateRef")) == ("leaf", None)
    assert "namespaced/lib/unused" not in status["storedTemplates"]


def test_nodes_show_their_flags_and_where_their_outputs_came_from():
    status, nodes = shown(CALLER)
    assert nodes["w.b(0:1)(0).main"]["nodeFlag"] == {"retried": True}
    assert {node["type"] for node in nodes.values() if node.get("taskResultSynced")} == {"Pod"}
    sources = [nodes[f"w.a[0].{step}"]["outputs"]["parameters"][0]["valueFrom"] for step in ("plain", "inline")]
    assert sources == [{"path": "/out"}, {"path": "/inline"}]
    assert status["artifactGCStatus"] == {"notSpecified": True}


def test_a_global_artifact_shows_where_it_is_and_nothing_of_its_step():
    outputs = {"artifacts": [{"name": "out", "path": "/out", "globalName": "all", "s3": {"key": "k"}}]}
    spec = {"entrypoint": "main", "templates": [{"name": "main", "container": {"image": "i"}, "outputs": outputs}]}
    status, _ = shown(yaml.safe_dump(spec), repository={"s3": {"endpoint": "e", "bucket": "b"}})
    assert status["outputs"]["artifacts"] == [{"name": "all", "s3": {"key": "k"}}]


def test_a_referenced_template_brings_the_pod_metadata_of_its_workflow_template():
    requested = next(each for each in run_of(CALLER).events(PodRequested) if each.node == "w.a[0].plain")
    assert '"team":"library"' in (text := to_json(requested).decode()) and '"tier":"leaf"' in text


@pytest.mark.parametrize("spec", [CALLER, OF_TEMPLATE])
def test_a_run_from_an_earlier_log_replays_as_it_was_published(spec):
    status, nodes = shown(spec, status_version=1)
    assert nodes["w"]["templateScope"] == "local/w"
    assert not any(word in repr(status["nodes"]) for word in ("taskResultSynced", "valueFrom"))
    assert "artifactGCStatus" not in status and "inline/" not in repr(status.get("storedTemplates"))


async def test_replay_shows_the_estimates_and_redaction_keeps_only_the_workflows(tmp_path):
    key = baseline_key("SECRET-run", "SECRET-run.b(0:1)")
    run = run_of(CALLER, baseline=Baseline("SECRET-run", 90, {key: 40}), given_labels={"team": "SECRET"})
    await append(log := tmp_path / "log.db", run.log)
    status = answer(log, "replay", "w")
    estimates = {
        node["name"]: seconds for node in status["nodes"].values() if (seconds := node.get("estimatedDuration"))
    }
    assert (status["estimatedDuration"], estimates) == (90, {"w.b(0:1)": 40})
    assert "estimated at 90 s from SECRET-run" in invoke(log, "events", "w").stdout
    assert answer(log, "verify", "w", "--redecide")["ok"]
    text = (export := export_of(log, "w", "--redact")).read_text()
    assert ("SECRET" in text, key in text, answer(export, "replay", "w")["estimatedDuration"]) == (False, False, 90)
