import signal

import pytest

from tests.harness.argo_database import ArgoDatabase
from tests.harness.mariadb import MariaDb
from tests.harness.postgres import Postgres
from tiphys.store.address import PostgresUrl

# A shell's background job ignores SIGINT, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def postgres():
    """Shared, so a test that stops it must start it again."""
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def mariadb():
    """Shared, so a test that stops it must start it again."""
    with MariaDb() as server:
        yield server


@pytest.fixture(params=["postgres", "mariadb"])
def argo_database(request):
    return ArgoDatabase(request.getfixturevalue(request.param))


@pytest.fixture(scope="session")
def _schemas(postgres):
    def each():
        while True:
            postgres.sql(url := postgres.new_database(), "".join(f"CREATE SCHEMA s{n};" for n in range(200)))
            yield from (PostgresUrl(f"{url}?search_path=s{n}") for n in range(200))

    return each()


@pytest.fixture
def database(_schemas):
    """An empty place for a log. A schema is far quicker to make than a database."""
    return next(_schemas)


@pytest.fixture(params=["sqlite", "postgresql"])
def any_log(request, tmp_path):
    """A test that takes it is part of the contract that both databases keep."""
    return tmp_path / "log.db" if request.param == "sqlite" else request.getfixturevalue("database")
