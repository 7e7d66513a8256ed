import pytest

from tests.service.rig import Rig
from tiphys.controller.service import backoff


@pytest.fixture
def rig(tmp_path, monkeypatch):
    monkeypatch.setattr(backoff, "FIRST_DELAY", 0.001)
    return Rig(tmp_path / "log.db")


@pytest.fixture
def runtime(rig):
    return rig.runtime
