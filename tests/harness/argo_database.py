"""An empty database for Argo's tables, on either kind of server, with a user who needs a password."""

import uuid
from pathlib import Path

import msgspec

from tests.harness.mariadb import MariaDb
from tests.harness.postgres import Postgres
from tiphys.controller.argo_database.lock_tables import LockTables
from tiphys.controller.argo_database.persistence import PersistenceTables
from tiphys.controller.argo_database.settings import Persistence, SecretKey, Synchronization

USER, PASSWORD = "argo", "a-Pa55_word"
SECRET = "argo-database"
CREDENTIALS = {"username": USER, "password": PASSWORD}


class ArgoDatabase:
    def __init__(self, server: Postgres | MariaDb) -> None:
        self.server = server
        self.name = f"argo_{uuid.uuid4().hex[:8]}"
        self.kind = "postgresql" if isinstance(server, Postgres) else "mysql"
        if isinstance(server, Postgres):
            admin = server.url("postgres")
            if not server.sql(admin, f"SELECT 1 FROM pg_roles WHERE rolname = '{USER}'"):
                server.sql(admin, f"CREATE ROLE {USER} LOGIN PASSWORD '{PASSWORD}'")
            server.sql(admin, f"CREATE DATABASE {self.name} OWNER {USER}")
        else:
            grant = f"GRANT ALL ON {self.name}.* TO {USER}@'%' IDENTIFIED BY '{PASSWORD}'"
            server.sql("", f"CREATE DATABASE {self.name}; {grant}")

    @property
    def socket(self) -> Path:
        return self.server.folder / (f".s.PGSQL.{self.server.port}" if self.kind == "postgresql" else "socket")

    def settings(self, host: str = "127.0.0.1", **more: object) -> dict[str, object]:
        """For the ConfigMap's `persistence` or `synchronization`."""
        server = {"host": host, "port": self.server.port, "database": self.name, "tableName": "argo_workflows"}
        secrets = {"userNameSecret": {"name": SECRET, "key": "username"}}
        return {self.kind: server | secrets | {"passwordSecret": {"name": SECRET, "key": "password"}}, **more}

    async def read_secret(self, selector: SecretKey) -> str:
        return CREDENTIALS[selector.key]

    def persistence(self, **more: object) -> PersistenceTables:
        return PersistenceTables(msgspec.convert(self.settings(**more), Persistence), self.read_secret)

    def locks(self, **more: object) -> LockTables:
        return LockTables(msgspec.convert(self.settings(**more), Synchronization), self.read_secret)

    async def make_tables_as_tiphys(self) -> None:
        for tables in (self.persistence(), self.locks()):
            await tables.database.run(lambda _: None)
            await tables.database.close()

    def schema(self) -> list[str]:
        """Its columns, indexes and versions, in an order that does not depend on its history."""
        here = "table_schema = 'public'" if self.kind == "postgresql" else "table_schema = DATABASE()"
        columns = "table_name, column_name, data_type, character_maximum_length, is_nullable, column_default"
        indexes = "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public'"
        if self.kind == "mysql":
            columns += ", extra"
            parts = "table_name, index_name, non_unique, seq_in_index, column_name, collation"
            indexes = f"SELECT {parts} FROM information_schema.statistics WHERE {here}"
        versions = "SELECT * FROM schema_history; SELECT * FROM sync_schema_history"
        return sorted(
            self.rows(f"SELECT {columns} FROM information_schema.columns WHERE {here}; {indexes}; {versions}")
        )

    def rows(self, script: str) -> list[str]:
        """With | between the columns."""
        database = self.server.url(self.name) if isinstance(self.server, Postgres) else self.name
        return self.server.sql(database, script).splitlines()
