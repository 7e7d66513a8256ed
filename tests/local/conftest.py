import functools

import pytest

from tests.local.running import run_locally


@pytest.fixture
def run(tmp_path_factory):
    return functools.partial(run_locally, tmp_path_factory.mktemp("log") / "log.db")
