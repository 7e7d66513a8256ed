import pytest

from tests.lint.specs import summary


def http(fields):
    return f"http: {{url: 'https://example.test', {fields}}}"


def listing(expression):
    return f"data: {{source: {{artifactPaths: {{s3: {{key: a}}}}}}, transformation: [{{expression: '{expression}'}}]}}"


@pytest.mark.parametrize(
    ("main", "found"),
    [
        (http("successCondition: 'response.statusCode == 404'"), ""),
        (http("successCondition: 'status == 404'"), "unknown-variable@successCondition"),
        (http("successCondition: 'response =='"), "invalid-condition@successCondition"),
        (http("bodyFrom: {bytes: 'not base64'}"), "invalid-value@bytes"),
        (http("headers: [{name: a, valueFrom: {secretKeyRef: {name: a}}}]"), "missing-field@valueFrom"),
        ("http: {method: GET}", "missing-field@url"),
        ("http: {url: example.test}", "invalid-value@url"),
        (listing('filter(data, {# endsWith ".py"})'), ""),
        (listing("len(files)"), "unknown-variable@expression"),
        ("data: {transformation: []}", "missing-field@artifactPaths"),
    ],
)
def test_http_and_data_templates(main, found):
    assert summary(main) == found
