"""The probes. Each answers 200, or 503 with what is wrong. That it answers at all shows that the event loop turns."""

import contextlib
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping

import anyio
import anyio.to_thread
from aiohttp import web
from aiohttp.typedefs import Handler
from anyio.abc import TaskStatus

from tiphys.controller.service.backoff import Backoff
from tiphys.controller.service.log.namespace_shares import LogShares
from tiphys.controller.service.log.retention import make_room
from tiphys.controller.service.workers.worker import Worker
from tiphys.store.errors import LogError, LogFull, LogUnavailable
from tiphys.store.interface import Backend, Writer
from tiphys.store.retention import RetentionPolicy

CHECK_SECONDS = 5.0
STUCK_SECONDS = 300.0

Check = Callable[[], str]  # What is wrong, if anything.
Waiting = Mapping[str, object]  # For each thing that has work to do, whatever is next in its line.

logger = logging.getLogger(__name__)


class Health:
    def __init__(self, log: Backend) -> None:
        self.started = False
        self.waits_for = "the log"  # Empty once it is at work.
        self.readiness: list[Check] = []
        self.waiting: Callable[[], Waiting] = dict
        self._log, self.log_fault = log, ""
        self.shares: LogShares | None = None
        self._since: dict[str, tuple[object, float]] = {}

    def at_work(self, readiness: list[Check], waiting: Callable[[], Waiting]) -> None:
        self.started, self.waits_for, self.readiness, self.waiting = True, "", readiness, waiting

    @contextlib.asynccontextmanager
    async def open_writer_when_ready(self, retention: RetentionPolicy | None = None) -> AsyncIterator[Writer]:
        """Wait for one that is full or locked. Exiting would not cure it, and each restart would come later."""
        async with contextlib.AsyncExitStack() as stack:
            backoff, writer, log = Backoff(), None, self._log
            self.waits_for, self.waiting = "the log", dict
            lacks_room = log.file is not None and log.file.is_full()
            while writer is None:
                if log.file and lacks_room:
                    self.started, self.waits_for = True, f"the log: the disk of the log {log} is full"
                    await make_room(log, retention or RetentionPolicy())
                try:
                    writer = await stack.enter_async_context(self._log.open_writer())
                except LogUnavailable as error:
                    lacks_room = isinstance(error, LogFull)
                    await self._check_log()
                    self.started, self.waits_for = True, f"the log: {self.log_fault or error}"
                    logger.warning("waiting for %s", self.waits_for)
                    await backoff.wait()
            self.waits_for, self.log_fault = "the log", ""
            if log.file:
                log.file.keep_reserve()
            yield writer

    def not_started(self) -> list[str]:
        return [] if self.started else self.not_ready()

    def not_ready(self) -> list[str]:
        if self.waits_for:
            return [f"waiting for {self.waits_for}"]
        return list(filter(None, [self.log_fault, *(check() for check in self.readiness)]))

    def not_alive(self) -> list[str]:
        """Only what a restart may cure, which an API server that is down or a full disk is not."""
        overdue = time.monotonic() - STUCK_SECONDS
        return [f"{name} is stuck" for name, (_, since) in self._since.items() if since < overdue][:10]

    def take_stock(self) -> None:
        earlier, self._since, now = self._since, {}, time.monotonic()
        is_held_up = self.log_fault or (self.shares and self.shares.waits_for_room)
        for name, first in ({} if is_held_up else self.waiting()).items():
            self._since[name] = earlier[name] if name in earlier and earlier[name][0] is first else (first, now)

    async def serve(self, port: int, *, task_status: TaskStatus[None] = anyio.TASK_STATUS_IGNORED) -> None:
        application = web.Application()
        for path, faults in (
            ("/startupz", self.not_started),
            ("/readyz", self.not_ready),
            ("/healthz", self.not_alive),
        ):
            application.router.add_get(path, _answering(faults))
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        try:
            is_served = port and await _listen(runner, port)
            task_status.started()
            if is_served:
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(self._keep_checking_log)
                    while True:
                        await anyio.sleep(CHECK_SECONDS)
                        self.take_stock()
        finally:
            with anyio.CancelScope(shield=True):
                await runner.cleanup()

    async def _keep_checking_log(self) -> None:
        while True:
            await anyio.sleep(CHECK_SECONDS)
            await self._check_log()

    async def _check_log(self) -> None:
        if not self._log.file:  # A replica asks its database every second, and sets `log_fault` itself.
            return
        try:
            await anyio.to_thread.run_sync(self._log.file.check_writable, abandon_on_cancel=True)
            self.log_fault = ""
        except LogError as error:
            self.log_fault = str(error)


async def _listen(runner: web.AppRunner, port: int) -> bool:
    try:
        await web.TCPSite(runner, port=port).start()
    except OSError as error:
        logger.warning("the probes are not served on port %d: %s", port, error.strerror)
        return False
    return True


def _answering(faults: Callable[[], list[str]]) -> Handler:
    async def answer(_: web.Request) -> web.Response:
        found = faults()
        return web.Response(status=503 if found else 200, text="\n".join(found or ["ok"]) + "\n")

    return answer


def inboxes(workers: Iterable[Worker]) -> Iterator[tuple[str, object]]:
    """A worker that has been set aside is left out: one bad workflow must not have the controller restarted."""
    for worker in workers:
        if worker.inbox and not worker.state.finished and not worker.done.is_set():
            yield f"the worker of {worker.state.workflow.namespace}/{worker.state.workflow.name}", worker.inbox[0]
