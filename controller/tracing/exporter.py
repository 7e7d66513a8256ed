"""Sending the trace of each run whose stream is closed, by following the ledger.

The cursor moves only after a request has ended, so a crash repeats some spans and loses none. The runs in a request
that failed are postponed, and are then sent one at a time. A collector that is down and one that rejects a run look
alike, so an empty request tells them apart. Only a rejection counts against the run.
"""

import contextlib
import itertools
import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

import anyio.to_thread

from tiphys.controller.kube.config.tracing import Tracing
from tiphys.controller.model.events.codec import UnreadableEvent
from tiphys.controller.model.times import SECOND
from tiphys.controller.model.trace_ids import trace_id
from tiphys.controller.service.backoff import Backoff
from tiphys.controller.service.isolation.crash_loop import CRASH_LOOP_MESSAGE, MAX_CRASHES, CrashCounter, work_key
from tiphys.controller.service.isolation.memory_budget import MemoryBudget
from tiphys.controller.service.offload import LARGE_COUNT, gc_paused, offload_if_large
from tiphys.controller.service.workers.pool import wall_clock
from tiphys.controller.tracing import metrics
from tiphys.controller.tracing.executions import ReplayedExecution, replay_executions
from tiphys.controller.tracing.otlp import NotSent, OtlpClient
from tiphys.controller.tracing.spans import Span, spans_of
from tiphys.store import interface
from tiphys.store.cursor import Closing, LedgerCursor
from tiphys.store.errors import LogError, LogUnavailable, StreamRemoved
from tiphys.store.interface import Reader
from tiphys.store.records import Head, Record, StreamInfo, genesis, records_if_intact

CLOSINGS_PER_COMMIT = 200
MAX_PAUSE_SECONDS = 30.0
# The delay after a rejection doubles up to the longest, so a run is tried for about a day.
FIRST_DELAY, LONGEST_DELAY = SECOND, 3600 * SECOND
MAX_REJECTIONS = 36
UNREAD_DELAY = 60 * SECOND

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class _Batch:
    """The spans of the next request, and the closings that are not wholly sent without it."""

    spans: list[Span] = field(default_factory=list)
    closings: list[Closing] = field(default_factory=list)


class TraceExporter:
    """It holds one run's state and one batch of spans at a time, and no lock while it waits for the collector."""

    def __init__(
        self,
        tracing: Tracing,
        client: OtlpClient,
        origin: str,
        reader: Reader,
        cursor: LedgerCursor,
        memory: MemoryBudget,
        crashes: CrashCounter,
    ) -> None:
        self._tracing = tracing
        self._client = client
        self._origin = origin
        self._reader = reader
        self._cursor = cursor
        self._memory = memory
        self._crashes = crashes
        self._is_collector_down = False

    async def run(self) -> None:
        """Raises `LogError`."""
        backoff = Backoff(MAX_PAUSE_SECONDS)
        while True:
            metrics.traces_waiting.set(await self._cursor.backlog(self._origin))
            is_behind = await self.export_some()
            if self._is_collector_down:
                await backoff.wait()
                continue
            backoff.reset()
            if not is_behind:
                await anyio.sleep(self._tracing.delay_seconds)

    async def export_some(self) -> bool:
        """Send a postponed run and some new ones, so that neither kind holds up the other. True if more may wait."""
        self._is_collector_down = False
        if due := await self._cursor.first_due(wall_clock()):
            await self._export([due])
        limit = 1 if self._is_collector_down else CLOSINGS_PER_COMMIT
        new = await self._cursor.next_closings(self._origin, limit)
        is_complete = not new or await self._export(new)
        return bool(due) or not is_complete or len(new) == limit

    async def _export(self, closings: list[Closing]) -> bool:
        """It stops at the first request or read that fails, and returns False."""
        batch = _Batch()
        try:
            for last in closings:
                await self._add(last, batch)
            await self._send(batch)
        except NotSent as error:
            await self._cursor.advance(last, await self._to_postpone(batch.closings, error))
            return False
        except LogUnavailable as error:  # If only this run's reading times out, the others must go ahead.
            logger.warning("%s; the trace of %s is tried again later", error, last.stream.full_name)
            *others, unread = batch.closings
            await self._cursor.advance(last, [*others, unread._replace(due=wall_clock() + UNREAD_DELAY)])
            return False
        await self._cursor.advance(last)
        return True

    async def _add(self, closing: Closing, batch: _Batch) -> None:
        if not self._tracing.samples(trace_id(closing.stream.key)):
            metrics.traces.add("not_sampled")
            return
        batch.closings.append(closing)
        try:
            spans = itertools.islice(await self._spans_of(closing), closing.done, None)
            done = closing.done
            while more := await self._next_spans(closing, spans, self._tracing.batch_size - len(batch.spans)):
                batch.spans += more
                done += len(more)
                if len(batch.spans) == self._tracing.batch_size:
                    await self._send(batch, unfinished=closing._replace(done=done))
            if not done:  # The recorder closed it again, with nothing new to send.
                batch.closings.pop()
        except (NotSent, LogUnavailable):
            raise
        except Exception as error:
            batch.closings.pop()
            is_removed = isinstance(error, StreamRemoved)
            metrics.traces.add("removed" if is_removed else "unreadable")
            is_bug = not isinstance(error, LogError | UnreadableEvent)
            reason = "retention has removed it from the log" if is_removed else error
            logger.error("the trace of %s is not sent: %s", closing.stream.full_name, reason, exc_info=is_bug)

    async def _spans_of(self, closing: Closing) -> Iterator[Span]:
        info = StreamInfo(closing.stream, closing.end.position, closing.end.hash, closed=True, summary="")
        work = work_key(f"trace/{info.stream.key}", info.version)
        if self._crashes.count(work) >= MAX_CRASHES:
            raise LogError(CRASH_LOOP_MESSAGE)
        async with self._memory.replaying:
            with self._crashes.during(work), gc_paused() if info.version > LARGE_COUNT else contextlib.nullcontext():
                records = await self._read(info)
                size = sum(len(record.body) for record in records)
                replay = partial(replay_executions, info, after=closing.previous_version)
                executions: list[ReplayedExecution] = await offload_if_large(info.version, replay, records)
        self._memory.discard(4 * size)
        return itertools.chain.from_iterable(map(spans_of, executions))

    async def _read(self, info: StreamInfo) -> list[Record]:
        """`Reader.read` checks the hashes on the event loop, which for a large run would hold up every workflow."""
        if info.version > LARGE_COUNT:
            [rows] = await self._reader.stored_rows([interface.Span(info.stream.key, 0, info.version)])
            start, end = Head(0, genesis(info.stream)), Head(info.version, info.head)
            if records := await anyio.to_thread.run_sync(records_if_intact, start, rows, end):
                return records
        return await self._reader.read(info)

    async def _next_spans(self, closing: Closing, spans: Iterator[Span], count: int) -> list[Span]:
        return await offload_if_large(closing.end.position, list, itertools.islice(spans, count))

    async def _send(self, batch: _Batch, unfinished: Closing | None = None) -> None:
        if batch.spans:
            await self._request(batch.spans)
            metrics.spans_sent.add(amount=len(batch.spans))
            self._is_collector_down = False
        metrics.traces.add("sent", amount=len(batch.closings) - bool(unfinished))
        batch.spans, batch.closings = [], [unfinished] if unfinished else []

    async def _request(self, spans: list[Span]) -> None:
        await anyio.to_thread.run_sync(self._client.send, spans, abandon_on_cancel=True)

    async def _to_postpone(self, closings: list[Closing], error: NotSent) -> list[Closing]:
        metrics.export_failures.add()
        try:
            await self._request([])
        except NotSent:
            logger.warning("%s; traces wait in the log", error)
            self._is_collector_down = True
            return [each._replace(due=wall_clock()) for each in closings]
        self._is_collector_down = False
        if len(closings) > 1:  # Any one of them may be to blame.
            return [each._replace(due=wall_clock()) for each in closings]
        [closing] = closings
        if closing.failures + 1 >= MAX_REJECTIONS:
            metrics.traces.add("rejected")
            logger.error("%s; the trace of %s is given up", error, closing.stream.full_name)
            return []
        logger.warning("%s; the trace of %s is tried again later", error, closing.stream.full_name)
        delay = min(FIRST_DELAY << closing.failures, LONGEST_DELAY)
        return [closing._replace(failures=closing.failures + 1, due=wall_clock() + delay)]
