"""References from one document to another."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.lint.specs import LEAF, NEEDY, passing, plain, steps, workflow
from tiphys.controller.cli.main import main
from tiphys.controller.lint.analysis.template_refs import WorkflowTemplateName, reached_from
from tiphys.controller.lint.check import check_workflow
from tiphys.controller.model.events.values import Settings

LIB, FAR = WorkflowTemplateName("WorkflowTemplate", "lib"), WorkflowTemplateName("ClusterWorkflowTemplate", "far")
WORKFLOW_TEMPLATE = plain("""
    templates:
    - {name: relay, steps: [[{name: a, templateRef: {name: far, template: leaf, clusterScope: true}, onExit: plain}]]}
    - {name: plain, container: {image: a}}
    - {name: loop, steps: [[{name: a, templateRef: {name: lib, template: loop}}]]}
    - {name: nosy, container: {image: "{{workflow.parameters.image}}"}}
    - {name: bare, container: {}}
    - {name: publisher, container: {image: a}, outputs: {parameters: [{name: a, value: b, globalName: news}]}}
    - {name: plugged, plugin: {a: {}}}
    - {name: misspelt, contaner: {}}
""")
WORKFLOW_TEMPLATE["templates"] += [LEAF, NEEDY]
SHARED = {LIB: WORKFLOW_TEMPLATE, FAR: {"templates": [LEAF, NEEDY]}}


def calling(template, name="lib"):
    return f"templateRef: {{name: '{name}', template: '{template}'}}"


def said(*parts):
    return " | ".join(f"{each.rule}: {each.message}" for each in check_workflow(workflow(*parts), Settings(), SHARED))


def reached(main):
    found = reached_from(workflow(main)["spec"], SHARED)
    return {name.name: [template["name"] for template in spec["templates"]] for name, spec in found.items()}


@pytest.mark.parametrize(
    ("main", "spec"),
    [
        (steps(calling("relay"), calling("loop")), ""),
        (steps(calling("leaf"), passing("{{steps.a.outputs.parameters.out}}")), ""),
        (steps(calling("publisher"), passing("{{workflow.outputs.parameters.news}}")), ""),
        (steps(calling("any", "{{workflow.name}}"), passing("{{steps.a.outputs.parameters.any}}")), ""),
        (steps(calling("nosy")), "arguments: {parameters: [{name: image, value: a}]}"),
        (steps(calling("bare")), "templateDefaults: {container: {image: a}}"),
    ],
)
def test_what_is_not_called_does_not_matter(main, spec):
    assert said(main, spec) == ""


@pytest.mark.parametrize(
    ("main", "finding"),
    [
        (steps(calling("leaf", "far")), 'undefined-template: WorkflowTemplate "far" not found'),
        (steps(calling("absent")), "unknown-template: template reference lib.absent not found"),
        (steps(calling("needy")), "missing-input: inputs.parameters.must"),
        (steps(f"hooks: {{exit: {{{calling('needy')}}}}}"), "missing-input: inputs.parameters.must"),
        (steps(calling("leaf"), passing("{{steps.a.outputs.parameters.other}}")), "unknown-variable: failed"),
        (steps(calling("leaf"), passing("{{workflow.outputs.parameters.news}}")), "unknown-variable: failed"),
        (steps(calling("nosy")), 'unknown-variable: in WorkflowTemplate "lib", templates.nosy.container.image: failed'),
        (steps(calling("misspelt")), 'unknown-field: in WorkflowTemplate "lib", templates.misspelt.contaner'),
        (steps(f"inline: {{{steps(calling('plugged'))}}}"), "unsupported: in WorkflowTemplate"),
    ],
)
def test_a_call_is_checked_against_its_template(main, finding):
    assert said(main).startswith(finding) and " | " not in said(main)


def test_a_tag_reaches_all_that_it_could_name():
    everything = [template["name"] for template in WORKFLOW_TEMPLATE["templates"]]
    assert reached(steps(calling("relay"))) == {"lib": ["relay", "plain"], "far": ["leaf"]}
    assert reached(steps(calling("{{item}}"))) == {"lib": everything, "far": ["leaf"]}
    for order in (1, -1):
        calls = [calling("leaf"), calling("leaf", "{{item}}")][::order]
        assert reached(steps(*calls)) == {"lib": everything, "far": ["leaf", "needy"]}


@pytest.fixture
def lint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(files):
        for name, document in files.items():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text(json.dumps(document))
        result = CliRunner().invoke(main, ["lint", "--strict", "-o", "json", *files])
        return result.exit_code, [
            f"{f['severity']} {f['rule']} {f['field']}" for f in json.loads(result.output)["findings"]
        ]

    return run


def workflow_template(*templates, **metadata):
    return {"kind": "WorkflowTemplate", "metadata": {"name": "lib", **metadata}, "spec": {"templates": templates}}


CALLER = {"kind": "Workflow", **workflow(steps(calling("needy"), calling("needy")))}
CALLS = [f"spec.templates[0].steps[{group}][0].templateRef" for group in (0, 1)]


def test_a_template_that_is_not_given_is_only_noted(lint):
    assert lint({"w.json": CALLER}) == (0, [f"note undefined-template {CALLS[0]}"])


def test_a_later_file_is_found(lint):
    assert lint({"w.json": CALLER, "z.json": workflow_template(NEEDY)}) == (
        1,
        [f"error missing-input {at}" for at in CALLS],
    )


def test_of_namesakes_the_nearest_is_meant(lint):
    easy = workflow_template(LEAF | {"name": "needy"})
    assert lint({"a/t.json": workflow_template(NEEDY), "b/t.json": easy, "b/w.json": CALLER}) == (0, [])
    assert lint({"a/t.json": workflow_template(NEEDY), "b/t.json": easy, "w.json": CALLER})[1][0].startswith("note")
    elsewhere = {"t.json": workflow_template(NEEDY, namespace="b"), "w.json": CALLER | {"metadata": {"namespace": "a"}}}
    assert lint(elsewhere)[1][0].startswith("note")


def test_a_workflow_is_checked_once_joined_with_its_template(lint):
    def starting(entrypoint):
        spec = {"workflowTemplateRef": {"name": "lib"}, "entrypoint": entrypoint}
        return {"t.json": workflow_template(LEAF, NEEDY), "w.json": {"kind": "Workflow", "spec": spec}}

    assert lint(starting("leaf")) == (0, [])
    assert lint(starting("needy")) == (1, ["error missing-input spec.workflowTemplateRef"])
