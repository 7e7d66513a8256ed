import pytest

from store import pruning
from tests.cli.conftest import tiphys  # noqa: F401
from tests.store.conftest import impatient, log  # noqa: F401


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(pruning, "PAUSE_SECONDS", 0)
