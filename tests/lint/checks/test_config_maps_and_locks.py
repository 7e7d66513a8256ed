import pytest

from tests.lint.specs import pod, summary


@pytest.mark.parametrize(
    ("main", "found"),
    [
        (pod("memoize: {key: '{{workflow.name}}', maxAge: 1h, cache: {configMap: {name: a}}}"), ""),
        (pod("memoize: {key: a_b, maxAge: 1d}"), "invalid-value@key missing-field@cache invalid-value@maxAge"),
        (pod("inputs: {parameters: [{name: a, valueFrom: {configMapKeyRef: {name: a, key: b}}}]}"), ""),
        (
            pod("inputs: {parameters: [{name: a, valueFrom: {configMapKeyRef: {name: a}}}]}"),
            "missing-field@configMapKeyRef",
        ),
        (pod("inputs: {parameters: [{name: a, valueFrom: {path: /a}}]}"), "missing-input@entrypoint"),
        (pod("synchronization: {mutexes: [{}], semaphores: [{}]}"), "missing-field@name missing-field@configMapKeyRef"),
        (pod("synchronization: {semaphores: [{database: {key: a}}]}"), ""),
        (pod("synchronization: {semaphores: [{database: {}}]}"), "missing-field@configMapKeyRef"),
        (pod("synchronization: {mutex: {name: a}}"), "?argo-3-spelling@mutex"),
    ],
)
def test_memoize_parameter_sources_and_locks(main, found):
    assert summary(main) == found
