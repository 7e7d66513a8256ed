import pytest

from tests.lint.specs import summary


@pytest.mark.parametrize(
    ("spec", "found"),
    [
        ("podGC: {strategy: OnPodSuccess, deleteDelayDuration: 30s, labelSelector: {matchLabels: {a: b}}}", ""),
        ("podGC: {strategy: Always}", "invalid-value@strategy"),
        ("podGC: {deleteDelayDuration: soon}", "invalid-value@deleteDelayDuration"),
        ("podGC: {deleteDelayDuration: '{{workflow.name}}'}", "unsupported@podGC"),
        ("podGC: {labelSelector: {matchExpressions: [{key: a, operator: Is}]}}", "invalid-value@operator"),
        ("podGC: {labelSelector: {matchExpressions: [{key: a, operator: In}]}}", "invalid-value@values"),
        ("ttlStrategy: {secondsAfterSuccess: 1h}", "wrong-type@secondsAfterSuccess"),
        (
            "volumeClaimTemplates: [{metadata: {name: a}, spec: {resources: {requests: {storage: 1Gi}}}, status: {}}]",
            "",
        ),
        ("volumeClaimTemplates: [{metadata: {name: a}, spec: {accessMode: []}}]", "unknown-field@accessMode"),
        ("volumeClaimTemplates: [{spec: {}}]", "missing-field@name"),
        ("podDisruptionBudget: {minAvailable: 1, maxUnavailable: 50%}", "conflicting-fields@podDisruptionBudget"),
    ],
)
def test_pod_gc_pvcs_and_the_pdb(spec, found):
    assert summary(spec=spec) == found
