"""Each command prints over a server what it prints over the log."""

import json
import re
from datetime import UTC, datetime

import pytest

from tests.audit.logs import record, story
from tests.formats.recording import EXPORTS, dumps, restore
from tests.server.tenants import HOUR, NOW, fill, uid_of
from tests.store.logs import tamper
from tiphys.controller.audit.timing import run_timing
from tiphys.controller.cli.main import COMMANDS, main
from tiphys.controller.client import reader, verify
from tiphys.controller.model.times import rfc3339
from tiphys.controller.server.routes import streams
from tiphys.controller.server.streams import checks, records

RUN = "apple/nightly"
UNTIL = f"--until={rfc3339(NOW)}"
BETWEEN_THE_RUNS = rfc3339(NOW - 5 * HOUR // 2)
RETRY = "--patch={templateDefaults: {retryStrategy: {limit: 1}}}"
SELECTORS = ["team=apple", "team!=apple", "team in (apple,x),!no", "team notin (apple,x),team", "team=", "team>1"]

# For each command, the arguments that it is tried with. The first must succeed.
LINES = {
    "list": [
        [],
        ["--show-labels", "--limit=3"],
        ["--phase=Failed", "-n", "apple", "-n", "absent"],
        ["--pipeline=quince-pipeline"],
        [f"--since={BETWEEN_THE_RUNS}"],
        [f"--until={BETWEEN_THE_RUNS}", "--since=9999999h"],
        ["--cron"],
        *(["-l", each] for each in SELECTORS),
    ],
    "events": [
        [RUN],
        [],
        [RUN, "--follow"],
        [f"--since={BETWEEN_THE_RUNS}"],
        ["--where", 'workflow.labels["team"] == "quince" && kind == "PodObserved"'],
        ["--where", "1 / 0 == seq"],
    ],
    "explain": [[RUN], [RUN, "apple-step"], [RUN, "--time"], [RUN, "absent"], ["nightly"], ["apple-goo"], ["@latest"]],
    "replay": [[RUN], [uid_of("apple", "nightly"), "--at=5"], [RUN, "--from=5"], [RUN, "--at=999"], ["a/b\udcff?#"]],
    "report": [[RUN, "-o", "-"], [RUN, "--redact", "-o", "-"]],
    "what-if": [["apple-good", RETRY], [RUN, RETRY, "--assume=*=Succeeded"], ["--all", RETRY], ["-n", "absent", RETRY]],
    "diff": [[RUN], [RUN, "quince/nightly"], ["apple-good"]],
    "stats": [[UNTIL], [UNTIL, "-n", "apple", "--sort-by=lost", "--limit=1"], ["--since=1h", "--until=2h"]],
    "export": [[RUN, "--redact"], ["absent"]],
    "trace": [[RUN, "--dry-run"]],
}


@pytest.fixture(params=["large pages", "small pages"])
def pages(request, monkeypatch):
    if request.param == "small pages":
        monkeypatch.setattr(records, "BYTES_PER_PAGE", 5000)
        monkeypatch.setattr(checks, "EVENTS_PER_REQUEST", 1)
        monkeypatch.setattr(streams, "STREAMS_PER_PAGE", 2)
        for module in reader, verify:
            monkeypatch.setattr(module, "STREAMS_PER_REQUEST", 3)


@pytest.fixture
def stories(tmp_path, monkeypatch):
    """A log with every kind of event, from a controller, a recorder and a CronWorkflow. Some runs have not ended."""

    class Frozen(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.fromtimestamp(NOW / 1000, UTC)

    monkeypatch.setattr(run_timing, "datetime", Frozen)
    restore(dumps()[-1], log := tmp_path / "log.db").close()
    return log


def test_every_command_that_takes_a_server_is_tried():
    flags = {name: main.get_command(None, name).params for name in COMMANDS}
    remote = {name for name in flags if any(each.name == "server" and not each.hidden for each in flags[name])}
    assert remote == {*LINES, "verify"}


@pytest.mark.parametrize("command", LINES)
async def test_command(tenants, command):
    results = [await tenants.same(command, *line) for line in LINES[command]]
    assert (results[0].exit_code, "apple" in results[0].stdout) == (0, True)
    for line in LINES[command][:4]:
        await tenants.same(command, *line, "-o", "json")


async def test_verify_differs_only_in_what_it_says_of_the_ledger(tenants, pages):
    head = json.loads((await tenants.locally("verify", RUN, "-o", "json")).stdout)["head"]
    for line in [], [RUN], ["--redecide"], [RUN, "--head", head], [RUN, "--head", "2:" + "0" * 64], ["nightly"]:
        for output in "text", "json":
            arguments = "verify", *line, "-o", output
            local, remote = await tenants.locally(*arguments), await tenants.by("admin", *arguments)
            expected = re.sub(r'"ledgerHead": ".*"', '"ledgerHead": null', local.output)
            assert remote.output.partition("The server")[0] == expected.partition("Ledger head")[0], arguments
            assert remote.exit_code == local.exit_code
            assert ("does not check the ledger" in remote.stdout) == ("Ledger head" in local.stdout)


async def test_every_story(over, stories):
    commands = await over(stories)
    runs = json.loads((await commands.same("list", "-o", "json")).stdout)
    assert {run["origin"] for run in runs} > {"recorder"}
    for run in runs:
        for command in ["explain"], ["export"]:
            await commands.same(*command, run["uid"])
    await commands.same("explain", "--time", next(run["uid"] for run in runs if not run["finishedAt"]))
    await commands.same("what-if", "--all", "-o", "json")
    await commands.same("stats", "--since=2020-01-01", UNTIL, "-o", "json")


async def test_a_cron_workflow(over, stories, pages):
    commands = await over(stories)
    cron, *_ = json.loads((await commands.same("list", "--cron", "-o", "json")).stdout)
    name = f"cron:{cron['name']}"
    for line in ["explain", name], ["events", name], ["events", cron["uid"]], ["replay", name], ["export", name]:
        assert (await commands.same(*line)).exit_code == 0
    for line in ["explain", name, cron["startedAt"]], ["report", name, "-o", "-"], ["list", "--cron", "--limit=1"]:
        await commands.same(*line)


async def test_pages_fit_together(tenants, pages):
    for line in ["list"], ["list", "--limit=3"], ["events", "-o", "json"], ["replay", RUN, "-o", "json"]:
        assert (await tenants.same(*line)).exit_code == 0


async def test_a_server_of_an_export(over, pages):
    commands = await over(EXPORTS / "005-redacted.jsonl")
    for line in ["list"], ["stats"], ["events", "--follow"], ["explain", "@latest", "--time"], ["diff", "@latest"]:
        await commands.same(*line)


async def test_a_local_run_that_was_interrupted(over, tmp_path):
    await record(log := tmp_path / "log.db", story("uid")[:3], origin="local")
    commands = await over(log)
    assert "Interrupted" in (await commands.same("list")).stdout
    assert "was interrupted" in (await commands.same("events", "job", "--follow")).stderr


async def test_an_altered_event(over, tmp_path):
    await record(log := tmp_path / "log.db", story("uid"))
    tamper(log, "UPDATE events SET body = replace(body, 'broke', 'worked')")
    commands = await over(log)
    for line in ["replay", "job"], ["events"], ["export", "job"], ["verify"], ["verify", "job", "-o", "json"]:
        result = await commands.same(*line)
        assert (result.exit_code, "event 4 " in result.output) == (1, True)


async def test_a_summary_that_its_events_do_not_lead_to(over, tmp_path):
    await record(log := tmp_path / "log.db", story("uid"))
    tamper(log, "UPDATE streams SET summary = replace(summary, 'broke', 'worked')")
    assert "its summary is not what" in (await (await over(log)).same("verify")).stdout


async def test_a_server_of_a_log_in_postgresql(over, database):
    await fill(database)
    commands = await over(database)
    for line in ["list"], ["events"], ["explain", RUN], ["diff", RUN], ["stats", UNTIL]:
        assert (await commands.same(*line)).exit_code == 0
    assert (await commands.by("apple", "verify")).stdout.startswith("OK: 2 workflows")
