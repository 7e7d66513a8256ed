"""Retention exports a large stream a few events at a time."""

import gzip
import tracemalloc

import pytest

from tests.store.logs import open_reader, tamper, write
from tiphys.store import open_log, retention
from tiphys.store.export import lines_of
from tiphys.store.records import Append, Record, Stream
from tiphys.store.retention import RetentionPolicy, prune

EVENTS, SIZE = 200, 50_000


@pytest.fixture
async def log(any_log, monkeypatch):
    monkeypatch.setattr(retention, "GRACE_SECONDS", -5)
    monkeypatch.setattr(retention, "MAX_READ_BYTES", 4 * SIZE)
    bodies = [f'"{"x" * SIZE}"'] * (EVENTS - 1) + ["[]"]  # Only the last needs format 2.
    records = [Record(seq, 0, "Counted", 1, body) for seq, body in enumerate(bodies, 1)]
    await write(any_log, Append(Stream("big", "test", "ns", "big"), 0, records, '""', close=True))
    return any_log


async def test_it_takes_little_memory_and_is_the_same_export(log, tmp_path):
    async with open_reader(log) as reader:
        info = await reader.stream("big")
        expected = list(lines_of(info, await reader.read(info)))
    tracemalloc.start()
    try:
        outcome = await prune(open_log(log), RetentionPolicy(max_size=1, export_to=tmp_path / "exports"))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    [file] = (tmp_path / "exports").iterdir()
    is_same = gzip.decompress(file.read_bytes()).decode().splitlines() == expected
    assert (outcome.workflows, is_same) == (1, True) and peak < EVENTS * SIZE / 3


async def test_damage_that_comes_after_the_check_leaves_no_file_and_keeps_the_stream(log, tmp_path, monkeypatch):
    def archive(*arguments, real=retention.archive):
        tamper(log, f"UPDATE events SET time = 1 WHERE seq = {EVENTS // 2}")
        return real(*arguments)

    monkeypatch.setattr(retention, "archive", archive)
    outcome = await prune(open_log(log), RetentionPolicy(max_size=1, export_to=tmp_path / "exports"))
    assert (outcome.workflows, len(outcome.damaged), [*(tmp_path / "exports").iterdir()]) == (0, 1, [])
