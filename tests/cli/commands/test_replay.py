"""`tiphys replay`."""

import json

import pytest

from tests.audit.logs import record, retried, story
from tests.cli.invoking import answer, invoke
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.codec import to_plain
from tiphys.controller.model.state.fold import fold
from tiphys.controller.model.status.workflow import status_of


def test_replay_shows_a_tree(read):
    assert read("replay", "job").stdout.splitlines() == [
        "default/job Failed after 3.0s: it broke",
        "STEP   TEMPLATE  PHASE   DURATION  MESSAGE",
        "✖ job  work      Failed  1.0s      it broke",
        "As of event 5 of 5, 1970-01-01T00:00:05.000Z.",
    ]


@pytest.mark.parametrize("at", range(1, 6))
def test_replay_as_json_is_the_bare_status(read, at):
    state = fold(e.Entry(seq, seq * 1000, event) for seq, event in enumerate(story("uid-1")[:at], 1))
    assert json.loads(read("replay", "uid-1", "--at", str(at), "-o", "json").stdout) == to_plain(status_of(state))


def test_a_position_beyond_the_stream_is_refused(read):
    assert read("replay", "job", "--at", "6").output == "Error: default/job has events 1 to 5, and no event 6\n"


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
