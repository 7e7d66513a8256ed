"""`tiphys verify`."""

import json

import pytest
from msgspec.structs import replace

from tests.audit.logs import append, record, retried, story, timed
from tests.cli.invoking import answer, invoke
from tests.engine.simulator import simulate
from tests.formats.recording import dumps, restore
from tests.store.logs import open_reader, tamper, write
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.names import RECORDER_ORIGIN
from tiphys.store.ledger import REMOVED
from tiphys.store.records import Append, Record, Stream
from tiphys.store.sqlite.connection import for_writing
from tiphys.store.sqlite.writer import enter_in_ledger


def removal(stream: int) -> str:
    return f"DELETE FROM events WHERE stream = {stream}; DELETE FROM streams WHERE id = {stream};"


def cut(stream: int, last: int, closed: bool = True) -> str:
    """With the index made to match."""
    return f"""DELETE FROM events WHERE stream = {stream} AND seq > {last};
        UPDATE streams SET version = {last}, closed = {closed},
            head = (SELECT hash FROM events WHERE stream = {stream} AND seq = {last}) WHERE id = {stream};"""


FORGET_LAST = "DELETE FROM ledger WHERE position = 4;"
REWIND = "UPDATE ledger_head SET position = 3, hash = (SELECT hash FROM ledger WHERE position = 3);"


@pytest.fixture
async def log(tmp_path):
    return await filled(tmp_path / "log.db")


@pytest.fixture
async def any_log(any_log):
    return await filled(any_log)


async def filled(log):
    """The second was closed, retried and closed again. The third is still running."""
    await record(log, story("1", "first"), story("2", "again"), story("3", "open")[:3])
    await append(log, timed(retried("2", "again")), after=5, origin="kube")
    await record(log, story("4", "last"))
    return log


def problems(log, *arguments):
    result = invoke(log, "verify", *arguments, "-o", "json")
    verdict = json.loads(result.stdout)
    assert result.exit_code == (not verdict["ok"]) == bool(verdict["problems"])
    return [(each["workflow"] and each["workflow"]["name"], each["seq"]) for each in verdict["problems"]]


def test_an_intact_log_passes_and_gives_heads_to_keep(any_log):
    whole, one = answer(any_log, "verify"), answer(any_log, "verify", "again")
    assert invoke(any_log, "verify").output == f"OK: 4 workflows, 23 events.\nLedger head: {whole['ledgerHead']}\n"
    assert (whole["ledgerHead"][:2], one["head"][:3], one["workflows"]) == ("4:", "10:", 1)
    assert problems(any_log, "again", "--head", one["head"], "--ledger-head", whole["ledgerHead"]) == []


@pytest.mark.parametrize(
    ("script", "found"),
    [
        ("UPDATE events SET body = replace(body, 'broke', 'brake') WHERE stream = 1", [("first", 4)]),
        ("DELETE FROM events WHERE stream = 2 AND seq = 7", [("again", 7)]),
        ("DELETE FROM events WHERE stream = 3 AND seq = 3", [("open", 3)]),
        ("DELETE FROM events WHERE stream = 1", [("first", 1)]),
        (cut(1, 3), [("first", 4)]),
        (cut(1, 3, closed=False), [("first", 4)]),
        (cut(2, 5), [("again", 6)]),
        (removal(1), [("first", 1)]),
        (removal(4), [("last", 1)]),
        (removal(1) + "DELETE FROM ledger WHERE position = 1", [(None, None)]),
        (removal(4) + FORGET_LAST, [(None, None)]),
        (FORGET_LAST + REWIND, [("last", 1)]),
        ("DELETE FROM streams WHERE id = 3", [(None, None)]),
        ("DELETE FROM ledger_head", [(None, None)]),
        ("UPDATE streams SET summary = replace(summary, 'Failed', 'Succeeded') WHERE id = 1", [("first", None)]),
        ("UPDATE streams SET summary = '{' WHERE id = 1", [("first", None)]),
        (f"UPDATE streams SET origin = '{RECORDER_ORIGIN}' WHERE id = 1", [("first", None)]),
        ("UPDATE streams SET closed = NOT closed WHERE id IN (1, 3)", [("first", 6), ("open", 1)]),
    ],
)
def test_tampering_fails_at_the_first_bad_event(any_log, script, found):
    tamper(any_log, script)
    assert problems(any_log) == found


@pytest.mark.parametrize(
    ("script", "found"),
    [
        ("UPDATE events SET body = CAST(x'ff' AS TEXT) WHERE stream = 3 AND seq = 2", [("open", 2)]),
    ],
)
def test_tampering_that_only_sqlite_allows_fails_too(log, script, found):
    tamper(log, script)
    assert problems(log) == found


def test_a_byte_flipped_in_the_file_is_named(log):
    log.write_bytes(log.read_bytes().replace(b'broke again","cause":3', b'broke agaim","cause":3'))
    assert invoke(log, "verify").output.splitlines() == [
        "default/again (2): event 9 is altered or missing",
        "FAILED: 1 problem in 4 workflows, 23 events.",
    ]


@pytest.mark.parametrize("reference", ["first", "default/first", "1"])
def test_a_removed_workflow_is_missed_by_name(log, reference):
    tamper(log, removal(1))
    assert (problems(log, reference), problems(log, "last")) == ([("first", 1)], [])


def test_only_a_kept_head_shows_a_ledger_that_was_rewound(any_log):
    kept = answer(any_log, "verify")["ledgerHead"]
    tamper(any_log, removal(4) + FORGET_LAST + REWIND)
    assert (problems(any_log), problems(any_log, "--ledger-head", kept)) == ([], [(None, None)])


async def test_only_a_kept_head_shows_a_log_that_was_written_anew(log, tmp_path):
    await record(forged := tmp_path / "forged.db", story("1", "first", message="not my fault"))
    kept = answer(log, "verify", "first")["head"]
    assert (problems(forged), problems(forged, "first", "--head", kept)) == ([], [("first", 1)])


async def test_kept_heads_hold_as_the_log_grows(any_log):
    before = answer(any_log, "verify", "first")
    await append(any_log, timed(retried("1", "first")[:7]), after=5, origin="kube")
    await record(any_log, story("5"))
    assert problems(any_log, "first", "--head", before["head"], "--ledger-head", before["ledgerHead"]) == []


async def test_a_removal_that_the_ledger_records_passes(log):
    async with open_reader(log) as reader, for_writing(log) as connection:
        await enter_in_ledger(connection, [replace((await reader.ledger()).closes_by_key()["2"][-1], kind=REMOVED)])
    tamper(log, removal(2))
    assert problems(log) == []


async def test_an_event_from_a_newer_release_does_not_pass(log):
    summary = '{"phase": "Failed", "message": "", "started": 1, "finished": 2, "nodes": 1}'
    await write(log, Append(Stream("3", "kube", "default", "open"), 3, [Record(4, 0, "NodeChanged", 2, "{}")], summary))
    assert "event 4: NodeChanged (format 2) is an event from a newer release" in invoke(log, "verify").stdout


@pytest.mark.parametrize(
    ("arguments", "code", "complaint"),
    [
        (["nothing"], 1, "there is no workflow 'nothing'"),
        (["first", "--head", "5:abc"], 2, "64 hexadecimal digits"),
        (["--head", f"5:{'0' * 64}"], 2, "needs WORKFLOW"),
    ],
)
def test_wrong_arguments_are_an_error(log, arguments, code, complaint):
    result = invoke(log, "verify", *arguments)
    assert (result.exit_code, result.stdout, complaint in result.stderr) == (code, "", True)


async def test_a_released_log_passes_before_and_after_a_writer_migrates_it(tmp_path):
    restore(dumps()[0], log := tmp_path / "old.db").close()
    head = answer(log, "verify")["ledgerHead"]
    await write(log)
    assert answer(log, "verify")["ledgerHead"] == head and head.startswith("5:")
    tamper(log, removal(1))
    assert problems(log) == [("pods", 1)]


async def test_redeciding_names_the_first_different_decision_and_what_it_skips(tmp_path):
    log, spec = tmp_path / "log.db", "templates: [{name: main, steps: [[{name: a, template: work}]]}]"
    await append(log, simulate(spec, name="same").log)
    await append(log, timed(story("seen", "seen")[:1]), origin=RECORDER_ORIGIN)
    verdict = answer(log, "verify", "--redecide")
    assert (verdict["ok"], verdict["redecided"], verdict["skipped"][0]["workflow"]["name"]) == (True, 1, "seen")

    *entries, last = simulate(spec, name="other").log
    await append(log, [*entries, replace(last, event=e.WorkflowFinished(e.Phase.FAILED))])
    assert (problems(log), problems(log, "--redecide")) == ([], [("other", last.seq)])

    (export := tmp_path / "redacted.jsonl").write_text(invoke(log, "export", "same", "--redact").stdout)
    result = invoke(export, "verify", "--redecide")
    assert (result.exit_code, "not decided again, since it is redacted" in result.stdout) == (0, True)
