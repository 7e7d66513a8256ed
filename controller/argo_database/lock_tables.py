"""The tables through which controllers, Argo's among them, share mutexes and semaphores.

Each holder or waiter is a row. Like Argo, we take a lock in a serializable transaction, when we are first in its queue
and no other controller has a row for it in the lock table.
"""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa
from sqlalchemy import Connection

from tiphys.controller.argo_database import schema
from tiphys.controller.argo_database.connection import Database, ReadSecret
from tiphys.controller.argo_database.rows import SEMAPHORE_PREFIX, Blocked, Row, RowKey
from tiphys.controller.argo_database.settings import Synchronization
from tiphys.controller.service.runtime import RetryableError


class LockTables:
    """The rows of one `controllerName`. Each method raises `RetryableError` or `TerminalError`, and can be repeated."""

    def __init__(self, settings: Synchronization, read_secret: ReadSecret) -> None:
        self.settings = settings
        self.database = Database("synchronization", settings, read_secret, self._prepare)
        self._own = {"controller": settings.controller_name}
        self._tables = schema.lock_schema(settings)

    def _prepare(self, connection: Connection) -> None:
        if not self.settings.skip_migration:
            schema.create_unless_there(connection, self._tables.version, schema.LOCKS_VERSION, schema.LOCKS_VERSION)

    async def heartbeat(self) -> None:
        """Without it, other controllers pass over our waiters."""
        controllers = self._tables.controllers

        def beat(connection: Connection) -> None:
            connection.execute(schema.insert_if_new(connection, controllers), self._own | {"time": _now()})
            connection.execute(controllers.update().filter_by(**self._own).values(time=_now()))

        await self.database.run(beat)

    async def own_rows(self) -> dict[RowKey, bool]:
        """Whether each is held."""
        state = self._tables.state
        query = sa.select(state.c.name, state.c.workflowkey, state.c.held).filter_by(**self._own)
        rows = await self.database.run(lambda connection: connection.execute(query).all())
        return {RowKey(name, holder): bool(held) for name, holder, held in rows}

    async def put(self, rows: dict[RowKey, Row]) -> None:
        """A row that is held stays so."""
        await self.database.run(lambda connection: self._put(connection, rows))

    async def delete(self, keys: Collection[RowKey]) -> None:
        def delete(connection: Connection) -> None:
            for key in keys:
                connection.execute(self._tables.state.delete().filter_by(**self._columns(key)))

        await self.database.run(delete)

    async def acquire(self, keys: Sequence[RowKey], row: Row) -> Blocked | None:
        """Take all of these or none. `row` says where they stand in their queues."""

        def acquire(connection: Connection) -> Blocked | None:
            if blocked := next(filter(None, (self._blocked(connection, key, row) for key in keys)), None):
                return blocked
            self._check_no_other_is_acquiring(connection, sorted(key.lock for key in keys))
            self._put(connection, dict.fromkeys(keys, row._replace(held=True)))
            return None

        return await self.database.run(acquire, serializable=True)

    def _blocked(self, connection: Connection, key: RowKey, row: Row) -> Blocked | None:
        state, limits = self._tables.state, self._tables.limits
        held = connection.execute(
            sa.select(state.c.workflowkey, state.c.controller).filter_by(name=key.lock, held=True)
        )
        holders = [tuple(each) for each in held]
        if (key.holder, self.settings.controller_name) in holders:
            return None
        limit = 1
        if key.lock.startswith(SEMAPHORE_PREFIX):
            name = key.lock.removeprefix(SEMAPHORE_PREFIX)
            limit = connection.scalar(sa.select(limits.c.sizelimit).filter_by(name=name))
        if limit is None or len(holders) >= limit or self._has_others_ahead(connection, key, row):
            return Blocked(key.lock, limit, sorted(holder for holder, _ in holders))
        return None

    def _has_others_ahead(self, connection: Connection, key: RowKey, row: Row) -> bool:
        """A workflow's rows all have one rank. Of equals any may go, or two controllers could wait for each other."""
        state = self._tables.state
        is_ahead = (state.c.priority > row.priority) | (
            (state.c.priority == row.priority) & (state.c.time < row.created)
        )
        ahead = sa.select(state.c.workflowkey).filter_by(name=key.lock, held=False).where(is_ahead)
        return connection.scalar(ahead.where(state.c.controller.in_(self._active())).limit(1)) is not None

    def _active(self) -> sa.Select[tuple[str]]:
        controllers = self._tables.controllers
        since = _now() - timedelta(seconds=self.settings.inactive_controller_seconds)
        return sa.select(controllers.c.controller).where(controllers.c.time > since)

    def _check_no_other_is_acquiring(self, connection: Connection, names: list[str]) -> None:
        """Our rows are never committed, so a crash leaves none behind. Another controller's insert waits for us."""
        locks = self._tables.locks
        deletion = locks.delete().where(locks.c.name.in_(names))
        is_stale = (locks.c.controller == self.settings.controller_name) | locks.c.controller.not_in(self._active())
        connection.execute(deletion.where(is_stale))
        for name in names:
            connection.execute(schema.insert_if_new(connection, locks), self._own | {"name": name, "time": _now()})
        owners = connection.scalars(sa.select(locks.c.controller).where(locks.c.name.in_(names)))
        if set(owners) != {self.settings.controller_name}:
            raise RetryableError("")
        connection.execute(deletion)

    def _put(self, connection: Connection, rows: dict[RowKey, Row]) -> None:
        state = self._tables.state
        values = [
            self._columns(key) | {"held": row.held, "priority": row.priority, "time": row.created}
            for key, row in rows.items()
        ]
        connection.execute(schema.insert_if_new(connection, state), values)
        for key in (key for key, row in rows.items() if row.held):
            connection.execute(state.update().filter_by(**self._columns(key)).values(held=True))

    def _columns(self, key: RowKey) -> dict[str, object]:
        return {"name": key.lock, "workflowkey": key.holder, **self._own}


def _now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)
