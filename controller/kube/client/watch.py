"""List, then watch, for ever. kubernetes_asyncio's own watch never lists again after its version has expired."""

import contextlib
import logging
import time
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from typing import Protocol

import aiohttp
import anyio
import anyio.lowlevel
import msgspec
from msgspec import Raw, Struct

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.backpressure import Backpressure
from tiphys.controller.kube.client.errors import ApiError, error_in
from tiphys.controller.kube.client.paging import ListMeta, Page, Pager
from tiphys.controller.service.backoff import Backoff
from tiphys.controller.service.batch_tick import BatchTick
from tiphys.controller.service.isolation.error_boundary import error_boundary
from tiphys.controller.service.metrics import kubernetes as metrics

MAX_PREFETCH_BYTES = 16 << 20  # Of a first list, while its watcher is not ready.
# The server ends each watch after this long, so a connection that is silent for longer is dead.
WATCH_SECONDS = 60
_GRACE_SECONDS = 15
# Bugs in the API server's cache have dropped events from a live watch. A list finds what they would have said.
RELIST_SECONDS = 1200

logger = logging.getLogger(__name__)


class Watcher(Protocol):
    """The event handler of a `Watch`. Its methods are called one at a time, in the order of the events."""

    def listing(self) -> None:
        """Events may have been missed. Every object that exists is about to be passed to `changed`."""

    async def listed(self) -> None: ...

    async def changed(self, raw: Raw, removed: bool) -> None:
        """`removed` means deleted, or no longer selected."""

    def failed(self, error: ApiError) -> None:
        """It is tried again, unless this raises."""


class WatchEvent(Struct):
    """`type` is ADDED, MODIFIED, DELETED or BOOKMARK."""

    type: str
    object: Raw


_decode_event = msgspec.json.Decoder(WatchEvent).decode


class _Versioned(Struct):
    """Only the version: it is read of every event, outside the error boundary."""

    metadata: ListMeta


_decode_version = msgspec.json.Decoder(_Versioned).decode


class Watch:
    """Passes every object of a collection, and then every change, to a `Watcher`.

    It retries and lists again by itself.
    """

    def __init__(
        self, api: Api, path: str, selectors: Mapping[str, str], watcher: Watcher, batch_tick: BatchTick | None = None
    ) -> None:
        """With a `batch_tick`, a busy controller reads watch events only on each tick."""
        self._api = api
        self._path = path
        self._selectors = dict(selectors)
        self._watcher = watcher
        self._batch_tick = batch_tick
        self._pager = Pager(api, path, selectors)
        self._version = ""
        self._fault = ""
        self._listed_at = 0.0

    def fault(self) -> str:
        """Why it is not live, if it is not."""
        return self._fault

    def _connected(self) -> None:
        self._fault = ""

    async def run(self, ready: anyio.Event | None = None) -> None:
        """Until `ready`, the first list is fetched but not delivered, so the API server's work overlaps with ours."""
        backoff = Backoff()
        resource = self._path.rpartition("/")[2]
        while True:
            try:
                is_current = self._version and time.monotonic() - self._listed_at < RELIST_SECONDS
                await (self._watch() if is_current else self._list(ready))
                backoff.reset()
            except ApiError as error:
                if error.is_version_expired:
                    self._version = ""
                    metrics.watch_relisted(resource)
                else:
                    self._watcher.failed(error)
                    metrics.watch_failed(resource)
                    self._fault = f"watching {self._path}: {error}"
                    logger.warning("%s", self._fault)
                await backoff.wait()

    async def _list(self, ready: anyio.Event | None) -> None:
        pages = await self._prefetch(ready) if ready else deque()
        self._watcher.listing()
        continue_token = ""
        while True:
            page = pages.popleft() if pages else await self._pager.page(continue_token)
            for item in page.items or ():
                await self._deliver(item, removed=False)
            if not (continue_token := page.metadata.continue_token):
                break
            await anyio.lowlevel.checkpoint()
        await self._watcher.listed()
        self._version = page.metadata.version
        self._listed_at = time.monotonic()

    async def _prefetch(self, ready: anyio.Event) -> deque[Page]:
        pages = deque[Page]()
        continue_token = ""
        size = 0
        while not ready.is_set() and size < MAX_PREFETCH_BYTES and (continue_token or not pages):
            page = await self._pager.page(continue_token)
            pages.append(page)
            continue_token = page.metadata.continue_token
            size += sum(map(len, page.items or ()))
        await ready.wait()
        return pages

    async def _watch(self) -> None:
        watch = watch_events(self._api, self._path, self._selectors, self._version, self._connected, self._batch_tick)
        async with contextlib.aclosing(watch) as stream:
            async for event in stream:
                if event.type != "BOOKMARK":
                    await self._deliver(event.object, removed=event.type == "DELETED")
                self._version = _decode_version(event.object).metadata.version

    async def _deliver(self, raw: Raw, removed: bool) -> None:
        with error_boundary(f"taking in an object of {self._path}"):
            await self._watcher.changed(raw, removed)


async def watch_events(
    api: Api,
    path: str,
    selectors: dict[str, str],
    version: str,
    connected: Callable[[], None] = lambda: None,
    batch_tick: BatchTick | None = None,
) -> AsyncGenerator[WatchEvent, None]:
    """One watch, until the server ends it."""
    query = {
        "watch": "1",
        "allowWatchBookmarks": "true",
        "resourceVersion": version,
        "timeoutSeconds": str(WATCH_SECONDS),
    }
    async with api.stream(path, selectors | query, WATCH_SECONDS + _GRACE_SECONDS) as response:
        connected()
        chunks = _chunks_on_tick(response, api.backpressure, batch_tick) if batch_tick else response.content.iter_any()
        async for line in _lines(chunks):
            event = _decode_event(line)
            if event.type == "ERROR":
                raise error_in(bytes(event.object))
            yield event


async def _chunks_on_tick(
    response: aiohttp.ClientResponse, backpressure: Backpressure, batch_tick: BatchTick
) -> AsyncIterator[bytes]:
    """Waking to decrypt and parse one change costs several times what one more in a batch does."""
    async for chunk in response.content.iter_any():
        yield chunk
        transport = response.connection.transport if response.connection else None
        if backpressure.is_busy_anywhere and transport and not transport.is_closing():
            transport.pause_reading()
            await batch_tick.next()
            if not transport.is_closing():
                transport.resume_reading()


async def _lines(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """aiohttp's own reader has a limit on a line's length, and hands over a last line that was cut short."""
    pieces: list[bytes] = []
    async for chunk in chunks:
        *whole, rest = chunk.split(b"\n")
        for line in whole:
            yield b"".join([*pieces, line])
            pieces = []
        pieces.append(rest)
