"""A damaged log costs history, and no work: the damaged part is kept aside, and its workflows are adopted anew."""

import contextlib
import logging
from pathlib import Path

import anyio

from tiphys.controller.service.backoff import Backoff
from tiphys.controller.service.metrics import tiphys as tiphys_metrics
from tiphys.store.errors import LogUnavailable
from tiphys.store.records import StreamInfo
from tiphys.store.sqlite.damage import move_to_quarantine, quarantined_files
from tiphys.store.sqlite.reader import Reader
from tiphys.store.sqlite.writer import Writer

COUNT_SECONDS = 60.0

_HINT = "Check the storage for faults; `tiphys prune --damaged` deletes what is kept aside"

logger = logging.getLogger(__name__)


async def quarantine_stream(writer: Writer, info: StreamInfo, damage: object) -> None:
    backoff, name = Backoff(), info.stream.full_name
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
        *(damage, name, _HINT),
    )


def quarantine_file(log: Path, damage: object) -> None:
    """No connection to it may be open."""
    aside = move_to_quarantine(log)
    logger.warning(
        "%s. The log is kept aside as %s, a new one begins, and running workflows go on from their status. %s",
        *(damage, aside, _HINT),
    )


async def count_damage(reader: Reader) -> None:
    """What is kept aside shows in a metric until someone deletes it, however often the controller restarts."""
    while True:
        tiphys_metrics.log_damaged.set(
            len(quarantined_files(reader.path)) if isinstance(reader.path, Path) else 0, "files"
        )
        with contextlib.suppress(LogUnavailable):
            tiphys_metrics.log_damaged.set(len(await reader.damaged()), "streams")
        await anyio.sleep(COUNT_SECONDS)
