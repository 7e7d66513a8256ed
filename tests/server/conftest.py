import pytest

from tests.server.tenants import cluster_of_tenants, fill, serving


@pytest.fixture
async def served(tmp_path, monkeypatch):
    """A server over the runs of two tenants."""
    await fill(log := tmp_path / "log.db")
    async with serving(log, cluster_of_tenants(), tmp_path, monkeypatch) as served:
        yield served
