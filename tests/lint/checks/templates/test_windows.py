import pytest

from tests.lint.specs import pod, summary

WINDOWS = "nodeSelector: {kubernetes.io/os: windows}"
OUTPUTS = "outputs: {parameters: [{name: a, valueFrom: {path: /a}}]}"
EITHER = "[{matchExpressions: [{key: kubernetes.io/os, operator: In, values: [windows, linux]}]}]"
AFFINITY = (
    f"affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: {EITHER}}}}}}}"
)


@pytest.mark.parametrize(
    ("fields", "is_refused"),
    [
        (WINDOWS, False),
        (f"{WINDOWS}, {OUTPUTS}", True),
        (f"{WINDOWS}, sidecars: [{{name: a, image: a}}]", True),
        (f"{AFFINITY}, {OUTPUTS}", False),
        (f"{AFFINITY.replace(', linux', '')}, {OUTPUTS}", True),
    ],
)
def test_only_a_step_that_needs_both_windows_and_a_helper_is_refused(fields, is_refused):
    assert ("unsupported" in summary(pod(fields))) == is_refused
