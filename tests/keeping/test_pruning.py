import sqlite3
import time

import anyio
import pytest

from controller.service import retention
from store import connecting, pruning
from store.errors import LogError, StreamRemoved
from store.pruning import Policy, prune
from store.reading import open_reader
from store.records import Append, Record, Stream
from store.removals import last_removal
from store.removing import SqliteRemover
from store.writing import open_writer
from tests.cli.invoking import answer, invoke
from tests.keeping.ageing import A_WEEK, age, finish, names, problems
from tests.service.rig import Rig, until, workflow
from tests.store.logs import appending, connect, contents, schema, tamper, write


def bulky(key: str, events: int = 20) -> Append:
    records = [Record(seq, seq, "Counted", 1, f'"{"x" * 1000}"') for seq in range(1, events + 1)]
    return Append(Stream(key, "test", "space", key), 0, records, '""', close=True)


async def fill(log, prefix: str) -> None:
    await write(log, *(bulky(f"{prefix}{number}") for number in range(40)))
    age(log, **{f"{prefix}{number}": 100 - number for number in range(40)})


async def test_age_takes_the_old_oldest_first_and_a_kept_head_still_verifies(log):
    await finish(log, old=8, new=6, oldest=9)
    head = answer(log, "verify")["ledgerHead"]
    result = invoke(log, "prune", "--keep-for", "7d")
    assert result.stdout.splitlines() == ["ns/oldest (uid-of-oldest)", "ns/old (uid-of-old)"]
    assert (names(log), answer(log, "verify", "--ledger-head", head)["ok"]) == (["new"], True)
    stream, when = await last_removal(log, "ns/old")
    assert (stream.key, when / 1000) == ("uid-of-old", pytest.approx(time.time(), abs=120))
    assert await last_removal(log, "new") is None


async def test_size_takes_no_more_than_it_must(log):
    await fill(log, "a")
    outcome = await prune(log, Policy(max_size=600_000))
    left = list(await contents(log))
    assert 550_000 < outcome.used <= 600_000
    assert left == [f"a{number}" for number in range(outcome.workflows, 40)]


async def test_what_is_open_or_has_only_just_closed_stays_whatever_the_size(log):
    await write(log, appending("open", 1), appending("fresh", 1, close=True), appending("again", 1, close=True))
    age(log, again=9)
    await write(log, appending("again", 2))
    result = invoke(log, "prune", "--max-log-size", "1k")
    assert (list(await contents(log)), "still over" in result.stderr) == (["open", "fresh", "again"], True)


async def test_the_space_is_used_again(log):
    sizes = []
    for prefix in "abcd":
        await fill(log, prefix)
        await prune(log, A_WEEK)
        await write(log)  # The last connection to close empties the write-ahead log into the file.
        sizes.append(log.stat().st_size)
    assert sizes[-1] < sizes[0] * 1.1


async def test_the_write_ahead_log_is_cut_back_after_a_large_commit(log):
    wal = log.with_name("log.db-wal")
    async with open_writer(log) as writer:
        await writer.append(bulky("large", 10_000))
        assert wal.stat().st_size > connecting.WAL_LIMIT_BYTES
        await writer.append(bulky("small"))
        assert wal.stat().st_size <= connecting.WAL_LIMIT_BYTES


async def test_each_commit_removes_a_bounded_number_of_events(log):
    await fill(log, "a")
    left = set()
    await prune(log, A_WEEK, on_removal=lambda _: left.update(*Rig(log).query("SELECT count(*) FROM events")))
    assert left == {40 * 20 - pruning.EVENTS_A_BATCH, 0}


@pytest.mark.parametrize("number", [2, 3])
async def test_a_dry_run_names_the_same_and_changes_nothing(log, tmp_path, number):
    with schema(number):
        await write(log, appending("a", 1, close=True), appending("b", 1))
    if number == 3:
        age(log, a=9)
    before, arguments = log.read_bytes(), ("prune", "--keep-for", "7d", "--export-to", tmp_path / "kept")
    planned = invoke(log, *arguments, "--dry-run").stdout
    assert (log.read_bytes(), (tmp_path / "kept").exists()) == (before, False)
    assert planned == invoke(log, *arguments).stdout == "space/name-a (a)\n"


async def test_an_export_replays_and_a_later_stream_of_the_same_uid_verifies_and_gets_its_own(log, tmp_path):
    folder = tmp_path / "some" / "where"
    await finish(log, w=9)
    replayed = answer(log, "replay", "w")
    invoke(log, "prune", "--keep-for", "7d", "--export-to", folder)
    [export] = folder.iterdir()
    assert (answer(export, "replay", "w"), problems(export), export.stat().st_mode & 0o777) == (replayed, [], 0o600)
    await Rig(log).run(workflow("a", "b"))
    assert (names(log), problems(log)) == (["w"], [])
    age(log, w=9)
    invoke(log, "prune", "--keep-for", "7d", "--export-to", folder)
    assert (names(log), problems(log), len(list(folder.iterdir()))) == ([], [], 2)


async def test_a_failed_export_removes_nothing(log):
    await finish(log, w=9)
    with pytest.raises(LogError, match="cannot export ns/w"):
        await prune(log, Policy(A_WEEK.keep_for, export_to=log / "kept"))
    assert (names(log), problems(log)) == (["w"], [])


@pytest.mark.parametrize("close", [False, True])
async def test_a_stream_that_is_retried_just_before_its_removal_stays(log, monkeypatch, close):
    await write(log, appending("a", 1, close=True), appending("b", 1, close=True))
    age(log, a=9, b=9)
    remove = SqliteRemover.remove

    async def after_a_retry(*arguments):
        await write(log, appending("a", 2, close=close))
        return await remove(*arguments)

    monkeypatch.setattr(SqliteRemover, "remove", after_a_retry)
    assert ((await prune(log, A_WEEK)).workflows, await contents(log)) == (1, {"a": [1, 2]})


async def test_whoever_comes_just_after_a_removal_is_told_so_and_writes_nothing(log):
    await write(log, appending("a", 1, close=True))
    age(log, a=9)
    async with open_reader(log) as reader:
        info = await reader.stream("a")
        await prune(log, A_WEEK)
        with pytest.raises(StreamRemoved):
            await reader.read(info)
    with pytest.raises(StreamRemoved):
        await write(log, appending("a", 2))
    assert await contents(log) == {}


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
async def test_the_database_still_rejects_any_other_removal(log, statement):
    await write(log, appending("a", 1, close=True), appending("b", 1, close=True))
    age(log, a=9)
    await prune(log, A_WEEK)
    await write(log, appending("a", 1))  # The very stream that the ledger's last entry removed.
    with connect(log) as database, pytest.raises(sqlite3.IntegrityError, match=r"append-only|whole, closed"):
        database.execute(statement)


async def test_a_damaged_stream_is_kept_and_named_and_the_rest_go(log):
    await finish(log, bad=9, good=8)
    with connect(log) as database:
        database.execute("UPDATE streams SET head = zeroblob(32) WHERE name = 'bad'")
    result = invoke(log, "prune", "--keep-for", "7d")
    assert (result.exit_code, "ns/bad" in result.stderr, names(log)) == (1, True, ["bad"])


async def test_removing_a_stream_that_was_cut_short_does_not_hide_it(log):
    await finish(log, w=9)
    with connect(log) as database:
        triggers = [sql for (sql,) in database.execute("SELECT sql FROM sqlite_schema WHERE type = 'trigger'")]
    cut = "DELETE FROM events WHERE seq > 1; UPDATE streams SET version = 1, head = (SELECT hash FROM events)"
    tamper(log, ";".join([cut, *triggers]))
    assert ((await prune(log, A_WEEK)).workflows, len(problems(log))) == (1, 1)


async def test_the_background_task_outlasts_a_failure_and_works_beside_the_workers(log, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(retention, "INTERVAL_SECONDS", 0.01)
    await finish(log, old=9)
    (folder := tmp_path / "kept").touch()
    async with Rig(log).controller() as workers, anyio.create_task_group() as tasks:
        tasks.start_soon(retention.retain, log, Policy(A_WEEK.keep_for, export_to=folder))
        await until(lambda: "cannot export" in caplog.text)
        folder.unlink()
        await workers.admit(workflow("ab", "c", name="new")).done.wait()
        await until(lambda: names(log) == ["new"])
        tasks.cancel_scope.cancel()
    assert (problems(log), len(list(folder.iterdir()))) == ([], 1)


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
