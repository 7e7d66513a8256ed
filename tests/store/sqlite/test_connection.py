import asyncio
import os
import shutil
import stat
from pathlib import Path

import pytest

from tests.store.logs import appending, connect, contents, schema, write
from tiphys.store.errors import LogCorrupt, LogError, LogTooNew, LogTooOld, LogUnavailable
from tiphys.store.sqlite import connection


async def refusals(path: Path, kind: type[LogError]) -> set[str]:
    """What a reader and a writer say. Neither may change a byte."""
    before, messages = path.read_bytes(), set()
    for use in (contents, write):
        with pytest.raises(kind) as refusal:
            await use(path)
        messages.add(str(refusal.value))
    assert path.read_bytes() == before
    return messages


def with_migration(monkeypatch, script: str) -> None:
    scripts = connection.migrations()
    scripts[max(scripts) + 1] = script
    monkeypatch.setattr(connection, "migrations", lambda: scripts)


async def test_a_new_log_is_private(log):
    await write(log)
    assert stat.S_IMODE(log.stat().st_mode) == 0o600


async def test_an_old_log_is_migrated_once_at_start(log, monkeypatch):
    await write(log, appending("a", 1))
    with_migration(monkeypatch, "CREATE TABLE later (n);\nINSERT INTO later VALUES (1);\n")
    await write(log, appending("a", 2))
    await write(log)
    with connect(log) as database:
        assert database.execute("SELECT * FROM later, pragma_user_version").fetchall() == [
            (1, max(connection.migrations()))
        ]
    assert await contents(log) == {"a": [1, 2]}


async def test_a_migration_that_fails_leaves_nothing_of_itself(log, monkeypatch):
    await write(log, appending("a", 1))
    with_migration(monkeypatch, "CREATE TABLE later (n);\nINSERT INTO nowhere VALUES (1);\n")
    with pytest.raises(LogError, match="nowhere"):
        await write(log)
    with connect(log) as database:
        assert not database.execute("SELECT * FROM sqlite_schema WHERE name = 'later'").fetchall()


async def test_writers_may_create_one_log_together(tmp_path):
    for attempt in range(3):
        log = tmp_path / f"{attempt}.db"
        await asyncio.gather(*(write(log, appending(key, 1)) for key in "abcd"))
        assert await contents(log) == {key: [1] for key in "abcd"}


async def test_a_writer_waits_for_another_that_is_creating_the_log(log):
    with connect(log) as other:
        other.execute("BEGIN IMMEDIATE")
        asyncio.get_running_loop().call_later(0.2, other.rollback)
        await write(log, appending("a", 1))
    assert await contents(log) == {"a": [1]}


async def test_a_newer_log_is_refused_untouched(log):
    await write(log, appending("a", 1))
    with connect(log) as database:
        database.execute("PRAGMA user_version = 99")
    [message] = await refusals(log, LogTooNew)
    assert "newer release (format 99" in message


@pytest.mark.parametrize("number", [1, 2])
async def test_a_log_from_before_the_first_release_is_refused_untouched(log, number):
    with connect(log) as database:
        database.executescript(
            f"CREATE TABLE streams (id); PRAGMA application_id = {connection.APPLICATION_ID};"
            f"PRAGMA user_version = {number}"
        )
    [message] = await refusals(log, LogTooOld)
    assert f"before the first release (format {number}; this one reads 3 to" in message


def test_each_migration_changes_a_definition():
    """Or a newer release's log could be taken for a damaged one, and set aside."""
    assert len(set(connection.definitions_of_each_schema())) == len(connection.migrations())


@pytest.mark.parametrize("number", connection.migrations())
@pytest.mark.parametrize("bit", [3, 7, 20])
async def test_a_flipped_bit_in_the_schemas_number_is_damage(log, number, bit):
    with schema(number):
        await write(log)
    with connect(log) as database:
        database.execute(f"PRAGMA user_version = {number ^ 1 << bit}")
    [message] = await refusals(log, LogCorrupt)
    assert "flipped" in message


@pytest.mark.parametrize("number", [1, 2])
async def test_a_flipped_bit_does_not_make_a_released_log_pass_for_an_earlier_one(log, number):
    with schema(3):
        await write(log)
    with connect(log) as database:
        database.execute(f"PRAGMA user_version = {number}")
    [message] = await refusals(log, LogCorrupt)
    assert "flipped" in message


async def test_the_next_releases_log_is_not_taken_for_a_damaged_one(log, monkeypatch):
    with monkeypatch.context() as patch:
        with_migration(patch, "CREATE INDEX later ON streams (version);\n")
        await write(log, appending("a", 1))
    [message] = await refusals(log, LogTooNew)
    assert "newer release" in message


async def test_a_newer_log_that_crashed_is_not_checkpointed(log, tmp_path):
    await write(log, appending("a", 1))
    crashed, journal = tmp_path / "crashed.db", tmp_path / "crashed.db-wal"
    with connect(log) as database:
        database.execute("PRAGMA user_version = 99")
        shutil.copy(log, crashed)
        shutil.copy(f"{log}-wal", journal)
    before = journal.read_bytes()
    await refusals(crashed, LogTooNew)
    assert journal.read_bytes() == before


@pytest.mark.parametrize("content", [b"apiVersion: argoproj.io/v1alpha1\n" * 20, b"x"])
async def test_another_kind_of_file_is_refused_untouched(log, content):
    log.write_bytes(content)
    [message] = await refusals(log, LogError)
    assert "not a database" in message


async def test_another_programs_database_is_refused_untouched(log):
    with connect(log) as database:
        database.execute("CREATE TABLE recipes (name)")
    assert await refusals(log, LogError) == {f"{log} is a database, but not a Tiphys log"}


async def test_a_truncated_log_is_refused_untouched(log):
    await write(log, appending("a", *range(1, 500)))
    os.truncate(log, log.stat().st_size // 2)
    [message] = await refusals(log, LogCorrupt)
    assert "is corrupt" in message


async def test_a_locked_log_is_refused_untouched(log, impatient):
    await write(log, appending("a", 1))
    with connect(log) as other:
        other.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
        assert await refusals(log, LogUnavailable) == {f"cannot use the log {log}: database is locked"}


async def test_reading_a_missing_log_does_not_create_it(log):
    with pytest.raises(LogError, match="there is no log at"):
        await contents(log)
    assert not list(log.parent.iterdir())


async def test_an_empty_file_is_no_log_until_it_is_written(log):
    log.touch()
    with pytest.raises(LogError, match="is empty"):
        await contents(log)
    await write(log, appending("a", 1))
    assert await contents(log) == {"a": [1]}


@pytest.mark.parametrize("name", ["a b.db", "a?mode=memory", "a#b", "100%25", "журнал", ":memory:", "new/folder/log"])
async def test_awkward_paths_mean_files(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    await write(Path(name), appending("a", 1))
    assert (tmp_path / name).stat().st_size
    assert await contents(Path(name)) == {"a": [1]}


async def test_a_link_and_its_target_are_one_log(log, tmp_path):
    (link := tmp_path / "link.db").symlink_to(log)
    await write(link, appending("a", 1))
    assert await contents(log) == {"a": [1]}


@pytest.mark.parametrize("use", [contents, write])
@pytest.mark.parametrize("name", [".", "file/log.db", "x" * 300])
async def test_a_path_that_cannot_be_a_log_is_named(tmp_path, use, name):
    (tmp_path / "file").touch()
    with pytest.raises(LogError, match=str(tmp_path)):
        await use(tmp_path / name)


async def test_a_copy_on_read_only_storage_can_be_read(log, monkeypatch):
    await write(log, appending("a", 1))
    monkeypatch.setattr(os, "access", lambda *_: False)  # Permissions would not hold root back.
    assert await contents(log) == {"a": [1]}
    assert list(log.parent.iterdir()) == [log]
