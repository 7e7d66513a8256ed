"""`tiphys list`."""

import json

import pytest

from tests.audit.runs.logs import FAILS, listed, run_of, unindex, write
from tests.cli.invoking import answer, invoke
from tiphys.controller.audit.runs import selection
from tiphys.controller.cli.sources import local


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


async def test_list_selects_by_label_and_shows_labels_and_the_newest(tmp_path):
    runs = (run_of(name, labels={"team": "data", "n": name}, generate_name="job-").log for name in "abc")
    await write(log := tmp_path / "log.db", *runs, run_of("d").log)
    assert listed(log, "-l", "team=data", "-l", "n!=b") == ["a", "c"]
    assert listed(log, "--pipeline", "job", "--limit", "2") == ["b", "c"]
    rows = invoke(log, "list", "--show-labels", "--limit", "2").stdout.splitlines()
    assert [row.split()[-2:] for row in rows] == [["PIPELINE", "LABELS"], ["job-", "n=c,team=data"], ["d", "<none>"]]


@pytest.mark.parametrize("name", ["plain", "é\x7f\x1b[2J"])
async def test_pages_join_into_one_ascii_array_and_one_aligned_table(tmp_path, monkeypatch, name):
    monkeypatch.setattr(selection, "RUNS_PER_PAGE", 1)
    await write(log := tmp_path / "log.db", run_of("a", FAILS).log, run_of(name, labels={"k": name}).log)
    text = invoke(log, "list", "-o", "json").stdout
    assert (text, len(json.loads(text))) == (json.dumps(json.loads(text), indent=2) + "\n", 2)
    assert invoke(log, "list", "-l", "absent", "-o", "json").stdout == "[]\n"
    heading, *rows = invoke(log, "list").stdout.splitlines()
    assert [row.index("2023-") for row in rows] == [heading.index("STARTED")] * 2
    assert all(map(str.isprintable, rows))


async def test_an_answer_that_must_read_many_runs_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(local, "_MANY_UNINDEXED", 2)
    await write(log := tmp_path / "log.db", run_of("a").log, run_of("b").log)
    assert invoke(log, "list", "-l", "team").stderr == ""
    unindex(log)
    assert "tiphys index" in invoke(log, "list", "-l", "team").stderr
    assert invoke(log, "list").stderr == ""
