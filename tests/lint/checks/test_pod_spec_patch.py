import pytest

from tests.lint.specs import pod, summary


@pytest.mark.parametrize(
    ("main", "found"),
    [
        (pod("podSpecPatch: '{containers: [{name: main, $patch: merge}]}'"), ""),
        (pod("podSpecPatch: 'container: []'"), "unknown-field@podSpecPatch"),
        (pod("podSpecPatch: '{a: ['"), "invalid-value@podSpecPatch"),
    ],
)
def test_a_patch_must_be_part_of_a_pod_spec(main, found):
    assert summary(main) == found
