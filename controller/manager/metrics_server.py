"""Serving the metrics, as Argo's `metricsConfig` says."""

import contextlib
import logging
import math
from collections.abc import AsyncIterator

import anyio
import anyio.to_thread
from aiohttp import web

from tiphys.controller.kube.config.metrics import MetricsConfig, Modifier
from tiphys.controller.manager.tls import self_signed
from tiphys.controller.service.metrics import argo
from tiphys.controller.service.metrics.exposition import CONTENT_TYPE, exposition, without_labels
from tiphys.controller.service.metrics.instruments import INSTRUMENTS, Reading
from tiphys.controller.service.metrics.listener import LineCounter, MetricsListener

RETRY_SECONDS = 10.0

logger = logging.getLogger(__name__)


class MetricsServer:
    def __init__(self, meter: MetricsListener, port: int | None = None) -> None:
        self._meter, self._port = meter, port
        self._config, self._moved = MetricsConfig(), anyio.Event()
        self._modifiers: dict[str, Modifier] = {}
        self._one_at_a_time = anyio.Lock()

    def configure(self, config: MetricsConfig) -> None:
        before, self._config = self._address, config
        self._modifiers = {
            name if name in INSTRUMENTS else argo.PREFIX + name: modifier
            for name, modifier in (config.modifiers or {}).items()
        }
        buckets = {
            name: tuple(sorted(filter(math.isfinite, set(modifier.histogram_buckets))))
            for name, modifier in self._modifiers.items()
            if modifier.histogram_buckets
        }
        self._meter.configure(config.ttl, buckets)
        if self._address != before:
            self._moved.set()

    @property
    def _address(self) -> tuple[int, bool] | None:
        return (self._port or self._config.port or 9090, self._config.secure) if self._config.enabled else None

    async def run(self) -> None:
        logging.root.addHandler(lines := LineCounter())
        try:
            await self._keep_serving()
        finally:
            logging.root.removeHandler(lines)

    async def _keep_serving(self) -> None:
        complaint = ""
        while True:
            self._moved, address = anyio.Event(), self._address
            try:
                async with self._listening(*address) if address else contextlib.nullcontext():
                    complaint = ""
                    await self._moved.wait()
            except OSError as error:
                if complaint != (complaint := str(error)):
                    logger.warning("metrics are not served for now: %s", error)
                with anyio.move_on_after(RETRY_SECONDS):
                    await self._moved.wait()

    @contextlib.asynccontextmanager
    async def _listening(self, port: int, secure: bool) -> AsyncIterator[None]:
        runner = web.ServerRunner(web.Server(self._answer, access_log=None), shutdown_timeout=1)
        await runner.setup()
        try:
            await web.TCPSite(runner, port=port, ssl_context=self_signed() if secure else None).start()
            logger.info("serving metrics over %s on port %d", "HTTPS" if secure else "HTTP", port)
            yield
        finally:
            with anyio.CancelScope(shield=True):
                await runner.cleanup()

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        if request.path != (self._config.path or "/metrics"):
            return web.Response(status=404)
        async with self._one_at_a_time:
            body = await anyio.to_thread.run_sync(self._text_of, self._meter.read())
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE})

    def _text_of(self, readings: list[Reading]) -> bytes:
        return exposition(
            without_labels(reading, modifier.disabled_attributes or ())
            for reading in readings
            if not (modifier := self._modifiers.get(reading.name, Modifier())).disabled
        )
