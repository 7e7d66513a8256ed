"""`tiphys migrate`."""

import subprocess
import sys

import pytest

from tests.cli.invoking import answer, invoke
from tests.formats.recording import dumps, restore
from tests.store.ageing import A_WEEK, finish, names, problems
from tests.store.logs import REJECTED, appending, contents, last_removal, query, tamper, write
from tiphys.controller.model.names import CONTROLLER_ORIGIN, RECORDER_ORIGIN
from tiphys.store import open_log
from tiphys.store.address import PostgresUrl
from tiphys.store.retention import prune
from tiphys.store.sqlite.identity import identity_of
from tiphys.store.sqlite.locks import sole_writer

TABLES = [
    "SELECT id, key, origin, namespace, name, version, head, closed, summary, closed_at FROM streams ORDER BY id",
    "SELECT stream, seq, time, kind, format, body, hash FROM events ORDER BY stream, seq",
    *(f"SELECT * FROM {table} ORDER BY position" for table in ("ledger", "ledger_head", "removals")),
]
COUNTS = "SELECT (SELECT count(*) FROM streams), (SELECT count(*) FROM events), (SELECT count(*) FROM ledger)"


def migrate(log, database, *options):
    return invoke(log, "migrate", "--to", database.url, *options)


def rows(log):
    return [query(log, table) for table in TABLES]


@pytest.mark.parametrize("dump", dumps(), ids=lambda dump: dump.stem)
async def test_a_log_of_any_release_arrives_whole_and_stays_as_it_was(dump, log, database):
    restore(dump, log).close()
    before = log.read_bytes()
    result = migrate(log, database)
    assert (result.exit_code, log.read_bytes()) == (0, before)
    await write(log)  # Now it has today's schema too.
    assert rows(database) == rows(log)
    assert f"Ledger head: {answer(database, 'verify')['ledgerHead']}\n" in result.stdout
    assert query(database, "SELECT predecessor FROM identity") == [("",)]


async def test_closings_that_were_still_to_be_passed_on_stay_so(tmp_path, database):
    source = tmp_path / "closings.db"
    await write(source, appending("before", 1, close=True))
    async with open_log(source).open_cursor() as cursor:
        await cursor.begin()
        await write(source, appending("postponed", 1, close=True), appending("new", 1, close=True))
        first, second = await cursor.next_closings("test", 10)
        await cursor.advance(first, [postponed := first._replace(done=3, failures=2, due=1)])
    await open_log(database).server.migrate_from(open_log(source).file, [], allow_damage=False)
    async with open_log(database).open_cursor() as cursor:
        assert (await cursor.first_due(1), await cursor.next_closings("test", 10)) == (postponed, [second])


async def test_removals_and_the_controllers_identity_come_along_and_work_goes_on(log, database):
    await finish(log, again=10, gone=9, due=6, kept=1)
    await prune(open_log(log), A_WEEK)
    await finish(log, again=1)
    await finish(log, last=0)
    identity, head = identity_of(log), answer(log, "verify")["ledgerHead"]
    assert migrate(log, database).exit_code == 0
    assert (rows(database), await last_removal(database, "gone")) == (rows(log), await last_removal(log, "gone"))
    assert query(database, "SELECT predecessor, name <> predecessor FROM identity") == [(identity, True)]
    sized = "SELECT bytes = (SELECT sum(octet_length(body)) FROM events WHERE stream = id) FROM streams"
    assert set(query(database, sized)) == {(True,)}
    await finish(database, new=0)
    assert invoke(database, "prune", "--keep-for", "5d").stdout == "ns/due (uid-of-due)\n"
    assert [run["name"] for run in answer(database, "list")] == ["kept", "again", "last", "new"]
    assert answer(database, "verify", "--ledger-head", head)["ok"]
    with pytest.raises(REJECTED):
        query(database, "DELETE FROM events")


@pytest.mark.parametrize("origin", [CONTROLLER_ORIGIN, RECORDER_ORIGIN])
async def test_a_log_that_is_being_written_is_refused(log, database, origin):
    await write(log, appending("a", 1))
    with sole_writer(log, origin):
        result = migrate(log, database)
    assert (result.exit_code, f"another process is its {origin} writer" in result.stderr) == (1, True)


async def test_a_log_with_a_local_run_under_way_is_refused(log, database):
    await write(log, appending("a", 1))
    program = "import pathlib, sys, tiphys.store.sqlite.locks as c\n"
    program += "with c.lock_streams(pathlib.Path(sys.argv[1]), 'a'): input('\\n')"
    with subprocess.Popen([sys.executable, "-c", program, log], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        assert "another process is running space/name-a" in migrate(log, database).stderr
        run.communicate(b"\n")
    assert (migrate(log, database).exit_code, await contents(database)) == (0, {"a": [1]})


async def test_a_target_that_has_or_had_streams_is_refused(log, database):
    await write(log, appending("a", 1))
    await finish(database, mine=9)
    assert ("is not empty" in migrate(log, database).stderr, names(database)) == (True, ["mine"])
    await prune(open_log(database), A_WEEK)
    assert ("is not empty" in migrate(log, database).stderr, names(database)) == (True, [])


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ("UPDATE events SET time = 0 WHERE stream = 2 AND seq = 3", "event 3 of"),
        ("DELETE FROM events WHERE stream = 2 AND seq > 3", "does not end where its index says"),
        ("UPDATE ledger SET name = 'other' WHERE position = 2", "entry 2 of the ledger"),
        ("UPDATE ledger_head SET hash = zeroblob(32)", "the ledger does not end at its head"),
        ("DELETE FROM events WHERE stream = 1; DELETE FROM streams WHERE id = 1", "is not as the ledger says"),
    ],
)
def test_damage_is_copied_only_on_request_and_still_shows(log, database, script, complaint):
    restore(dumps()[2], log).close()
    tamper(log, script)
    refused = migrate(log, database)
    assert (refused.exit_code, complaint in refused.stderr, query(database, COUNTS)) == (1, True, [(0, 0, 0)])
    allowed = migrate(log, database, "--allow-damage")
    assert (allowed.exit_code, complaint in allowed.stderr) == (0, True)
    assert problems(database) == problems(log) != []


async def test_a_source_that_fails_half_way_leaves_nothing(log, database):
    await write(log, appending("a", *range(1, 600)))
    tamper(log, "UPDATE events SET body = CAST(x'ff' AS TEXT) WHERE seq = 599")
    result = migrate(log, database, "--allow-damage")
    assert (result.exit_code, "is corrupt" in result.stderr, query(database, COUNTS)) == (1, True, [(0, 0, 0)])


def test_a_wrong_source_or_target_is_named(log, database):
    assert "there is no log at" in migrate(log, database).stderr
    assert "--log must be the SQLite file" in migrate(database, database).stderr
    assert "--to must be a postgresql:// URL" in migrate(log, PostgresUrl("other.db")).stderr
    assert list(log.parent.iterdir()) == []
