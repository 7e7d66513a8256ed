"""Database mutexes and semaphores, which other controllers share.

The requests are what counts, and one task makes this controller's rows match them. So a restart, an outage or a switch
from Argo needs nothing special. A request gets the controller's own locks first, and then queues in the database.
"""

import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING

import anyio
from msgspec.structs import replace

from tiphys.controller.argo_database.rows import MAX_KEY_LENGTH, MUTEX_PREFIX, SEMAPHORE_PREFIX, Blocked, Row, RowKey
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.kube.database.connections import Databases
from tiphys.controller.model.events.locks import Lock, LockRequest, LocksAwaited, LocksGranted, LocksRefused
from tiphys.controller.model.events.workflow import Observation
from tiphys.controller.service.backoff import Backoff
from tiphys.controller.service.isolation.error_boundary import error_boundary
from tiphys.controller.service.lock_manager import (
    MAX_HOLDERS_NAMED,
    WAITERS_KEPT_INFORMED,
    LockManager,
    LockRequester,
    LockUsage,
    Release,
)
from tiphys.controller.service.runtime import RetryableError, Submit, TerminalError

if TYPE_CHECKING:
    from tiphys.controller.argo_database.lock_tables import LockTables

_MAX_PRIORITY = 2**31 - 1


@dataclass(slots=True, eq=False)
class _Request:
    lock_request: LockRequest
    submit: Submit
    locks: dict[RowKey, Lock]
    row: Row  # What each of its rows is to say.
    is_informed: bool = False

    def answer(self, kind: type[LocksAwaited | LocksGranted | LocksRefused], *fields: object) -> None:
        self.submit(kind(self.lock_request.asked.node, self.lock_request.request, *fields))  # type: ignore[arg-type]


class DatabaseLocks:
    """The `LockService` that adds database locks to a `LockManager`. They are granted only while `run` runs."""

    def __init__(self, own: LockManager, databases: Databases, config_watcher: ConfigWatcher) -> None:
        self._own = own
        self._databases = databases
        self._config_watcher = config_watcher
        self._requests: dict[_Request, None] = {}  # Those that are to have rows, in the order of their arrival.
        self._stored: dict[RowKey, bool] = {}  # Whether each of our rows is held.
        self._stored_in: LockTables | None = None  # None while `_stored` is in doubt.
        self._opened = anyio.Event()
        self._changed = anyio.Event()

    def open(self) -> None:
        self._own.open()
        self._opened.set()

    def usage(self) -> Iterator[LockUsage]:
        yield from self._own.usage()
        counts = Counter((lock, each.row.held) for each in self._requests for lock in each.locks.values())
        for lock in {lock for lock, _ in counts}:
            yield LockUsage(lock, counts[lock, True], counts[lock, False])

    def request(self, lock_request: LockRequest, requester: LockRequester, submit: Submit) -> Release:
        asked = lock_request.asked
        if not (shared := {_key_of(lock, requester.holder): lock for lock in asked.locks if lock.is_in_database}):
            return self._own.request(lock_request, requester, submit)
        priority = max(-_MAX_PRIORITY, min(asked.priority, _MAX_PRIORITY))
        created = datetime.fromisoformat(requester.created) if requester.created else datetime.now(UTC)
        row = Row(lock_request.granted, priority, created.astimezone(UTC).replace(tzinfo=None))
        request = _Request(lock_request, submit, shared, row)
        own = replace(asked, locks=tuple(lock for lock in asked.locks if not lock.is_in_database))
        if lock_request.granted or not own.locks:
            self._add(request)
        own_request = LockRequest(lock_request.request, own, lock_request.granted)
        release_own = self._own.request(own_request, requester, partial(self._on_own_answer, request))
        return partial(self._release, request, release_own)

    def _on_own_answer(self, request: _Request, answer: Observation) -> None:
        if isinstance(answer, LocksGranted):
            self._add(request)
        else:
            request.submit(answer)

    def _add(self, request: _Request) -> None:
        for key, lock in request.locks.items():
            if any(len(text) > MAX_KEY_LENGTH or "\0" in text for text in key):
                problem = f"its name and its holder's must have at most {MAX_KEY_LENGTH} characters, and no NUL"
                request.answer(LocksRefused, f"the lock {lock}: {problem}")
                return
        self._requests[request] = None
        self._changed.set()

    def _release(self, request: _Request, release_own: Release) -> None:
        self._requests.pop(request, None)
        self._changed.set()
        release_own()

    def _refuse(self, request: _Request, message: str) -> None:
        self._requests.pop(request, None)
        request.answer(LocksRefused, message)

    def _waiting(self) -> list[_Request]:
        waiting = (each for each in self._requests if not each.row.held)
        return sorted(waiting, key=lambda each: (-each.row.priority, each.row.created))

    async def run(self) -> None:
        """Only once it is open is it known which rows are stale."""
        await self._opened.wait()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._keep_beating)
            backoff = Backoff()
            while True:
                self._changed = anyio.Event()
                pause = backoff.next_delay()
                with error_boundary("sharing locks through the database"):
                    if await self._try_to_synchronize():
                        backoff.reset()
                        pause = self._config_watcher.now.synchronization.poll_seconds
                with anyio.move_on_after(pause):
                    await self._changed.wait()

    async def _keep_beating(self) -> None:
        backoff = Backoff()
        while True:
            replaced, pause = self._config_watcher.replaced, backoff.next_delay()
            with contextlib.suppress(RetryableError, TerminalError):
                if tables := self._databases.locks:
                    await tables.heartbeat()
                backoff.reset()
                pause = self._config_watcher.now.synchronization.heartbeat_seconds
            with anyio.move_on_after(pause):
                await replaced.wait()
                self._changed.set()

    async def _try_to_synchronize(self) -> bool:
        if not (tables := self._databases.locks):
            for request in self._waiting():
                lock = next(iter(request.locks.values()))
                self._refuse(request, f"the lock {lock} needs a database under the controller's synchronization")
            return True
        try:
            await self._store_rows(tables)
            await self._grant(tables)
        except (RetryableError, TerminalError):
            self._stored_in = None
            for request in self._waiting() if tables.database.fault else ():
                request.is_informed = False
                request.answer(LocksAwaited, next(iter(request.locks.values())), 0, 0, (), True)
            return False
        return True

    async def _store_rows(self, tables: "LockTables") -> None:
        if self._stored_in is not tables:
            await tables.heartbeat()  # So that our waiters count from the start.
            rows = await tables.own_rows()
            self._stored = {key: held for key, held in rows.items() if self._serves(key)}
            self._stored_in = tables
        wanted: dict[RowKey, Row] = {}
        for request in sorted(self._requests, key=lambda each: each.row.held):
            wanted |= dict.fromkeys(request.locks, request.row)
        if removed := self._stored.keys() - wanted.keys():
            await tables.delete(removed)
            self._stored = {key: held for key, held in self._stored.items() if key not in removed}
        added = {key: row for key, row in wanted.items() if self._stored.get(key) not in (True, row.held)}
        try:
            await self._insert(tables, added)
        except TerminalError:  # One name that the database cannot hold must not keep the others out.
            for request in list(self._requests):
                try:
                    await self._insert(tables, {key: added[key] for key in request.locks if key in added})
                except TerminalError as error:
                    self._refuse(request, str(error))

    def _serves(self, key: RowKey) -> bool:
        return self._config_watcher.serves(key.holder.partition("/")[0])

    async def _insert(self, tables: "LockTables", rows: dict[RowKey, Row]) -> None:
        if rows:
            await tables.put(rows)
            self._stored |= {key: row.held for key, row in rows.items()}

    async def _grant(self, tables: "LockTables") -> None:
        """Once a request is blocked, so are the later ones for the same locks."""
        blocked: dict[frozenset[Lock], Blocked] = {}
        behind = Counter[frozenset[Lock]]()
        for request in self._waiting():
            locks = frozenset(request.locks.values())
            if request not in self._requests or not request.locks.keys() <= self._stored.keys():
                continue
            if obstacle := blocked.get(locks) or await tables.acquire(list(request.locks), request.row):
                blocked[locks] = obstacle
                behind[locks] += 1
                if behind[locks] <= WAITERS_KEPT_INFORMED or not request.is_informed or obstacle.limit is None:
                    self._report(request, obstacle)
            else:
                request.row = request.row._replace(held=True)
                self._stored |= dict.fromkeys(request.locks, True)
                request.answer(LocksGranted)

    def _report(self, request: _Request, blocked: Blocked) -> None:
        lock = next(lock for key, lock in request.locks.items() if key.lock == blocked.lock)
        request.is_informed = True
        if blocked.limit is None:
            self._refuse(request, f"the semaphore {lock} has no limit in the database")
            self._changed.set()
        else:
            holders = blocked.holders
            request.answer(LocksAwaited, lock, blocked.limit, len(holders), tuple(holders[:MAX_HOLDERS_NAMED]))


def _key_of(lock: Lock, holder: str) -> RowKey:
    return RowKey(f"{MUTEX_PREFIX if lock.is_mutex else SEMAPHORE_PREFIX}{lock.namespace}/{lock.name}", holder)
