"""Noting in the log when each namespace was created, so that `tiphys serve` can hide an earlier one's runs."""

import logging

import anyio
from msgspec import Raw

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import decode_metadata, path_of
from tiphys.controller.kube.client.watch import Watch
from tiphys.controller.model.times import time_of
from tiphys.controller.service.workers.pool import wall_clock
from tiphys.store.errors import LogError
from tiphys.store.interface import Writer
from tiphys.store.namespace_ages import NamespaceAges

RENEW_SECONDS = 10.0
FRESH_SECONDS = 25.0  # A note that is older may have missed a namespace's deletion and return.
FORBIDDEN_SECONDS = 300.0
_PAUSE_SECONDS = 0.5  # Between writes, however fast namespaces come and go.

logger = logging.getLogger(__name__)


class _Forbidden(Exception):
    pass


class _Namespaces:
    """The `Watcher` of all namespaces."""

    def __init__(self) -> None:
        self.created: dict[str, int] = {}
        self.is_whole = False
        self.has_changed = anyio.Event()

    def listing(self) -> None:
        self.created, self.is_whole = {}, False

    async def listed(self) -> None:
        self.is_whole = True
        self.has_changed.set()

    async def changed(self, raw: Raw | bytes, removed: bool) -> None:
        metadata = decode_metadata(raw)
        before = self.created.pop(metadata.name, None)
        if not removed and metadata.creation_timestamp:
            self.created[metadata.name] = time_of(metadata.creation_timestamp)
        if self.created.get(metadata.name) != before:
            self.has_changed.set()

    def failed(self, error: ApiError) -> None:
        if error.status == 403:
            raise _Forbidden


async def note_namespace_ages(api: Api, log: Writer, namespace: str) -> None:
    """Of one namespace, or with "" of all. Without the right to read them it notes nothing."""
    while True:
        try:
            await (_note_one(api, log, namespace) if namespace else _note_all(api, log))
        except* _Forbidden:
            await anyio.sleep(FORBIDDEN_SECONDS)
        except* LogError as errors:
            logger.info("the namespaces' ages cannot be noted in the log for now: %s", errors.exceptions[0])
            await anyio.sleep(RENEW_SECONDS)


async def _note_all(api: Api, log: Writer) -> None:
    namespaces = _Namespaces()
    watch = Watch(api, path_of("/api/v1", "namespaces"), {}, namespaces)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(watch.run)
        while True:
            with anyio.move_on_after(RENEW_SECONDS):
                await namespaces.has_changed.wait()
            namespaces.has_changed = anyio.Event()
            if namespaces.is_whole and not watch.fault():
                await _put(log, namespaces.created)
            await anyio.sleep(_PAUSE_SECONDS)


async def _note_one(api: Api, log: Writer, name: str) -> None:
    """A Role can allow a namespace to be read, but not to be watched."""
    while True:
        namespaces = _Namespaces()
        try:
            await namespaces.changed(await api.get(path_of("/api/v1", "namespaces", "", name)), removed=False)
        except ApiError as error:
            namespaces.failed(error)
        else:
            await _put(log, namespaces.created)
        await anyio.sleep(RENEW_SECONDS)


async def _put(log: Writer, created: dict[str, int]) -> None:
    await log.put_namespace_ages(NamespaceAges(wall_clock(), created))
