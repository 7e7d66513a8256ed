import json

import pytest

from tests.lint.specs import findings, summary


@pytest.mark.parametrize(
    ("main", "found"),
    [
        ("{resource: {action: get}, initContainers: [{name: a, image: a}]}", "unsupported@initContainers"),
        ("resource: {action: create, manifestFrom: {artifact: {name: a}}}", "missing-input@artifact"),
        ("resource: {action: create, manifest: 'a: b', manifestFrom: {}}", "conflicting-fields@manifestFrom"),
    ],
)
def test_fields_around_the_manifest(main, found):
    assert summary(main) == found


def resource_findings(**fields):
    return findings(json.dumps({"resource": {"action": "create", "manifest": "kind: Thing", **fields}}))


@pytest.mark.parametrize(
    ("success", "failure", "rule", "words"),
    [
        ("", "a == 1, b > {{workflow.name}}", "failure-comma", "any one of 'a==1', 'b>{{workflow.name}}' holds"),
        ("a == 1, b == ok", "a = 1, b == bad", "shared-clause", "fails when 'a=1' holds and 'b==bad' holds"),
        ("a == 1, b == ok", "a == 1", "shared-clause", "can never succeed"),
        ("a == 1, b == ok", "a >= 2 && b == 'bad'", "cel-condition", "Argo would fail"),
        ("a == (", "", "invalid-condition", "as a selector"),
        ("status.ready == spec.replicas", "", "field-as-text", "the text 'spec.replicas'"),
        ("(status.ready == spec.replicas)", "", "cel-condition", "Argo would fail"),
    ],
)
def test_resource_conditions(success, failure, rule, words):
    (finding,) = resource_findings(successCondition=success, failureCondition=failure)
    assert finding.rule == rule
    assert words in finding.message


@pytest.mark.parametrize(
    ("fields", "found"),
    [
        ({"successCondition": "a == 1, b == 2", "failureCondition": "{{workflow.name}} ("}, []),
        ({"action": "make"}, ["action"]),
        ({"flags": ["--kubeconfig", "a"]}, ["flags"]),
        ({"flags": ["--{{workflow.name}}", "--validate={{workflow.name}}", "-n", "{{workflow.name}}"]}, []),
        ({"manifest": "", "manifestFrom": {"artifact": {"name": "a"}}}, ["artifact"]),
        ({"manifest": ""}, ["manifest"]),
        ({"manifest": "a: b: c"}, ["manifest"]),
        ({"manifest": "a: 1\n---\nb: 2"}, ["manifest"]),
        ({"action": "delete", "manifest": "a: 1\n---\nb: 2\n---"}, []),
        ({"action": "patch", "manifest": "- op: add"}, ["manifest"]),
        ({"action": "patch", "manifest": "- op: add", "flags": ["--type=json"]}, []),
        ({"action": "patch", "mergeStrategy": "json"}, ["manifest"]),
        ({"action": "patch", "mergeStrategy": "deep"}, ["mergeStrategy"]),
        ({"action": "delete", "successCondition": "a"}, ["action"]),
    ],
)
def test_resource_fields(fields, found):
    assert [each.where[-1] for each in resource_findings(**fields)] == found


def test_pod_fields_of_a_resource_template_are_named():
    main = "{resource: {action: get, flags: [cm, c]}, serviceAccountName: a, nodeSelector: {a: b}, volumes: []}"
    (finding,) = findings(main)
    assert (finding.rule, finding.message.partition(" to ")[0]) == ("no-pod", "Argo gives nodeSelector")
