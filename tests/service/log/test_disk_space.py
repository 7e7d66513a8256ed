"""The log on a small volume of its own: sharing it out, and recovering when it is full."""

import contextlib
import errno
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import anyio
import pytest
from msgspec.structs import replace

from tests.cli.invoking import invoke
from tests.service.rig import until
from tests.store.ageing import age, names
from tests.store.logs import contents, open_reader, open_writer, query, tamper, write
from tiphys.controller.cli.params import retention as params_retention
from tiphys.controller.manager.healthz import Health
from tiphys.controller.service.log import namespace_shares, retention
from tiphys.controller.service.log.namespace_shares import LogShares, OverShare
from tiphys.store import open_log
from tiphys.store import retention as store_retention
from tiphys.store.errors import LogFull, LogUnavailable
from tiphys.store.records import Append, Record, Stream
from tiphys.store.retention import RetentionPolicy, prune
from tiphys.store.sqlite import compaction, volume

MIB = 1 << 20
VOLUME, MAX_SIZE = 20 * MIB, 16 * MIB  # The ratio of the shipped manifests.

# It stops as a killed controller would, and leaves its write-ahead log behind.
FILL_AS_AN_OLD_RELEASE = """
import asyncio, itertools, os, pathlib, sys
from tiphys.store.errors import LogUnavailable
from tests.service.log.test_disk_space import events
from tests.store.logs import open_writer, schema

async def fill():
    async with open_writer(pathlib.Path(sys.argv[1])) as writer:
        await writer.append(events("running", "quiet", 10_000, close=False))
        await writer.append(events("small", "quiet", 10_000))
        try:
            for number in itertools.count():
                await writer.append(events(f"w{number}", "noisy", 200_000))
        except LogUnavailable:
            os._exit(0)

with schema(3):
    asyncio.run(fill())
"""


def events(key, namespace, size, close=True, after=0, origin="test"):
    records = [Record(after + n + 1, 0, "Counted", 1, f'"{"x" * 998}"') for n in range(size // 1000)]
    return Append(Stream(key, origin, namespace, key), after, records, '""', close)


@pytest.fixture
def small_log(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={VOLUME}", "tmpfs", disk], check=False).returncode:
        pytest.skip("it needs the right to mount a tmpfs")
    yield disk / "log.db"
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.fixture
def no_grace(monkeypatch):
    for module in store_retention, namespace_shares, params_retention:
        monkeypatch.setattr(module, "GRACE_SECONDS", -5)


def fill_up(log):
    with pytest.raises(OSError) as refusal, log.with_name("filler").open("ab", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))
    assert refusal.value.errno == errno.ENOSPC


@pytest.fixture
def wedged(small_log, no_grace, tmp_path, monkeypatch):
    subprocess.run([sys.executable, "-c", FILL_AS_AN_OLD_RELEASE, small_log], check=True)
    assert shutil.disk_usage(small_log).free == 0
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    return small_log


async def has_recovered(log):
    kept = await contents(log)
    assert (len(kept["running"]), len(kept["small"]), "w0" in kept, len(kept) > 20) == (10, 10, False, True)
    await write(log, events("running", "quiet", 1_000_000, after=10))
    async with open_reader(log) as reader:
        assert (await reader.integrity_errors(), (await reader.ledger()).first_break()) == ([], None)
    assert (list(Path(tempfile.gettempdir()).iterdir()), log.stat().st_mode & 0o777) == ([], 0o600)


async def test_prune_works_on_a_volume_that_an_older_release_filled(wedged):
    assert invoke(wedged, "prune", "--max-log-size", "16Mi").exit_code == 0
    await has_recovered(wedged)


async def test_a_controller_starts_on_such_a_volume_by_itself(wedged):
    async with Health(open_log(wedged)).open_writer_when_ready(RetentionPolicy(max_size=MAX_SIZE)):
        assert wedged.with_name("log.db-reserve").exists()
    await has_recovered(wedged)


@pytest.mark.parametrize("step", ["_delete_original", "_install_copy", "_copy_ownership"])
async def test_a_crash_while_compacting_loses_nothing(wedged, monkeypatch, step):
    real, calls = getattr(compaction, step), []

    def crash(*arguments):
        if step == "_copy_ownership" and not calls:  # Its second call is on the way back.
            return calls.append(real(*arguments))
        raise KeyError

    with monkeypatch.context() as patch, pytest.raises(KeyError):
        patch.setattr(compaction, step, crash)
        await prune(open_log(wedged), RetentionPolicy(max_size=MAX_SIZE))
    if not wedged.exists():
        with pytest.raises(LogFull, match="being compacted"):  # Rather than begin an empty log.
            await write(wedged)
    await prune(open_log(wedged), RetentionPolicy(max_size=MAX_SIZE))
    await has_recovered(wedged)


async def test_a_log_that_is_in_use_is_not_compacted(wedged, impatient):
    with contextlib.closing(sqlite3.connect(wedged)) as other:
        [(count,)] = other.execute("SELECT count(*) FROM streams").fetchall()
        with pytest.raises(LogFull, match="no other process"):
            await prune(open_log(wedged), RetentionPolicy(max_size=MAX_SIZE))
    assert len(names(wedged)) == count


async def test_prune_works_beside_a_writer_when_something_else_has_filled_the_volume(small_log, no_grace, impatient):
    async with Health(open_log(small_log)).open_writer_when_ready() as writer:
        for number in range(5):
            await writer.append(events(f"w{number}", "ns", 2_000_000))
        query(small_log, "PRAGMA wal_checkpoint(TRUNCATE)")
        fill_up(small_log)
        assert (await prune(open_log(small_log), RetentionPolicy(max_size=5 * MIB))).workflows == 4
        await writer.append(events("next", "ns", 100_000))


async def test_a_stream_that_is_larger_than_the_room_left_can_be_removed(small_log, no_grace):
    await write(small_log, *(events("big", "ns", 1_000_000, n == 9, after=n * 1000) for n in range(10)))
    assert volume.free_bytes(small_log) < small_log.stat().st_size * 0.6
    async with open_reader(small_log):
        assert (await store_retention.prune_in_place(open_log(small_log), RetentionPolicy(max_size=MIB))).used < MIB
    assert query(small_log, "SELECT count(*) FROM streams") == [(0,)]


async def test_a_flood_of_twice_the_volume_is_pruned_as_it_comes_and_spares_the_others(
    small_log, no_grace, monkeypatch
):
    monkeypatch.setattr(retention, "SIZE_CHECK_SECONDS", 0.01)
    monkeypatch.setattr(retention, "STALLED_SECONDS", 30)
    policy = RetentionPolicy(max_size=MAX_SIZE)
    async with Health(open_log(small_log)).open_writer_when_ready() as own, open_reader(small_log) as reader:
        writer = (shares := LogShares(open_log(reader.address), reader, policy)).limited(own)
        await writer.append(events("old", "quiet", 100_000))
        with anyio.fail_after(60):
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(retention.run_retention, open_log(small_log), policy, shares)
                for number in range(80):
                    while True:
                        with contextlib.suppress(LogUnavailable):
                            await writer.append(events(f"w{number}", "noisy", 500_000))
                            break
                        await anyio.sleep(0.01)
                tasks.cancel_scope.cancel()
    assert {"old", "w79"} <= set(names(small_log)) and "w0" not in names(small_log)


async def test_the_log_is_closed_for_compacting_only_once_an_append_has_stalled(small_log, monkeypatch):
    monkeypatch.setattr(retention, "_compacted_at", None)
    policy = RetentionPolicy(max_size=MAX_SIZE)
    async with open_writer(small_log) as own, open_reader(small_log) as reader:
        writer = (shares := LogShares(open_log(reader.address), reader, policy)).limited(own)
        fill_up(small_log)
        with pytest.raises(LogFull):
            await writer.append(events("w", "ns", 500_000))
        monkeypatch.setattr(retention, "STALLED_SECONDS", 3600)
        retention._Retention(open_log(reader.address), reader, policy, shares)._free_the_volume()
        with pytest.raises(LogFull):
            await writer.append(events("w", "ns", 500_000))
        monkeypatch.setattr(retention, "STALLED_SECONDS", 0)
        with pytest.raises(LogFull, match="the disk of the log"):
            retention._Retention(open_log(reader.address), reader, policy, shares)._free_the_volume()


async def test_by_size_the_namespace_that_has_most_loses_its_oldest_first(any_log):
    await write(any_log, events("q", "quiet", 100_000), *(events(f"n{n}", "noisy", 100_000) for n in range(6)))
    age(any_log, q=99, **{f"n{n}": 9 - n for n in range(6)})
    planned = invoke(any_log, "prune", "--max-log-size", "550k", "--dry-run").stdout
    await prune(open_log(any_log), RetentionPolicy(max_size=550_000))
    assert (names(any_log)[-3:], "n2" in names(any_log), "quiet" in planned) == (["n4", "n5", "q"], False, False)


async def test_retention_does_not_wait_for_its_next_pass_by_age(any_log, no_grace, monkeypatch):
    monkeypatch.setattr(retention, "RETRY_SECONDS", 0.01)
    await write(any_log, events("a", "ns", 300_000))
    with anyio.fail_after(retention.INTERVAL_SECONDS / 2):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(retention.run_retention, open_log(any_log), RetentionPolicy(max_size=700_000))
            for key, gone in ("b", None), ("c", "a"), ("d", "b"):
                await write(any_log, events(key, "ns", 300_000))
                await until(lambda gone=gone: gone not in names(any_log))
            tasks.cancel_scope.cancel()
    assert names(any_log) == ["c", "d"]


@pytest.fixture
async def limited(any_log, monkeypatch):
    monkeypatch.setattr(namespace_shares, "MIN_LIMIT", 0)
    async with open_writer(any_log) as writer, open_reader(any_log) as reader:
        shares = LogShares(open_log(reader.address), reader, RetentionPolicy(max_size=MIB))
        yield shares, shares.limited(writer)


async def test_however_many_namespaces_fill_the_log_a_small_workflow_has_room(limited):
    shares, writer = limited
    for namespace in "abcde":
        with pytest.raises(OverShare, match=f"namespace {namespace} has used up its share"):
            for number in range(200):
                await writer.append(events(namespace, namespace, 10_000, close=False, after=number * 10))
    assert "namespace a have used up its share" in await shares.reason_to_wait("a", 1000)
    assert await shares.reason_to_wait("quiet", 1000) == ""
    await writer.append(events("small", "quiet", 2000, close=False))


async def test_a_workflow_waits_for_those_that_have_just_finished_but_not_for_ever(limited, monkeypatch):
    _, writer = limited
    await writer.append(events("done", "ns", 700_000))
    await writer.append(events("running", "ns", 1000, close=False))
    with pytest.raises(LogUnavailable, match="its share"):
        await writer.append(more := events("running", "ns", 200_000, close=False, after=1))
    with monkeypatch.context() as patch, pytest.raises(OverShare):
        patch.setattr(namespace_shares, "MAX_WAIT_SECONDS", 0)
        await writer.append(more)
    monkeypatch.setattr(namespace_shares, "GRACE_SECONDS", -5)
    await writer.append(more)


async def test_a_cron_workflow_only_ever_waits(limited, monkeypatch):
    monkeypatch.setattr(namespace_shares, "MAX_WAIT_SECONDS", 0)
    with pytest.raises(LogUnavailable, match="its share"):
        await limited[1].append(events("job", "ns", 1_000_000, close=False, origin="cron"))


async def test_a_namespace_that_is_past_the_limit_fails_no_other(any_log, limited):
    await write(any_log, events("giant", "noisy", 1_200_000, close=False))
    shares, writer = limited
    assert await shares.reason_to_wait("quiet", 1000) == ""
    for number in range(5):
        await writer.append(events("modest", "quiet", 20_000, close=False, after=number * 20))
    with pytest.raises(OverShare):
        await writer.append(events("giant", "noisy", 1000, close=False, after=1200))


async def test_running_workflows_do_not_wait_for_ever_for_room_that_they_take_themselves(small_log, monkeypatch):
    small_log.with_name("log.db-damaged-20300101T000000Z").write_bytes(bytes(VOLUME // 2))
    async with open_writer(small_log) as own, open_reader(small_log) as reader:
        writer, appended = (
            (shares := LogShares(open_log(reader.address), reader, RetentionPolicy(max_size=MAX_SIZE))).limited(own),
            0,
        )
        with pytest.raises(LogFull):
            while True:
                await writer.append(more := events("giant", "noisy", 100_000, close=False, after=appended))
                appended += 100
        assert await shares.reason_to_wait("noisy", 1000) and not await shares.reason_to_wait("quiet", 1000)
        monkeypatch.setattr(namespace_shares, "MAX_WAIT_SECONDS", 0)
        with pytest.raises(OverShare, match="no room"):
            await writer.append(more)
        await writer.append(events("small", "quiet", 2000, close=False))


@pytest.mark.parametrize("damaged", [0, 1, 100, 250])
async def test_a_large_stream_is_checked_in_parts_before_it_is_removed(any_log, no_grace, monkeypatch, damaged):
    monkeypatch.setattr(store_retention, "MAX_READ_BYTES", 100_000)
    await write(any_log, events("big", "ns", 250_000))
    if damaged:
        tamper(any_log, f"UPDATE events SET time = 1 WHERE seq = {damaged}")
    async with open_reader(any_log) as reader:
        monkeypatch.setattr(type(reader), "hashed_records", lambda *_: pytest.fail("it was read whole"))
    outcome = await prune(open_log(any_log), RetentionPolicy(max_size=1))
    assert (outcome.workflows, len(outcome.damaged)) == ((0, 1) if damaged else (1, 0))


async def test_nor_do_two_that_fill_it_together(any_log, limited):
    await write(any_log, *(events(name, name, 500_000, close=False) for name in "ab"))
    await limited[1].append(events("modest", "quiet", 20_000, close=False))


async def test_a_large_end_waits_rather_than_fill_the_volume_but_not_for_ever(small_log, monkeypatch):
    await write(small_log, events("giant", "noisy", 4_000_000, close=False))
    query(small_log, "PRAGMA wal_checkpoint(TRUNCATE)")
    small_log.with_name("filler").write_bytes(bytes(volume.free_bytes(small_log) - 3 * MIB))
    async with open_writer(small_log) as own, open_reader(small_log) as reader:
        writer = LogShares(open_log(reader.address), reader, RetentionPolicy(max_size=MAX_SIZE)).limited(own)
        end = replace(events("giant", "noisy", 1_500_000, close=False, after=4000), is_essential=True)
        with pytest.raises(LogFull):
            await writer.append(end)
        monkeypatch.setattr(namespace_shares, "MAX_WAIT_SECONDS", 0)
        await writer.append(end)
