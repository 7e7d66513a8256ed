"""A runner that passed everything would hide every other failure, so its verdicts are tested too."""

import pytest

from tests.harness.conformance.cases import CASES, find_cases
from tests.harness.conformance.outcomes import broken_invariants, differences
from tests.harness.conformance.replaying import mismatches


@pytest.mark.parametrize(
    ("want", "good", "bad"),
    [
        ({"a": 1}, {"a": 1, "b": 2}, {"b": 2}),
        ({"a": {"b": 1}}, {"a": {"b": 1}}, {"a": None}),
        ({"oneOf": [1, 2]}, 2, 3),
        ({"contains": "deleted"}, "pod deleted", None),
        ({"between": [1, 2]}, 2, None),
    ],
)
def test_an_expectation_compares_what_it_names(want, good, bad):
    assert differences(want, good) == []
    assert len(differences(want, bad)) == 1


def test_each_broken_invariant_is_named():
    nodes = {"wf-3986212215": {"name": "wf[0].a", "phase": "Running"}, "x": {"name": "wf", "phase": "Failed"}}
    assert broken_invariants({"metadata": {"name": "wf"}, "status": {"nodes": nodes}}, {"p": {"1", "2"}}) == [
        "pod p was created 2 times",
        "the completed label is not true",
        "node wf[0].a is left Running",
        "node wf has id x",
    ]


def test_a_replay_must_match_in_both_directions():
    assert mismatches({"same": [1], "a": {"b": None}}, {"same": [1], "a": {"c": 2}}) == [
        "status/a/b: published None, replayed nothing",
        "status/a/c: published nothing, replayed 2",
    ]


def test_every_case_has_a_workflow_and_an_expectation():
    cases = find_cases([CASES])
    assert 2 * len(cases) == len(list(CASES.glob("*/*.yaml"))) > 0
    assert all(case.objects()[1]["metadata"]["name"] and case.expectation["want"] for case in cases)
