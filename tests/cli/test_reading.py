"""`replay`, `list` and `events`."""

import json
import os

import pytest

from tests.audit.logs import record, story
from tests.cli.invoking import invoke
from tests.store.logs import connect, tamper, write
from tiphys.controller.cli.render.style import format_duration
from tiphys.controller.cli.render.terminal import align_columns, printable
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.codec import to_plain
from tiphys.controller.model.state.fold import fold
from tiphys.controller.model.status.workflow import status_of
from tiphys.store.records import Append, Record, Stream

READERS = [["list"], ["replay", "job"], ["events", "job"], ["events"], ["export", "job"]]
HOSTILE = "\x1b[2J\x9b\u202e[red]x[/]\nnext"


@pytest.fixture
async def log(tiphys):
    await record(tiphys.log, story("uid-1"))
    return tiphys.log


@pytest.fixture
def read(log):
    return lambda *arguments: invoke(log, *arguments)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("naïve 日本 \\ [b]\xa0", "naïve 日本 \\ [b]\xa0"),
        ("a\r\n\t\0\x7f\udcff", r"a\r\n\t\x00\x7f\udcff"),
        (HOSTILE, r"\x1b[2J\x9b\u202e[red]x[/]\nnext"),
    ],
)
def test_printable_text_cannot_steer_a_terminal(text, shown):
    assert printable(text) == shown


def test_columns_allow_for_wide_characters():
    assert list(align_columns([("日本", "x"), ("a", "y")])) == ["日本  x", "a     y"]


def test_durations_are_short():
    assert [format_duration(time) for time in (-5, 1240, 61_000, 7_260_000)] == ["0.0s", "1.2s", "1m01s", "2h01m"]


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
        }
    ]


async def test_a_name_means_its_latest_run_and_says_so(tiphys, log):
    await record(log, story("uid-2", message="again"))
    result = tiphys("replay", "job", "-o", "json")
    assert json.loads(result.stdout)["message"] == "again"
    assert "has 2 runs. This is the latest, uid-2" in result.stderr


async def test_an_ambiguous_name_lists_the_candidates(tiphys, log):
    await record(log, story("uid-2", namespace="team"))
    result = tiphys("events", "job")
    assert (result.returncode, result.stdout) == (1, "")
    assert [line.split()[5] for line in result.stderr.splitlines()[2:]] == ["uid-1", "uid-2"]


@pytest.mark.parametrize(
    "command",
    [
        ["list"],
        ["replay", "bad"],
        ["events", "bad"],
        ["events"],
        ["replay", "bad", "--from", "1"],
        ["replay", "bad", "-o", "json"],
    ],
)
async def test_users_text_stays_text(tiphys, log, command):
    await record(log, story("bad", HOSTILE, message=HOSTILE))
    shown = tiphys(*command).stdout
    assert r"\u202e[red]x[/]\nnext" in shown
    assert shown.replace("\n", "").isprintable()


def make_newer(log):
    with connect(log) as database:
        database.execute("PRAGMA user_version = 99")


@pytest.mark.parametrize("command", READERS)
@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda log: log.unlink(), "there is no log at"),
        (lambda log: log.write_text("text " * 100), "not a database"),
        (lambda log: os.truncate(log, 5000), "is corrupt"),
        (make_newer, "from a newer release"),
    ],
)
def test_a_bad_log_gives_one_line_and_is_left_alone(read, log, command, spoil, complaint):
    spoil(log)
    before = log.exists() and log.read_bytes()
    result = read(*command)
    [line] = result.stderr.splitlines()
    assert (result.exit_code, result.stdout, complaint in line) == (1, "", True)
    assert (log.exists() and log.read_bytes()) == before


@pytest.mark.parametrize("command", READERS[1:])
def test_an_altered_event_gives_no_answer(read, log, command):
    tamper(log, "UPDATE events SET body = replace(body, 'broke', 'worked')")
    assert read(*command).output == "Error: the log is corrupt: event 4 of default/job is altered or missing\n"


@pytest.mark.parametrize("command", READERS[1:])
async def test_an_event_from_a_newer_release_gives_no_answer(tiphys, log, command):
    summary = '{"phase": "Failed", "message": "", "started": 1, "finished": 2, "nodes": 1}'
    await write(log, Append(Stream("uid-1", "kube", "default", "job"), 5, [Record(6, 0, "Later", 1, "{}")], summary))
    result = tiphys(*command, "-o", "json")
    assert (result.stdout, result.stderr) == (
        "",
        "Error: Later (format 1) is an event from a newer release of Tiphys\n",
    )


def test_a_position_beyond_the_stream_is_refused(read):
    assert read("replay", "job", "--at", "6").output == "Error: default/job has events 1 to 5, and no event 6\n"


@pytest.mark.parametrize("command", READERS)
def test_a_broken_pipe_is_silent(tiphys, log, command):
    reading, writing = os.pipe()
    os.close(reading)
    assert tiphys(*command, stdout=writing).stderr == ""
    os.close(writing)


def test_the_option_outranks_the_variable(tiphys, log):
    assert tiphys("list", "--log", "other.db").stderr == "Error: there is no log at other.db\n"


def test_a_terminal_without_unicode_gets_escapes(tiphys, log):
    tiphys.environment["PYTHONIOENCODING"] = "latin-1"
    assert r"\u2716 job" in tiphys("replay", "job").stdout


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        *((command, ["tiphys.controller.engine", "celpy", "kubernetes_asyncio"]) for command in [*READERS, ["verify"]]),
        (["run", "--help"], ["kubernetes_asyncio"]),
        (["--help"], ["kubernetes_asyncio"]),
    ],
)
def test_offline_commands_import_little(tiphys, log, command, unwanted):
    tiphys.environment["PYTHONPROFILEIMPORTTIME"] = "1"
    imported = tiphys(*command).stderr
    assert "tiphys.controller.model" in imported
    assert not [name for name in unwanted if name in imported]
