"""The databases that the ConfigMap names now, with the Secrets that they need."""

import base64
from typing import TYPE_CHECKING

import anyio
import msgspec

from tiphys.controller.argo_database.settings import SecretKey
from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import path_of
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.service.backoff import Backoff
from tiphys.controller.service.runtime import RetryableError

if TYPE_CHECKING:  # SQLAlchemy is imported only where there is a database, since that would slow every start.
    from tiphys.controller.argo_database.connection import Database
    from tiphys.controller.argo_database.lock_tables import LockTables
    from tiphys.controller.argo_database.persistence import PersistenceTables

CLOSE_SECONDS = 1.0


class _Secret(msgspec.Struct):
    data: dict[str, str] = {}


class Databases:
    """`persistence` and `locks` follow the ConfigMap, and are None while it names no database for them."""

    def __init__(self, api: Api, namespace: str, config_watcher: ConfigWatcher) -> None:
        self._api = api
        self._namespace = namespace
        self._config_watcher = config_watcher
        self._persistence: PersistenceTables | None = None
        self._locks: LockTables | None = None
        self._opened: list[Database] = []
        self._waiting = anyio.Lock()

    @property
    def persistence(self) -> "PersistenceTables | None":
        if not (settings := self._config_watcher.now.persistence).server:
            self._persistence = None
        elif not self._persistence or self._persistence.settings != settings:
            from tiphys.controller.argo_database.persistence import PersistenceTables

            self._persistence = PersistenceTables(settings, self._read_secret)
            self._opened.append(self._persistence.database)
        return self._persistence

    @property
    def locks(self) -> "LockTables | None":
        if not (settings := self._config_watcher.now.synchronization).server:
            self._locks = None
        elif not self._locks or self._locks.settings != settings:
            from tiphys.controller.argo_database.lock_tables import LockTables

            self._locks = LockTables(settings, self._read_secret)
            self._opened.append(self._locks.database)
        return self._locks

    async def reachable_persistence(self) -> "PersistenceTables | None":
        """It waits out an outage, in which only one caller keeps asking."""
        backoff = Backoff()
        async with self._waiting:
            while (tables := self.persistence) and not await tables.database.is_reachable():
                await backoff.wait(self._config_watcher.replaced)
        return tables

    async def run(self) -> None:
        """Closes the connections to a database once it is no longer named."""
        try:
            while True:
                await self._config_watcher.replaced.wait()
                await self._close_all_but([each.database for each in (self.persistence, self.locks) if each])
        finally:
            await self._close_all_but([])

    async def _close_all_but(self, wanted: "list[Database]") -> None:
        for database in [each for each in self._opened if each not in wanted]:
            self._opened.remove(database)
            with anyio.move_on_after(CLOSE_SECONDS, shield=True):
                await database.close()

    async def _read_secret(self, selector: SecretKey) -> str:
        if not selector.name:
            raise RetryableError("it needs a userNameSecret and a passwordSecret")
        try:
            raw = await self._api.get(path_of("/api/v1", "secrets", self._namespace, selector.name))
        except ApiError as error:
            raise RetryableError(f"cannot read the Secret {selector.name}: {error}") from error
        if (value := msgspec.json.decode(raw, type=_Secret).data.get(selector.key)) is None:
            raise RetryableError(f"the Secret {selector.name} has no key {selector.key!r}")
        return base64.b64decode(value).decode(errors="replace")
