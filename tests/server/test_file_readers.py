"""The server keeps a SQLite log open between requests, but not for long."""

import asyncio
import contextlib

import anyio
import pytest

from tests.server.tenants import add_runs, fill, run_of
from tiphys.controller.server import dependencies
from tiphys.controller.server.dependencies import FileReaders
from tiphys.store import open_log
from tiphys.store.sqlite.compaction import compacted


@contextlib.asynccontextmanager
async def keeping(log):
    await fill(log)
    readers = FileReaders(open_log(log))
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(readers.keep)
        await asyncio.sleep(0)
        yield readers
        tasks.cancel_scope.cancel()


async def test_a_reader_serves_one_request_after_another_until_one_fails(tmp_path, monkeypatch):
    monkeypatch.setattr(dependencies, "KEEP_SECONDS", 3600)
    async with keeping(log := tmp_path / "log.db") as readers:
        async with readers.lend() as first:
            assert len(await first.streams()) == 4
        await add_runs(log, run_of("apple", "later", 1))
        async with readers.lend() as again, readers.lend() as other:
            assert (again is first, other is first, len(await again.streams())) == (True, False, 5)
        with pytest.raises(LookupError):
            async with readers.lend() as failed:
                raise LookupError
        async with readers.lend() as last:
            assert last is not failed


async def test_kept_readers_let_the_log_be_compacted(tmp_path, monkeypatch):
    monkeypatch.setattr(dependencies, "KEEP_SECONDS", 0.1)
    async with keeping(log := tmp_path / "log.db") as readers:
        async with readers.lend():
            pass
        async with compacted(log):
            pass
        async with readers.lend() as reader:
            assert len(await reader.streams()) == 4
