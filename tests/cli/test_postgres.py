"""The commands on a PostgreSQL log."""

import json
import signal

import pytest

from tests.audit.logs import record, story
from tests.cli.invoking import answer, invoke
from tests.formats.recording import dumps, restore
from tests.local.workflows import shell, workflow
from tiphys.store.address import PostgresUrl


@pytest.fixture(scope="module")
def both_logs(postgres, tmp_path_factory):
    restore(dumps()[-1], file := tmp_path_factory.mktemp("both_logs") / "log.db").close()
    url = postgres.new_database()
    assert invoke(file, "migrate", "--to", url).exit_code == 0
    return file, PostgresUrl(url)


@pytest.mark.parametrize(
    "line",
    [
        "list",
        "list --cron -o json",
        "events --since 2023-11-14T22:13:25Z",
        "events retried --follow -o json",
        "events cron:job",
        "replay pods --at 20",
        "replay @latest -o json",
        "replay cron:job",
        "explain fail-fast",
        "explain w -o json",
        "explain cron:job",
        "verify",
        "verify pods --redecide -o json",
        "export retried",
        "export pods --redact",
        "report pods -o json",
        "what-if pods",
        'what-if --all --patch {"parallelism":1} -o json',
        "explain pods --time -o json",
        "diff retried pods -o json",
        "prune --keep-for 1m --dry-run",
    ],
)
def test_a_command_prints_the_same_on_both_databases(both_logs, line):
    on_file, on_server = (invoke(log, *line.split()) for log in both_logs)
    assert (on_server.exit_code, on_server.stdout) == (on_file.exit_code, on_file.stdout)
    assert on_file.stdout.strip(), on_file.stderr


def test_an_error_names_the_log_without_its_user(both_logs, postgres):
    position = f"postgresql://127.0.0.1:{postgres.port}/{both_logs[1].url.rpartition('/')[2]}"
    assert (
        f"no workflow 'pod' in the log {position}; did you mean ns/pods?"
        in invoke(both_logs[1], "replay", "pod").stderr
    )


def test_backup_names_pg_dump_and_writes_nothing(both_logs, tmp_path):
    result = invoke(both_logs[1], "backup", tmp_path / "copy.db")
    assert (result.exit_code, "pg_dump" in result.stderr, list(tmp_path.iterdir())) == (1, True, [])
    assert "tiphys migrate" in invoke(both_logs[0], "backup", both_logs[1].url).stderr


def test_local_runs_are_logged_and_a_killed_one_shows_as_interrupted(tiphys, database):
    tiphys.environment["TIPHYS_LOG"] = database.url
    quick, slow = workflow(shell("true")), workflow(shell("echo begun; sleep 600"))
    quick["metadata"] = {"name": "quick"}
    process = tiphys.start("run", tiphys.file(quick, slow))
    next(line for line in process.stdout if "| begun" in line)
    assert invoke(database, "events", "quick", "--follow").exit_code == 0
    assert [run["phase"] for run in answer(database, "list")] == ["Succeeded", "Running"]
    process.kill()
    process.communicate(timeout=60)
    assert invoke(database, "events", "test", "--follow").exit_code == 0  # It ends once the stream's lock is released.
    assert [run["phase"] for run in answer(database, "list")] == ["Succeeded", "Interrupted"]
    assert (answer(database, "verify")["ok"], list(tiphys.folder.glob("*.db*"))) == (True, [])


async def test_following_outlasts_a_lost_connection_and_repeats_nothing(tiphys, postgres, database):
    await record(database, story("1"))
    process = tiphys.start("events", "--follow", "-o", "json", "--log", f"{database.url}&application_name=follower")
    lines = [process.stdout.readline() for _ in range(5)]
    cut = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'follower'"
    assert postgres.sql(postgres.url("postgres"), cut) == "t"
    await record(database, story("2"))
    lines += [process.stdout.readline() for _ in range(5)]
    process.send_signal(signal.SIGINT)
    assert (process.communicate(timeout=60)[0], process.returncode) == ("", 0)
    seen = [(each["workflow"]["uid"], each["seq"]) for each in map(json.loads, lines)]
    assert seen == [(uid, seq) for uid in "12" for seq in range(1, 6)]


@pytest.mark.parametrize("command", [["controller"], ["verify"], []])
def test_a_url_given_with_no_flag_is_quoted_without_its_password(tiphys, command):
    restore(dumps()[-1], tiphys.log).close()
    result = tiphys(*command, "postgresql://me:SECRET@127.0.0.1:1/log")
    assert result.returncode and "postgresql://127.0.0.1:1/log" in result.stderr and "SECRET" not in result.stderr
