"""The probes of a running process."""

import aiohttp
import anyio
import pytest

from tests.harness.processes import free_port
from tests.store.logs import open_writer
from tiphys.controller.manager import healthz
from tiphys.controller.manager.healthz import Health
from tiphys.store import open_log
from tiphys.store.errors import LogError
from tiphys.store.records import Append, Stream


async def test_the_probes_follow_the_log_and_the_workers(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(healthz, "CHECK_SECONDS", 0.01)
    log, port, inboxes = tmp_path / "log.db", free_port(), {}
    async with open_writer(log):
        probes = Health(open_log(log), stuck_seconds=0.1)

    async def until(path, status, text=""):
        with anyio.fail_after(10):
            while True:
                async with http.get(f"http://127.0.0.1:{port}/{path}") as reply:
                    if reply.status == status and text in await reply.text():
                        return

    async with aiohttp.ClientSession() as http, anyio.create_task_group() as tasks:
        await tasks.start(probes.serve, port)
        await tasks.start(Health(open_log(log)).serve, port)
        assert f"not served on port {port}" in caplog.text
        await until("startupz", 503)
        probes.mark_ready([], lambda: inboxes)
        await until("readyz", 200)
        inboxes["w"] = object()
        await until("healthz", 503, "w is stuck")
        log.unlink()
        await until("readyz", 503, "cannot open the log")
        await until("healthz", 200)
        await until("startupz", 200)
        tasks.cancel_scope.cancel()


async def test_a_log_with_a_recorders_streams_is_refused(tmp_path):
    async with open_writer(log := tmp_path / "log.db") as writer:
        await writer.append(Append(Stream("uid", "recorder", "argo", "w"), 0, [], "{}", True))
    await open_log(log).refuse_streams_of("controller")
    with pytest.raises(LogError, match="holds a recorder's streams"):
        await open_log(log).refuse_streams_of("recorder")
