"""Starting again, within one process, after a fault of the log that cannot be put right while it is open.

Whatever uses the log may be cancelled at any moment, so this is as safe as a crash and a restart.
"""

import logging
import time
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path

from tiphys.controller.service.backoff import Backoff
from tiphys.controller.service.log.damage import quarantine_file, quarantine_stream
from tiphys.store.address import Log
from tiphys.store.errors import Fenced, LogCorrupt, LogError, LogFull, NotALog, StaleWriter, StreamRemoved
from tiphys.store.sqlite.damage import has_damaged_header, was_a_log
from tiphys.store.sqlite.reader import open_reader
from tiphys.store.sqlite.writer import open_writer

# More recoveries than this, each soon after the last, show that they do not help.
MOST_IN_A_ROW = 5
IN_A_ROW_SECONDS = 60.0

logger = logging.getLogger(__name__)


async def recovering(log: Log, serve: Callable[[], Awaitable[None]]) -> None:
    """`serve` opens the log, and has closed it by the time that it raises."""
    backoff, in_a_row = Backoff(), 0
    while True:
        began = time.monotonic()
        try:
            return await serve()
        except Exception as failure:
            if time.monotonic() - began > IN_A_ROW_SECONDS:
                backoff, in_a_row = Backoff(), 0
            if (in_a_row := in_a_row + 1) > MOST_IN_A_ROW or not await _recover(log, list(leaves(failure))):
                raise
        await backoff.wait()


def leaves(error: Exception) -> Iterator[Exception]:
    if isinstance(error, ExceptionGroup):
        for inner in error.exceptions:
            yield from leaves(inner)
    else:
        yield error


async def _recover(log: Log, errors: list[Exception]) -> bool:
    if not all(isinstance(error, LogError) and not isinstance(error, Fenced) for error in errors):
        return False
    damage: Exception | None = next((error for error in errors if isinstance(error, LogCorrupt | NotALog)), None)
    if not damage and isinstance(log, Path) and has_damaged_header(log):
        damage = LogCorrupt(f"the log {log} is corrupt: its header is damaged")
    if not damage:
        try:
            return all([await _is_passing(log, error) for error in errors])
        except LogCorrupt as error:
            damage = error
    if not isinstance(log, Path):
        hint = "check the database with pg_amcheck, or start with an empty one, which adopts the running workflows"
        raise LogCorrupt(f"{damage}; {hint}") from damage
    if is_ours := was_a_log(log):
        quarantine_file(log, damage)
    return is_ours


async def _is_passing(log: Log, error: Exception) -> bool:
    """A stream whose index is damaged looks as if another writer had been at it."""
    if isinstance(error, StaleWriter):
        async with open_reader(log, patient=True) as reader:
            if info := await reader.stream(error.key):
                [records] = await reader.read_many([info])
                if isinstance(records, LogCorrupt):
                    async with open_writer(log) as writer:
                        await quarantine_stream(writer, info, records)
                    return True
    if is_passing := isinstance(error, LogFull | StreamRemoved):
        logger.warning("%s; the log is opened again", error)
    return is_passing
