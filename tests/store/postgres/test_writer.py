"""What only PostgreSQL has: several writers, fences, and commits that are out of order or unheard of."""

import asyncio
import contextlib
import random
import signal
import subprocess
import sys

import anyio
import asyncpg
import pytest
from msgspec.structs import replace

from tests.store.logs import REJECTED, appending, contents, execute, open_reader, open_writer, query, write
from tests.store.postgres.relay import relayed
from tiphys.store.address import PostgresUrl
from tiphys.store.errors import Fenced, LogError, LogUnavailable, StaleWriter
from tiphys.store.group_commit import PendingAppend
from tiphys.store.postgres import writer as postgres_writer
from tiphys.store.postgres.connection import open_pool
from tiphys.store.records import Append, Record

JUST_CLOSING = Append(appending("a", 1).stream, 1, [], "{}", close=True)
EVERYTHING = "SELECT (SELECT count(*) FROM events), (SELECT count(*) FROM ledger), version, closed, bytes FROM streams"


@contextlib.asynccontextmanager
async def delayed(database):
    """A transaction that commits at the end of the block."""
    async with open_pool(database) as pool, pool.acquire() as connection, connection.transaction():
        yield connection


async def append_in(connection, append):
    await connection.fetch(postgres_writer._APPEND, *postgres_writer._columns([PendingAppend(append)]))


async def until_someone_waits(database):
    async with open_pool(database) as pool:
        with anyio.fail_after(30):
            while not await pool.fetchval("SELECT count(*) FROM pg_locks WHERE NOT granted"):
                await anyio.sleep(0.005)


async def test_only_the_holder_of_a_shard_appends_and_any_other_fails_alone(database):
    async with open_writer(database) as writer:
        execute(database, "INSERT INTO shards VALUES (1, 'me'), (2, 'you')")
        fences = [(1, "me"), (1, "me"), (2, "me"), (1, "you"), (3, "me"), (2, "you")]
        appends = [writer.fenced(*fence).append(appending(str(n), 1)) for n, fence in enumerate(fences)]
        results = await asyncio.gather(*appends, writer.append(appending("free", 1)), return_exceptions=True)
    assert list(map(type, results)) == [bytes, bytes, Fenced, Fenced, Fenced, bytes, bytes]
    assert list(await contents(database)) == ["0", "1", "5", "free"]
    assert query(database, "SELECT count(DISTINCT written_by::text) FROM streams") == [(1,)]


async def test_an_append_that_meets_a_handover_waits_for_it_and_is_fenced(database):
    async with open_writer(database) as writer:
        execute(database, "INSERT INTO shards VALUES (1, 'me')")
        async with delayed(database) as taker:
            await taker.execute("UPDATE shards SET holder = 'you'")
            late = asyncio.create_task(writer.fenced(1, "me").append(appending("a", 1)))
            await until_someone_waits(database)
        with pytest.raises(Fenced, match="does not hold shard 1"):
            await late
    assert await contents(database) == {}


@pytest.mark.parametrize("fate", ["cut", "swallow"])
@pytest.mark.parametrize("append", [appending("a", 2, 3), appending("a", 2, close=True), JUST_CLOSING])
async def test_an_append_whose_answer_was_lost_can_be_made_again(postgres, database, monkeypatch, append, fate):
    async with relayed(postgres, database) as relay, open_writer(relay.database) as writer:
        await writer.append(appending("a", 1))
        before, relay.fate = query(database, EVERYTHING), fate
        with monkeypatch.context() as patch, pytest.raises(LogUnavailable):
            patch.setattr(postgres_writer, "seconds_for", lambda _: 0.05)
            await writer.append(append)
        with anyio.fail_after(30):
            while (landed := query(database, EVERYTHING)) == before:
                await anyio.sleep(0.005)
        relay.fate = "pass"
        assert [(await writer.append(append),)] == query(database, "SELECT head FROM streams")
    assert query(database, EVERYTHING) == landed


async def test_a_repeat_succeeds_even_after_the_stream_has_moved_on(database):
    appends = appending("a", 1), JUST_CLOSING, appending("a", 2, close=True), appending("a", 3)
    async with open_writer(database) as writer:
        heads = [await writer.append(append) for append in appends]
        before = query(database, EVERYTHING)
        assert [await writer.append(append) for append in appends] == heads
    assert query(database, EVERYTHING) == before


async def test_an_append_that_differs_in_anything_is_no_repeat(database):
    landed = appending("a", 2, 3)
    others = [
        replace(landed, records=[landed.records[0], replace(landed.records[1], body="{}")]),
        replace(landed, summary="{}"),
        replace(landed, close=True),
        appending("a", 2, 3, 4),
        appending("a", 2, close=True),
        appending("a", 5),
        JUST_CLOSING,
        replace(JUST_CLOSING, close=False),
    ]
    async with open_writer(database) as writer:
        await write(database, appending("a", 1), landed)
        results = await asyncio.gather(*map(writer.append, others), return_exceptions=True)
    assert (list(map(type, results)), await contents(database)) == ([StaleWriter] * len(others), {"a": [1, 2, 3]})


async def test_an_append_that_the_database_cannot_hold_fails_alone(database):
    bad = [Record(1, 0, "Nul", 1, "\0")], [Record(1, 2**70, "Late", 1, "")], [Record(1, 0, "Twice", 1, "")] * 2
    appends = [appending(key, 1) for key in "abc"] + [replace(appending(f"x{n}", 1), records=bad[n]) for n in range(3)]
    async with open_writer(database) as writer:
        results = await asyncio.gather(*map(writer.append, [*appends, appending("d", 1)]), return_exceptions=True)
    assert list(map(type, results)) == [bytes] * 3 + [LogError] * 3 + [bytes]
    assert list(await contents(database)) == list("abcd")


async def test_a_crowd_is_committed_in_parts(database, monkeypatch):
    monkeypatch.setattr(postgres_writer, "APPENDS_PER_COMMIT", 3)
    monkeypatch.setattr(postgres_writer, "RECORDS_PER_COMMIT", 5)
    appends = [*(appending(key, 1) for key in "abcde"), appending("f", *range(1, 8)), appending("g", 1)]
    async with open_writer(database) as writer:
        await asyncio.gather(*map(writer.append, appends))
    commits = query(database, "SELECT string_agg(key, '' ORDER BY key) FROM streams GROUP BY written_by ORDER BY 1")
    assert commits == [("abc",), ("de",), ("f",), ("g",)]


async def test_writers_that_race_for_the_same_streams_in_any_order_never_deadlock(database):
    async def race(number):
        keys, won = list(map(str, range(40))), 0
        async with open_writer(database) as writer:
            for seq in range(1, 6):
                random.Random(number * seq).shuffle(keys)
                records = [Record(seq, number, "Won", 1, "{}")]
                appends = [replace(appending(key, seq, close=True), records=records) for key in keys]
                results = await asyncio.gather(*map(writer.append, appends), return_exceptions=True)
                assert set(map(type, results)) <= {bytes, StaleWriter}
                won += sum(isinstance(result, bytes) for result in results)
        return won

    assert sum(await asyncio.gather(*map(race, range(4)))) == 200
    assert list((await contents(database)).values()) == [[1, 2, 3, 4, 5]] * 40
    async with open_reader(database) as reader:
        ledger = await reader.ledger()
    assert (ledger.head.position, ledger.first_break()) == (200, None)


async def test_a_writer_that_is_paused_at_any_moment_holds_up_nobody(database):
    program = """if True:
        import asyncio, itertools, sys
        from tests.store.logs import PostgresUrl, appending, open_writer
        async def main():
            async with open_writer(PostgresUrl(sys.argv[1])) as writer:
                for n in itertools.count():
                    await writer.fenced(1, "paused").append(appending(str(n), 1, close=True))
                    n or print(flush=True)
        asyncio.run(main())
    """
    async with open_writer(database) as writer:
        execute(database, "INSERT INTO shards VALUES (1, 'paused')")
        with subprocess.Popen([sys.executable, "-c", program, database.url], stdout=subprocess.PIPE) as other:
            try:
                other.stdout.readline()
                for number in range(20):
                    other.send_signal(signal.SIGCONT)
                    await anyio.sleep(0.002 + number / 3000)
                    other.send_signal(signal.SIGSTOP)
                    await writer.append(appending(f"mine-{number}", 1, close=True))
                    await writer.pool.execute("UPDATE shards SET era = 'next'")
                assert other.poll() is None
            finally:
                other.kill()


@pytest.mark.parametrize("close", [False, True])
async def test_following_misses_no_commit_that_comes_late(database, close):
    await write(database, appending("slow", 1))
    async with open_reader(database) as reader:
        _, mark = await reader.changed_since(None)
        async with delayed(database) as slow:
            await append_in(slow, appending("new", 1))  # It has its numbers first, and commits last.
            await write(database, appending("quick", 1))
            await append_in(slow, appending("slow", 2, close=close))
            early, mark = await reader.changed_since(mark)
        late, mark = await reader.changed_since(mark)
    assert [info.stream.key for info in early] == ["quick"]
    assert {(info.stream.key, info.version) for info in late} >= {("slow", 2), ("new", 1)}


async def test_a_snapshot_is_its_own_tasks_alone(database):
    await write(database, appending("a", 1))
    async with open_reader(database) as reader:
        begun = anyio.Event()

        async def outside():
            await begun.wait()
            await write(database, appending("a", 2))
            return await asyncio.gather(*(reader.stream("a") for _ in range(20)))

        other = asyncio.create_task(outside())
        async with reader.snapshot():
            begun.set()
            assert {info.version for info in await other} == {2}
            assert {info.version for info in await asyncio.gather(reader.stream("a"), reader.stream("a"))} == {1}


@pytest.mark.parametrize(("given", "used"), [("off", "on"), ("local", "on"), ("remote_apply", "remote_apply")])
async def test_every_commit_is_synced_whatever_the_default(database, given, used):
    async with open_pool(PostgresUrl(f"{database.url}&synchronous_commit={given}")) as pool:
        assert [await pool.fetchval("SHOW synchronous_commit") for _ in range(2)] == [used] * 2


async def test_the_database_itself_rejects_changes(database):
    await write(database, appending("a", 1, close=True))
    tables = "events", "streams", "ledger", "ledger_head", "removals"
    statements = [f"{verb} {table}" for verb in ("DELETE FROM", "TRUNCATE") for table in tables]
    statements += ["UPDATE events SET body = ''", "UPDATE ledger SET version = 0"]
    statements += ["INSERT INTO events SELECT * FROM events ON CONFLICT (stream, seq) DO UPDATE SET body = ''"]
    async with open_pool(database) as pool:
        for statement in statements:
            with pytest.raises(REJECTED, match="append-only"):
                await pool.execute(statement)
    assert await contents(database) == {"a": [1]}


async def test_an_append_that_waits_too_long_for_a_lock_can_be_made_again(database, impatient):
    async with open_writer(database) as writer:
        async with delayed(database) as other:
            await other.execute("LOCK TABLE events")
            with pytest.raises(LogUnavailable, match="lock timeout") as failure:
                await writer.append(appending("a", 1))
        await writer.append(appending("a", 1))
    assert (type(failure.value.__cause__), await contents(database)) == (asyncpg.LockNotAvailableError, {"a": [1]})
