"""Finding a workflow's baseline: the newest run of its CronWorkflow or WorkflowTemplate that has succeeded.

The runs that have a label are listed once, when a workflow first asks for them. One watch then keeps all such lists up
to date, and the newest run of each is read once. All of that happens in tasks that an admission waits for only briefly.
"""

import contextlib
import logging
import time
from collections import Counter, OrderedDict
from dataclasses import dataclass, field
from typing import NamedTuple

import anyio
import msgspec
from anyio.abc import TaskGroup

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import ObjectMeta, decode_metadata, decode_workflow, workflow_path
from tiphys.controller.kube.client.paging import ONLY_METADATA_LIST, PAGE_SIZE, Page
from tiphys.controller.kube.client.watch import watch_events
from tiphys.controller.kube.database.connections import Databases
from tiphys.controller.kube.status.baseline import MAX_SECONDS, baseline_of
from tiphys.controller.kube.status.parse import PARSE_ERRORS, milliseconds
from tiphys.controller.model import names
from tiphys.controller.model.events.values import Baseline
from tiphys.controller.model.json_size import size_of
from tiphys.controller.model.phases import Phase
from tiphys.controller.service.backoff import Backoff
from tiphys.controller.service.isolation.error_boundary import error_boundary, with_error_boundary
from tiphys.controller.service.offload import offload_if_large
from tiphys.controller.service.runtime import RetryableError, TerminalError

WAIT_SECONDS = 1.0
PAUSE_SECONDS = 60.0  # For a namespace whose runs could not be read, or not in time.
RUNS_KEPT = 8  # For each label, in case the newest are deleted.
MAX_BYTES = 16 << 20

_LABELS = (names.CRON_LABEL, names.WORKFLOW_TEMPLATE_LABEL, names.CLUSTER_WORKFLOW_TEMPLATE_LABEL)
_SUCCEEDED = f"{names.PHASE_LABEL}={Phase.SUCCEEDED}"
_ENTRY_BYTES = 4000

logger = logging.getLogger(__name__)


class _Key(NamedTuple):
    namespace: str
    instance: str
    label: str
    value: str


class _Run(NamedTuple):
    """They sort by age."""

    created: int
    name: str
    uid: str


@dataclass(slots=True)
class _Entry:
    """What is known of the succeeded runs that have one label."""

    newest: list[_Run] = field(default_factory=list)  # The last is the newest.
    is_listed: bool = False
    has_older: bool = False
    asked_archive: bool = False  # Since the cluster last had a run.
    read: _Run | None = None  # The one that `baseline` is from.
    baseline: Baseline | None = None
    loading: anyio.Event | None = None
    size: int = 0

    @property
    def is_current(self) -> bool:
        return self.is_listed and (self.read == self.newest[-1] if self.newest else self.asked_archive)

    def add(self, run: _Run) -> None:
        self.asked_archive = False
        if run not in self.newest:
            self.has_older |= len(self.newest) == RUNS_KEPT
            self.newest = sorted([*self.newest, run])[-RUNS_KEPT:]

    def remove(self, run: _Run) -> None:
        self.newest = [each for each in self.newest if each != run]
        if self.read == run:
            self.read = self.baseline = None
        if self.has_older and not self.newest:
            self.is_listed = self.has_older = False


class Baselines:
    """One for the process, since a baseline may be in any shard. It keeps nothing that a new list would not restore."""

    def __init__(self, api: Api, tasks: TaskGroup, namespace: str, databases: Databases) -> None:
        """`namespace` is the one to watch, or empty for all."""
        self._databases = databases
        self._api = api
        self._tasks = tasks
        self._entries: dict[str, OrderedDict[_Key, _Entry]] = {}  # By namespace, and the last used last.
        self._sizes = Counter[str]()
        self._paused_until: dict[str, float] = {}
        self._version = ""  # From which to watch.
        self._has_version = anyio.Event()
        self._decoding = anyio.Lock()  # Compressed nodes may take 64 MiB.
        tasks.start_soon(self._watch, workflow_path(namespace))

    async def find(self, namespace: str, labels: dict[str, str]) -> Baseline | None:
        """For a Workflow with these labels. It takes at most `WAIT_SECONDS`, and never fails."""
        deadline = anyio.current_time() + WAIT_SECONDS
        for key in _keys(namespace, labels):
            entry = self._entry(key)
            can_do_without = entry.baseline and self._api.backpressure.is_busy(namespace)
            if not (entry.is_current or can_do_without or self._is_paused(namespace)):
                if not entry.loading:
                    entry.loading = anyio.Event()
                    self._tasks.start_soon(self._load, key, entry, entry.loading)
                with anyio.CancelScope(deadline=deadline) as waiting:
                    await entry.loading.wait()
                if waiting.cancelled_caught:
                    self._pause(namespace)
            if entry.baseline:
                return entry.baseline
        return None

    def _is_paused(self, namespace: str) -> bool:
        if self._paused_until.get(namespace, 0) <= time.monotonic():
            self._paused_until.pop(namespace, None)
        return namespace in self._paused_until

    def _pause(self, namespace: str) -> None:
        self._paused_until[namespace] = time.monotonic() + PAUSE_SECONDS

    def _known(self, key: _Key) -> _Entry | None:
        entries = self._entries.get(key.namespace)
        return entries.get(key) if entries else None

    def _entry(self, key: _Key) -> _Entry:
        entries = self._entries.setdefault(key.namespace, OrderedDict())
        entry = entries.setdefault(key, _Entry())
        entries.move_to_end(key)
        if not entry.size:
            self._account_for(key, entry)
        return entry

    def _account_for(self, key: _Key, entry: _Entry) -> None:
        """Above the limit, the namespace that holds most loses what it has not used for longest."""
        if self._known(key) is not entry:
            return
        size = _ENTRY_BYTES + size_of(entry.baseline)
        self._sizes[key.namespace] += size - entry.size
        entry.size = size
        while self._sizes.total() > MAX_BYTES:
            [(namespace, _)] = self._sizes.most_common(1)
            self._sizes[namespace] -= self._entries[namespace].popitem(last=False)[1].size
            if not self._entries[namespace]:
                del self._entries[namespace], self._sizes[namespace]

    @with_error_boundary
    async def _load(self, key: _Key, entry: _Entry, done: anyio.Event) -> None:
        try:
            if not entry.is_listed:
                await self._list(key, entry)
            while entry.newest and not await self._read(key.namespace, entry, entry.newest[-1]):
                pass
            if not entry.newest:  # The last may have been deleted while it was being read.
                entry.read, entry.baseline = None, await self._from_archive(key)
                entry.asked_archive = True
            self._account_for(key, entry)
        except (ApiError, RetryableError, TerminalError, *PARSE_ERRORS) as error:
            logger.warning("no estimatedDuration for %s=%s in %s: %s", key.label, key.value, key.namespace, error)
            self._pause(key.namespace)
        finally:
            entry.loading = None
            done.set()

    async def _from_archive(self, key: _Key) -> Baseline | None:
        """As in Argo, it has no durations for the nodes."""
        if not ((tables := self._databases.persistence) and tables.settings.archive):
            return None
        found = await tables.last_success(key.instance, key.namespace, key.label, key.value)
        return Baseline(found[0], max(0, min(found[1], MAX_SECONDS))) if found else None

    async def _list(self, key: _Key, entry: _Entry) -> None:
        selector = f"{key.label}={key.value},{_SUCCEEDED},{names.instance_selector(key.instance)}"
        query = {"labelSelector": selector, "limit": str(PAGE_SIZE // 10)}  # Annotations may take 256 KiB.
        while True:
            body = await self._api.call("GET", workflow_path(key.namespace), query=query, accept=ONLY_METADATA_LIST)
            page = msgspec.json.decode(body, type=Page)
            for item in page.items or ():
                entry.add(_run_of(decode_metadata(item)))
            if not page.metadata.continue_token:
                break
            query["continue"] = page.metadata.continue_token
        entry.is_listed = True
        self._version = self._version or page.metadata.version
        self._has_version.set()

    async def _read(self, namespace: str, entry: _Entry, run: _Run) -> bool:
        """False if it has been deleted or retried."""
        raw = await self._api.find(workflow_path(namespace, run.name))
        metadata = decode_metadata(raw) if raw else ObjectMeta()
        if not raw or metadata.uid != run.uid or metadata.labels.get(names.PHASE_LABEL) != Phase.SUCCEEDED:
            entry.remove(run)
            return False
        async with self._decoding:
            try:
                # A compressed node takes upwards of 20 bytes.
                entry.baseline = await offload_if_large(len(raw) // 20, baseline_of, decode_workflow(raw))
            except PARSE_ERRORS as error:
                logger.warning("%s/%s gives no estimatedDuration: %s", namespace, run.name, error)
                entry.baseline = None
        entry.read = run
        return True

    async def _watch(self, path: str) -> None:
        backoff = Backoff()
        while True:
            await self._has_version.wait()
            try:
                events = watch_events(self._api, path, {"labelSelector": _SUCCEEDED}, self._version)
                async with contextlib.aclosing(events):
                    async for event in events:
                        with error_boundary("taking in a succeeded Workflow"):
                            metadata = decode_metadata(event.object)
                            self._version = metadata.resource_version
                            self._on_event(metadata, removed=event.type == "DELETED")
                backoff.reset()
            except ApiError as error:
                logger.debug("watching succeeded Workflows: %s", error)  # The main watch warns of the same.
                if error.is_version_expired:
                    self._entries, self._sizes = {}, Counter()
                    self._version, self._has_version = "", anyio.Event()
                await backoff.wait()

    def _on_event(self, metadata: ObjectMeta, removed: bool) -> None:
        for key in _keys(metadata.namespace, metadata.labels):
            if entry := self._known(key):
                (entry.remove if removed else entry.add)(_run_of(metadata))


def _keys(namespace: str, labels: dict[str, str]) -> list[_Key]:
    instance = labels.get(names.INSTANCE_LABEL, "")
    values = ((label, labels.get(label)) for label in _LABELS)
    return [_Key(namespace, instance, label, value) for label, value in values if value and names.is_label_value(value)]


def _run_of(metadata: ObjectMeta) -> _Run:
    return _Run(milliseconds(metadata.creation_timestamp) or 0, metadata.name, metadata.uid)
