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
from tiphys.controller.service.workflow_metrics.listener import LineCounter, MetricsListener

RETRY_SECONDS = 10.0

logger = logging.getLogger(__name__)


class MetricsServer:
    """Answers scrapes while `run` runs. `configure` may be called at any time, and may move it to a new port."""

    def __init__(self, metrics_listener: MetricsListener, port: int | None = None) -> None:
        """`port` overrides that of the configuration."""
        self._metrics_listener = metrics_listener
        self._port = port
        self._config = MetricsConfig()
        self._address_changed = anyio.Event()
        self._modifiers: dict[str, Modifier] = {}
        self._one_at_a_time = anyio.Lock()

    def configure(self, config: MetricsConfig) -> None:
        before = self._address
        self._config = config
        self._modifiers = {
            name if name in INSTRUMENTS else argo.PREFIX + name: modifier
            for name, modifier in (config.modifiers or {}).items()
        }
        buckets = {
            name: tuple(sorted(filter(math.isfinite, set(modifier.histogram_buckets))))
            for name, modifier in self._modifiers.items()
            if modifier.histogram_buckets
        }
        self._metrics_listener.configure(config.ttl, buckets)
        if self._address != before:
            self._address_changed.set()

    @property
    def _address(self) -> tuple[int, bool] | None:
        """The port, and whether it is HTTPS. None if metrics are disabled."""
        return (self._port or self._config.port or 9090, self._config.secure) if self._config.enabled else None

    async def run(self) -> None:
        line_counter = LineCounter()
        logging.root.addHandler(line_counter)
        try:
            await self._keep_serving()
        finally:
            logging.root.removeHandler(line_counter)

    async def _keep_serving(self) -> None:
        last_error = ""
        while True:
            self._address_changed = anyio.Event()
            address = self._address
            try:
                async with self._listening(*address) if address else contextlib.nullcontext():
                    last_error = ""
                    await self._address_changed.wait()
            except OSError as error:
                if str(error) != last_error:
                    last_error = str(error)
                    logger.warning("metrics are not served for now: %s", error)
                with anyio.move_on_after(RETRY_SECONDS):
                    await self._address_changed.wait()

    @contextlib.asynccontextmanager
    async def _listening(self, port: int, secure: bool) -> AsyncIterator[None]:
        runner = web.ServerRunner(web.Server(self._handle_scrape, access_log=None), shutdown_timeout=1)
        await runner.setup()
        try:
            await web.TCPSite(runner, port=port, ssl_context=self_signed() if secure else None).start()
            logger.info("serving metrics over %s on port %d", "HTTPS" if secure else "HTTP", port)
            yield
        finally:
            with anyio.CancelScope(shield=True):
                await runner.cleanup()

    async def _handle_scrape(self, request: web.BaseRequest) -> web.Response:
        if request.path != (self._config.path or "/metrics"):
            return web.Response(status=404)
        async with self._one_at_a_time:
            body = await anyio.to_thread.run_sync(self._text_of, self._metrics_listener.read())
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE})

    def _text_of(self, readings: list[Reading]) -> bytes:
        return exposition(
            without_labels(reading, modifier.disabled_attributes or ())
            for reading in readings
            if not (modifier := self._modifiers.get(reading.name, Modifier())).disabled
        )
