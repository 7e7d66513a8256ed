import asyncio
import time

import anyio
import pytest

from tests.cli.invoking import answer, invoke
from tests.service.rig import until, workflow
from tests.store.ageing import A_WEEK, AnyRig, age, finish, names, problems
from tests.store.logs import (
    REJECTED,
    appending,
    contents,
    last_removal,
    open_reader,
    open_writer,
    query,
    schema,
    tamper,
    write,
)
from tiphys.controller.service.log import retention
from tiphys.store import open_log
from tiphys.store import retention as store_retention
from tiphys.store.address import PostgresUrl
from tiphys.store.errors import LogError, StreamRemoved
from tiphys.store.postgres.retention import PostgresRemover
from tiphys.store.records import Append, Record, Stream
from tiphys.store.retention import RetentionPolicy, prune
from tiphys.store.sqlite import connection
from tiphys.store.sqlite.retention import SqliteRemover


def bulky(key: str, events: int = 20) -> Append:
    records = [Record(seq, seq, "Counted", 1, f'"{"x" * 1000}"') for seq in range(1, events + 1)]
    return Append(Stream(key, "test", "space", key), 0, records, '""', close=True)


async def fill(log, prefix: str) -> None:
    await write(log, *(bulky(f"{prefix}{number}") for number in range(40)))
    age(log, **{f"{prefix}{number}": 100 - number for number in range(40)})


async def test_age_takes_the_old_oldest_first_and_a_kept_head_still_verifies(any_log):
    await finish(any_log, old=8, new=6, oldest=9)
    head = answer(any_log, "verify")["ledgerHead"]
    result = invoke(any_log, "prune", "--keep-for", "7d")
    assert result.stdout.splitlines() == ["ns/oldest (uid-of-oldest)", "ns/old (uid-of-old)"]
    assert (names(any_log), answer(any_log, "verify", "--ledger-head", head)["ok"]) == (["new"], True)
    stream, when = await last_removal(any_log, "ns/old")
    assert (stream.key, when / 1000) == ("uid-of-old", pytest.approx(time.time(), abs=120))
    assert await last_removal(any_log, "new") is None


async def test_size_takes_no_more_than_it_must(any_log):
    await fill(any_log, "a")
    outcome = await prune(open_log(any_log), RetentionPolicy(max_size=600_000))
    left = list(await contents(any_log))
    assert 550_000 < outcome.used <= 600_000
    assert left == [f"a{number}" for number in range(outcome.workflows, 40)]


async def test_what_is_open_or_has_only_just_closed_stays_whatever_the_size(any_log):
    await write(any_log, appending("open", 1), appending("fresh", 1, close=True), appending("again", 1, close=True))
    age(any_log, again=9)
    await write(any_log, appending("again", 2))
    result = invoke(any_log, "prune", "--max-log-size", "1k")
    assert (list(await contents(any_log)), "still over" in result.stderr) == (["open", "fresh", "again"], True)


async def test_several_may_prune_at_once_after_a_dry_run_that_took_nothing(any_log):
    await fill(any_log, "a")
    assert (await prune(open_log(any_log), A_WEEK, dry_run=True)).workflows == 40
    outcomes = await asyncio.gather(*(prune(open_log(any_log), A_WEEK) for _ in range(3)))
    assert (sum(outcome.workflows for outcome in outcomes), names(any_log), problems(any_log)) == (40, [], [])


async def test_the_space_is_used_again(log):
    sizes = []
    for prefix in "abcd":
        await fill(log, prefix)
        await prune(open_log(log), A_WEEK)
        await write(log)  # The last connection to close empties the write-ahead log into the file.
        sizes.append(log.stat().st_size)
    assert sizes[-1] < sizes[0] * 1.1


async def test_the_write_ahead_log_is_cut_back_after_a_large_commit(log):
    wal = log.with_name("log.db-wal")
    async with open_writer(log) as writer:
        await writer.append(bulky("large", 10_000))
        assert wal.stat().st_size > connection.WAL_LIMIT_BYTES
        await writer.append(bulky("small"))
        assert wal.stat().st_size <= connection.WAL_LIMIT_BYTES


async def test_each_commit_removes_a_bounded_number_of_events(any_log):
    await fill(any_log, "a")
    left = set()
    await prune(
        open_log(any_log), A_WEEK, on_removal=lambda _: left.update(*query(any_log, "SELECT count(*) FROM events"))
    )
    assert left == {40 * 20 - store_retention.EVENTS_PER_REMOVAL, 0}


@pytest.mark.parametrize("number", [3, 4])
async def test_a_dry_run_names_the_same_and_changes_nothing(log, tmp_path, number):
    with schema(number):
        await write(log, appending("a", 1, close=True), appending("b", 1))
    age(log, a=9)
    before, arguments = log.read_bytes(), ("prune", "--keep-for", "7d", "--export-to", tmp_path / "kept")
    planned = invoke(log, *arguments, "--dry-run").stdout
    assert (log.read_bytes(), (tmp_path / "kept").exists()) == (before, False)
    assert planned == invoke(log, *arguments).stdout == "space/name-a (a)\n"


async def test_an_export_replays_and_a_later_stream_of_the_same_uid_verifies_and_gets_its_own(any_log, tmp_path):
    folder = tmp_path / "some" / "where"
    await finish(any_log, w=9)
    replayed = answer(any_log, "replay", "w")
    invoke(any_log, "prune", "--keep-for", "7d", "--export-to", folder)
    [export] = folder.iterdir()
    assert (answer(export, "replay", "w"), problems(export), export.stat().st_mode & 0o777) == (replayed, [], 0o600)
    await AnyRig(any_log).run(workflow("a", "b"))
    assert (names(any_log), problems(any_log)) == (["w"], [])
    age(any_log, w=9)
    invoke(any_log, "prune", "--keep-for", "7d", "--export-to", folder)
    assert (names(any_log), problems(any_log), len(list(folder.iterdir()))) == ([], [], 2)


async def test_a_failed_export_removes_nothing(any_log, tmp_path):
    await finish(any_log, w=9)
    (file := tmp_path / "file").touch()
    with pytest.raises(LogError, match="cannot export ns/w"):
        await prune(open_log(any_log), RetentionPolicy(A_WEEK.keep_for, export_to=file / "kept"))
    assert (names(any_log), problems(any_log)) == (["w"], [])


@pytest.mark.parametrize("close", [False, True])
async def test_a_stream_that_is_retried_just_before_its_removal_stays(any_log, monkeypatch, close):
    await write(any_log, appending("a", 1, close=True), appending("b", 1, close=True))
    age(any_log, a=9, b=9)
    remover = PostgresRemover if isinstance(any_log, PostgresUrl) else SqliteRemover
    remove = remover.remove

    async def after_a_retry(*arguments):
        await write(any_log, appending("a", 2, close=close))
        return await remove(*arguments)

    monkeypatch.setattr(remover, "remove", after_a_retry)
    assert ((await prune(open_log(any_log), A_WEEK)).workflows, await contents(any_log)) == (1, {"a": [1, 2]})


async def test_whoever_comes_just_after_a_removal_is_told_so_and_writes_nothing(any_log):
    await write(any_log, appending("a", 1, close=True))
    age(any_log, a=9)
    async with open_reader(any_log) as reader:
        info = await reader.stream("a")
        await prune(open_log(any_log), A_WEEK)
        with pytest.raises(StreamRemoved):
            await reader.read(info)
    with pytest.raises(StreamRemoved):
        await write(any_log, appending("a", 2))
    assert await contents(any_log) == {}


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM events",
        "DELETE FROM events WHERE stream = (SELECT id FROM streams WHERE key = 'b')",
        "DELETE FROM events WHERE stream = (SELECT id FROM streams WHERE key = 'a')",
        "UPDATE events SET body = ''",
        "INSERT INTO ledger SELECT 9, 'removed', key, '', '', '', version, head, head FROM streams WHERE key = 'a'",
        "INSERT INTO ledger SELECT 9, 'removed', key, '', '', '', 7, head, head FROM streams WHERE key = 'b'",
    ],
)
async def test_the_database_still_rejects_any_other_removal(any_log, statement):
    await write(any_log, appending("a", 1, close=True), appending("b", 1, close=True))
    age(any_log, a=9)
    await prune(open_log(any_log), A_WEEK)
    await write(any_log, appending("a", 1))  # The very stream that the ledger's last entry removed.
    with pytest.raises(REJECTED, match=r"append-only|whole, closed"):
        query(any_log, statement)


async def test_a_damaged_stream_is_kept_and_named_and_the_rest_go(any_log):
    await finish(any_log, bad=9, good=8)
    query(any_log, "UPDATE streams SET head = ? WHERE name = 'bad'", bytes(32))
    result = invoke(any_log, "prune", "--keep-for", "7d")
    assert (result.exit_code, "ns/bad" in result.stderr, names(any_log)) == (1, True, ["bad"])


async def test_removing_a_stream_that_was_cut_short_does_not_hide_it(any_log):
    await finish(any_log, w=9)
    saved = "SELECT sql FROM sqlite_schema WHERE type = 'trigger'"
    triggers = [] if isinstance(any_log, PostgresUrl) else [sql for (sql,) in query(any_log, saved)]
    cut = "DELETE FROM events WHERE seq > 1; UPDATE streams SET version = 1, head = (SELECT hash FROM events)"
    tamper(any_log, ";".join([cut, *triggers]))
    assert ((await prune(open_log(any_log), A_WEEK)).workflows, len(problems(any_log))) == (1, 1)


async def test_the_background_task_outlasts_a_failure_and_works_beside_the_workers(
    any_log, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(retention, "INTERVAL_SECONDS", 0.01)
    await finish(any_log, old=9)
    (folder := tmp_path / "kept").touch()
    async with AnyRig(any_log).controller() as workers, anyio.create_task_group() as tasks:
        tasks.start_soon(retention.run_retention, open_log(any_log), RetentionPolicy(A_WEEK.keep_for, export_to=folder))
        await until(lambda: "cannot export" in caplog.text)
        folder.unlink()
        await workers.admit(workflow("ab", "c", name="new")).done.wait()
        await until(lambda: names(any_log) == ["new"])
        tasks.cancel_scope.cancel()
    assert (problems(any_log), len(list(folder.iterdir()))) == ([], 1)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ((), "give --keep-for"),
        (("--export-to", "x"), "--export-to needs"),
        (("--keep-for", "30"), "not a duration"),
        (("--keep-for", "-1d"), "not a duration"),
        (("--keep-for", "0s"), "shortest"),
        (("--max-log-size", "10"), "with a unit"),
        (("--max-log-size", "500m"), "with a unit"),
        (("--max-log-size", "0Gi"), "above 0"),
        (("--keep-for", "1d"), "there is no log"),
    ],
)
def test_bad_input_is_named(log, arguments, complaint):
    result = invoke(log, "prune", *arguments)
    assert (result.exit_code > 0, complaint in result.stderr, log.exists()) == (True, True, False)
