"""The recorder's process: its watches, one queue and the log. It sends nothing but GET."""

import contextlib
import logging
from collections.abc import Callable
from functools import partial

import anyio
from anyio.streams.memory import MemoryObjectSendStream
from msgspec import Raw

from tiphys.controller.kube.client.connect import Cluster, connect
from tiphys.controller.kube.client.errors import ApiError, NoCluster
from tiphys.controller.kube.client.objects import path_of
from tiphys.controller.kube.client.watch import Watch
from tiphys.controller.kube.config.options import CommonOptions
from tiphys.controller.kube.config.tracing import Tracing
from tiphys.controller.kube.evidence.namespace_ages import note_namespace_ages
from tiphys.controller.kube.pods.parse import ApiPod, decode_pod
from tiphys.controller.kube.status.parse import PARSE_ERRORS
from tiphys.controller.manager.healthz import CHECK_SECONDS, Check, Health
from tiphys.controller.model import names
from tiphys.controller.recorder.cache import RecordingCache
from tiphys.controller.recorder.evidence import RecordedEvidence
from tiphys.controller.recorder.parse import ApiWorkflow, decode_workflow
from tiphys.controller.recorder.recorder import ListBoundary, ObjectSeen, Recorder, RecorderInput
from tiphys.controller.service.index.indexer import run_indexer
from tiphys.controller.service.isolation.crash_loop import open_crash_counter
from tiphys.controller.service.isolation.memory_budget import MemoryBudget
from tiphys.controller.service.log.namespace_shares import LogShares
from tiphys.controller.service.log.recovery import run_with_recovery
from tiphys.controller.service.log.retention import run_retention
from tiphys.controller.service.workers.pool import wall_clock
from tiphys.controller.tracing.run import begin_traces, export_traces
from tiphys.store.errors import LogError
from tiphys.store.interface import Backend

# While the log cannot keep up, the watches wait.
QUEUE_LENGTH = 64

logger = logging.getLogger(__name__)


class _QueueingWatcher:
    """The `Watcher` of one kind of object, which puts what it receives in the recorder's queue."""

    def __init__(
        self,
        queue: MemoryObjectSendStream[RecorderInput],
        kind: type[ApiWorkflow] | type[ApiPod],
        decode: Callable[[Raw], ApiWorkflow | ApiPod],
        plural: str,
    ) -> None:
        self.caught_up = anyio.Event()
        self._queue = queue
        self._kind = kind
        self._decode = decode
        self._plural = plural
        self._in_list = False
        self._announced = False  # The start of this list is in the queue.

    def listing(self) -> None:
        self._in_list = True
        self._announced = False

    async def listed(self) -> None:
        await self._send(ListBoundary(wall_clock(), self._kind, complete=True))
        self._in_list = False
        self.caught_up.set()

    async def changed(self, raw: Raw, removed: bool) -> None:
        try:
            seen = self._decode(raw.copy())  # Or it would keep a whole page of the list in memory.
        except PARSE_ERRORS as error:
            logger.warning("one of the %s cannot be read, and is passed over: %s", self._plural, error)
        else:
            await self._send(ObjectSeen(wall_clock(), seen, removed, after_gap=self._in_list))

    def failed(self, error: ApiError) -> None:
        if not self.caught_up.is_set() and error.status in (401, 403, 404):
            cause = "their CRD is not installed" if error.status == 404 else error
            raise NoCluster(f"cannot list {self._plural}: {cause}")

    async def _send(self, item: RecorderInput) -> None:
        if self._in_list and not self._announced:
            self._announced = True
            await self._queue.send(ListBoundary(wall_clock(), self._kind, complete=False))
        await self._queue.send(item)


async def keep_checking_log(log: Backend, health: Health) -> None:
    """While the server is away the recorder is not ready, and is not stuck either."""
    async with log.open_reader() as reader:
        while True:
            try:
                await reader.stream("")
                health.log_fault = ""
            except LogError as error:
                health.log_fault = str(error)
            await anyio.sleep(CHECK_SECONDS)


async def record(serving: CommonOptions, tracing: Tracing | None = None) -> None:
    """Run until cancelled, which is safe at any moment: the next start compares the cluster with the log."""
    async with contextlib.AsyncExitStack() as stack:
        enter = stack.enter_async_context
        log = serving.log
        cluster = await enter(connect())
        if log.file:
            await enter(log.sole_writer(names.RECORDER_ORIGIN))
        health = Health(log)
        probes = await enter(anyio.create_task_group())
        await probes.start(health.serve, serving.health_port)
        await run_with_recovery(log, partial(_record, serving, tracing, cluster, health))


async def _record(serving: CommonOptions, tracing: Tracing | None, cluster: Cluster, health: Health) -> None:
    """For as long as the log is open."""
    async with contextlib.AsyncExitStack() as stack:
        enter = stack.enter_async_context
        log = serving.log
        namespace = serving.watched_namespace(cluster.namespace)
        writer = await enter(health.open_writer_when_ready(serving.retention))
        if log.server:  # A server may have had to be waited for.
            await enter(log.sole_writer(names.RECORDER_ORIGIN))
            checker = await enter(anyio.create_task_group())
            checker.start_soon(keep_checking_log, log, health)
        await log.refuse_streams_of(names.CONTROLLER_ORIGIN)
        reader = await enter(log.open_reader(patient=True))
        shares = LogShares(log, reader, serving.retention)
        cache = RecordingCache(reader, shares.limited(writer))
        await cache.resume(namespace)
        queue, receiver = anyio.create_memory_object_stream[RecorderInput](QUEUE_LENGTH)
        stack.enter_context(queue)
        stack.enter_context(receiver)
        crashes = stack.enter_context(open_crash_counter(log.canonical_name()))
        tasks = await enter(anyio.create_task_group())
        if tracing:
            await begin_traces(log, tracing)
            tasks.start_soon(export_traces, log, tracing, names.RECORDER_ORIGIN, MemoryBudget(), crashes)
        evidence = RecordedEvidence(cluster.api, tasks, queue, serving.output_lines)
        tasks.start_soon(note_namespace_ages, cluster.api, writer, namespace)
        tasks.start_soon(evidence.sources.warnings.run, namespace)

        def pending_work() -> dict[str, object]:
            return {"the recorder": batch[0]} if batch and not shares.waits_for_room else {}

        async def watch() -> None:
            health.waits_for = "the first lists"
            checks = list[Check]()
            for root, plural, selectors, kind, decode in (
                (f"/apis/{names.API_VERSION}", "workflows", {}, ApiWorkflow, decode_workflow),
                ("/api/v1", "pods", {"labelSelector": names.WORKFLOW_LABEL}, ApiPod, decode_pod),
            ):
                watcher = _QueueingWatcher(queue, kind, decode, plural)
                kind_watch = Watch(cluster.api, path_of(root, plural, namespace), selectors, watcher)
                tasks.start_soon(kind_watch.run)
                checks.append(kind_watch.fault)
                await watcher.caught_up.wait()
            health.mark_ready(checks, pending_work)
            logger.info("recording the Workflows of %s into %s", namespace or "every namespace", log)

        batch: list[RecorderInput] = []
        tasks.start_soon(watch)
        tasks.start_soon(run_retention, log, serving.retention, shares)
        tasks.start_soon(run_indexer, log, None, crashes)
        recorder = Recorder(cache, evidence.on_failure, evidence.on_pod)
        async for first in receiver:
            waiting = receiver.statistics().current_buffer_used
            batch = [first, *(receiver.receive_nowait() for _ in range(waiting))]
            await recorder.take(batch)
            batch = []
