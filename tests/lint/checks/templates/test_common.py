import pytest

from tests.lint.specs import output, pod, steps, summary


@pytest.mark.parametrize(
    ("main", "found"),
    [
        ("inputs: {}", "template-body@0"),
        (pod("suspend: {}"), "template-body@0"),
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
        (pod(output("")), "output-source@0"),
        (pod(output("valueFrom: {parameter: a}")), "output-source@valueFrom"),
        (pod(output("valueFrom: {path: a}, globalName: a.b")), "invalid-name@globalName"),
        (f"{{steps: [], {output('valueFrom: {path: a}')}}}", "output-source@valueFrom"),
        (f"{{suspend: {{}}, {output('valueFrom: {supplied: {}}')}}}", ""),
        (f"{{{steps('')}, daemon: true}}", "?no-effect@daemon"),
        ("{http: {url: 'https://example.test'}, podResources: {limits: {cpu: 1}}}", "misplaced-field@podResources"),
    ],
)
def test_fields_that_any_template_may_have(main, found):
    assert summary(main) == found


def test_defaults_supply_an_image_and_may_hold_what_suits_only_some_templates():
    defaults = "templateDefaults: {container: {image: a}, timeout: 1m}"
    assert summary(steps("inline: {container: {command: [ls]}}"), defaults) == ""


def test_an_uncalled_template_is_held_only_to_what_argo_validates():
    assert summary(others=["{name: unused, container: {}}"]) == "missing-field@image"
    assert summary(others=["{name: unused, suspend: {duration: soon}}"]) == "?invalid-value@duration"
