import pytest

from tests.lint.specs import dag, pod, steps, summary

MAKER = "{name: maker, container: {image: a}, outputs: {artifacts: [{name: made, path: /m, globalName: shared}]}}"
TAKER = "{name: taker, container: {image: a}, inputs: {artifacts: [{name: in, path: /i}]}}"
MADE = "from: '{{steps.a.outputs.artifacts.made}}'"


def taking(fields):
    return f"template: taker, arguments: {{artifacts: [{{name: in, {fields}}}]}}"


def loading(fields):
    return pod(f"inputs: {{artifacts: [{{name: a, {fields}}}]}}")


def saving(fields):
    return pod(f"outputs: {{artifacts: [{{{fields}}}]}}")


@pytest.mark.parametrize(
    ("main", "found"),
    [
        (steps("template: maker", taking(MADE)), ""),
        (steps("template: maker", taking("from: '{{workflow.outputs.artifacts.shared}}'")), ""),
        (steps(taking("s3: {key: only}")), ""),
        (steps("template: maker", taking("from: '{{steps.a.outputs.artifacts.mad}}'")), "unknown-variable@from"),
        (steps("template: maker", taking("from: '{{workflow.outputs.artifacts.none}}'")), "unknown-variable@from"),
        (dag("template: maker", taking("from: '{{tasks.a.outputs.artifacts.made}}'")), "early-reference@from"),
        (steps("template: maker", taking(f"{MADE}, fromExpression: 'steps.a.id'")), "conflicting-fields@0"),
        (steps(taking("fromExpression: 'a ?'")), "invalid-condition@fromExpression"),
        (steps(taking("from: made")), "?invalid-value@from"),
        (steps(taking("s3: {key: a}, subPath: b")), "?no-effect@subPath"),
        (steps(taking("optional: true")), "missing-field@0"),
        (steps("template: taker"), "missing-input@template"),
        (loading("path: /a, optional: true"), ""),
        (loading("raw: {data: a}"), "missing-field@path"),
        (loading("path: /a/../../b, raw: {data: a}"), "invalid-value@path"),
        (loading("path: /a/../a/b, raw: {data: a}"), ""),
        (loading("path: /a, optional: true, from: '{{workflow.name}}'"), "misplaced-field@from"),
        (loading("path: /a, optional: true, git: {}"), "missing-field@repo"),
        (loading("path: /a, raw: {data: a}, s3: {key: a}"), "conflicting-fields@0"),
        (loading("path: /a, raw: {data: a}, mode: 755"), "?invalid-value@mode"),
        (loading("path: /a, raw: {data: a}, mode: 0755"), ""),
        (loading("path: /a, s3: {key: '{{inputs.parameters.none}}'}"), "?unknown-variable@key"),
        (loading("path: /a, s3: {key: a, buket: b}"), "unknown-field@buket"),
        *((loading(f"path: /a, {store}: {{a: b}}"), f"unsupported@{store}") for store in ("hdfs", "oss", "plugin")),
        (
            pod("archiveLocation: {s3: {encryptionOptions: {kmsEncryptionContext: a}}}"),
            "unsupported@kmsEncryptionContext",
        ),
        (pod("archiveLocation: {artifactory: {url: a}}"), "unsupported@artifactory"),
        (saving("name: 'a b', path: /a"), "invalid-name@name"),
        (saving("name: 'a-{{workflow.name}}', path: /a"), ""),
        (saving("name: a, path: /a, globalName: a.b"), "invalid-name@globalName"),
        (saving("name: a, path: /a, archive: {tar: {compressionLevel: 10}}"), "invalid-value@compressionLevel"),
        (f"{{{steps('template: maker')}, outputs: {{artifacts: [{{name: a, {MADE}}}]}}}}", ""),
        (
            f"{{{steps('template: maker')}, outputs: {{artifacts: [{{name: a, path: /a, {MADE}}}]}}}}",
            "misplaced-field@path",
        ),
        (f"{{{steps('')}, outputs: {{artifacts: [{{name: a}}]}}}}", "output-source@0"),
    ],
)
def test_artifacts_of_templates_and_steps(main, found):
    assert summary(main, others=[MAKER, TAKER]) == found


@pytest.mark.parametrize(
    ("spec", "found"),
    [
        ("arguments: {artifacts: [{name: a}]}", "missing-field@0"),
    ],
)
def test_artifacts_in_the_workflows_arguments(spec, found):
    assert summary(spec=spec) == found
