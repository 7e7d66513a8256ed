import pytest

from tests.lint.specs import pod, summary

METRIC = "name: a, help: b, counter: {value: '1'}"


def metric(fields):
    return f"metrics: {{prometheus: [{{{fields}}}]}}"


@pytest.mark.parametrize(
    ("main", "found"),
    [
        (pod(metric(METRIC)), ""),
        (pod(metric("name: a-b, help: b, gauge: {}")), "invalid-name@name missing-field@value"),
        (pod(metric("name: a")), "missing-field@help missing-field@0"),
    ],
)
def test_a_templates_metrics(main, found):
    assert summary(main) == found


@pytest.mark.parametrize(
    ("spec", "found"),
    [
        (metric("name: a, counter: {value: '1'}"), "?missing-field@help"),
    ],
)
def test_the_workflows_metrics(spec, found):
    assert summary(spec=spec) == found
