import asyncio
import signal
import sqlite3
import subprocess
import sys

import anyio
import pytest

from tests.store.logs import appending, connect, contents, open_reader, open_writer, write
from tiphys.store import open_log
from tiphys.store.errors import LogError, LogUnavailable, StaleWriter
from tiphys.store.records import Append
from tiphys.store.sqlite.connection import for_writing
from tiphys.store.sqlite.locks import is_unlocked, lock_streams, sole_writer
from tiphys.store.sqlite.writer import SqliteWriter


async def test_records_come_back_as_they_were_written(any_log):
    first, second = appending("a", 1, 2), appending("a", 3, close=True)
    await write(any_log, first, second)
    async with open_reader(any_log) as reader:
        [info] = await reader.streams()
        assert await reader.read(info) == [*first.records, *second.records]
    assert (info.stream, info.version, info.closed, info.summary) == (first.stream, 3, True, '"at 3"')


async def test_only_unclosed_streams_of_an_origin_are_open(any_log):
    closing = Append(appending("a", 1).stream, 1, [], "{}", close=True)
    await write(any_log, appending("a", 1), appending("b", 1), appending("c", 1, origin="other"), closing)
    async with open_reader(any_log) as reader:
        assert [info.stream.key for info in await reader.open_streams("test")] == ["b"]


async def test_every_commit_is_synced(log):
    async with for_writing(log) as connection:
        assert await connection.execute_fetchall("SELECT * FROM pragma_journal_mode, pragma_synchronous") == [
            ("wal", 2)
        ]


async def test_an_acknowledged_append_survives_a_kill(any_log):
    program = """if True:
        import asyncio, os, sys
        from tiphys.store.address import parse_address
        from tests.store.logs import appending, open_writer
        async def main():
            async with open_writer(parse_address(sys.argv[1])) as writer:
                await writer.append(appending("a", 1, 2))
                os.kill(os.getpid(), 9)
        asyncio.run(main())
    """
    assert (
        subprocess.run([sys.executable, "-c", program, getattr(any_log, "url", any_log)]).returncode == -signal.SIGKILL
    )
    assert await contents(any_log) == {"a": [1, 2]}
    await write(any_log, appending("a", 3))
    assert await contents(any_log) == {"a": [1, 2, 3]}


async def test_appends_that_wait_share_one_commit(log):
    statements = []
    async with for_writing(log) as connection:
        await connection.set_trace_callback(statements.append)
        writer = SqliteWriter(connection, log)
        together = asyncio.gather(*(writer.append(appending(str(key), 1, 2)) for key in range(25)))
        for _ in range(2):  # By when their commit is under way.
            await asyncio.sleep(0)
        await asyncio.gather(together, *(writer.append(appending(str(key), 1, 2)) for key in range(25, 50)))
    assert statements.count("COMMIT") == 2
    assert await contents(log) == {str(key): [1, 2] for key in range(50)}


async def test_an_append_may_be_larger_than_a_statement(any_log):
    await write(any_log, appending("a", *range(1, 5502)))
    assert await contents(any_log) == {"a": list(range(1, 5502))}


async def test_a_stale_writer_is_fenced_and_fails_alone(any_log):
    async with open_writer(any_log) as stale, open_writer(any_log) as current:
        await stale.append(appending("a", 1))
        await current.append(appending("a", 2))
        appends = appending("b", 1), appending("a", 2, 3), appending("c", 1)
        results = await asyncio.gather(*map(stale.append, appends), return_exceptions=True)
    assert [type(result) for result in results] == [bytes, StaleWriter, bytes]
    assert await contents(any_log) == {"a": [1, 2], "b": [1], "c": [1]}


async def test_cancelling_the_committer_loses_nobody_their_append(any_log):
    async with open_writer(any_log) as writer:
        async with anyio.create_task_group() as tasks:
            for key in "abc":
                tasks.start_soon(writer.append, appending(key, 1))
            await anyio.lowlevel.checkpoint()
            tasks.cancel_scope.cancel()
        await writer.append(appending("a", 2))
    assert await contents(any_log) == {"a": [1, 2], "b": [1], "c": [1]}


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE events SET body = '{}'",
        "DELETE FROM events",
        "INSERT OR REPLACE INTO events SELECT id, stream, 9, time, kind, format, body, hash FROM events",
        "INSERT OR REPLACE INTO events SELECT 99, stream, seq, time, kind, format, '{}', hash FROM events",
    ],
)
async def test_the_database_itself_rejects_changes_to_events(log, statement):
    await write(log, appending("a", 1))
    with connect(log) as database, pytest.raises(sqlite3.IntegrityError, match="append-only"):
        database.execute(statement)
    assert await contents(log) == {"a": [1]}


async def test_an_append_to_a_locked_log_can_be_made_again(log, impatient):
    async with open_writer(log) as writer:
        with connect(log) as other:
            other.execute("BEGIN IMMEDIATE")
            with pytest.raises(LogUnavailable, match="locked"):
                await writer.append(appending("a", 1))
        await writer.append(appending("a", 1))
    assert await contents(log) == {"a": [1]}


async def test_a_reader_sees_whole_appends_while_a_writer_works(any_log):
    async with open_writer(any_log) as writer, open_reader(any_log) as reader:
        await writer.append(appending("a", 1, 2))
        for seq in range(3, 40, 2):
            info = await reader.stream("a")
            records, _ = await asyncio.gather(reader.read(info), writer.append(appending("a", seq, seq + 1)))
            assert [record.seq for record in records] == list(range(1, seq))


async def test_a_reader_does_not_wait_for_an_open_transaction(log, impatient):
    await write(log, appending("a", 1))
    with connect(log) as other:
        other.executescript("BEGIN IMMEDIATE; UPDATE streams SET version = 7")
        assert await contents(log) == {"a": [1]}


async def test_growth_and_progress_show_each_append(any_log):
    await write(any_log, appending("a", 1), appending("b", 1), appending("c", 1))
    async with open_reader(any_log) as reader:
        everything, mark = await reader.changed_since(None)
        before = await reader.progress()
        await write(any_log, appending("c", 2, close=True), appending("a", 2), appending("d", 1))
        grown, mark = await reader.changed_since(mark)
        assert (len(everything), [info.stream.key for info in grown]) == (3, ["a", "c", "d"])
        assert (before, await reader.progress(), (await reader.changed_since(mark))[0]) == ((0, 3), (1, 4), [])


async def test_streams_and_entries_of_one_commit_keep_their_order_of_arrival(any_log):
    async with open_writer(any_log) as writer, open_reader(any_log) as reader:
        await asyncio.gather(*(writer.append(appending(key, 1, close=True)) for key in "mzaq"))
        assert [info.stream.key for info in await reader.streams()] == list("mzaq")
        assert [seal.stream.key for seal, _ in (await reader.ledger()).entries] == list("mzaq")


async def test_one_commit_may_hold_several_appends_to_a_stream(any_log):
    appends = appending("b", 1), appending("a", 1), appending("a", 2, close=True), appending("a", 3)
    async with open_writer(any_log) as writer:
        await asyncio.gather(*map(writer.append, appends))
    assert await contents(any_log) == {"b": [1], "a": [1, 2, 3]}


async def test_a_log_serves_one_kind_of_writer_and_one_of_that_kind(any_log):
    await write(any_log, appending("a", 1, close=True, origin="first"))
    await open_log(any_log).refuse_streams_of("second")
    with pytest.raises(LogError, match="holds a first's streams"):
        await open_log(any_log).refuse_streams_of("first")
    async with open_log(any_log).sole_writer("first"), open_log(any_log).sole_writer("second"):
        with pytest.raises(LogUnavailable, match="another process is its first writer"):
            await open_log(any_log).sole_writer("first").__aenter__()


def test_an_origin_has_one_writer_at_a_time(log):
    with sole_writer(log, "a"), sole_writer(log, "b"), pytest.raises(LogUnavailable, match="another process"):
        sole_writer(log, "a").__enter__()
    with sole_writer(log, "a"):
        pass


def test_a_streams_lock_shows_to_other_processes_while_it_lasts(log):
    program = "import pathlib, sys, tiphys.store.sqlite.locks as c; "
    program += "print([c.is_unlocked(pathlib.Path(sys.argv[1]), k) for k in 'ab'])"
    assert is_unlocked(log, "a")
    with lock_streams(log, ["a"]):
        assert subprocess.check_output([sys.executable, "-c", program, log], text=True) == "[False, True]\n"
    assert subprocess.check_output([sys.executable, "-c", program, log], text=True) == "[True, True]\n"
