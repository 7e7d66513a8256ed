"""The archive and the offloaded nodes, as Argo Server reads them."""

import re
from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from operator import methodcaller
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from tiphys.controller.argo_database import schema
from tiphys.controller.argo_database.connection import Database, ReadSecret
from tiphys.controller.argo_database.rows import ArchivedWorkflow, OffloadedVersion
from tiphys.controller.argo_database.settings import Persistence
from tiphys.controller.service.runtime import TerminalError

ROWS_PER_DELETION = 500

# PostgreSQL's JSONB cannot hold a NUL. Argo Server turns this word back into one.
_NUL_REPLACEMENT = "ARGO_POSTGRES_NULL_REPLACEMENT"
_NUL_OR_BACKSLASH = re.compile(r"\\u0000|\\\\")
_STATEMENT_OVERHEAD = 4096


class PersistenceTables:
    """The rows of one `clusterName`. Each method raises `RetryableError` or `TerminalError`, and is safe to repeat."""

    def __init__(self, settings: Persistence, read_secret: ReadSecret) -> None:
        assert settings.server
        self.settings = settings
        self.database = Database("persistence", settings, read_secret, self._prepare)
        self._cluster = settings.cluster_name or "default"
        self._is_mysql = not settings.postgresql
        self._tables = schema.persistence_schema(settings.server.table_name, self._is_mysql)
        self._columns = set[str]()  # Of the archive. Argo 3.6's has no `creationtimestamp`.

    def _prepare(self, connection: Connection) -> None:
        if not self.settings.skip_migration:
            versions = schema.PERSISTENCE_VERSION, schema.OLDEST_PERSISTENCE_VERSION
            schema.create_unless_there(connection, self._tables.version, *versions)
        self._columns = set(connection.execute(sa.text(f"SELECT * FROM {self._tables.archive} WHERE 1 = 0")).keys())

    def _check_size(self, connection: Connection, text: str) -> None:
        """MySQL would only drop the connection, which looks like an outage."""
        if self._is_mysql and (limit := connection.scalar(sa.text("SELECT @@max_allowed_packet"))):
            size = len(text.encode()) + sum(map(text.count, "\\\"'")) + _STATEMENT_OVERHEAD
            if size > limit:
                raise TerminalError(f"it takes {size} bytes, and the database's max_allowed_packet is {limit}")

    async def archive(self, workflow: ArchivedWorkflow) -> None:
        """It replaces the row of an earlier run, as after `argo retry`."""
        archive, labels = self._tables.archive, self._tables.labels
        key = {"clustername": self._cluster, "uid": workflow.uid}
        row = key | {
            "instanceid": workflow.instance,
            "namespace": workflow.namespace,
            "name": workflow.name,
            "phase": workflow.phase,
            "creationtimestamp": _naive(workflow.created),
            "startedat": _naive(workflow.started),
            "finishedat": _naive(workflow.finished),
            "workflow": workflow.json if self._is_mysql else _without_nuls(workflow.json),
        }

        def replace(connection: Connection) -> None:
            self._check_size(connection, workflow.json)
            for table in (labels, archive):
                connection.execute(table.delete().filter_by(**key))
            connection.execute(archive.insert(), {name: row[name] for name in row if name in self._columns})
            # To MySQL, keys that differ only in case are the same.
            rows = [key | {"name": name, "value": value} for name, value in workflow.labels.items()]
            connection.execute(schema.insert_if_new(connection, labels), rows)

        await self.database.run(replace)

    async def delete_expired(self, instance: str, namespace: str) -> int:
        """Those past `archiveTTL`, of one namespace or of all. Gives their number."""
        archive = self._tables.archive
        before = _naive(datetime.now(UTC)) - timedelta(seconds=self.settings.archive_ttl_seconds)
        scope = {"clustername": self._cluster, "instanceid": instance} | ({"namespace": namespace} if namespace else {})

        def delete_some(connection: Connection) -> int:
            is_expired = archive.c.finishedat < before
            expired = sa.select(archive.c.uid).filter_by(**scope).where(is_expired).limit(ROWS_PER_DELETION)
            uids = connection.scalars(expired).all()
            connection.execute(archive.delete().filter_by(**scope).where(is_expired, archive.c.uid.in_(uids)))
            return len(uids)

        total = 0
        while count := await self.database.run(delete_some):
            total += count
        return total

    async def last_success(self, instance: str, namespace: str, label: str, value: str) -> tuple[str, int] | None:
        """The name of the newest run with that label, and the seconds that it took."""
        archive, labels = self._tables.archive, self._tables.labels
        query = (
            sa.select(archive.c.name, archive.c.startedat, archive.c.finishedat)
            .filter_by(clustername=self._cluster, instanceid=instance, namespace=namespace, phase="Succeeded")
            .join(labels)
            .where(labels.c.name == label, labels.c.value == value)
            .order_by(archive.c.startedat.desc())
            .limit(1)
        )
        row = await self.database.run(lambda connection: connection.execute(query).first())
        return (row.name, int((row.finishedat - row.startedat).total_seconds())) if row else None

    async def save_nodes(self, offloaded: OffloadedVersion, json: str) -> None:
        """A version that is there already becomes new again, so that it is not collected."""
        nodes = self._tables.nodes
        key = self._key_of(offloaded)

        def save(connection: Connection) -> None:
            self._check_size(connection, json)
            connection.execute(nodes.update().filter_by(**key).values(updatedat=sa.func.current_timestamp()))
            connection.execute(schema.insert_if_new(connection, nodes), key | {"nodes": json})

        await self.database.run(save)

    async def read_nodes(self, offloaded: OffloadedVersion, max_characters: int) -> str:
        nodes = self._tables.nodes
        text = sa.func.left(sa.cast(nodes.c.nodes, sa.Text), max_characters + 1)
        query = sa.select(text).select_from(nodes).filter_by(**self._key_of(offloaded))
        found: str | None = await self.database.run(lambda connection: connection.scalar(query))
        if found is None:
            raise TerminalError(f"the database has no offloaded nodes of the version {offloaded.version[:100]!r}")
        return found

    async def old_versions(self, namespace: str, seconds: int) -> list[OffloadedVersion]:
        """Those that were saved over `seconds` ago, in one namespace or in all."""
        nodes = self._tables.nodes
        scope = {"clustername": self._cluster} | ({"namespace": namespace} if namespace else {})
        query = sa.select(nodes.c.namespace, nodes.c.uid, nodes.c.version).filter_by(**scope).where(_is_old(seconds))
        rows = await self.database.run(lambda connection: connection.execute(query).all())
        return [OffloadedVersion(*row) for row in rows]

    async def delete_if_old(self, versions: Collection[OffloadedVersion], seconds: int) -> None:
        for each in versions:
            deletion = self._tables.nodes.delete().filter_by(**self._key_of(each)).where(_is_old(seconds))
            await self.database.run(methodcaller("execute", deletion))

    def _key_of(self, offloaded: OffloadedVersion) -> dict[str, Any]:
        return {"clustername": self._cluster, **offloaded._asdict()}


def _is_old(seconds: int) -> sa.TextClause:
    """By the database's clock, which wrote the time."""
    return sa.text(f"updatedat < CURRENT_TIMESTAMP - INTERVAL '{seconds:d}' SECOND")


def _naive(time: datetime) -> datetime:
    return time.astimezone(UTC).replace(tzinfo=None)


def _without_nuls(json: str) -> str:
    if "\\u0000" not in json:
        return json
    return _NUL_OR_BACKSLASH.sub(lambda found: _NUL_REPLACEMENT if found[0].endswith("0") else found[0], json)
