import pytest

from tests.cli.conftest import tiphys  # noqa: F401
from tests.store.conftest import impatient, log  # noqa: F401
from tiphys.store import retention


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(retention, "PAUSE_SECONDS", 0)
