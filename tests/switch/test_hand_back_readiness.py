"""The hand-back releases stale database locks before it lets Argo start, however long the preparation takes."""

import contextlib
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import anyio
import pytest

from tiphys.controller.switch.hand_back import run


@pytest.mark.parametrize("late", [None, "workflow", "database"])
async def test_locks_are_released_before_argo_may_start(monkeypatch, late):
    happened, lease_left, prepared = [], anyio.Event(), anyio.Event()

    @contextlib.asynccontextmanager
    async def lease(*_):
        yield
        lease_left.set()

    async def crons(*_, task_status):
        task_status.started(anyio.Event())

    async def prepare():
        if late == "workflow":
            await lease_left.wait()

    async def replayed(*_):
        yield SimpleNamespace(name="a", prepared=prepared, run=prepare)

    async def release(*_):
        if late == "database":
            await lease_left.wait()
        happened.append("released")

    monkeypatch.setattr(run, "PREPARE_SECONDS", 0.01 if late else 60)
    monkeypatch.setattr(run, "_lease_unless_argos", lease)
    monkeypatch.setattr(run, "_run_crons_until_argo_does", crons)
    monkeypatch.setattr(run, "_replayed", replayed)
    monkeypatch.setattr(run, "_shared", AsyncMock(return_value=Mock(pods=Mock(tracked={}))))
    monkeypatch.setattr(run, "leftovers", AsyncMock(release_database_locks=release))
    manager = Mock()
    manager.health.mark_ready = lambda *_: happened.append("ready")

    await run._hand_back(manager, Mock(open_streams=AsyncMock(return_value=[])), Mock(), "", Mock())

    assert happened == ["released", "ready"]
