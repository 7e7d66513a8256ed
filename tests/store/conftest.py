import pytest

from store import connecting
from store.postgres import connecting as postgres_connecting


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log.db"


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(connecting, "LOCK_WAIT_SECONDS", 0.01)
    monkeypatch.setattr(postgres_connecting, "LOCK_WAIT_SECONDS", 0.01)
