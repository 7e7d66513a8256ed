"""Each case is an entry template, and what is found in it: see `specs.summary`."""

import pytest

from tests.lint.specs import dag, findings, passing, pod, steps, summary, workflow
from tiphys.controller.lint.check import check_document, check_workflow
from tiphys.controller.model.events.values import Settings


def echoing(text, more=""):
    return f'{{container: {{image: a, args: ["{text}"]}}, {more}}}'


def output(fields):
    return f"outputs: {{parameters: [{{name: o, {fields}}}]}}"


TEMPLATES = [
    ("inputs: {}", "template-body@0"),
    (pod("suspend: {}"), "template-body@0"),
    ("script: {source: ls}", "missing-field@image"),
    (pod("inputs: {parameters: [{name: a, value: 1}, {name: a, value: 2}]}"), "duplicate-name@name"),
    (pod("inputs: {parameters: [{name: a.b, value: 1}]}"), "invalid-name@name"),
    (pod("inputs: {parameters: [{name: a}]}"), "missing-input@entrypoint"),
    (pod("parallelism: 0"), "misplaced-field@parallelism"),
    ("{steps: [], timeout: 1m}", "misplaced-field@timeout"),
    ("{steps: [], activeDeadlineSeconds: 1}", "misplaced-field@activeDeadlineSeconds"),
    (pod("timeout: '30'"), "invalid-value@timeout"),
    (pod("timeout: 1d"), "invalid-value@timeout"),
    (pod("activeDeadlineSeconds: -1"), "invalid-value@activeDeadlineSeconds"),
    (pod("timeout: '{{workflow.name}}', activeDeadlineSeconds: '{{workflow.name}}'"), ""),
    ("suspend: {duration: soon}", "invalid-value@duration"),
    (pod("podResources: {limits: {cpu: 1, gpu: 1}}"), "invalid-value@gpu"),
    (pod("retryStrategy: {retryPolicy: always}"), "invalid-value@retryPolicy"),
    (pod("retryStrategy: {limit: many}"), "invalid-value@limit"),
    (pod("retryStrategy: {limit: 1, backoff: {cap: x}}"), "missing-field@duration invalid-value@cap"),
    (pod(output("")), "output-source@0"),
    (pod(output("valueFrom: {parameter: a}")), "output-source@valueFrom"),
    (pod(output("valueFrom: {path: a}, globalName: a.b")), "invalid-name@globalName"),
    (f"{{steps: [], {output('valueFrom: {path: a}')}}}", "output-source@valueFrom"),
    (f"{{suspend: {{}}, {output('valueFrom: {supplied: {}}')}}}", ""),
    (
        "{container: {image: a, volumeMounts: [{name: v, mountPath: /a}, {name: w, mountPath: /a}]}, "
        "volumes: [{name: v}]}",
        "duplicate-mount@mountPath ?unknown-volume@name",
    ),
]
CALLS = [
    (steps("template: lef"), "unknown-template@template"),
    (steps("template: ''"), "missing-field@template"),
    (steps("template: needy"), "missing-input@template"),
    (steps("template: 'x-{{item}}', withItems: [a]"), ""),
    (steps("inline: {container: {}}"), "missing-field@image"),
    (steps("inline: {suspend: {}, inputs: {parameters: [{name: a}]}}"), "missing-input@0"),
    (steps("template: leaf, inline: {suspend: {}}"), "unsupported@template"),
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
]
DAGS = [
    ("dag: {}", "missing-field@tasks"),
    (dag("", "depends: a.Failed || a", "depends: '!(a && b.Errored)'", more="target: b c"), ""),
    (dag("", more="target: z"), "unknown-task@target"),
    (dag("dependencies: [z]"), "unknown-task@dependencies"),
    (dag("depends: b", "depends: a"), "cycle@0"),
    (dag("", "depends: a &&"), "invalid-condition@depends"),
    (dag("", "depends: a.Passed"), "invalid-condition@depends"),
    (dag("", "depends: a.AnySucceeded"), "invalid-condition@depends"),
    (dag("", "depends: a", "dependencies: [a]"), "conflicting-fields@dependencies"),
    (dag("continueOn: {failed: true}", "depends: a"), "conflicting-fields@continueOn"),
    (dag("", "depends: '{{workflow.name}}'"), "unsupported@depends"),
    ("dag: {tasks: [{name: a, template: leaf}, {name: 1b, template: leaf, depends: a}]}", "invalid-name@name"),
]
VARIABLES = [
    (echoing("{{pod.name}} {{workflow.creationTimestamp.Y}} {{.Values.x}} {{ item }} {{custom.thing}}"), ""),
    (echoing("{{inputs.parameters.x}}"), "unknown-variable@0"),
    (echoing("{{workflow.parameters.x}}"), "unknown-variable@0"),
    (pod("inputs: {parameters: [{name: a, default: '{{workflow.parameters.x}}'}]}"), "unknown-variable@default"),
    (pod("inputs: {parameters: [{name: a, value: '{{workflow.parameters.x}}'}]}"), "?unknown-variable@value"),
    (echoing("{{workflow.failures}}"), "unknown-variable@0"),
    (echoing("{{workflow.outputs.parameters.g}}", output("valueFrom: {path: a}, globalName: g")), ""),
    (echoing("{{steps.a.id}}"), "unknown-variable@0"),
    (echoing("{{=1 +}}"), "invalid-condition@0"),
    (echoing("{{=inputs.parameters.x ?? toJson(inputs.parameters)}}"), ""),
    (echoing("{{=inputs.parameters.x == nil}}"), "?unknown-variable@0"),
    (steps("", passing("{{steps.a.outputs.parameters.out}} {{steps.a.outputs.result}} {{steps.name}}")), ""),
    (steps("", passing("{{steps.a.outputs.parameters.put}}")), "unknown-variable@value"),
    (steps("", passing("{{tasks.a.id}}")), "unknown-variable@value"),
    (steps("withItems: [1]", passing("{{steps.a.outputs.parameters}}")), ""),
    (steps(passing("{{steps.b.id}}"), ""), "early-reference@value"),
    (steps(f"hooks: {{exit: {{template: leaf, {passing('{{steps.a.outputs.result}}')}}}}}"), ""),
    (steps("withItems: [{k: 1}], " + passing("{{item.k}} {{item.j}}")), "unknown-variable@value"),
    (steps("withParam: '[]', " + passing("{{item.any}}")), ""),
    (steps(passing("{{item}}")), "?unknown-variable@value"),
    (steps("", f"inline: {echoing('{{steps.a.id}} {{item.k}} {{pod.name}}')}, withItems: [{{k: 1}}]"), ""),
    (steps(f"inline: {echoing('{{inputs.parameters.x}}')}"), "unknown-variable@0"),
    (dag("", "depends: a", "depends: b, " + passing("{{tasks.a.status}}")), ""),
    (dag("", "", "depends: b, " + passing("{{tasks.a.status}}")), "early-reference@value"),
]
WHENS = [
    *((steps(f'when: "{text}"'), "") for text in ("true", "1 < 2", "{{=1 < 2}}", "1 {{op}} 2", "a == a {{more}}")),
    *(
        (steps(f'when: "{text}"'), "invalid-condition@when")
        for text in ("yes", "'{{x}}' = a", "{{x}} == a and {{y}} == b", "{{x}} == a-b.c", "('{{x}}' == a", "{{x}} ==")
    ),
]


@pytest.mark.parametrize(("main", "found"), [*TEMPLATES, *CALLS, *DAGS, *VARIABLES, *WHENS])
def test_template(main, found):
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
def test_spec(spec, found):
    assert summary(spec=spec) == found


def test_defaults_supply_an_image_and_may_hold_what_suits_only_some_templates():
    defaults = "templateDefaults: {container: {image: a}, timeout: 1m}"
    assert summary(steps("inline: {container: {command: [ls]}}"), defaults) == ""


def test_an_uncalled_template_is_held_only_to_what_argo_validates():
    assert summary(others=["{name: unused, container: {}}"]) == "missing-field@image"
    assert summary(others=["{name: unused, suspend: {duration: soon}}"]) == "?invalid-value@duration"


@pytest.mark.parametrize(
    ("main", "fix"),
    [
        (steps("template: lef"), "did you mean 'leaf'?"),
        (steps("", passing("{{steps.a.outputs.parameters.ouy}}")), "declare it in that template's outputs"),
        (steps("", passing("{{steps.a.output.result}}")), "did you mean 'outputs.result'?"),
        (steps(passing("{{workflow.nmae}}")), "did you mean 'name'?"),
        (steps(passing("{{=steps.flip-coin.status}}")), "a name with a hyphen needs brackets"),
    ],
)
def test_suggestions(main, fix):
    (finding,) = findings(main)
    assert finding.fix.startswith(fix)


def test_the_length_of_a_name():
    rules = [
        [f.rule for f in check_workflow(workflow() | {"metadata": {"name": "a" * n}}, Settings())] for n in (63, 64)
    ]
    assert rules == [[], ["invalid-name"]]


def test_a_workflow_template_needs_neither_entrypoint_nor_arguments():
    workflow_template = workflow(
        echoing("{{workflow.parameters.theirs}}"), "{entrypoint: '', arguments: {parameters: [{name: a}]}}"
    )
    assert check_document(workflow_template, "WorkflowTemplate", Settings()) == []


def test_a_cron_workflow():
    cron = {"spec": {"concurrencyPolicy": "Never", "workflowSpec": workflow(spec="entrypoint: gone")["spec"]}}
    fields = [each.field for each in check_document(cron, "CronWorkflow", Settings())]
    assert fields == ["spec.schedules", "spec.concurrencyPolicy", "spec.workflowSpec.entrypoint"]


def test_a_reference_needs_a_name_and_nothing_else():
    def fields(reference):
        return [each.field for each in check_workflow({"spec": {"workflowTemplateRef": reference}}, Settings())]

    assert (fields({"name": "t"}), fields({"clusterScope": True})) == ([], ["spec.workflowTemplateRef.name"])
