"""Getting to a PostgreSQL log, and getting back to it."""

import asyncio
import traceback
from pathlib import Path

import anyio
import anyio.to_thread
import asyncpg
import pytest

from tests.cli.invoking import invoke
from tests.harness.postgres import USER
from tests.service.rig import until
from tests.store.logs import appending, contents, execute, open_reader, open_writer, query, write
from tests.store.postgres.relay import relayed
from tiphys.controller.manager.healthz import Health
from tiphys.controller.recorder import run
from tiphys.store import open_log
from tiphys.store.address import PostgresUrl, parse_address
from tiphys.store.errors import LogError, LogTooNew, LogTooOld, LogUnavailable
from tiphys.store.interface import Span
from tiphys.store.postgres import advisory_locks, connection
from tiphys.store.postgres.shards import PostgresShardTable
from tiphys.store.retention import RetentionPolicy, prune

TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"


async def refusals(database, kind=LogError) -> set[str]:
    messages = set()
    for use in (contents, write):
        with pytest.raises(LogError) as refusal:
            await use(database)
        assert type(refusal.value) is kind
        messages.add(str(refusal.value))
    return messages


def as_role(database, options: str = "") -> PostgresUrl:
    """One that may only read."""
    role = schema = database.url.rpartition("=")[2]
    role += database.url.rpartition("/")[2].partition("?")[0]
    grants = f"GRANT USAGE ON SCHEMA {schema} TO {role}; GRANT SELECT ON ALL TABLES IN SCHEMA {schema} TO {role}"
    execute(database, f"CREATE ROLE {role} LOGIN PASSWORD 'se/cr@t' {options}; {grants}")
    return PostgresUrl(database.url.replace(f"{USER}@", f"{role}:se%2Fcr%40t@"))


async def test_writers_that_start_together_migrate_once(database, monkeypatch):
    await asyncio.gather(*(write(database, appending(key, 1)) for key in "abc"))
    scripts = connection.migrations() | {99: "CREATE TABLE later AS SELECT 1"}
    monkeypatch.setattr(connection, "migrations", lambda: scripts)
    assert await contents(database) == {key: [1] for key in "abc"}
    assert ("later",) not in query(database, TABLES)
    await asyncio.gather(*(write(database) for _ in range(3)))
    assert query(database, "SELECT (SELECT count(*) FROM identity), * FROM later") == [(1, 1)]


async def test_a_migration_that_fails_leaves_nothing(database, monkeypatch):
    scripts = connection.migrations() | {99: "INSERT INTO nowhere VALUES (1)"}
    monkeypatch.setattr(connection, "migrations", lambda: scripts)
    with pytest.raises(LogError, match="nowhere"):
        await write(database)
    assert query(database, TABLES) == []


async def test_only_a_writer_creates_a_log(database):
    for use in contents(database), prune(open_log(database), RetentionPolicy(keep_for=60)):
        with pytest.raises(LogError, match="is empty"):
            await use
    assert query(database, TABLES) == []


async def test_a_newer_log_is_refused(database):
    await write(database)
    execute(database, "INSERT INTO tiphys_migrations VALUES (99)")
    [message] = await refusals(database, LogTooNew)
    assert "newer release (format 99" in message


async def test_a_log_from_before_the_first_release_is_refused(database):
    execute(database, "CREATE TABLE tiphys_migrations AS SELECT 1 AS number")
    [message] = await refusals(database, LogTooOld)
    assert "before the first release (format 1; this one reads 2 to" in message


async def test_another_programs_database_is_refused_untouched(database):
    execute(database, "CREATE TABLE events (name text)")
    assert await refusals(database) == {f"{database} is a database, but not a Tiphys log: it has the table 'events'"}
    assert query(database, TABLES) == [("events",)]


async def test_a_database_that_is_missing_or_not_in_utf8_is_refused(postgres):
    [missing] = await refusals(PostgresUrl(postgres.url("absent")))
    [latin] = await refusals(PostgresUrl(postgres.new_database(True, "ENCODING LATIN1 TEMPLATE template0")))
    assert ('"absent" does not exist' in missing, "LATIN1, and a log needs UTF8" in latin) == (True, True)


async def test_a_role_that_may_only_read_can_audit_and_cannot_append(database):
    await write(database, appending("a", 1, close=True))
    auditor = as_role(database)
    async with open_reader(auditor) as reader, reader.snapshot():
        assert len((await reader.changed_since(0))[0]) == len((await reader.ledger()).entries) == 1
        assert (await reader.integrity_errors(), await reader.is_unlocked("a"), await reader.progress()) == (
            [],
            True,
            (1, 0),
        )
    assert (await contents(auditor), (await prune(open_log(auditor), RetentionPolicy(60), dry_run=True)).workflows) == (
        {"a": [1]},
        0,
    )
    with pytest.raises(LogError, match="permission denied"):
        await write(auditor, appending("b", 1))
    [message] = await refusals(PostgresUrl(auditor.url.replace("se%2F", "wrong")))
    assert ("password authentication failed" in message, "wrong" in message) == (True, False)


async def test_a_server_that_is_crowded_read_only_or_full_is_unavailable(database):
    await write(database)
    [message] = await refusals(as_role(database, "CONNECTION LIMIT 0"), LogUnavailable)
    assert "too many connections" in message
    with pytest.raises(LogUnavailable, match="read-only"):
        await write(PostgresUrl(f"{database.url}&default_transaction_read_only=on"), appending("a", 1))
    full = "CREATE FUNCTION fill() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END'"
    execute(database, f"{full}; CREATE TRIGGER fill BEFORE INSERT ON events EXECUTE FUNCTION fill()")
    with pytest.raises(LogUnavailable, match="disk_full"):
        await write(database, appending("a", 1))


async def test_a_silent_server_is_unavailable(postgres, database, monkeypatch):
    await write(database, appending("a", 1))
    async with relayed(postgres, database) as relay, open_reader(relay.database) as reader:
        relay.fate = "swallow"
        with monkeypatch.context() as patch:
            patch.setattr(connection, "TIMEOUT_SECONDS", 0.05)
            assert await refusals(relay.database, LogUnavailable) == {
                f"cannot use the log {relay.database}: the server does not answer"
            }
            with pytest.raises(LogUnavailable, match="does not answer"):
                await reader.stored_rows([Span("a", 0, 1)])
        with anyio.move_on_after(0.05) as cancelled:
            await reader.stream("a")
        relay.fate = "pass"
        assert (cancelled.cancelled_caught, (await reader.stream("a")).version) == (True, 1)


async def test_a_recorder_is_not_ready_while_its_server_is_away(postgres, database, monkeypatch):
    monkeypatch.setattr(run, "CHECK_SECONDS", 0.01)
    await write(database)
    async with relayed(postgres, database) as relay, anyio.create_task_group() as tasks:
        (health := Health(open_log(relay.database))).mark_ready([], dict)
        health.log_fault = "not checked yet"
        tasks.start_soon(run.keep_checking_log, open_log(relay.database), health)
        with anyio.fail_after(30):
            await until(lambda: not health.not_ready())
            relay.fate = "cut"
            await until(lambda: str(relay.database) in "".join(health.not_ready()))
            relay.fate = "pass"
            await until(lambda: not health.not_ready())
        tasks.cancel_scope.cancel()


async def test_everything_goes_on_after_the_server_has_crashed(postgres, monkeypatch):
    monkeypatch.setattr(advisory_locks, "CHECK_SECONDS", 0.02)
    log = PostgresUrl(postgres.new_database())

    async def open_and_read():
        async with open_reader(log, patient=True) as late:
            return await late.stream("a")

    async with (
        open_writer(log) as writer,
        open_reader(log) as hasty,
        open_reader(log, patient=True) as patient,
        open_log(log).lock_streams(["a"]),
    ):
        await writer.append(appending("a", 1))
        assert [await hasty.is_unlocked(key) for key in "ab"] == [False, True]
        postgres.stop(immediate=True)
        try:
            waiting = asyncio.gather(open_and_read(), *(patient.stream("a") for _ in range(10)))
            for _ in ("on the broken connection", "on a new one"):
                for call in writer.append(appending("a", 2)), hasty.streams():
                    with pytest.raises(LogUnavailable):
                        await call
        finally:
            await anyio.to_thread.run_sync(postgres.start)
        with anyio.fail_after(30):
            assert {info.version for info in await waiting} == {1}
            while await hasty.is_unlocked("a"):
                await anyio.sleep(0.01)
        await writer.append(appending("a", 2))
    assert await contents(log) == {"a": [1, 2]}


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("postgresql://me:SECRET@db.example:5432/log?sslmode=require", "postgresql://db.example:5432/log"),
        ("postgres://me:SE:CRET%40@[::1]:1,other/log\n", "postgres://[::1]:1,other/log"),
        ("postgresql:///log?host=/run/postgresql&password=SECRET", "postgresql:///log"),
    ],
)
def test_a_url_is_shown_without_its_secrets(url, shown):
    assert (str(parse_address(url)), repr(parse_address(url))) == (shown, "PostgresUrl()")


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://me:SECRET@SECRET@{}/log",
        "postgresql://me:SECRET/SECRET@{}/log",
        "postgresql://me:1/SECRET@{}/log",
        "postgresql://me:1?SECRET=SECRET@{}/log",
        "postgresql://me:SECRET#SECRET@{}/log",
        "postgresql://me:[SECRET]@{}/log",
        "postgresql://me:SECRET\u2100@{}/log",
        "postgresql://me:SECRET",
        "postgresql://{}/log?password=SECRET@SECRET",
        "postgresql://{}/log?password=SECRET&SECRET",
        "postgresql://{}/log&password=SECRET",
        "postgresql://{}/log?port=SECRET",
        "postgresql://me:SECRET@{}/log?sslmode=sometimes",
        "postgresql://me:SECRET@{}/log",
        "postgresql+asyncpg://me:SECRET@{}/log",
        "jdbc:postgresql://{}/log?password=SECRET",
        "postgresql:/me:SECRET@{}/log",
        "'postgresql://me:SECRET@{}/log'",
        "host={} password=SECRET",
    ],
)
async def test_no_error_gives_a_password_away(postgres, form):
    text = form.format(f"127.0.0.1:{postgres.port}")
    with pytest.raises(LogError) as refusal:
        await write(parse_address(text))
    result = invoke(text, "list")
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert "SECRET" not in "".join([*traceback.format_exception(refusal.value), result.output])


@pytest.mark.parametrize("name", ["postgresql", "postgres/log.db", "a:b@c.db", "/var/lib/postgresql/x@y.db"])
def test_anything_else_is_a_file(name):
    assert parse_address(name) == Path(name)


async def test_a_replica_of_an_earlier_release_takes_no_shard_once_the_log_is_migrated(database):
    async with open_writer(database) as writer:
        await (shard_table := PostgresShardTable(writer.pool, database)).ensure(2)
        with pytest.raises(asyncpg.ObjectNotInPrerequisiteStateError, match="a newer release"):
            query(database, "UPDATE shards SET holder = 'old' WHERE number = 0")
        await shard_table.take([1], "new")
        assert [(await shard_table.shards())[number].holder for number in (0, 1)] == ["", "new"]
