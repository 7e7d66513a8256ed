"""Quarantining a damaged stream or log file. That costs history and no work: its workflows are adopted anew."""

import contextlib
import logging

import anyio

from tiphys.controller.service.backoff import Backoff
from tiphys.controller.service.metrics import tiphys as tiphys_metrics
from tiphys.store.capabilities import LogFile
from tiphys.store.errors import LogUnavailable
from tiphys.store.interface import Backend, Reader, Writer
from tiphys.store.records import StreamInfo

COUNT_SECONDS = 60.0

_HINT = "Check the storage for faults; `tiphys prune --damaged` deletes what is kept aside"

logger = logging.getLogger(__name__)


async def quarantine_stream(writer: Writer, info: StreamInfo, damage: object) -> None:
    backoff = Backoff()
    name = info.stream.full_name
    while True:
        try:
            await writer.quarantine(info, str(damage))
            break
        except LogUnavailable as error:
            logger.warning("%s; the damaged stream of %s waits for it", error, name)
            await backoff.wait()
    tiphys_metrics.log_damaged.set(tiphys_metrics.log_damaged.series.get(("streams",), [0])[0] + 1, "streams")
    logger.warning(
        "%s. The stream of %s is kept aside in the log, and whatever still runs goes on from its status. %s",
        damage,
        name,
        _HINT,
    )


def quarantine_file(file: LogFile, damage: object) -> None:
    """No connection to it may be open."""
    new_path = file.quarantine()
    logger.warning(
        "%s. The log is kept aside as %s, a new one begins, and running workflows go on from their status. %s",
        damage,
        new_path,
        _HINT,
    )


async def gauge_quarantined(log: Backend, reader: Reader) -> None:
    """What is quarantined shows in a metric until someone deletes it, however often the controller restarts."""
    while True:
        tiphys_metrics.log_damaged.set(len(log.file.quarantined_files()) if log.file else 0, "files")
        with contextlib.suppress(LogUnavailable):
            tiphys_metrics.log_damaged.set(len(await reader.quarantined()), "streams")
        await anyio.sleep(COUNT_SECONDS)
