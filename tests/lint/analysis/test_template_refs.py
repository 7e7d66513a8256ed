"""Following `templateRef` from a workflow to WorkflowTemplates."""

import pytest

from tests.lint.specs import LEAF, NEEDY, calling, passing, plain, steps, workflow
from tiphys.controller.lint.analysis.template_refs import WorkflowTemplateName, reachable_templates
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
WORKFLOW_TEMPLATES = {LIB: WORKFLOW_TEMPLATE, FAR: {"templates": [LEAF, NEEDY]}}


def messages(*parts):
    return " | ".join(
        f"{each.rule}: {each.message}" for each in check_workflow(workflow(*parts), Settings(), WORKFLOW_TEMPLATES)
    )


def reached(main):
    found = reachable_templates(workflow(main)["spec"], WORKFLOW_TEMPLATES)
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
    assert messages(main, spec) == ""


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
    assert messages(main).startswith(finding) and " | " not in messages(main)


def test_a_variable_reaches_all_that_it_could_name():
    everything = [template["name"] for template in WORKFLOW_TEMPLATE["templates"]]
    assert reached(steps(calling("relay"))) == {"lib": ["relay", "plain"], "far": ["leaf"]}
    assert reached(steps(calling("{{item}}"))) == {"lib": everything, "far": ["leaf"]}
    for order in (1, -1):
        calls = [calling("leaf"), calling("leaf", "{{item}}")][::order]
        assert reached(steps(*calls)) == {"lib": everything, "far": ["leaf", "needy"]}
