"""The start-up, readiness and liveness probes.

Each answers 200, or 503 with what is wrong. That it answers at all shows that the event loop is running.
"""

import contextlib
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping

import anyio
import anyio.to_thread
from aiohttp import web
from aiohttp.typedefs import Handler
from anyio.abc import TaskStatus

from tiphys.controller.kube.config.environment import Environment
from tiphys.controller.service.backoff import Backoff
from tiphys.controller.service.log.retention import make_room
from tiphys.controller.service.workers.worker import Worker
from tiphys.store.errors import LogError, LogFull, LogUnavailable
from tiphys.store.interface import Backend, Writer
from tiphys.store.retention import RetentionPolicy

CHECK_SECONDS = 5.0

Check = Callable[[], str]  # What is wrong, if anything.
PendingWork = Mapping[str, object]  # For each thing that has work to do, the item at the head of its queue.

logger = logging.getLogger(__name__)


class Health:
    """What the probes answer. It outlives the log's being closed and opened again; the process reports its phase."""

    def __init__(self, log: Backend, stuck_seconds: float = Environment.stuck_seconds) -> None:
        self._stuck_seconds = stuck_seconds
        self.waits_for = "the log"  # Empty once the process is ready.
        self.log_fault = ""
        self._log = log
        self._has_started = False
        self._readiness: list[Check] = []
        self._pending_work: Callable[[], PendingWork] = dict
        self._pending_since: dict[str, tuple[object, float]] = {}

    def report_waiting(self, reason: str) -> None:
        """For a wait that may be long. The start-up probe passes, or it would have the process killed."""
        self._has_started = True
        self.waits_for = reason

    def mark_ready(self, readiness: list[Check], pending_work: Callable[[], PendingWork]) -> None:
        """From now on it is ready while every check passes, and alive while no item of work stays pending."""
        self._has_started = True
        self.waits_for = ""
        self._readiness = readiness
        self._pending_work = pending_work

    @contextlib.asynccontextmanager
    async def open_writer_when_ready(self, retention: RetentionPolicy | None = None) -> AsyncIterator[Writer]:
        """Wait for a log that is full or locked. Exiting would not cure it, and each restart would come later."""
        log = self._log
        self.waits_for = "the log"
        self._pending_work = dict
        async with contextlib.AsyncExitStack() as stack:
            backoff = Backoff()
            writer = None
            is_full = log.file is not None and log.file.is_full()
            while writer is None:
                if log.file and is_full:
                    self.report_waiting(f"the log: the disk of the log {log} is full")
                    await make_room(log, retention or RetentionPolicy())
                try:
                    writer = await stack.enter_async_context(log.open_writer())
                except LogUnavailable as error:
                    is_full = isinstance(error, LogFull)
                    await self._check_log()
                    self.report_waiting(f"the log: {self.log_fault or error}")
                    logger.warning("waiting for %s", self.waits_for)
                    await backoff.wait()
            self.waits_for = "the log"
            self.log_fault = ""
            if log.file:
                log.file.keep_reserve()
            yield writer

    def not_started(self) -> list[str]:
        return [] if self._has_started else self.not_ready()

    def not_ready(self) -> list[str]:
        if self.waits_for:
            return [f"waiting for {self.waits_for}"]
        return list(filter(None, [self.log_fault, *(check() for check in self._readiness)]))

    def not_alive(self) -> list[str]:
        """Only what a restart may cure, which an API server that is down or a full disk is not."""
        overdue = time.monotonic() - self._stuck_seconds
        return [f"{name} is stuck" for name, (_, since) in self._pending_since.items() if since < overdue][:10]

    def _track_progress(self) -> None:
        """Note since when each queue has had the same item at its head."""
        earlier = self._pending_since
        now = time.monotonic()
        pending = {} if self.log_fault else self._pending_work()
        self._pending_since = {}
        for name, head in pending.items():
            is_same = name in earlier and earlier[name][0] is head
            self._pending_since[name] = earlier[name] if is_same else (head, now)

    async def serve(self, port: int, *, task_status: TaskStatus[None] = anyio.TASK_STATUS_IGNORED) -> None:
        application = web.Application()
        for path, faults in (
            ("/startupz", self.not_started),
            ("/readyz", self.not_ready),
            ("/healthz", self.not_alive),
        ):
            application.router.add_get(path, _probe_handler(faults))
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
                        self._track_progress()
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


def _probe_handler(faults: Callable[[], list[str]]) -> Handler:
    async def answer(_: web.Request) -> web.Response:
        found = faults()
        return web.Response(status=503 if found else 200, text="\n".join(found or ["ok"]) + "\n")

    return answer


def oldest_observations(workers: Iterable[Worker]) -> dict[str, object]:
    """A quarantined worker is left out: one bad workflow must not have the controller restarted."""
    return {
        f"the worker of {worker.state.workflow.namespace}/{worker.state.workflow.name}": worker.inbox[0]
        for worker in workers
        if worker.inbox and not worker.state.finished and not worker.done.is_set()
    }
