import pytest

from tests.audit.logs import record, story
from tests.store.logs import open_reader


@pytest.fixture
async def reader(tmp_path):
    """Two runs of one name, one name in two namespaces, and a generated name."""
    log = tmp_path / "log.db"
    await record(log, story("1"), story("2"), story("3", "shared"), story("4", "shared", "team"))
    await record(log, story("5", "job-x7k2p"))
    async with open_reader(log) as reader:
        yield reader
