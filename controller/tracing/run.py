"""Sending traces from a long-running process. Nothing else in it waits for this, or fails with it."""

import contextlib
import logging

from tiphys.controller.kube.config.tracing import Tracing
from tiphys.controller.service.backoff import Backoff
from tiphys.controller.service.isolation.crash_loop import CrashCounter
from tiphys.controller.service.isolation.memory_budget import MemoryBudget
from tiphys.controller.tracing.metrics import traces_waiting
from tiphys.store.errors import LogError
from tiphys.store.interface import Backend

MAX_PAUSE_SECONDS = 60.0

logger = logging.getLogger(__name__)


async def begin_traces(log: Backend, tracing: Tracing | None) -> None:
    """Call it before any run can end. When traces are first turned on, the runs that had ended are left out."""
    if tracing:
        try:
            async with log.open_cursor() as cursor:
                await cursor.begin()
        except LogError as error:  # `export_traces` tries again.
            logger.warning("traces cannot begin yet: %s", error)


async def export_traces(
    log: Backend, tracing: Tracing | None, origin: str, memory: MemoryBudget, crashes: CrashCounter
) -> None:
    """Send the runs of one origin until cancelled. Of several replicas, only the leader calls it."""
    if not tracing:
        return
    from tiphys.controller.tracing.exporter import TraceExporter  # Only now, since the SDK takes time and memory.
    from tiphys.controller.tracing.otlp import OtlpClient

    logger.info("sending traces over OTLP, with the protocol %s", tracing.protocol)
    backoff = Backoff(MAX_PAUSE_SECONDS)
    while True:
        try:
            with contextlib.closing(OtlpClient(tracing)) as client:
                # A reader of its own, so that nobody's query waits behind the reading of a large run.
                async with log.open_reader(patient=True) as reader, log.open_cursor() as cursor:
                    await cursor.begin()
                    await TraceExporter(tracing, client, origin, reader, cursor, memory, crashes).run()
        except Exception as error:
            logger.warning("traces wait: %s", error, exc_info=not isinstance(error, LogError))
        finally:
            traces_waiting.reset()
        await backoff.wait()
