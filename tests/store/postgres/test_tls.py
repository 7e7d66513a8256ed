"""`sslrootcert=system`, against a server that speaks only TLS."""

import os

import pytest

from tests.executor.artifacts.servers import certified
from tests.harness.postgres import Postgres
from tests.store.logs import write
from tiphys.store.address import PostgresUrl
from tiphys.store.errors import LogError


async def test_the_systems_authorities_decide(tmp_path, monkeypatch):
    _, certificate, key = certified(tmp_path)
    with Postgres() as server:
        for file, name in ((certificate, "server.crt"), (key, "server.key")):
            (copy := server.data / name).write_bytes(file.read_bytes())
            os.chown(copy, server.data.stat().st_uid, -1)
            copy.chmod(0o600)
        server.sql(server.url("postgres"), "ALTER SYSTEM SET ssl = on")
        server.stop()
        server.start()
        url = f"{server.new_database()}?sslrootcert=system"
        with pytest.raises(LogError, match="certificate verify failed"):
            await write(PostgresUrl(url))
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        await write(PostgresUrl(url))
        with pytest.raises(LogError, match="needs sslmode=verify-full"):
            await write(PostgresUrl(f"{url}&sslmode=require"))
