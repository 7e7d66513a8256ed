import pytest

from tests.cli.conftest import tiphys  # noqa: F401
from tiphys.store import retention
from tiphys.store.postgres import connection as postgres_connection
from tiphys.store.sqlite import connection


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log.db"


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(retention, "PAUSE_SECONDS", 0)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(connection, "LOCK_WAIT_SECONDS", 0.01)
    monkeypatch.setattr(postgres_connection, "LOCK_WAIT_SECONDS", 0.01)
