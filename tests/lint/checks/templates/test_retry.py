import pytest

from tests.lint.specs import findings, pod, steps, summary, workflow
from tiphys.controller.lint.check import check_workflow
from tiphys.controller.model.events.values import Settings


@pytest.mark.parametrize(
    ("main", "found"),
    [
        (pod("retryStrategy: {retryPolicy: always}"), "invalid-value@retryPolicy"),
        (pod("retryStrategy: {limit: many}"), "invalid-value@limit"),
        (pod("retryStrategy: {limit: 1, backoff: {cap: x}}"), "missing-field@duration invalid-value@cap"),
    ],
)
def test_fields(main, found):
    assert summary(main) == found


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
