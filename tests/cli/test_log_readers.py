"""What all the commands that read the log have in common: errors, escaping and start-up time."""

import os

import pytest

from tests.audit.logs import record, story
from tests.store.logs import connect, tamper, write
from tiphys.store.records import Append, Record, Stream

READERS = [["list"], ["replay", "job"], ["events", "job"], ["events"], ["export", "job"]]
HOSTILE = "\x1b[2J\x9b\u202e[red]x[/]\nnext"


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
