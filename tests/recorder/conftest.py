import pytest

from tests.recorder.argo import recorder


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log.db"


@pytest.fixture
async def watcher(log):
    async with recorder(log) as watcher:
        yield watcher
