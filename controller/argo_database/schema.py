"""Argo v4.1.2's tables. A database that has none gets them, and one that has them is used as it is."""

from dataclasses import dataclass

import sqlalchemy as sa
from sqlalchemy import Column, Connection, Index, Integer, MetaData, PrimaryKeyConstraint, String, Table
from sqlalchemy.dialects import mysql, postgresql
from sqlalchemy.types import UserDefinedType

from tiphys.controller.argo_database.settings import Synchronization
from tiphys.controller.service.runtime import RetryableError

# Argo numbers its migrations. A controller of any version applies those after the number that it finds.
PERSISTENCE_VERSION = 68
OLDEST_PERSISTENCE_VERSION = 59  # Argo 3.5's.
LOCKS_VERSION = 10

_NOW = sa.text("CURRENT_TIMESTAMP")


class _JsonText(UserDefinedType[str]):
    """A JSON column that is given text, since decoding a Workflow only to encode it again is slow."""

    cache_ok = True

    def __init__(self, kind: str) -> None:
        self.kind = kind

    def get_col_spec(self, **_: object) -> str:
        return self.kind


def _name(given: str, is_mysql: bool) -> str:
    """Argo does not quote it, so PostgreSQL reads it in lower case."""
    return given if is_mysql else given.lower()


def _version_table(name: str, metadata: MetaData) -> Table:
    return Table(name, metadata, Column("schema_version", Integer, primary_key=True, autoincrement=False))


def _text(name: str, length: int) -> Column[str]:
    return Column(name, String(length), nullable=False)


def _time(name: str, nullable: bool = False) -> Column[object]:
    return Column(name, sa.TIMESTAMP, nullable=nullable, server_default=_NOW)


@dataclass(frozen=True)
class PersistenceSchema:
    archive: Table
    labels: Table
    nodes: Table
    version: Table


def persistence_schema(nodes_table: str, is_mysql: bool) -> PersistenceSchema:
    metadata = MetaData()
    name = "argo_archived_workflows"
    archive = Table(
        name,
        metadata,
        *(_text("uid", 128), _text("name", 256), _text("phase", 25), _text("namespace", 256)),
        Column("workflow", _JsonText("JSON" if is_mysql else "JSONB"), nullable=False),
        *(_time("startedat"), _time("finishedat"), _text("clustername", 64), _text("instanceid", 64)),
        _time("creationtimestamp", nullable=not is_mysql),
        PrimaryKeyConstraint("clustername", "uid"),
        Index(f"{name}_i1", "clustername", "instanceid", "namespace", sa.text("startedat DESC")),
        Index(f"{name}_i2", "clustername", "instanceid", "finishedat"),
        Index(f"{name}_i3", "clustername", "instanceid", "name"),
        Index(f"{name}_i4", "clustername", "startedat"),
        Index(f"{name}_i5", "creationtimestamp"),
    )
    labels = Table(
        f"{name}_labels",
        metadata,
        *(_text("clustername", 64), _text("uid", 128), _text("name", 317), _text("value", 63)),
        PrimaryKeyConstraint("clustername", "uid", "name"),
        sa.ForeignKeyConstraint(["clustername", "uid"], [archive.c.clustername, archive.c.uid], ondelete="CASCADE"),
        Index(f"{name}_labels_i1", "name", "value"),
    )
    nodes = Table(
        _name(nodes_table, is_mysql),
        metadata,
        *(_text("uid", 128), _text("namespace", 256), _time("creationtimestamp", nullable=True)),
        *(_text("clustername", 64), _text("version", 64)),
        Column("nodes", _JsonText("JSON"), nullable=False),
        _time("updatedat"),
        PrimaryKeyConstraint("clustername", "uid", "version"),
        Index(_name(f"{nodes_table}_i1", is_mysql), "clustername", "namespace", "updatedat"),
    )
    return PersistenceSchema(archive, labels, nodes, _version_table("schema_history", metadata))


@dataclass(frozen=True)
class LockSchema:
    limits: Table
    controllers: Table
    state: Table
    locks: Table
    version: Table


def lock_schema(settings: Synchronization) -> LockSchema:
    metadata = MetaData()

    def table(given: str, default: str, *parts: sa.schema.SchemaItem) -> Table:
        return Table(_name(given or default, is_mysql=not settings.postgresql), metadata, *parts)

    limits = table(
        settings.limit_table_name,
        "sync_limit",
        *(_text("name", 256), Column("sizelimit", Integer)),
        *(PrimaryKeyConstraint("name"), Index("ilimit_name", "name", unique=True)),
    )
    controllers = table(
        settings.controller_table_name,
        "sync_controller",
        *(_text("controller", 64), Column("time", sa.TIMESTAMP)),
        *(PrimaryKeyConstraint("controller"), Index("icontroller_name", "controller", unique=True)),
    )
    state = table(
        settings.state_table_name,
        "sync_state",
        *(_text("name", 256), _text("workflowkey", 256), _text("controller", 64)),
        *(Column("held", sa.Boolean), Column("priority", Integer), Column("time", sa.TIMESTAMP)),
        PrimaryKeyConstraint("name", "workflowkey", "controller"),
        *(Index(f"istate_{column}", column) for column in ("name", "workflowkey", "controller", "held")),
    )
    locks = table(
        settings.lock_table_name,
        "sync_lock",
        *(_text("name", 256), _text("controller", 64), Column("time", sa.TIMESTAMP)),
        *(PrimaryKeyConstraint("name"), Index("ilock_name", "name", unique=True)),
    )
    return LockSchema(limits, controllers, state, locks, _version_table("sync_schema_history", metadata))


def create_unless_there(connection: Connection, version: Table, number: int, oldest: int) -> None:
    """The version is written last, since MySQL commits each table as it makes it."""
    has_table = sa.inspect(connection).has_table(version.name)
    found = connection.scalar(sa.select(version.c.schema_version)) if has_table else None
    if found is None:
        version.metadata.create_all(connection)
        for table in version.metadata.tables.values():
            for index in table.indexes:
                index.create(connection, checkfirst=True)
        connection.execute(version.insert().values(schema_version=number))
    elif found < oldest:
        raise RetryableError(f"{version.name} says {found}, and Tiphys needs {oldest} or more: let Argo migrate it")


def insert_if_new(connection: Connection, table: Table) -> sa.Insert:
    if connection.dialect.name == "postgresql":
        return postgresql.insert(table).on_conflict_do_nothing()
    return mysql.insert(table).on_duplicate_key_update({column.name: column for column in table.primary_key})
