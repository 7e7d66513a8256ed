"""The postmortem commands, on a log that holds every event of a CronWorkflow."""

import asyncio
import contextlib
import sqlite3

import pytest

from tests.cli.invoking import answer, invoke
from tests.service.cron.recording import story
from tests.service.cron.rig import Rig as CronRig
from tests.service.cron.rig import minute
from tests.service.rig import Rig, workflow
from tests.store.logs import open_reader, open_writer


@pytest.fixture
def log(tmp_path):
    async def submit():
        async with open_writer(path) as writer, open_reader(path) as reader:
            await story(CronRig(reader, writer))

    path = tmp_path / "log.db"
    asyncio.run(submit())
    return path


@pytest.mark.parametrize(
    ("time", "said", "rules"),
    [
        ("01T12:00:45", "No scheduled time of default/job is in the log by then.", []),
        ("01T12:01:00", f"{minute(1)} was started for 2026-03-01T12:01:00Z.", ["run", "history"]),
        ("01T12:02:00", f"{minute(2)} was started", ["forbid", "run", "when", "replace", "history"]),
        ("01T12:04:00", "Failed to submit Workflow: exceeded quota", ["when", "replace"]),
        ("01T12:05:00", "when 'false' evaluated false", ["when", "when.false"]),
        ("01T12:05:30", "The last scheduled time in the log before 2026-03-01T12:05:30Z", ["when", "when.false"]),
        ("01T18:00:00", "until 2026-03-02T12:05:00Z: the controller was down", ["superseded"]),
        ("02T12:05:00", "45 s late, and startingDeadlineSeconds is 40", ["missed"]),
        ("02T13:00:00", "stopStrategy stopped the CronWorkflow at 2026-03-02T12:05:45Z", ["missed"]),
    ],
)
def test_explain_says_why_a_run_did_or_did_not_start(log, time, said, rules):
    account = answer(log, "explain", "job", f"2026-03-{time}Z")
    assert said in account["headline"]
    assert [step["rule"] for step in account["chain"] if step["rule"]] == [f"cron.{rule}" for rule in rules]


def test_explain_does_not_guess_at_what_the_log_lacks(log):
    assert "only from 2026-03-01T12:00:30Z" in invoke(log, "explain", "job", "2026-02-01").stderr
    assert "is not a time" in invoke(log, "explain", "job", "soon").stderr
    assert "The log ends at" in invoke(log, "explain", "job").stdout


async def test_a_workflow_comes_before_a_cron_workflow_of_its_name(log):
    assert answer(log, "list") == []
    await Rig(log).run(workflow("a", name="job"))
    assert [run["phase"] for run in answer(log, "list")] == ["Succeeded"]
    assert [run["phase"] for run in answer(log, "list", "--cron")] == ["Closed", "Closed"]
    assert answer(log, "events", "job")[0]["kind"] == "WorkflowAdmitted"
    openings = answer(log, "events", "cron:default/job", "--where", "kind == 'CronOpened'")
    assert ["continues" in each["event"] for each in openings] == [False, True]


def test_it_is_decided_the_same_again_unless_a_rule_has_changed(log, monkeypatch):
    assert answer(log, "verify", "--redecide")["redecided"] == 2
    assert invoke(log, "verify", "--redecide").exit_code == 0
    monkeypatch.setattr("tiphys.controller.engine.cron.rules._blocker", lambda _: None)
    assert "today's engine decides CronRunRequested" in invoke(log, "verify", "--redecide").stdout


def test_an_export_of_one_stream_stands_alone(log, tmp_path):
    (export := tmp_path / "job.jsonl").write_text(invoke(log, "export", "job").stdout)
    assert answer(export, "replay", "@latest") == answer(log, "replay", "job")
    assert answer(export, "verify", "--redecide")["ok"]
    assert "Stopped" in invoke(export, "replay", "job").stdout
    assert "Active" in invoke(export, "replay", "job", "--at", "1").stdout


@pytest.mark.parametrize("line", ["report job -o -", "export job --redact", "replay job --from 1"])
def test_what_needs_a_workflow_says_so(log, line):
    assert "default/job is a CronWorkflow" in invoke(log, *line.split()).stderr


def test_a_name_that_retention_removed_says_so(log):
    with contextlib.closing(sqlite3.connect(log, isolation_level=None)) as connection:
        connection.execute("UPDATE streams SET closed_at = 1")
    assert "Removed 2" in invoke(log, "prune", "--keep-for", "1m").stderr
    assert "retention removed default/job (u." in invoke(log, "events", "job").stderr
