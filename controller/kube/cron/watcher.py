"""All the CronWorkflows: a watch on them, a watch on their runs, and a worker for each."""

import contextlib
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import anyio
from anyio.abc import TaskGroup
from msgspec import Raw

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import WorkflowObject, cron_path, decode_workflow, workflow_path
from tiphys.controller.kube.client.watch import Watch
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.kube.cron.memory_budget import CronMemory
from tiphys.controller.kube.cron.runtime import CronObject, decode_plain, observation_of, owner_of
from tiphys.controller.model import names
from tiphys.controller.model.events import cron
from tiphys.controller.model.events.values import Settings
from tiphys.controller.model.events.workflow import Observation
from tiphys.controller.model.json_size import DEFAULT_MEMORY_LIMIT
from tiphys.controller.model.names import instance_selector
from tiphys.controller.service.backoff import Backoff
from tiphys.controller.service.cron.admission import opening_of
from tiphys.controller.service.cron.journal import CronJournal, resume_crons
from tiphys.controller.service.cron.worker import CronWorker
from tiphys.controller.service.runtime import RetryableError
from tiphys.controller.service.workers.pool import wall_clock
from tiphys.store.errors import LogError
from tiphys.store.interface import Reader, Writer

UNAVAILABLE_PAUSE = 30.0

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class _Tracked:
    object: CronObject
    worker: CronWorker | None = None
    gone: bool = False

    def on_update(self, seen: WorkflowObject) -> None:
        if self.object.is_behind(seen):
            edit = self.object.on_update(seen)
            if self.worker:
                self.worker.edited(edit)


class _Unavailable(Exception):
    pass


class _KeyedWatcher:
    """A `Watcher` that turns what a fresh list lacks into removals. `known` gives the keys that it should hold."""

    def __init__(
        self, known: Callable[[], set[Any]], seen: Callable[[WorkflowObject, bool], Any], lost: Callable[[Any], None]
    ) -> None:
        self.caught_up = anyio.Event()
        self._known = known
        self._seen = seen
        self._lost = lost
        self._unlisted: set[Any] = set()

    def listing(self) -> None:
        self._unlisted = self._known()

    async def listed(self) -> None:
        while self._unlisted:
            self._lost(self._unlisted.pop())
        self.caught_up.set()

    async def changed(self, raw: Raw, removed: bool) -> None:
        seen = decode_workflow(raw)
        key = self._seen(WorkflowObject(seen.metadata, seen.spec.copy(), seen.status.copy()), removed)
        self._unlisted.discard(key)
        if removed:
            self._lost(key)

    def failed(self, error: ApiError) -> None:
        if error.status in (403, 404):
            raise _Unavailable("their CRD is not installed" if error.status == 404 else str(error))

    async def run(self, api: Api, path: str, selector: str) -> None:
        """A cluster may do without CronWorkflows for good, so that is said only once."""
        watch = Watch(api, path, {"labelSelector": selector}, self)
        last_warning = ""
        while True:
            try:
                await watch.run()
            except _Unavailable as error:
                if str(error) != last_warning:
                    last_warning = str(error)
                    logger.warning("cannot watch CronWorkflows: %s", last_warning)
            await anyio.sleep(UNAVAILABLE_PAUSE)


class CronWorkflowWatcher:
    """Runs a worker for each CronWorkflow, and submits its edits and the watch events of its runs to that worker."""

    def __init__(
        self,
        api: Api,
        tasks: TaskGroup,
        log: Reader,
        writer: Writer,
        settings: Settings,
        config_watcher: ConfigWatcher,
        grace: int = 0,
        memory_limit: int = DEFAULT_MEMORY_LIMIT,
    ) -> None:
        self._api = api
        self._tasks = tasks
        self._log = log
        self._writer = writer
        self._settings = settings
        self._config_watcher = config_watcher
        self._grace = grace
        self._memory = CronMemory(api, tasks, memory_limit)
        self._tracked: dict[str, _Tracked] = {}
        self._at_start = set[str]()
        self._resumed: dict[str, CronJournal] = {}
        self._runs: dict[str, dict[str, cron.CronRunSeen]] = {}  # By the owner's `_key`, and by name.
        self._cron_watcher = _KeyedWatcher(lambda: set(self._tracked), self._cron_seen, self._cron_lost)
        self._run_watcher = _KeyedWatcher(self._known_runs, self._run_seen, self._run_lost)

    async def run(self, namespace: str, instance: str) -> None:
        resumed = await resume_crons(self._log, self._writer, wall_clock())
        self._resumed = {f"{each.state.namespace}/{uid}": each for uid, each in resumed.items()}
        selector = instance_selector(instance)
        self._tasks.start_soon(self._drop_unmanaged)
        self._tasks.start_soon(self._cron_watcher.run, self._api, cron_path(namespace), selector)
        await self._cron_watcher.caught_up.wait()
        self._at_start = set(self._tracked)
        for journal in [self._resumed.pop(key) for key in self._resumed.keys() - self._tracked.keys()]:
            await journal.close(wall_clock())
        await self._run_watcher.run(self._api, workflow_path(namespace), f"{names.CRON_LABEL},{selector}")

    async def _drop_unmanaged(self) -> None:
        while True:
            await self._config_watcher.replaced.wait()
            for key in [key for key in self._tracked if not self._config_watcher.serves(key.partition("/")[0])]:
                self._cron_lost(key)

    def _cron_seen(self, seen: WorkflowObject, removed: bool) -> str:
        key = _key(seen)
        if (
            removed
            or "deletionTimestamp" in seen.metadata
            or not self._config_watcher.serves(seen.metadata["namespace"])
            or not self._memory.admits(seen)
        ):
            self._cron_lost(key)
        elif tracked := self._tracked.get(key):
            tracked.on_update(seen)
        else:
            self._tracked[key] = tracked = _Tracked(CronObject(self._api, seen, self._settings, self._config_watcher))
            self._tasks.start_soon(self._serve, tracked)
        return key

    def _cron_lost(self, key: str) -> None:
        self._memory.release(*key.split("/", 1))
        if tracked := self._tracked.pop(key, None):
            tracked.gone = True
            if tracked.worker:
                tracked.worker.submit(cron.CronClosed())

    def _known_runs(self) -> set[tuple[str, str]]:
        states = {key: each.worker.state for key, each in self._tracked.items() if each.worker}
        logged = {(key, name) for key, state in states.items() for name in state.snapshot.runs}
        return logged | {(key, name) for key, runs in self._runs.items() for name in runs}

    def _run_seen(self, seen: WorkflowObject, _removed: bool) -> tuple[str, str]:
        owner = owner_of(seen)
        observation = observation_of(seen)
        key = f"{seen.metadata['namespace']}/{owner}"
        if owner and self._runs.setdefault(key, {}).get(observation.name) != observation:
            self._runs[key][observation.name] = observation
            self._submit(key, observation)
        return key, observation.name

    def _run_lost(self, run: tuple[str, str]) -> None:
        key, name = run
        self._runs.get(key, {}).pop(name, None)
        if not self._runs.get(key):
            self._runs.pop(key, None)
        self._submit(key, cron.CronRunGone(name))

    def _submit(self, key: str, observation: Observation) -> None:
        if (tracked := self._tracked.get(key)) and tracked.worker:
            tracked.worker.submit(observation)

    async def _serve(self, tracked: _Tracked) -> None:
        await self._run_watcher.caught_up.wait()
        metadata = tracked.object.seen.metadata
        try:
            worker = await self._worker_for(tracked)
            await worker.run()
        except LogError:
            raise
        except Exception:
            name = f"{metadata['namespace']}/{metadata['name']}"
            logger.exception("CronWorkflow %s is set aside until the next start", name)
            tracked.worker = None

    async def _worker_for(self, tracked: _Tracked) -> CronWorker:
        key = _key(tracked.object.seen)
        journal = self._resumed.pop(key, None) or await self._begin(tracked.object)
        tracked.worker = worker = CronWorker(journal, tracked.object, self._log, wall_clock, self._grace)
        if tracked.gone:
            worker.submit(cron.CronClosed())
        await worker.catch_up(tracked.object.counters, list(self._runs.get(key, {}).values()))
        return worker

    async def _begin(self, found: CronObject) -> CronJournal:
        backoff = Backoff()
        while True:
            with contextlib.suppress(RetryableError):
                definition = await found.definition()
                seen = found.seen
                runs = list(self._runs.get(_key(seen), ()))
                grace = self._grace if _key(seen) in self._at_start else 0
                opening = opening_of(seen.metadata, decode_plain(seen.status), definition, runs, wall_clock(), grace)
                return await CronJournal.begin(self._writer, opening, wall_clock())
            await backoff.wait()


def _key(seen: WorkflowObject) -> str:
    """With the namespace, so that a Workflow cannot claim an owner in another."""
    return f"{seen.metadata['namespace']}/{seen.metadata['uid']}"
