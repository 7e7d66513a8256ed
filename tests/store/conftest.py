import pytest

from store import connecting


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log.db"


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(connecting, "LOCK_WAIT_SECONDS", 0.01)
