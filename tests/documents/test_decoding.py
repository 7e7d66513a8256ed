"""Each case is what Argo's controller makes of a spec."""

import pytest
import yaml

from tiphys.controller.documents.decoding import decode_spec


def template(fields):
    return f"templates: [{{{fields}}}]"


def step(fields):
    return template(f"steps: [[{{{fields}}}]]")


def argument(value):
    return f"arguments: {{parameters: [{{value: {value}}}]}}"


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("entrypoint: a, parameters: [b]", "entrypoint: a"),
        (template("container: {env: [{name: a, vaule: b}]}"), template("container: {env: [{name: a}]}")),
        (template("dag: {tasks: [{name: a, retries: 1}]}"), template("dag: {tasks: [{name: a}]}")),
        (template("inputs: {result: a}"), template("inputs: {}")),
        ("hooks: {exit: {template: a, when: b}}", "hooks: {exit: {template: a}}"),
        ("OnExit: a", ""),
        (f"OnExit: a, {argument(1)}", f"onExit: a, {argument(1)}"),
        (f"OnExit: a, {argument('true')}", argument("true")),
        (f"OnExit: a, {step(argument(1))}", step(argument(1))),
        (step("continueOn: {Failed: true}"), step("continueOn: {failed: true}")),
        (argument("[]"), argument("''")),
        (step(argument("{a: b}")), step(argument("''"))),
        ("tolerations: [null], parallelism: 2.0", "tolerations: [{}], parallelism: 2"),
        ("artifactGC: {strategy: Soon}", "artifactGC: {strategy: Never}"),
        (
            template("outputs: {artifacts: [{artifactGC: {strategy: Soon}}]}"),
            template("outputs: {artifacts: [{artifactGC: {strategy: Never}}]}"),
        ),
        ("metrics: {prometheus: [{gauge: {operation: add}}]}", "metrics: {prometheus: [{gauge: {operation: Set}}]}"),
    ],
)
def test_what_argo_passes_over_is_changed_and_reported(written, read):
    value, changes = decode_spec(yaml.safe_load(f"{{{written}}}"))
    assert value == yaml.safe_load(f"{{{read}}}")
    assert changes and not any(each.is_refusal for each in changes)


@pytest.mark.parametrize(
    "written",
    [
        "nodeSelector: {Any: key}, stray: null",
        template("container: {args: [null]}"),
        step("withItems: [null, {any: key}]"),
        step("retries: 1"),
        "parallelism: many, volumes: {}",
        template("plugin: {any: {}}, outputs: {result: a}"),
        "synchronization: {mutex: {name: a}}",
        "WorkflowTemplateRef: {name: t}, arguments: {parameters: [{name: n, value: 1}]}",
        "workflowTemplateRef: {Name: t}, arguments: {parameters: [{name: n, value: 1}]}",
        "templateDefaults: {synchronization: {semaphore: {configMapKeyRef: {name: a}}}}",
    ],
)
def test_what_is_valid_or_must_be_refused_stays(written):
    spec = yaml.safe_load(f"{{{written}}}")
    value, changes = decode_spec(spec)
    assert value is spec and changes == []
