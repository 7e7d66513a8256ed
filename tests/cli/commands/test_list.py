"""`tiphys list`."""

import json

import pytest

from tests.cli.invoking import answer


def test_list_has_a_row_for_each_run(read):
    row = read("list").stdout.splitlines()[1]
    assert " ".join(row.split()) == "default job Failed 1970-01-01T00:00:02Z 3.0s uid-1 it broke"
    assert json.loads(read("list", "-o", "json").stdout) == [
        {
            "uid": "uid-1",
            "namespace": "default",
            "name": "job",
            "origin": "kube",
            "phase": "Failed",
            "message": "it broke",
            "startedAt": "1970-01-01T00:00:02Z",
            "finishedAt": "1970-01-01T00:00:05Z",
            "nodes": 1,
            "events": 5,
            "pipeline": "job",
            "pipelineKind": "name",
            "labels": {},
            "cause": {"kind": "other", "subject": "", "node": "job", "text": "job failed: it broke."},
        }
    ]


@pytest.mark.parametrize(
    ("arguments", "names"),
    [
        (["--phase", "failed"], ["late", "early"]),
        (["--phase", "Succeeded", "--phase", "Running"], ["open"]),
        (["-n", "ns", "--since", "2023-11-14T23:00:00Z"], ["late"]),
        (["--since", "8h"], ["open"]),
        (["--until", "2023-11-14T22:13:19Z"], ["open"]),
        (["--until", "2023-11-14T22:13:20Z", "-n", "ns", "-n", "other"], ["late", "early"]),
    ],
)
def test_list_filters(night, arguments, names):
    assert [run["name"] for run in answer(night, "list", *arguments)] == names
