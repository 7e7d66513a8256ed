import json

import pytest

from tests.lint.specs import findings, pod, steps, summary, workflow
from tiphys.controller.lint.check import check_workflow
from tiphys.controller.model.events.values import Settings


@pytest.mark.parametrize(
    ("policy", "expression", "rule"),
    [
        ("OnError", "lastRetry.status == 'Failed'", "retry-never"),
        ("OnFailure", "lastRetry.status in ['Error'] && asInt(retries) < 2", "retry-never"),
        ("OnFailure", "lastRetry.status == 'Error' || asInt(retries) < 2", None),
        ("Always", "lastRetry.status == 'Errored'", "retry-never"),
        ("Always", "lastRetry.status == 'Error'", None),
        ("", "not (lastRetry.status != 'Error')", "retry-errors-only"),
        ("", "lastRetry.status == 'Failed'", None),
        ("", "lastRetry.exitCode in [137, -1]", "string-comparison"),
        ("", "asInt(lastRetry.exitCode) > 1", None),
        ("", "lastRetry.exitcode == '1'", "unknown-variable"),
    ],
)
def test_policy_and_expression(policy, expression, rule):
    main = pod(f'retryStrategy: {{limit: 1, retryPolicy: "{policy}", expression: "{expression}"}}')
    assert summary(main) == (f"?{rule}@expression" if rule else "")


def test_backoff_without_limit():
    assert summary(pod("retryStrategy: {backoff: {duration: 1s}}")) == "?backoff-without-limit@backoff"


@pytest.mark.parametrize(
    ("spec", "own", "pods"),
    [
        ("templateDefaults: {retryStrategy: {limit: 2}}", "", "27 pods (3 for 'main' x 3 for 'mid' x 3 for 'leaf')"),
        ("retryStrategy: {limit: 1}", "retryStrategy: {limit: 4}", "20 pods (2 for 'main' x 5 for 'mid' x 2 for"),
        ("retryStrategy: {}", "", "any number of pods"),
    ],
)
def test_inherited_retries_multiply(spec, own, pods):
    recursive = f"{{name: mid, {steps('', 'template: main')}, {own}}}"
    (finding,) = findings(steps("", "template: mid"), spec, [recursive])
    assert finding.rule == "retries-multiply"
    assert pods in finding.message


def test_retries_that_were_meant_draw_no_warning():
    assert summary(spec="retryStrategy: {limit: 2}") == ""
    assert summary(steps(""), "retryStrategy: {limit: 0}") == ""
    assert summary(f"{{{steps('')}, retryStrategy: {{limit: 1}}}}", "retryStrategy: {limit: 2}") == ""
    nested = workflow(steps(""), "retryStrategy: {limit: 2}")
    assert check_workflow(nested, Settings(default_retries="pods")) == []
    nested["metadata"]["annotations"] = {"tiphys.dev/default-retries": "pods"}
    assert check_workflow(nested, Settings()) == []


def test_exit_codes_above_pods():
    strategy = "retryStrategy: {limit: 1, expression: lastRetry.exitCode == '2'}"
    assert summary(spec=strategy) == ""
    assert summary(steps(""), strategy) == "?retry-exit-code@retryStrategy"
    assert summary(f"{{{steps('')}, {strategy}}}") == "?retry-exit-code@expression"


@pytest.mark.parametrize(
    ("name", "test", "of_the_workflow", "of_a_step"),
    [
        ("exit", "!= 'Succeeded'", "?exit-hook-expression@expression", ""),
        ("exit", "== 'Running'", "?hook-never-runs@expression", "?hook-never-runs@expression"),
        ("other", "== 'Running'", "", ""),
        ("other", "== 'failed'", "?hook-never-runs@expression", "?hook-never-runs@expression"),
    ],
)
def test_hook_expressions(name, test, of_the_workflow, of_a_step):
    hooks = f"hooks: {{{name}: {{template: leaf, expression: OWNER.status {test}}}}}"
    assert summary(spec=hooks.replace("OWNER", "workflow")) == of_the_workflow
    assert summary(steps(hooks.replace("OWNER", "steps.a"))) == of_a_step


def test_on_exit_hides_the_exit_hook():
    assert summary(spec="{onExit: leaf, hooks: {exit: {template: leaf}}}") == "?hook-never-runs@exit"


@pytest.mark.parametrize(
    ("when", "loop", "warned"),
    [
        ("{{steps.a.outputs.result}} == heads", "", True),
        ("'a' != {{steps.a.outputs.result}}", "", True),
        ("{{steps.a.outputs.result}} in (a, b)", "", True),
        ("'{{steps.a.outputs.result}}' == heads", "", False),
        ("{{steps.a.outputs.result}} == 3 || {{steps.a.outputs.result}} > {{steps.a.exitCode}}", "", False),
        ("{{steps.a.outputs.result}} == true && {{steps.a.outputs.result}}", "", False),
        ("{{steps.a.status}} == Failed", "", False),
        ("{{workflow.parameters.mode}} == fast", "", False),
        ("{{item}} == a", "withItems: [a, b]", False),
        ("{{item}} == a", "withItems: [a, b-c]", True),
    ],
)
def test_unquoted_tags(when, loop, warned):
    main = steps("", f'when: "{when}", {loop}', f'when: "{when}", {loop}')
    found = summary(main, "arguments: {parameters: [{name: mode, value: fast, enum: [fast, slow]}]}")
    assert found == ("?unquoted-tag@when" if warned else "")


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


def test_output_queries():
    sources = [
        ({"jsonPath": '{range .items[*]}{.a}{"\\n"}{end}'}, None),
        ({"jsonPath": "{.a.{{workflow.name}} [}"}, None),
        ({"jsonPath": "{range .items[*]}{.a[?(@.b = 1)]}{end}"}, "invalid-query"),
        ({"jsonPath": "{.a}{end}"}, "invalid-query"),
        ({"jsonPath": "{.a"}, "invalid-query"),
        ({"jsonPath": "$.metadata.name"}, "path-without-braces"),
        ({"jqFilter": ".a | fromjson | error"}, None),
        ({"jqFilter": ".a |"}, "invalid-query"),
        ({"jqFilter": ".a | lenght"}, "invalid-query"),
    ]
    outputs = [{"name": f"p{index}", "valueFrom": source} for index, (source, _) in enumerate(sources)]
    found = findings(json.dumps({"resource": {"action": "get", "flags": ["cm/c"]}, "outputs": {"parameters": outputs}}))
    assert [(each.where[-3], each.rule) for each in found] == [(i, rule) for i, (_, rule) in enumerate(sources) if rule]
    assert found[3].fix == "write '{.metadata.name}'"
    assert "lenght/0 is not defined" in found[-1].message
