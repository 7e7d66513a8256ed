import pytest

from tests.lint.specs import echoing, steps, summary, workflow
from tiphys.controller.lint.check import check_document, check_workflow
from tiphys.controller.model.events.values import Settings


@pytest.mark.parametrize(
    ("main", "found"),
    [
        (steps("template: lef"), "unknown-template@template"),
        (steps("template: ''"), "missing-field@template"),
        (steps("template: needy"), "missing-input@template"),
        (steps("template: 'x-{{item}}', withItems: [a]"), ""),
        (steps("inline: {container: {}}"), "missing-field@image"),
        (steps("inline: {suspend: {}, inputs: {parameters: [{name: a}]}}"), "missing-input@0"),
        (steps("template: leaf, inline: {suspend: {}}"), "?no-effect@template"),
        ("steps: [[{name: a, template: leaf}], [{name: a, template: leaf}]]", "duplicate-name@name"),
        ("steps: [[{name: a_b, template: leaf}]]", "invalid-name@name"),
        ("steps: [[{name: 'a-{{workflow.name}}', template: leaf}]]", "?tag-in-step-name@name"),
        (steps("arguments: {parameters: [{name: word}]}"), "missing-field@0"),
        (steps("arguments: {parameters: [{name: word, valueFrom: {path: a}}]}"), "misplaced-field@valueFrom"),
        (steps("arguments: {parameters: [{name: word, value: c, enum: [a, b]}]}"), "not-in-enum@value"),
        (steps("withItems: [1], withParam: '[1]'"), "conflicting-fields@0"),
        (steps("withParam: 'a, b'"), "invalid-value@withParam"),
        (steps("withSequence: {count: 1, end: 1}"), "conflicting-fields@withSequence"),
        (steps("withSequence: {start: x}"), "missing-field@withSequence invalid-value@start"),
        (steps("onExit: gone"), "unknown-template@onExit"),
        (steps("hooks: {running: {template: leaf}}"), "missing-field@expression"),
        (steps("hooks: {exit: {template: needy}}"), "missing-input@template"),
    ],
)
def test_steps_with_their_arguments_loops_and_hooks(main, found):
    assert summary(main) == found


@pytest.mark.parametrize(
    ("spec", "found"),
    [
        ("entrypoint: ''", "missing-field@entrypoint"),
        ("entrypoint: mian", "unknown-template@entrypoint"),
        ("arguments: {parameters: [{name: a}]}", "missing-argument@0"),
        ("arguments: {parameters: [{name: a, value: '{{=not an expression'}]}", ""),
        ("onExit: needy", "missing-input@onExit"),
        ("{onExit: needy, arguments: {parameters: [{name: must, value: 1}]}}", ""),
        ("hooks: {a: {template: leaf, expression: workflow.status == Failed}}", "unknown-variable@expression"),
    ],
)
def test_the_entrypoint_arguments_and_hooks_of_the_workflow(spec, found):
    assert summary(spec=spec) == found


def test_a_workflow_template_needs_neither_entrypoint_nor_arguments():
    workflow_template = workflow(
        echoing("{{workflow.parameters.theirs}}"), "{entrypoint: '', arguments: {parameters: [{name: a}]}}"
    )
    assert check_document(workflow_template, "WorkflowTemplate", Settings()) == []


def test_a_reference_needs_a_name_and_nothing_else():
    def fields(reference):
        return [each.field for each in check_workflow({"spec": {"workflowTemplateRef": reference}}, Settings())]

    assert (fields({"name": "t"}), fields({"clusterScope": True})) == ([], ["spec.workflowTemplateRef.name"])
