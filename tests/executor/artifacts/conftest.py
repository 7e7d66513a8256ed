import pytest

from tiphys.controller.executor.artifacts.object_stores import buckets


@pytest.fixture(autouse=True)
def no_shared_buckets():
    """A later test's server may get an earlier one's port."""
    buckets._opened.cache_clear()
