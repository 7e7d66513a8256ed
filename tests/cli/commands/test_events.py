"""`tiphys events`."""

import json
import signal

import pytest

from tests.audit.logs import append, record, story, timed
from tests.audit.runs.logs import ONE_STEP, run_of, unindex, write
from tests.cli.invoking import answer, invoke

DELETED = 'kind == "NodeChanged" && event.message == "pod deleted"'


def test_events_show_their_cause_and_rule(read):
    line = read("events", "job").stdout.splitlines()[4]
    assert " ".join(line.split()) == "4 1970-01-01T00:00:04.000Z NodeChanged 3 pod.failed job: Failed (it broke)"
    assert json.loads(read("events", "job", "-o", "json").stdout)[1] == {
        "seq": 2,
        "time": "1970-01-01T00:00:02.000Z",
        "kind": "WorkflowStarted",
        "format": 1,
        "event": {"cause": 1, "rule": "workflow.admitted"},
    }


@pytest.mark.parametrize(
    ("arguments", "nodes"),
    [
        (["--where", DELETED], ["late[0].b", "early[0].b", "late[0].a"]),
        (["--where", f'{DELETED} && host == "n1"'], ["early[0].b", "late[0].a"]),
        (["--where", f'time > timestamp("2023-11-14T23:00:00Z") && {DELETED}'], ["late[0].a"]),
        (["--where", DELETED, "--since", "2023-11-14T22:14", "--until", "2023-11-15T00:30+01:00"], ["early[0].b"]),
        (["--where", DELETED, "--since", "2023-11-14 23:00"], ["late[0].a"]),
        (["--where", f'{DELETED} && workflow.name == "early"'], ["early[0].b"]),
        (["late", "--where", f'{DELETED} && node.endsWith(".b")'], ["late[0].b"]),
        (["--where", 'has(event.pod.deletion_grace) && kind != "PodGone"'], ["early[0].b"]),
        (["--where", "event.pod.containers.exists(c, c.exit.code == 0)"], ["early[0].a"]),
        (["--where", 'seq == 3 && workflow.namespace == "team"'], ["open"]),
        (["--since", "1h"], []),
    ],
)
def test_events_are_found_across_workflows_in_order_of_time(night, arguments, nodes):
    assert [each["event"]["node"] for each in answer(night, "events", *arguments)] == nodes


@pytest.mark.parametrize("is_indexed", [True, False])
async def test_events_are_found_by_their_workflows_labels_and_pipeline(any_log, is_indexed):
    labels_itself = ONE_STEP + "\nworkflowMetadata: {labels: {team: data}}"
    runs = [
        run_of("given", labels={"team": "data", "example.com/x": "y"}, generate_name="g"),
        run_of("own", {"*": "run"}, labels_itself, 1),
        run_of("other", hour=2, labels={"team": "web"}),
        run_of("none", hour=3),
    ]
    await write(any_log, *(run.log for run in runs))
    if not is_indexed:
        unindex(any_log)
    expected = {
        'workflow.labels["team"] == "data"': ["given", "own"],
        'workflow.labels["example.com/x"] == "y" || workflow.pipeline == "none"': ["given", "none"],
        '"team" in workflow.labels && workflow.labels.team != "data"': ["other"],
        "!has(workflow.labels.team)": ["none"],
        'has(event.spec.entrypoint) && workflow.labels.team == "web"': ["other"],
        'workflow.labels.team == "web" || event.name == "none"': ["other", "none"],
        'workflow.labels["workflows.argoproj.io/completed"] == "false"': ["own"],
    }
    for condition, names in expected.items():
        found = answer(any_log, "events", "--where", condition)
        assert [each["workflow"]["name"] for each in found if each["seq"] == 1] == names, condition


def test_events_across_workflows_say_whose_they_are(night):
    assert answer(night, "events")[0]["workflow"] == {"uid": "3", "namespace": "team", "name": "open"}
    assert [line.split()[:2] for line in invoke(night, "events").stdout.splitlines()[:2]] == [
        ["WORKFLOW", "SEQ"],
        ["team/open", "1"],
    ]


@pytest.mark.parametrize(
    ("arguments", "code", "complaint"),
    [
        (["events", "--where", "kind =="], 2, "a syntax error"),
        (["events", "--where", 'knid == "PodGone"'], 2, "there is no variable knid"),
        (["events", "--where", 'workflow.lables["a"] == "b"'], 2, "workflow has no field lables, only uid,"),
        (["events", "--where", 'workflow.labels.example.com == "b"'], 2, 'as workflow.labels["a.b"]'),
        (["events", "--where", 'node.name == "b"'], 2, "node has no fields"),
        (["events", "--where", 'event.mesage == "b"'], 2, "no event has the field mesage; did you mean message?"),
        (["events", "--where", "has(event.pod.hots)"], 2, "no event has the field pod.hots; did you mean host?"),
        (["list", "-l", "team in data"], 2, "Invalid label selector 'team in data'"),
        (["stats", "-l", "team=a b"], 2, "Invalid label selector"),
        (["list", "--pipeline", ""], 2, "the name is empty"),
        (["list", "--cron", "-l", "a"], 2, "cannot be combined"),
        (["events", "--where", 'time > "2023"'], 1, "cannot apply >"),
        (["events", "--where", "kind"], 1, "expected true or false"),
        (["events", "--where", "[0,1,2,3,4,5,6,7,8,9].all(x, " * 7 + "true" + ")" * 7], 1, "more than the limit"),
        (["events", "--since", "last night"], 2, "is not a time"),
        (["list", "--until", "9" * 30 + "d"], 2, "is not a time"),
        (["list", "--phase", "Broken"], 2, "is not one of"),
        (["replay", "late", "--at", "2020-01-01"], 1, "has no event before 2023-11-14T22:13:20.000Z"),
        (["replay", "late", "--from", "5", "--at", "4"], 2, "comes after --at"),
    ],
)
def test_a_bad_filter_is_named_in_the_error(night, arguments, code, complaint):
    result = invoke(night, *arguments)
    assert (result.exit_code, result.stdout, complaint in result.stderr) == (code, "", True)


@pytest.mark.parametrize("arguments", [["job"], ["--where", 'workflow.name == "job"']])
async def test_following_shows_each_event_once_as_it_is_logged(tiphys, arguments):
    entries = timed(story("1"))
    await append(tiphys.log, entries[:2])
    process = tiphys.start("events", *arguments, "--follow", "-o", "json")
    seen = [process.stdout.readline() for _ in range(2)]
    await record(tiphys.log, story("2", "other"))
    for count in (3, 4, 5):
        await append(tiphys.log, entries[:count], after=count - 1)
        seen.append(process.stdout.readline())
    if "--where" in arguments:  # One workflow ends by itself.
        process.send_signal(signal.SIGINT)
    assert [json.loads(line)["seq"] for line in seen] == [1, 2, 3, 4, 5]
    assert (*process.communicate(timeout=30), process.returncode) == ("", "", 0)


async def test_following_ends_where_nothing_more_can_come(tmp_path):
    await record(log := tmp_path / "log.db", story("1")[:3], origin="local")
    (export := tmp_path / "export.jsonl").write_text(invoke(log, "export", "job").stdout)
    assert [
        len(result.stdout.splitlines())
        for result in (invoke(log, "events", "job", "-f"), invoke(export, "events", "-f"))
    ] == [4, 4]
