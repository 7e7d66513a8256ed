"""`events --where` and `--follow`, `list`'s filters, and `replay` at a time or between two points."""

import json
import signal

import pytest

from tests.audit.logs import append, record, retried, story, timed
from tests.cli.invoking import answer, invoke
from tests.engine.simulator import simulate

SPEC = "templates: [{name: main, steps: [[{name: a, template: work}, {name: b, template: work}]]}]"


@pytest.fixture
async def night(tmp_path):
    """Both start at 22:13:20. Pods go after a minute and after two hours."""
    log = tmp_path / "log.db"
    await append(log, simulate(SPEC, {"*.a": "run n1; wait 7200; gone", "*.b": "run n2; gone"}, name="late").log)
    await append(log, simulate(SPEC, {"*.b": "run n1; wait 60; delete; gone"}, name="early").log)
    await record(log, story("3", "open", "team")[:3])
    return log


DELETED = 'kind == "NodeChanged" && event.message == "pod deleted"'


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
def test_a_bad_question_is_named(night, arguments, code, complaint):
    result = invoke(night, *arguments)
    assert (result.exit_code, result.stdout, complaint in result.stderr) == (code, "", True)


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


@pytest.fixture
async def twice(tmp_path):
    await record(tmp_path / "log.db", retried("1"))
    return tmp_path / "log.db"


@pytest.mark.parametrize(
    ("time", "seq"),
    [("1970-01-01T00:00:04Z", 4), ("1970-01-01 00:00:03.999", 3), ("1970-01-01T01:00:02+01:00", 2), ("1s", 10)],
)
def test_replay_at_a_time(twice, time, seq):
    assert f"As of event {seq} of 10" in invoke(twice, "replay", "job", "--at", time).stdout


def test_replay_points_to_the_attempts_that_a_retry_wiped(twice):
    assert "`--at 5` shows the attempts before that" in invoke(twice, "replay", "job").stderr
    assert invoke(twice, "replay", "job", "--at", 5).stderr == ""
    assert answer(twice, "replay", "job", "--at", 5)["nodes"]["job"]["message"] == "it broke"


@pytest.mark.parametrize(
    ("start", "end", "lines"),
    [
        (2, 3, ["+ job", "    phase: Pending"]),
        (3, 4, ["~ job", "    phase: Pending → Failed", "    message: (none) → it broke"]),
        (4, 7, ["- job", "    phase: Failed", "    message: it broke"]),
        (1, 2, ["~ the workflow", "    phase: Pending → Running"]),
        (4, 4, ["No node's phase, message or values changed."]),
    ],
)
def test_the_difference_between_two_points(twice, start, end, lines):
    assert invoke(twice, "replay", "job", "--from", start, "--at", end).stdout.splitlines()[1:] == lines


def test_the_difference_as_json(twice):
    difference = answer(twice, "replay", "job", "--from", "1970-01-01T00:00:09Z")
    assert (difference["from"], difference["to"]["seq"]) == ({"seq": 9, "time": "1970-01-01T00:00:09.000Z"}, 10)
    assert (difference["workflow"]["phase"], difference["nodes"]) == ({"from": "Running", "to": "Failed"}, [])
    [node] = answer(twice, "replay", "job", "--from", 5)["nodes"]
    assert (node["change"], node["fields"]["message"]) == ("changed", {"from": "it broke", "to": "it broke again"})
