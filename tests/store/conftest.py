import pytest

from tiphys.store.postgres import connection as postgres_connecting
from tiphys.store.sqlite import connection


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log.db"


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(connection, "LOCK_WAIT_SECONDS", 0.01)
    monkeypatch.setattr(postgres_connecting, "LOCK_WAIT_SECONDS", 0.01)
