import json
import re
from importlib.resources import files
from pathlib import Path

import pytest

from tests.documents import kubernetes_schema
from tests.lint.specs import findings, pod, steps, summary, workflow
from tiphys.controller.documents.schema import UNSUPPORTED_FIELDS, objects
from tiphys.controller.lint.check import check_workflow
from tiphys.controller.model.events.values import Settings


def test_the_kubernetes_schema_is_the_clients():
    committed = json.loads(files("tiphys.controller.documents").joinpath("kubernetes.json").read_bytes())
    assert committed == kubernetes_schema.generate(), "run python -m tests.documents.kubernetes_schema"


@pytest.mark.parametrize(
    ("main", "text", "fix"),
    [
        ("contaner: {image: a}", "contaner: unknown field 'contaner'", "did you mean 'container'?"),
        ("container: {Image: a}", "container.Image: unknown field 'Image'", "did you mean 'image'?"),
        (pod("sidecar: []"), "sidecar: unknown field 'sidecar'", "did you mean 'sidecars'?"),
        (pod("limit: 3"), "limit: unknown field 'limit'", "move it under retryStrategy"),
        ("container: {args: [1]}", "container.args[0]: expected a string, got the number 1", "quote it"),
        (
            "container: {env: [{value: no}]}",
            "container.env[0].value: expected a string, got the boolean false",
            "quote it",
        ),
        (pod("metadata: {labels: {a: 1}}"), "metadata.labels.a: expected a string, got the number 1", "quote it"),
        (pod("timeout: 30"), "timeout: expected a string, got the number 30", "quote it"),
        ("{steps: [], parallelism: '2'}", "parallelism: expected a whole number, got '2'", "write a whole number"),
        ("steps: [{name: a}]", "steps[0]: expected a list, got a mapping", "a group of steps is a list"),
        ("resource: {flags: [null]}", "resource.flags[0]: expected a string, got nothing", "write a string"),
        ("steps: [[null]]", "steps[0][0]: expected a mapping, got nothing", "write a mapping"),
        (pod("volumes: [{emptyDir: {sizeLimit: 1GB}}]"), "volumes[0].emptyDir.sizeLimit: expected a quantity", "write"),
    ],
)
def test_an_error_names_its_field_and_causes_no_other_finding(main, text, fix):
    (finding,) = findings(main)
    assert str(finding).startswith(f"spec.templates[0].{text}")
    assert finding.fix.startswith(fix)


def test_what_tools_write_is_accepted():
    main = """
        container: {name: "", image: a, resources: {limits: {cpu: 0.5, memory: 1Gi}}, env: null, args: [null]}
        inputs: {}
        outputs: {artifacts: []}
        metadata: {}
        daemon: false
        archiveLocation: {archiveLogs: false}
        retryStrategy: null
    """
    assert findings(main, "{podGC: {}, arguments: {}}") == []


@pytest.mark.parametrize(
    ("shape", "field"), [(shape, field) for shape in ("Spec", "Template") for field in UNSUPPORTED_FIELDS[shape]]
)
def test_a_field_of_argos_is_either_supported_or_reported_as_unsupported(shape, field):
    given = f"{field}: {{a: 0}}"
    found = summary(spec=given) if shape == "Spec" else summary(given)
    assert (f"unsupported@{field}" in found.split()) == (field not in objects()[shape])


def test_an_unsupported_field_causes_no_other_finding():
    assert summary("plugin: {a: '{{inputs.parameters.none}}'}") == "unsupported@plugin"


def test_a_reference_that_is_not_followed_causes_no_other_finding():
    reads = "when: \"'{{steps.a.outputs.parameters.x}}' == '{{workflow.outputs.parameters.y}}'\""
    assert summary(steps("templateRef: {name: lib, template: t}", reads)) == ""
    reference = {"spec": {"workflowTemplateRef": {"name": "lib"}, "onExit": "theirs"}}
    assert [each.rule for each in check_workflow(reference, Settings())] == []


def test_an_unsupported_field_that_nothing_reaches_does_not_refuse_the_workflow():
    unused = ["{name: unused, plugin: {a: b}}"]
    assert summary(others=unused) == "?unsupported@plugin"
    assert summary(steps("template: '{{workflow.name}}'"), others=unused) == "unsupported@plugin"


@pytest.mark.parametrize("spec", [None, 7, "text", [], {}, {"shutdown": "Halt"}, {"priority": 2**70}])
def test_nonsense_for_a_spec_is_an_error(spec):
    (finding,) = check_workflow({"spec": spec}, Settings())
    assert (finding.severity, finding.where[0]) == ("error", "spec")


def test_depth_is_limited():
    deep, item = workflow(steps("withItems: [1]")), []
    for _ in range(5000):
        item = [item]
    deep["spec"]["templates"][0]["steps"][0][0]["withItems"] = item
    assert [each.rule for each in check_workflow(deep, Settings())] == ["too-deep"]


def rows_of_the_manual():
    """Each row's fields, with what holds them and the verdict."""
    page = (Path(__file__).parents[2] / "docs/reference/compatibility.md").read_text()
    table = page.partition("## Every field")[2].partition("\n## ")[0]
    for holder, fields, verdict, how in re.findall(r"^\| (\w+) \| (`.*?) \| (\w+) \|(.*)\|$", table, re.M):
        assert verdict in ("Same", "Different", "Refused") and (verdict == "Same" or how.strip())
        yield from ((holder, field, verdict) for field in re.findall(r"`(\w+)`", fields))


@pytest.mark.parametrize("shape", ["Spec", "Template"])
def test_the_manual_has_each_supported_field_once(shape):
    rows = rows_of_the_manual()
    listed = [field for holder, field, verdict in rows if holder in (shape, "Both") and verdict != "Refused"]
    assert sorted(listed) == sorted(objects()[shape])


def test_the_manual_has_every_refusal_and_no_other():
    listed = {field for _, field, verdict in rows_of_the_manual() if verdict == "Refused"}
    assert listed == {field for fields in UNSUPPORTED_FIELDS.values() for field in fields}
